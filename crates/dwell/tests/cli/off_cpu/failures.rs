//! Bad input, and what a recorder leaves behind.

use rustix::process::Signal;

use super::{RECORDERS, build};
use crate::support::{Sandbox, eventually};

#[test]
fn a_bad_threshold_is_refused_by_name() {
    let sandbox = Sandbox::new();
    for value in ["", "-1", "5x", "1.5", "18446744073709551616ns", "18446744074s"] {
        let run = sandbox.try_run(&format!("dwell record --off-cpu --off-cpu-thresh '{value}' touch ran"));
        run.assert_refused(&format!("{value:?}"));
    }
    sandbox.try_run("dwell record --off-cpu-thresh 5 touch ran").assert_refused("--off-cpu");
    sandbox.try_run("DWELL_OFF_CPU_PATH=both dwell record --off-cpu touch ran").assert_refused("both");
    assert!(!sandbox.path("ran").exists() && !sandbox.path("perf.data").exists());
}

#[test]
fn without_privilege_the_capabilities_are_named() {
    need!(root);
    let sandbox = Sandbox::new();
    let nobody = sandbox.as_nobody();
    for line in ["DWELL_OFF_CPU_PATH=switch-out dwell record", "dwell record -a"] {
        sandbox
            .try_run(&format!("{nobody} env {line} --off-cpu -e dummy touch ran"))
            .assert_refused("CAP_BPF");
        assert!(!sandbox.path("ran").exists() && !sandbox.path("perf.data").exists());
    }
}

#[test]
fn a_missing_target_is_named_and_leaves_no_file() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.try_run("dwell record --off-cpu ./absent").assert_refused("absent");
    // The kernel's limit on process ids is below this.
    sandbox.try_run("dwell record --off-cpu -p 4200000").assert_refused("4200000");
    assert!(!sandbox.path("perf.data").exists());
}

#[test]
fn no_program_outlives_the_recorder_however_it_ends() {
    need!(root);
    let sandbox = Sandbox::new();
    build(&sandbox, "is_loaded", "is_loaded", "");
    sandbox.run("mkfifo gate");
    // The workload lists the programs that its parent holds, and waits to be let go.
    let workload = "sh -c 'echo $(sed -n s/^prog_id://p /proc/$PPID/fdinfo/*); exec cat gate'";
    for recorder in RECORDERS {
        for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
            let recording = sandbox.start(&format!("{recorder} -e dummy {workload}"));
            let ids = eventually("the ids", || Some(recording.out()).filter(|out| out.ends_with('\n')));
            let is_loaded = || sandbox.try_run(&format!("./is_loaded {ids}")).status.success();
            assert!(is_loaded(), "{ids}");
            match signal {
                Some(signal) => recording.signal(signal),
                None => drop(sandbox.run(": >gate")),
            }
            recording.wait();
            eventually("the programs to go", || (!is_loaded()).then_some(()));
        }
    }
}
