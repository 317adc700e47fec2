//! Scripts that fail, leave or are interrupted, and input that is odd.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use super::*;
use crate::support::eventually;

const RUN: &str = "dwell script -s handlers.py";
/// Far more than the socket to the script holds.
const MANY: u64 = 30_000;

#[test]
fn an_exception_prints_one_traceback_and_exits_with_1() {
    let sandbox = scene("def process_event(event):\n  print('before')\n  1 / 0\n", b"worker", MANY);
    let run = sandbox.try_run(RUN);
    assert_eq!((run.status.code(), run.out.as_str()), (Some(1), "before\n"));
    assert_eq!(
        (run.err.matches("Traceback").count(), run.err.matches("  File ").count()),
        (1, 1),
        "{}",
        run.err
    );
    assert!(run.err.ends_with("ZeroDivisionError: division by zero\n"), "{}", run.err);
    scene("def (", b"worker", 1).try_run(RUN).assert_refused("SyntaxError");
}

#[test]
fn dwell_ends_as_the_script_does() {
    let status = |body: &str| {
        let handlers = format!("import os, sys\ndef process_event(event): {body}\n");
        scene(&handlers, b"worker", MANY).try_run(RUN).status
    };
    assert_eq!(status("sys.exit(7)").code(), Some(7));
    assert_eq!(status("sys.exit(0)").code(), Some(0));
    assert_eq!(status("os.kill(os.getpid(), 9)").signal(), Some(9));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let run =
        scene("def process_event(event): print(event)\n", b"worker", MANY).run(&format!("{RUN} | head -n1"));
    assert_eq!((run.out.lines().count(), run.err.as_str()), (1, ""));
}

#[test]
fn an_interrupt_runs_trace_end() {
    let handlers = "import time\ndef process_event(event):\n  print('busy', flush=True)\n  time.sleep(0.05)\n\
        def trace_end(): print('end')\n";
    let sandbox = scene(handlers, b"worker", MANY);
    let running = sandbox.start(RUN);
    eventually("the first call", || running.out().contains("busy").then_some(()));
    running.signal(Signal::INT);
    assert!(running.wait().succeeded().out.ends_with("busy\nend\n"));
}

#[test]
fn a_name_that_is_not_utf8_arrives_with_surrogate_escapes() {
    let handlers = "import os\ndef process_event(event): print(os.fsencode(event['comm']), event['comm'])\n";
    let out = scene(handlers, b"a\xff\xc3\xa9", 1).run(RUN).out;
    assert_eq!(out, "b'a\\xff\\xc3\\xa9' a\u{fffd}é\n");
}

#[test]
fn the_script_keeps_its_input_and_its_arguments() {
    let handlers = "import sys\ndef process_event(event): print(sys.argv, input(), __name__)\n";
    let sandbox = scene(handlers, b"worker", 1);
    for (arguments, seen) in [("-- -x y", "'-x', 'y'"), ("y -x", "'y', '-x'")] {
        let out =
            sandbox.run(&format!("echo typed | dwell script -i perf.data -s handlers.py {arguments}")).out;
        assert_eq!(out, format!("['handlers.py', {seen}] typed __main__\n"));
    }
}

#[test]
fn what_is_missing_is_named() {
    let sandbox = scene("def sched__sched_switch(*_): pass\n", b"worker", 1);
    assert!(
        sandbox
            .run(RUN)
            .err
            .contains("no handler for any recorded event. For cpu-clock, define process_event")
    );
    sandbox.try_run(&format!("DWELL_PYTHON=python-absent {RUN}")).assert_refused("'python-absent'");
    sandbox.try_run("PATH=$PWD/bin dwell script -s handlers.py").assert_refused("'python3'");
    sandbox.try_run(&format!("DWELL_PYTHON=true {RUN}")).assert_refused("did not start as Python");
    sandbox.try_run("dwell script -s absent.py").assert_refused("absent.py");
    sandbox.try_run(&format!("{RUN} -F ip")).assert_refused("no flags for lines");
    sandbox.try_run("dwell script -g perl").assert_refused("expected python");
}

#[test]
fn a_damaged_recording_gives_its_good_part_and_then_fails() {
    let handlers = "seen = []\nprocess_event = seen.append\ndef trace_end(): print(len(seen))\n";
    let sandbox = scene(handlers, b"worker", 100);
    let run = sandbox.try_run("dwell inject -i perf.data | head -c -1000 | dwell script -s handlers.py");
    run.assert_refused("could be read");
    assert!((1..100).contains(&run.out.trim().parse::<u32>().unwrap()), "{}", run.out);
}
