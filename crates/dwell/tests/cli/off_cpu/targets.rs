//! Which threads are traced, and for how long.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::profile::Profile;
use super::truth::Truth;
use super::{RECORDERS, ensure, on_both_paths, sandbox_with};
use crate::support::{Running, Sandbox, eventually};

/// Starts the deadlock, and returns it with the ids of its main thread and the two others.
fn start_deadlock(sandbox: &Sandbox) -> (Running, Vec<u32>) {
    let deadlock = sandbox.start("./blocked");
    let line = eventually("the thread ids", || Some(deadlock.out()).filter(|out| out.ends_with('\n')));
    let tids: Vec<u32> = line.split_whitespace().map(|tid| tid.parse().unwrap()).collect();
    // Once they are all in a futex wait and stay there, they are past the barrier.
    let calls = || tids.iter().map(|tid| std::fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap());
    eventually("the deadlock", || {
        let futexes: Vec<_> = calls()
            .filter_map(|call| Some(call.strip_prefix("202 ")?.split(' ').next()?.to_owned()))
            .collect();
        (futexes.iter().collect::<std::collections::BTreeSet<_>>().len() == 3).then_some(())
    });
    (deadlock, tids)
}

#[test]
fn threads_blocked_throughout_count_for_the_recording_alone() {
    need!(root);
    let sandbox = sandbox_with("blocked");
    let (deadlock, tids) = start_deadlock(&sandbox);
    // The waits must be older than the recording is long.
    std::thread::sleep(Duration::from_millis(2100));
    for recorder in RECORDERS {
        let start = Instant::now();
        sandbox.run(&format!("{recorder} -e dummy -p {} -- sleep 2", deadlock.pid()));
        let window = 2_000_000_000..=start.elapsed().as_nanos() as u64;
        let profile = Profile::read(&sandbox);
        assert_eq!(profile.0.len(), 3, "{profile:?}");
        for (&tid, callers) in
            tids.iter().zip([&["main"][..], &["take_both", "forwards"], &["take_both", "backwards"]])
        {
            assert!(window.contains(&profile.under(tid, callers)), "{window:?}: {profile:?}");
        }
        for wait in &profile.0 {
            assert_eq!((wait.comm.as_str(), wait.pid, wait.is_timed), ("blocked", deadlock.pid(), true));
            assert!(wait.kernel.iter().any(|frame| frame.contains("futex")), "{wait:?}");
        }
    }
}

#[test]
fn a_wait_that_ends_during_the_recording_counts_from_its_start() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.run("mkfifo gate");
    on_both_paths(&sandbox, |recorder| {
        let reader = sandbox.start("head -c 1 gate");
        let call = format!("/proc/{}/wchan", reader.pid());
        eventually("its wait", || {
            std::fs::read_to_string(&call).ok().filter(|at| at.contains("partner") || at.contains("fifo"))
        });
        std::thread::sleep(Duration::from_millis(500));
        let start = Instant::now();
        // The recording ends with its target.
        sandbox.run(&format!(
            "{recorder} -e dummy -p {} -- sh -c 'sleep 0.3; echo >gate; exec sleep 600'",
            reader.pid()
        ));
        let window = 300_000_000..=start.elapsed().as_nanos() as u64;
        let profile = Profile::read(&sandbox);
        let opening =
            profile.of(reader.pid()).filter(|wait| wait.user.iter().any(|frame| frame.contains("open")));
        ensure(window.contains(&opening.map(|wait| wait.nanoseconds).sum()), || {
            format!("{window:?}: {profile:?}")
        })
    });
}

#[test]
fn one_thread_can_be_traced_alone() {
    need!(root);
    let sandbox = sandbox_with("blocked");
    let (_deadlock, tids) = start_deadlock(&sandbox);
    for recorder in RECORDERS {
        sandbox.run(&format!("{recorder} -e dummy -t {} -- sleep 0.1", tids[2]));
        let profile = Profile::read(&sandbox);
        assert!(profile.0.len() == 1 && profile.under(tids[2], &["backwards"]) >= 100_000_000, "{profile:?}");
    }
}

