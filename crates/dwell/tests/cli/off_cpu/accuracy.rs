//! Totals and stacks.

use std::collections::BTreeSet;

use super::profile::Profile;
use super::truth::Truth;
use super::{RECORDERS, build, ensure, on_both_paths, sandbox_with};
use crate::support::Sandbox;

/// Records a workload that tells `facts` facts, and compares.
#[track_caller]
fn check(program: &str, options: &str, arguments: &str, facts: usize) {
    let sandbox = sandbox_with(program);
    on_both_paths(&sandbox, |recorder| {
        sandbox.run(&format!("{recorder} {options} -- ./{program} {arguments}"));
        Truth::read(&sandbox, facts).matches(&Profile::read(&sandbox))
    });
}

#[test]
fn callers_of_one_sleep_function_get_their_own_time() {
    need!(root);
    check("sites", "-e dummy", "", 8);
}

#[test]
fn stacks_are_unwound_whatever_the_call_graph_mode() {
    need!(root);
    for mode in ["-g", "--call-graph dwarf", "--call-graph unwind"] {
        check("sites", &format!("-F 99 {mode}"), "", 8);
    }
}

#[test]
fn timed_and_summed_waits_add_up_at_any_threshold() {
    need!(root);
    for threshold in ["0", "300us", "1"] {
        check("sites", &format!("-e dummy --off-cpu-thresh {threshold}"), "", 8);
    }
}

#[test]
fn short_waits_keep_their_shares_once_they_are_sampled() {
    need!(root);
    check("sampled", "-e dummy", "", 3);
}

#[test]
fn a_sleeper_that_migrates_keeps_its_total() {
    need!(root);
    check("hard_cases", "-e dummy", "migrate", 1);
}

#[test]
fn preempted_time_counts() {
    need!(root);
    check("hard_cases", "-e dummy", "preempted", 2);
}

#[test]
fn callers_are_found_beyond_pages_that_are_not_in_memory() {
    need!(root);
    check("hard_cases", "-e dummy", "hole", 2);
}

#[test]
fn twenty_thousand_stacks_keep_their_total() {
    need!(root);
    let sandbox = sandbox_with("hard_cases");
    on_both_paths(&sandbox, |recorder| {
        // Outranked on one CPU, the workload can make stacks only as fast as the recorder takes them.
        let cpu = rustix::thread::sched_getcpu();
        sandbox.run(&format!("taskset -c {cpu} {recorder} -e dummy -- nice -n 20 ./hard_cases many-stacks"));
        let profile = Profile::read(&sandbox);
        let naps = profile.0.iter().filter(|wait| wait.is_under("nap") && wait.is_under("live"));
        let stacks = naps.map(|wait| &wait.user).collect::<BTreeSet<_>>().len();
        ensure(stacks >= 19_800, || format!("only {stacks} distinct stacks"))?;
        Truth::read(&sandbox, 9).matches(&profile)
    });
}

#[test]
fn kernel_stacks_hold_the_wait_and_none_of_the_tracing() {
    need!(root);
    let sandbox = Sandbox::new();
    on_both_paths(&sandbox, |recorder| {
        sandbox.run(&format!("{recorder} -e dummy -- sleep 0.2"));
        let profile = Profile::read(&sandbox);
        let sleep = profile.0.iter().find(|wait| wait.kernel.iter().any(|frame| frame.contains("nanosleep")));
        let sleep = sleep.ok_or_else(|| format!("{profile:?}"))?;
        let is_tracing = |frame: &String| frame.contains("bpf") || frame.contains("trace");
        ensure(!sleep.kernel.iter().any(is_tracing), || format!("{sleep:?}"))
    });
}

#[test]
fn two_capabilities_are_enough_and_give_no_nameless_kernel_frames() {
    need!(root);
    let sandbox = sandbox_with("hard_cases");
    let capable = format!("{} --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon", sandbox.as_nobody());
    on_both_paths(&sandbox, |recorder| {
        sandbox.run(&format!("{capable} {recorder} -e dummy -- ./hard_cases hole"));
        let profile = Profile::read_with(&sandbox, "dwell script -f");
        let mut sleeps = profile.0.iter().filter(|wait| wait.is_under("nap"));
        ensure(sleeps.all(|wait| !wait.kernel.contains(&"[unknown]".into())), || format!("{profile:?}"))?;
        Truth::read(&sandbox, 2).matches(&profile)
    });
}

