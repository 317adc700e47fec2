//! How a recording ends, and with what status.

use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process_group};

use super::*;

fn has_ended(pid: u32) -> bool {
    !dwell_sys::procfs::Stat::of_thread(pid).is_ok_and(|stat| !stat.has_exited())
}

#[test]
fn the_commands_status_is_passed_on() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.try_run("dwell record sh -c 'exit 42'").status.code(), Some(42));
    let killed = sandbox.try_run("dwell record sh -c 'kill -USR1 $$'");
    assert_eq!(killed.status.signal(), Some(Signal::USR1.as_raw()));
    assert!(killed.err.contains("Captured and wrote"));
}

#[test]
fn the_command_gets_its_arguments_and_our_input_and_signal_mask() {
    let sandbox = Sandbox::new();
    let show =
        "sh -c 'cat; echo $0 $1; ulimit -Sn; exec grep -E \"^Sig(Blk|Ign)\" /proc/self/status' -a --help";
    let run = |prefix| sandbox.run(&format!("echo input | {prefix} {show}")).out;
    assert_eq!(run("dwell record"), run(""));
}

#[test]
fn ctrl_c_finishes_the_file_and_ends_the_command() {
    need!(reference_perf);
    let sandbox = with_steps();
    for flags in ["", "-z --aio --call-graph unwind"] {
        let recorder = start_recording(&sandbox, &format!("{FAULTS} {flags} ./steps touch 100 wait never"));
        let child = waiting(&recorder, 1)[0];
        // A terminal signals the whole group.
        kill_process_group(Pid::from_raw(recorder.pid() as i32).unwrap(), Signal::INT).unwrap();
        let finished = recorder.wait();
        assert!(finished.err.contains("Captured and wrote") && finished.status.signal().is_some());
        assert!(has_ended(child));
        assert_touched(touches(&sandbox, "perf", "").len(), 100);
    }
}

#[test]
fn a_signal_finishes_the_file_and_leaves_an_attached_process_running() {
    need!(reference_perf);
    let sandbox = with_steps();
    for signal in [Signal::INT, Signal::TERM] {
        let go = format!("go{}", signal.as_raw());
        let workload = sandbox.start(&format!("./steps wait {go} touch 100 wait never"));
        let recorder = start_recording(&sandbox, &format!("{FAULTS} -p {}", waiting(&workload, 1)[0]));
        create(&sandbox, &go);
        waiting(&workload, 2);
        recorder.signal(signal);
        assert_eq!(recorder.wait().status.signal(), Some(signal.as_raw()));
        assert!(!has_ended(workload.pid()));
        assert_touched(touches(&sandbox, "perf", "").len(), 100);
    }
}

#[test]
fn the_command_does_not_outlive_a_recorder_that_is_killed() {
    let sandbox = with_steps();
    let recorder = sandbox.start("dwell record ./steps wait never");
    let child = waiting(&recorder, 1)[0];
    recorder.signal(Signal::KILL);
    eventually("the command's end", || has_ended(child).then_some(()));
}