#[test]
fn an_interrupt_ends_the_open_waits() {
    need!(root);
    let sandbox = sandbox_with("blocked");
    let (deadlock, tids) = start_deadlock(&sandbox);
    let recording = sandbox.start(&format!(
        "dwell record --off-cpu -e dummy -p {} -- sh -c 'sleep 0.1; echo started; exec sleep 600'",
        deadlock.pid()
    ));
    eventually("the recording", || recording.out().contains("started").then_some(()));
    recording.signal(Signal::INT);
    recording.wait();
    assert!(Profile::read(&sandbox).under(tids[0], &["main"]) >= 100_000_000);
}

#[test]
fn an_attached_process_brings_its_later_threads_and_children() {
    need!(root);
    let sandbox = sandbox_with("sites");
    on_both_paths(&sandbox, |recorder| {
        sandbox.run("rm -f go");
        let target = sandbox.start("./sites go");
        // The recording ends with its target.
        sandbox.run(&format!("{recorder} -e dummy -p {} -- sh -c 'touch go; exec sleep 600'", target.pid()));
        target.wait().succeeded();
        Truth::read(&sandbox, 8).matches(&Profile::read(&sandbox))
    });
}

#[test]
fn a_command_counts_from_its_exec_and_brings_no_stranger() {
    need!(root);
    let sandbox = Sandbox::new();
    let _stranger = sandbox.start("while sleep 0.01; do :; done");
    for recorder in RECORDERS {
        sandbox.run(&format!("{recorder} -e dummy -- sleep 0.2"));
        let profile = Profile::read(&sandbox);
        let pid = profile.0[0].pid;
        assert!(profile.0.iter().all(|wait| wait.comm == "sleep" && wait.pid == pid), "{profile:?}");
    }
}

#[test]
fn an_initial_delay_is_left_out_of_a_wait() {
    need!(root);
    let sandbox = Sandbox::new();
    on_both_paths(&sandbox, |recorder| {
        let start = Instant::now();
        sandbox.run(&format!("{recorder} -e dummy -D 500 -- sleep 1.5"));
        let most = (start.elapsed() - Duration::from_millis(500)).as_nanos() as u64;
        let profile = Profile::read(&sandbox);
        let total: u64 = profile.0.iter().map(|wait| wait.nanoseconds).sum();
        ensure((1..=most).contains(&total), || format!("{most}: {profile:?}"))
    });
}

#[test]
fn the_whole_system_is_traced_without_idle_kernel_or_recorder_threads() {
    need!(root);
    let sandbox = sandbox_with("sites");
    on_both_paths(&sandbox, |recorder| {
        // Strangers can use up the allowance of short waits. A wait that reaches the threshold needs none.
        let recording = sandbox.start(&format!("{recorder} -e dummy -a --off-cpu-thresh 100us -- ./sites"));
        let recorder_pid = recording.pid();
        recording.wait().succeeded();
        let profile = Profile::read(&sandbox);
        assert!(
            !profile.0.iter().any(|wait| [0, recorder_pid].contains(&wait.pid) || wait.comm == "kthreadd")
        );
        ensure(profile.0.iter().any(|wait| wait.pid == std::process::id()), || {
            "this test never waited".into()
        })?;
        Truth::read(&sandbox, 8).matches(&profile)
    });
}

#[test]
fn a_wait_belongs_to_the_cpu_that_it_left() {
    need!(root);
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<_> = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    let [first, second, ..] = cpus[..] else { return crate::support::needs::skip("two CPUs") };
    let sandbox = sandbox_with("hard_cases");
    on_both_paths(&sandbox, |recorder| {
        sandbox.run(&format!("{recorder} -e dummy -C {first} -- ./hard_cases two-cpus {first} {second}"));
        let (truth, profile) = (Truth::read(&sandbox, 2), Profile::read(&sandbox));
        let site = truth.fact("on_first_cpu");
        assert_eq!(profile.under(site.tid, &["on_second_cpu"]), 0);
        site.admits(profile.under(site.tid, &["on_first_cpu", "main"]), 5)
    });
}

#[test]
fn in_a_pid_namespace_threads_have_the_ids_seen_there() {
    need!(root);
    let sandbox = sandbox_with("sites");
    for target in ["", "-a"] {
        on_both_paths(&sandbox, |recorder| {
            sandbox
                .run(&format!("unshare --pid --fork --mount-proc {recorder} -e dummy {target} -- ./sites"));
            let profile = Profile::read(&sandbox);
            assert!(profile.0.iter().all(|wait| (2..100).contains(&wait.tid)), "{profile:?}");
            Truth::read(&sandbox, 8).matches(&profile)
        });
    }
}
