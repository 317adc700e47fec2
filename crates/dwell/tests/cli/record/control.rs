//! Turning events on and off, and ending a recording early.

use super::*;

const PHASES: &str = "./steps touch 100 wait a touch 200 wait b touch 400 wait c touch 800 wait d";

/// Sends a command, and waits until it has been acknowledged.
fn command(sandbox: &Sandbox, line: &str) {
    assert_eq!(sandbox.run(&format!("exec 3<>acks; echo '{line}' >commands; head -c 5 <&3")).out, "ack\n\0");
}

#[test]
fn only_what_happens_while_events_are_enabled_is_recorded() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run("mkfifo commands acks");
    for (control, event) in
        [("--control fifo:commands,acks", ""), ("--control fd:7,8 7<>commands 8<>acks", " page-faults:u")]
    {
        sandbox.run("rm -f a b c d");
        let recorder = start_recording(&sandbox, &format!("{FAULTS} -o perf.data -D -1 {control} {PHASES}"));
        for (count, verb, gate) in [(1, "enable", "a"), (2, "disable", "b"), (3, "enable", "c")] {
            waiting(&recorder, count);
            command(&sandbox, &format!("{verb}{event}"));
            create(&sandbox, gate);
        }
        waiting(&recorder, 4);
        ["ping", "evlist -F", "enable absent", "stop"].into_iter().for_each(|line| command(&sandbox, line));
        let told = recorder.wait().succeeded().err;
        assert!(
            told.matches(" enabled\n").count() == 2
                && told.contains("sample_period=1")
                && told.contains("'enable absent'"),
            "{told}"
        );
        assert_touched(touches(&sandbox, "perf", "").len(), 200 + 800);
    }
}

#[test]
fn off_cpu_time_counts_only_while_it_is_enabled() {
    need!(root);
    let sandbox = with_steps();
    sandbox.run("mkfifo commands acks");
    for path in ["", "switch-out", "proc"] {
        let record = format!("DWELL_OFF_CPU_PATH={path} dwell record -o perf.data --off-cpu -e dummy");
        let recorder = start_recording(
            &sandbox,
            &format!("{record} -D -1 --control fifo:commands,acks ./steps say asleep doze 600000"),
        );
        let tid = eventually("the workload", || said(&recorder.out(), "asleep").pop()) as u32;
        // The least and the most that it can have been on for.
        let (mut least, mut most) = (0, 0);
        for _ in 0..2 {
            let before = std::time::Instant::now();
            command(&sandbox, "enable");
            let enabled = std::time::Instant::now();
            sandbox.run("sleep 0.2");
            least += enabled.elapsed().as_nanos() as u64;
            command(&sandbox, "disable");
            most += before.elapsed().as_nanos() as u64;
            sandbox.run("sleep 0.3");
        }
        command(&sandbox, "stop");
        recorder.wait().succeeded();
        let (all, asleep) = waited(&sandbox, "perf.data", tid, "usleep");
        assert!(all <= most && asleep >= least * 9 / 10, "{path}: {least} {asleep} {all} {most}");
    }
}

#[test]
fn a_timetable_a_duration_or_a_size_ends_the_recording() {
    let sandbox = with_steps();
    let told = sandbox.run(&format!("{FAULTS} -o perf.data -D 10-20,30-40 ./steps wait never")).err;
    assert!(told.starts_with("Events enabled\n"), "{told}");
    sandbox.run(&format!("{FAULTS} -o perf.data --duration 0.1 ./steps wait never"));
    let told =
        sandbox.run(&format!("{FAULTS} -o perf.data --max-size 20K ./steps touch 2000 wait never")).err;
    assert!(
        told.contains("size limit reached (20 KB)") && touches(&sandbox, "dwell", "").len() > 300,
        "{told}"
    );
}

#[test]
fn flags_that_make_no_sense_are_refused() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("-D -1", "needs --control"),
        ("-D 20-10", "must rise"),
        ("--control pipe:a", "expected fifo:"),
        ("--control fifo:absent", "'absent'"),
        ("--control fd:99", "'99'"),
        ("--max-size 5", "such as 100M"),
        ("--switch-output=5", "expected signal"),
        ("--switch-output -o /dev/null", "need a file"),
        ("--switch-max-files 2", "needs --switch-output"),
        ("--per-thread -a", "takes no -a"),
        ("--threads=0/0:0/0", "only one thread"),
        ("--synth=some", "expected task"),
        ("-u no-such-user", "/etc/passwd"),
        ("-G absent", "'absent'"),
        ("-G a,b", "2 cgroups for 1 events"),
    ] {
        super::failures::assert_refused_cleanly(&sandbox, &format!("dwell record {flags} touch ran"), cause);
    }
}

#[test]
fn a_controller_that_reads_no_acknowledgements_holds_nothing_up() {
    let sandbox = with_steps();
    sandbox.run("mkfifo acks; (yes ping | head -n 30000; echo stop) >commands || true");
    sandbox.run(&format!(
        "{FAULTS} -o perf.data --control fd:3,4 ./steps wait never 3<commands 4<>acks; dwell script"
    ));
}