#[test]
fn each_program_of_a_process_id_is_named_from_its_own_mappings() {
    need!(root);
    let sandbox = Sandbox::alone();
    build(&sandbox, "relay", "first", "-no-pie -DSTAGE=first_wait");
    build(&sandbox, "relay", "second", "-no-pie -DSTAGE=second_wait");
    // In a pid namespace of its own, nothing else can take the id that is to be used again.
    let apart = "unshare --pid --fork --mount-proc";
    for arguments in ["exec ./second", "thread ./second", "reuse ./first ./second"] {
        for threshold in ["50", "10s"] {
            on_both_paths(&sandbox, |recorder| {
                sandbox.run(&format!(
                    "{apart} {recorder} -e dummy --off-cpu-thresh {threshold} ./first {arguments}"
                ));
                let profile = Profile::read(&sandbox);
                Truth::read(&sandbox, 2).0.iter().try_for_each(|fact| {
                    let own = |comm: &str| fact.name.strip_suffix("_wait") == Some(comm);
                    let waits =
                        profile.of(fact.tid).filter(|wait| own(&wait.comm) && wait.is_under(&fact.name));
                    fact.admits(waits.map(|wait| wait.nanoseconds).sum(), 5)
                })
            });
        }
    }
}

#[test]
fn a_full_ring_loses_stacks_and_says_so_but_keeps_the_time() {
    need!(root);
    let sandbox = sandbox_with("hard_cases");
    // The ring grows with the number of CPUs. Each switch makes two waits, which fill 144 bytes at least.
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap().matches("\nvendor_id").count();
    let switches = 20_000 * cpus.next_power_of_two().clamp(2, 16);
    on_both_paths(&sandbox, |recorder| {
        let run =
            sandbox.run(&format!("{recorder} -e dummy --off-cpu-thresh 0 ./hard_cases overflow {switches}"));
        assert!(
            run.err.contains("lack their stacks") && run.err.contains("only in their thread's total"),
            "{run:?}"
        );
        let (truth, profile) = (Truth::read(&sandbox, 2), Profile::read(&sandbox));
        let (thread, last_wait) = (truth.fact("thread"), truth.fact("after_overflow"));
        let stackless = profile.of(thread.tid).filter(|wait| !wait.is_timed && wait.user.is_empty());
        let stackless: u64 = stackless.map(|wait| wait.nanoseconds).sum();
        ensure(stackless >= last_wait.least / 100 * 99, || format!("{stackless} lacks {last_wait:?}"))?;
        // These waits are little longer than the switches around them, which the workload cannot time.
        let total = profile.total(thread.tid);
        let untimed = 3_000 * switches as u64;
        ensure((thread.least - untimed..=thread.most + untimed).contains(&total), || {
            format!("{total} for {thread:?}")
        })
    });
}

#[test]
fn sqlite_waits_in_fdatasync_under_its_commit() {
    need!(root);
    let sandbox = Sandbox::new();
    // The sandbox may be in memory, where nothing waits for a sync.
    let on_disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let commits: String = (0..500).map(|row| format!("insert into t values({row});\n")).collect();
    std::fs::write(sandbox.path("commits.sql"), format!("create table t(x);\n{commits}")).unwrap();
    for (index, recorder) in RECORDERS.iter().enumerate() {
        let database = on_disk.path().join(format!("{index}.db"));
        sandbox.run(&format!("{recorder} -g -- sqlite3 '{}' '.read commits.sql'", database.display()));
        let report = sandbox.run("dwell report --stdio").out;
        let (_, waits) = report.split_once("of event 'offcpu-time'").unwrap_or_else(|| panic!("{report}"));
        // An entry is a heading and the tree of what it calls.
        let is_commit = |entry: &&str| {
            let heading = entry.lines().find(|line| !line.is_empty() && !line.starts_with('#'));
            heading.is_some_and(|heading| heading.trim_end().ends_with("[.] sqlite3BtreeCommitPhaseOne"))
        };
        let commit = waits.split("\n\n").find(is_commit).unwrap_or_else(|| panic!("{waits}"));
        assert!(commit.contains("fdatasync"), "{commit}");

        let profile = Profile::read(&sandbox);
        let syncs = profile.0.iter().filter(|wait| wait.user.iter().any(|frame| frame.contains("fdatasync")));
        let (all, in_commit) = syncs.fold((0, 0), |(all, in_commit), wait| {
            let is_in_commit = wait.is_under("sqlite3BtreeCommitPhaseOne") && wait.is_under("sqlite3_step");
            (all + wait.nanoseconds, in_commit + u64::from(is_in_commit) * wait.nanoseconds)
        });
        assert!(in_commit > all / 2, "{in_commit} of {all} ns");
    }
}
