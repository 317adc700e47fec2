//! `inject -s`.

use rustix::process::Signal;

use crate::support::{Sandbox, eventually};

const SWITCHES: &str = "record -q -o perf.data -e sched:sched_switch";
const MERGE: &str = "dwell inject -s -i perf.data -o merged";

/// The period and the text of each sample of an event.
fn samples(sandbox: &Sandbox, tool: &str, event: &str) -> Vec<(u64, String)> {
    let text = sandbox.run(&format!("{tool} script -i merged -F comm,period,event,ip,sym")).out;
    let sample = |text: &str| (text.split_whitespace().nth(1).unwrap().parse().unwrap(), text.to_owned());
    let separator = if text.contains("\n\n") { "\n\n" } else { "\n" };
    text.split(separator).filter(|text| text.contains(event)).map(sample).collect()
}

#[test]
fn a_sleep_has_its_length_and_the_stack_at_which_it_began() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    sandbox.build("inject/sleeps.c", "");
    for recorder in ["dwell", "perf"] {
        let slept =
            sandbox.run(&format!("{recorder} {SWITCHES} --switch-events --call-graph dwarf ./sleeps"));
        let slept: u64 = slept.out.trim().parse().unwrap();
        sandbox.run(MERGE);
        for tool in ["dwell", "perf"] {
            let mut naps = samples(&sandbox, tool, "sched_switch");
            naps.retain(|(_, text)| text.contains("do_nanosleep"));
            assert!(naps.iter().all(|(_, text)| text.contains(" main")), "{naps:?}");
            // A timer starts a little before its thread leaves the CPU.
            let total: u64 = naps.iter().map(|(period, _)| period).sum();
            assert!((900_000_000..=slept + slept / 1000).contains(&total), "{slept}: {naps:?}");
        }
        sandbox.try_run("dwell inject -s -i merged -o again").assert_refused("merged already");
    }
}

#[test]
fn a_sleep_that_began_before_the_recording_is_clipped_to_it() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.run("mkfifo gate; cp /bin/cat sleeper");
    let sleeper = sandbox.start("./sleeper gate");
    let stat = || std::fs::read_to_string(format!("/proc/{}/stat", sleeper.pid())).unwrap();
    eventually("the sleep", || stat().contains("(sleeper) S").then_some(()));
    std::thread::sleep(std::time::Duration::from_secs(1));

    let start = std::time::Instant::now();
    let wake = "sh -c 'sleep 0.1; exec 3>gate; sleep 0.1'";
    sandbox.run(&format!("dwell {SWITCHES} --switch-events -p {} {wake}", sleeper.pid()));
    let recorded = start.elapsed().as_nanos() as u64;
    sleeper.signal(Signal::KILL);
    sandbox.run(MERGE);
    let sleeps = samples(&sandbox, "dwell", "sched_switch");
    let total: u64 = sleeps.iter().map(|(period, _)| period).sum();
    assert!((100_000_000..recorded).contains(&total), "{recorded}: {sleeps:?}");
}

#[test]
fn sleeps_and_calls_merge_in_one_pass() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.run(&format!("dwell trace {SWITCHES} --switch-events sleep 0.2 && {MERGE} -t"));
    for event in ["sched_switch", "sys_enter"] {
        let longest = samples(&sandbox, "dwell", event).into_iter().map(|(period, _)| period).max();
        assert!(longest > Some(100_000_000), "{event}: {longest:?}");
    }
    assert_eq!(samples(&sandbox, "dwell", "sys_exit"), []);
}

#[test]
fn a_recording_that_does_not_tell_of_sleeps_is_refused_with_the_cause() {
    need!(root);
    let sandbox = Sandbox::new();
    for (record, cause) in [
        ("record -e cpu-clock".to_owned(), "lacks the event sched:sched_switch"),
        (SWITCHES.into(), "kernel.sched_schedstats"),
        (format!("{SWITCHES} --switch-events -F 10"), "without -F"),
    ] {
        // One thread, since a switch to a second would tell of the end of its sleep.
        sandbox.run(&format!("dwell {record} sleep 0.3"));
        sandbox.try_run(MERGE).assert_refused(cause);
    }
    assert!(!sandbox.path("merged").exists());
}
