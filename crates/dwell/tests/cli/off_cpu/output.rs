//! The threshold, in each form of output.

use super::profile::Profile;
use super::truth::Truth;
use super::{RECORDERS, on_both_paths, sandbox_with};
use crate::support::{Sandbox, eventually};

/// At each threshold there are as many timed samples as waits that reach it, and no time is counted twice.
#[track_caller]
fn check_counts(form: &str, redirection: &str, script: &str) {
    let sandbox = sandbox_with("count");
    for (threshold, nanoseconds) in [("50", 50_000_000), ("100us", 100_000), ("0", 0)] {
        on_both_paths(&sandbox, |recorder| {
            let options = format!("-e dummy --off-cpu-thresh {threshold} {form}");
            sandbox.run(&format!("{recorder} {options} -- ./count {nanoseconds} {redirection}"));
            let (truth, profile) = (Truth::read(&sandbox, 2), Profile::read_with(&sandbox, script));
            let count = truth.fact("count");
            let timed = || profile.of(count.tid).filter(|wait| wait.is_timed);
            assert!(timed().all(|wait| wait.nanoseconds >= nanoseconds), "{profile:?}");
            assert!(nanoseconds > 0 || profile.0.iter().all(|wait| wait.is_timed), "{profile:?}");
            count.admits(timed().count() as u64, 0)?;
            truth.fact("thread").admits(profile.total(count.tid), 1)
        });
    }
}

#[test]
fn each_long_wait_is_one_timed_sample() {
    need!(root);
    check_counts("", "", "dwell script");
}

#[test]
fn each_long_wait_is_one_timed_sample_when_compressed() {
    need!(root);
    check_counts("-z", "", "dwell script");
}

#[test]
fn each_long_wait_is_one_timed_sample_when_written_in_the_background() {
    need!(root);
    check_counts("--aio", "", "dwell script");
}

#[test]
fn each_long_wait_is_one_timed_sample_when_piped() {
    need!(root);
    check_counts("-o -", "| cat >perf.data", "cat perf.data | dwell script -i -");
}

#[test]
fn a_piped_sample_arrives_while_the_workload_runs() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.run("mkfifo gate");
    for recorder in RECORDERS {
        for form in ["", "-z", "--aio"] {
            let options = format!("--off-cpu-thresh 50 -e dummy {form} -o -");
            sandbox.run("rm -f stream");
            // The workload cannot end until the test has seen the sample.
            let recording =
                sandbox.start(&format!("{recorder} {options} sh -c 'sleep 0.2; cat gate' | cat >stream"));
            let so_far = || sandbox.try_run("cat stream | dwell script -i - -F comm,event").out;
            let is_sleep = |line: &str| line.split_whitespace().eq(["sleep", "offcpu-time:"]);
            eventually("a sample", || so_far().lines().any(is_sleep).then_some(()));
            sandbox.run("echo >gate");
            recording.wait().succeeded();
        }
    }
}

#[test]
fn a_large_bare_threshold_gets_a_hint_and_keeps_its_meaning() {
    need!(root);
    let sandbox = Sandbox::new();
    // In 32 bits this would be one millisecond.
    let run = sandbox.run("dwell record --off-cpu --off-cpu-thresh 4294967297 -e dummy sleep 0.05");
    assert!(run.err.contains("4294967297us"), "{run:?}");
    let profile = Profile::read(&sandbox);
    assert!(!profile.0.is_empty() && profile.0.iter().all(|wait| !wait.is_timed), "{profile:?}");
}
