//! Recordings that are kept, perf's recordings, and command lines.

use rustix::process::Signal;

use super::*;
use crate::support::eventually;

const PIPELINE: &str = "sh -c 'head -c 100000 /dev/zero | ./stage sleep 20000 | cat >/dev/null'";

#[test]
fn a_kept_recording_gives_the_same_answer_and_opens_in_perf() {
    need!(root);
    need!(reference_perf);
    need!(old_perf);
    let sandbox = with(&["stage.c"]);
    for flag in ["", "--json"] {
        let live = sandbox.run(&format!("dwell why {flag} -o why.data {PIPELINE}")).out;
        assert_eq!(sandbox.run(&format!("dwell why {flag} -i why.data")).out, live);
    }
    let piped = Answer::of(&sandbox.run("dwell inject -i why.data | dwell why --json -i -"));
    piped.assert_blocked("stage", "sleep", "doze");
    for tool in ["perf", "old-perf", "dwell"] {
        let report = sandbox.run(&format!("{tool} report -i why.data --stdio")).out;
        assert!(report.contains("offcpu-time") && report.contains("doze"), "{tool}: {report}");
    }
    sandbox.run(&format!("dwell why {PIPELINE}"));
    assert!(!sandbox.path("perf.data").exists());
}

#[test]
fn perfs_recordings_are_explained_as_far_as_they_go() {
    need!(root);
    need!(reference_perf);
    let sandbox = with(&["stage.c"]);
    let why = |flags: &str| {
        sandbox.run(&format!("perf record -q -o perf.data {flags} -- {PIPELINE}"));
        (Answer::of(&sandbox.run("dwell why --json -i perf.data")), sandbox.run("dwell why -i perf.data").out)
    };
    let blocked = |answer: &Answer| {
        let stage = answer.all("threads").iter().find(|thread| thread["comm"] == "stage").unwrap();
        stage["blocked_ns"].as_u64().unwrap()
    };

    let (answer, shown) =
        why("--switch-events -e sched:sched_switch,sched:sched_waking --call-graph dwarf -m 16M");
    answer.assert_blocked("stage", "sleep", "doze");
    assert_eq!(answer.waits("cat", "pipe")["waker"]["comm"], "stage", "{answer}");
    assert!(shown.contains("can't tell which files and locks"), "{shown}");

    let (answer, shown) = why("--switch-events -e dummy");
    assert!(blocked(&answer) >= 24 * 20_000_000 && answer.all("threads").len() == 4, "{answer}");
    assert!(answer.all("waits").iter().all(|waits| waits["stack"].is_null() && waits["waker"].is_null()));
    assert!(shown.contains("can't tell who woke whom, where threads waited"), "{shown}");

    // The tracepoint misses a switch now and then, and that time is unknown.
    let (answer, _) = why("-a -e sched:sched_switch -m 16M");
    assert!(blocked(&answer) >= 12 * 20_000_000 && answer.all("threads").len() == 4, "{answer}");

    let (answer, shown) = why("-e sched:sched_switch");
    assert!(answer.0["bottleneck"].is_null() && shown.contains("Add -a or --switch-events"), "{shown}");
}

#[test]
fn it_ends_as_its_command_does_or_when_told_to_and_always_answers() {
    need!(root);
    let sandbox = Sandbox::new();
    let failed = sandbox.try_run("dwell why sh -c 'exit 7'");
    assert!(failed.status.code() == Some(7) && failed.out.contains(" wall. "), "{failed:?}");
    assert!(sandbox.run("dwell why --duration 0.1 sleep 1000").out.contains(" wall. "));
    let waiting = sandbox.start("dwell why sh -c 'echo begun; exec sleep 1000'");
    eventually("the command", || waiting.out().contains("begun").then_some(()));
    waiting.signal(Signal::INT);
    assert!(waiting.wait().out.contains(" wall. "));
}

#[test]
fn names_stay_text() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.run(r#"cp /bin/sleep $'a\e[1m"\n\xff'; dwell why -o why.data ./a* 0.1"#);
    let shown = sandbox.run("dwell why --idle -i why.data").out;
    assert!(shown.contains(r#"a\x1b[1m"\x0a\xff"#) && !shown.contains('\x1b'), "{shown}");
    let answer = Answer::of(&sandbox.run("dwell why --json -i why.data"));
    assert_eq!(answer.all("threads")[0]["comm"], "a\x1b[1m\"\n\u{fffd}");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.run("dwell record -q -o plain.data -e cpu-clock:u true");
    sandbox.run("dwell why -o why.data true && head -c $(($(stat -c %s why.data) / 3)) why.data >cut.data");
    for (arguments, cause) in [
        ("", "name a command"),
        ("-i plain.data", "doesn't tell when threads waited"),
        ("-i cut.data", "cut.data"),
        ("-i absent.data", "absent.data"),
        ("-i why.data touch ran", "takes no command"),
        ("-f touch ran", "-f needs -i"),
        ("--duration 0 touch ran", "seconds above zero"),
        ("-o - touch ran", "regular file"),
        ("-p 4200000", "4200000"),
        ("./absent", "absent"),
    ] {
        sandbox.try_run(&format!("dwell why {arguments}")).assert_refused(cause);
        assert!(!sandbox.path("ran").exists());
    }
}
