//! perf reads our files, and we read perf's.

use super::profile::{Profile, Wait};
use super::{RECORDERS, build, sandbox_with};
use crate::support::Sandbox;

/// The functions of the workloads. The tools may choose differently among a library function's aliases.
const OWN: [&str; 9] =
    ["main", "live", "work", "nap", "brief_wait", "middling_wait", "long_wait", "first_wait", "second_wait"];

/// Every off-CPU sample, with the workload's own functions as its only frames.
fn callers(sandbox: &Sandbox, script: &str) -> Vec<Wait> {
    let mut waits = Profile::read_with(sandbox, script).0;
    for wait in &mut waits {
        wait.kernel.clear();
        wait.user.retain(|frame| OWN.contains(&frame.as_str()));
    }
    waits.sort();
    waits
}

/// The total that a tool's report gives for the off-CPU event.
fn reported_total(sandbox: &Sandbox, tool: &str, input: &str) -> u64 {
    let report = sandbox.run(&format!("{tool} report --stdio -g none --sort comm -i {input}")).out;
    let mut lines = report.lines().skip_while(|line| !line.contains("of event 'offcpu-time'"));
    let total = lines.find_map(|line| line.strip_prefix("# Event count (approx.): "));
    total.unwrap_or_else(|| panic!("{report}")).parse().unwrap()
}

#[track_caller]
fn check_read_by(perf: &str) {
    let sandbox = sandbox_with("sites");
    build(&sandbox, "relay", "first", "-no-pie -DSTAGE=first_wait");
    build(&sandbox, "relay", "second", "-no-pie -DSTAGE=second_wait");
    for recorder in RECORDERS {
        for (options, command, input) in [
            ("-g -F 99 --off-cpu-thresh 1", "./sites", "perf.data"),
            ("-e dummy -z", "./first exec ./second", "perf.data"),
            ("-e dummy -o - >perf.data", "./first thread ./second", "- <perf.data"),
        ] {
            sandbox.run(&format!("rm -f perf.data; {recorder} {options} -- {command}"));
            let ours = callers(&sandbox, &format!("dwell script -i {input}"));
            assert!(ours.iter().any(|wait| wait.is_under("main") && wait.is_under("nap")), "{ours:?}");
            assert_eq!(ours, callers(&sandbox, &format!("{perf} script -i {input}")), "{options}");
            let total: u64 = ours.iter().map(|wait| wait.nanoseconds).sum();
            assert_eq!(["dwell", perf].map(|tool| reported_total(&sandbox, tool, input)), [total; 2]);
        }
    }
}

#[test]
fn perf_shows_the_same_totals_and_callers() {
    need!(root);
    need!(reference_perf);
    check_read_by("perf");
}

#[test]
fn an_old_perf_shows_the_same_totals_and_callers() {
    need!(root);
    need!(old_perf);
    check_read_by("old-perf");
}

#[test]
fn perfs_own_off_cpu_samples_are_read() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let periods = |script: &str| {
        let waits = Profile::read_with(&sandbox, script).0;
        let mut periods: Vec<_> =
            waits.iter().map(|wait| (wait.is_timed, wait.tid, wait.nanoseconds)).collect();
        periods.sort_unstable();
        periods
    };
    // perf loses a wait now and then, so there are several of each kind.
    let naps = "for i in 1 2 3 4; do sleep 0.1; sleep 0.001; done";
    sandbox.run(&format!("perf record --off-cpu --off-cpu-thresh 80 -e dummy -- sh -c '{naps}'"));
    let ours = periods("dwell script");
    assert!(ours.iter().any(|period| period.0) && ours.iter().any(|period| !period.0), "{ours:?}");
    assert_eq!(ours, periods("perf script"));
    let total: u64 = ours.iter().map(|period| period.2).sum();
    assert_eq!(["dwell", "perf"].map(|tool| reported_total(&sandbox, tool, "perf.data")), [total; 2]);
}

#[test]
fn a_call_that_never_returns_is_named_for_its_caller() {
    need!(root);
    need!(reference_perf);
    let sandbox = sandbox_with("last_call");
    for recorder in RECORDERS {
        sandbox.run(&format!("{recorder} -e cpu-clock:u --call-graph unwind -- ./last_call"));
        for script in ["dwell script", "perf script"] {
            let profile = Profile::read_with(&sandbox, script);
            let sleep = profile.0.iter().find(|wait| wait.is_under("usleep")).unwrap();
            assert!(sleep.is_under("ends_in_a_call") && sleep.is_under("main"), "{sleep:?}");

            let frames = sandbox.run(&format!("{script} -F ip,sym")).out;
            let count = |function| frames.lines().filter(|line| line.ends_with(function)).count();
            assert!(count(" work_and_leave") > 20, "{frames}");
            assert!(count(" ends_in_a_call") * 2 > count(" work_and_leave"), "{frames}");
        }
    }
}
