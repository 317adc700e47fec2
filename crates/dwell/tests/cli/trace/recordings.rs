//! `trace record`, and `trace -i`.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

/// The name, thread and duration of each call that has both ends, whichever tool wrote the lines.
fn timed(text: &str) -> Vec<(String, String, f64)> {
    let layout = Regex::new(r"\( *([\d.]+) ms\): (\S+) +(?:\.\.\. \[continued\]: )?(\w+)\(").unwrap();
    layout.captures_iter(text).map(|it| (it[3].into(), it[2].into(), it[1].parse().unwrap())).collect()
}

#[test]
fn both_tools_replay_each_others_recordings_alike() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_known(Sandbox::new(), "");
    for recorder in ["dwell", "perf"] {
        sandbox.run(&format!("{recorder} trace record -o calls ./known nap"));
        let (ours, theirs) =
            (sandbox.run("dwell trace -i calls").err, sandbox.run("perf trace -i calls").err);
        let (ours, theirs) = (timed(&ours), timed(&theirs));
        assert!(ours.len() == theirs.len() && ours.iter().any(|call| call.0 == "clock_nanosleep"));
        for (our, their) in ours.iter().zip(&theirs) {
            assert!(
                (&our.0, &our.1) == (&their.0, &their.1) && (our.2 - their.2).abs() < 0.0015,
                "{our:?} {their:?}"
            );
        }
        let piped = sandbox.run(&format!(
            "{recorder} trace record -o - ./known files | dwell trace -i - -e 'rm*' -o lines; cat lines"
        ));
        assert_eq!(names(&piped.out), ["rmdir"; 3]);
    }
}

#[test]
fn a_recording_keeps_a_burst_that_comes_while_the_recorder_is_stopped() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    sandbox.run("dwell trace record ./known flood 20000 unwatched");
    assert_eq!(sandbox.run("dwell trace -i perf.data -e getpgid").err.matches(" ms): known/").count(), 20000);
}

#[test]
fn a_recording_has_callers_further_events_and_32_bit_names() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "-m32");
    sandbox.run("dwell trace record --call-graph dwarf -e sched:sched_process_exec ./known nap");
    let trace = |flags| sandbox.run(&format!("dwell trace -i perf.data {flags}")).err;
    assert_has(&trace("-e '*nanosleep*'"), r"nanosleep\w*\(.*= 0\n( {39}.*\n)* {39}nap \(");
    let all = trace("--max-stack 0");
    assert!(
        all.contains(" mmap2(") && all.contains("sched_process_exec(") && !all.contains("/known)\n"),
        "{all}"
    );
    let exec = trace("--max-stack 0 -e 'sched:*'");
    assert_has(&exec, r"\A.* sched:sched_process_exec\(.*\n\z");
    let pid = Regex::new(r"known/(\d+)").unwrap().captures(&exec).unwrap()[1].to_owned();
    let trace = |flags: String| sandbox.run(&format!("dwell trace -i perf.data --max-stack 0 {flags}")).err;
    assert_eq!(trace(format!("-p {pid}")), all);
    assert_eq!(trace(format!("--filter-pids {pid}")) + &trace("-t 1".into()), "");
}

#[test]
fn a_recording_that_cannot_be_traced_is_refused_and_kept() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox
        .run("dwell record -e cpu-clock -o clock true && dwell trace record -o calls true && cp calls copy");
    for (flags, cause) in [
        ("-i clock", "dwell trace record"),
        ("-i absent", "can't read absent"),
        ("-i calls -e sched:sched_switch", "no event 'sched:sched_switch'"),
        ("-i calls --call-graph fp", "no callers"),
        ("-i calls -o ./calls", "the recording itself"),
    ] {
        sandbox.try_run(&format!("dwell trace {flags}")).assert_refused(cause);
    }
    sandbox.run("cmp calls copy");
}

#[test]
fn mutated_recordings_are_traced_or_refused() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    sandbox.run("dwell trace record -g -e sched:sched_process_exec -o whole ./known files");
    let whole = std::fs::read(sandbox.path("whole")).unwrap();
    let cases = std::env::var("DWELL_FUZZ_CASES").map_or(20, |cases| cases.parse().unwrap());
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    for case in 0..cases {
        let mut bytes = whole.clone();
        for _ in 0..=case % 16 {
            bytes[random.next_u32() as usize % whole.len()] = random.next_u32() as u8;
        }
        std::fs::write(sandbox.path("mutated"), bytes).unwrap();
        let run = sandbox.try_run("dwell trace -i mutated -o lines");
        if !run.status.success() {
            run.assert_refused("dwell: ");
        }
    }
}
