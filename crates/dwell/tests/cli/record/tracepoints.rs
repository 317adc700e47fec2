//! Tracepoints, their filters, and the formats that go with them.

use super::*;

const SEEKS: &str = "dwell record -e syscalls:sys_enter_lseek --filter 'fd == 9876'";

/// The offset of each call, as perf prints it from our tracing data.
fn offsets(script: &str) -> Vec<u64> {
    let offset = |line: &str| line.split_once("offset: 0x")?.1.split(',').next().map(str::to_owned);
    script.lines().filter_map(offset).map(|digits| u64::from_str_radix(&digits, 16).unwrap()).collect()
}

#[test]
fn payloads_are_printed_from_a_file_and_from_a_pipe() {
    need!(root);
    need!(reference_perf);
    need!(old_perf);
    let sandbox = with_steps();
    for reader in ["perf", "old-perf", "dwell"] {
        for line in [
            format!("{SEEKS} ./steps seek 300 && {reader} script"),
            format!("{SEEKS} -o - ./steps seek 300 | {reader} script -i -"),
        ] {
            assert_eq!(offsets(&sandbox.run(&line).out), Vec::from_iter(0..300), "{line}");
        }
    }
}

#[test]
fn filters_add_up_and_bind_to_the_event_before_them() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    let exits = "-e syscalls:sys_exit_lseek --filter 'ret < 0'";
    sandbox.run(&format!("{SEEKS} --filter 'offset == 3 || offset == 7' {exits} ./steps seek 20"));
    let out = sandbox.run("perf script").out;
    assert_eq!((offsets(&out), out.matches("sys_exit_lseek").count()), (vec![3, 7], 20));
}

#[test]
fn a_glob_records_each_match_beside_other_events() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run(&format!("{FAULTS} -e 'sched:sched_process_[ef]*' ./steps fork touch 50"));
    let out = sandbox.run("perf script").out;
    let count = |event: &str| out.matches(&format!("sched:sched_process_{event}")).count();
    assert_eq!(
        [count("exec: filename=./steps"), count("fork: comm=steps"), count("exit: comm=steps")],
        [1, 1, 2]
    );
    assert_touched(touches(&sandbox, "perf", "").len(), 100);
}

#[test]
fn a_bad_tracepoint_or_filter_is_named() {
    need!(root);
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("-e sched:sched_swich", "sched_switch"),
        ("-e sched:sched_switch --filter 'colour == 3'", "rejects the filter 'colour == 3'"),
        ("-e cpu-clock --filter 'fd == 1'", "only tracepoints take a filter"),
        ("--filter 'fd == 1'", "must follow an -e"),
    ] {
        sandbox.try_run(&format!("dwell record {flags} touch ran")).assert_refused(cause);
    }
    assert!(!sandbox.path("ran").exists());
}
