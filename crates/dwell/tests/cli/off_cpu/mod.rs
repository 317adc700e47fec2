//! `record --off-cpu`, against workloads that measure their own waits.

mod accuracy;
mod call_sites;
mod failures;
mod output;
mod profile;
mod targets;
mod truth;
mod with_perf;

use std::io::Write;

use crate::support::Sandbox;

/// The start of a command line for each capture path: the kernel's best, and the one for older kernels.
/// A recorder that falls behind gives up stacks, so it goes ahead of the machine's other work.
const RECORDERS: [&str; 2] = [
    "nice -n -20 dwell record --off-cpu",
    "nice -n -20 env DWELL_OFF_CPU_PATH=switch-out dwell record --off-cpu",
];

/// A sandbox that has the machine to itself, with a program of `workloads/off_cpu` built in it.
fn sandbox_with(program: &str) -> Sandbox {
    let sandbox = Sandbox::alone();
    build(&sandbox, program, program, "");
    sandbox
}

fn build(sandbox: &Sandbox, source: &str, program: &str, flags: &str) {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/workloads/off_cpu");
    sandbox.run(&format!("gcc -O2 -pthread '{directory}/{source}.c' -o {program} {flags}"));
}

/// How a measurement differs from the truth.
type Verdict = Result<(), String>;

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// Makes a measurement on each capture path.
///
/// A workload's clock and the recorder's change hands a microsecond apart. If a host takes the CPU away
/// just then, the two differ by all that it took. And short waits are sampled at random, with an error that
/// has a tail. So a measurement gets a few tries at the same tolerance: a bias fails every one.
#[track_caller]
fn on_both_paths(sandbox: &Sandbox, measure: impl Fn(&str) -> Verdict) {
    const TRIES: usize = 4;
    for recorder in RECORDERS {
        let mut failures = Vec::new();
        loop {
            sandbox.run("rm -f truth perf.data");
            let Err(failure) = measure(recorder) else { break };
            let test = std::thread::current();
            let line = format!("{} measures again: {failure}\n", test.name().unwrap_or("a test"));
            // Written past the harness, which hides what passing tests print.
            std::io::stderr().write_all(line.as_bytes()).unwrap();
            failures.push(failure);
            assert!(failures.len() < TRIES, "`{recorder}`: {failures:#?}");
        }
    }
}
