//! Without root or BPF.

use super::*;

const PIPELINE: &str = "sh -c 'head -c 100000 /dev/zero | ./stage sleep 20000 | wc -c'";

#[test]
fn a_user_gets_the_account_and_the_stacks_of_long_waits_and_is_told_what_is_missing() {
    need!(root);
    need!(usual_paranoia);
    let sandbox = with(&["stage.c"]);
    let nobody = sandbox.as_nobody();
    let answer = Answer::of(&sandbox.run(&format!("{nobody} dwell why --json -o why.data {PIPELINE}")));
    let sleeps = answer.assert_blocked("stage", "sleep", "doze");
    assert!(
        sleeps["p50_ns"].as_u64() >= Some(20_000_000) && answer.0["quality"]["method"] == "proc",
        "{answer}"
    );
    assert!(answer.waits("wc", "pipe")["waker"].is_null(), "{answer}");
    let has_statistics = std::path::Path::new("/proc/self/schedstat").exists();
    assert!(answer.all("threads").iter().all(|thread| thread["runnable_ns"].is_u64() == has_statistics));
    let shown = sandbox.run("dwell why -f -i why.data").out;
    assert_eq!(
        shown.lines().filter(|line| line.contains("who woke whom") && line.contains("CAP_BPF")).count(),
        1
    );
}

#[test]
fn stacks_are_whole_though_proc_gives_no_frame_pointer() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("why/stage.c", "-O0");
    let answer = Answer::of(&sandbox.run(&format!("{} --json {PIPELINE}", WHYS[2])));
    assert!(has(&answer.waits("stage", "sleep")["stack"], "_start"), "{answer}");
}

#[test]
fn record_off_cpu_falls_back_the_same_way() {
    need!(root);
    need!(usual_paranoia);
    need!(reference_perf);
    let sandbox = with(&["stage.c"]);
    let record =
        format!("{} dwell record -o perf.data --off-cpu --off-cpu-thresh 15 -e dummy", sandbox.as_nobody());
    let run = sandbox
        .run(&format!("head -c 40960 /dev/zero >input; {record} ./stage sleep 50000 <input >/dev/null"));
    assert!(run.err.contains("CAP_BPF") && run.err.contains("through /proc"), "{}", run.err);
    for tool in ["dwell", "perf"] {
        let shown = sandbox.run(&format!("{tool} script -f -F period,ip,sym --time 0,18446744069")).out;
        let period = |sample: &str| sample.split_whitespace().next()?.parse::<u64>().ok();
        let sleeps: Vec<_> =
            shown.split("\n\n").filter(|sample| period(sample) >= Some(49_000_000)).collect();
        assert!(
            sleeps.len() >= 10 && sleeps.iter().filter(|it| it.contains("doze")).count() >= 5,
            "{tool}: {shown}"
        );
    }
    assert!(!sandbox.run("dwell report -f --stats").out.contains("SWITCH"));
}

#[test]
fn time_in_the_kernel_is_not_given_to_the_functions_that_were_sampled() {
    need!(root);
    need!(usual_paranoia);
    let sandbox = with(&[]);
    let line =
        format!("{} dwell why --json dd if=/dev/urandom of=/dev/null bs=1M count=150", sandbox.as_nobody());
    let answer = Answer::of(&sandbox.run(&line));
    answer.assert_busy("dd", "[kernel]");
    assert!(
        answer.0["roles"][0]["functions"][0]["name"] == "[kernel]" && answer.0["quality"]["kernel"] == false
    );
}

#[test]
fn a_wait_that_names_no_child_is_followed_to_the_one_that_ended_it() {
    need!(root);
    let sandbox = with(&["pool.rs"]);
    let shell = Answer::of(&sandbox.run(&format!("{} --json sh -c 'sleep 0.1 & sleep 0.6 & wait'", WHYS[2])));
    shell.assert_blocked("sleep", "sleep", "nanosleep");
    for why in WHYS {
        let scoped = Answer::of(&sandbox.run(&format!("{why} --json ./pool")));
        scoped.assert_blocked("busy", "sleep", "pool::slow_step");
        assert!(
            scoped
                .all("waits")
                .iter()
                .filter(|it| it["comm"] == "spare" && it["kind"] == "lock")
                .all(|it| it["idle"] == true),
            "{scoped}"
        );
    }
}
