//! Bad input gets one line, leaves no process behind, and costs no earlier recording.

use rustix::process::{Pid, test_kill_process_group};

use super::*;

/// Runs a line in a directory that has an earlier recording, and checks what is there afterwards.
#[track_caller]
pub fn assert_refused_cleanly(sandbox: &Sandbox, line: &str, cause: &str) {
    sandbox.run("echo earlier >perf.data; echo earliest >perf.data.old");
    let state = || sandbox.run("ls -A; cat perf.data perf.data.old").out;
    let before = state();
    let running = sandbox.start(line);
    let group = Pid::from_raw(running.pid() as i32).unwrap();
    let finished = running.wait();
    finished.assert_refused(cause);
    assert_eq!(finished.err.lines().count(), 1, "{}", finished.err);
    assert!(test_kill_process_group(group).is_err(), "`{line}` left a process");
    assert_eq!(state(), before, "{line}");
}

#[test]
fn a_bad_command_target_or_output_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run("touch plain; mkdir directory");
    for (arguments, cause) in [
        ("no-such-program", "cannot run 'no-such-program': No such file"),
        ("./plain", "cannot run './plain': Permission denied"),
        // No pid reaches 2^22.
        ("-p 4194304 touch ran", "no process 4194304"),
        ("-t 4194304 touch ran", "no thread 4194304"),
        ("-C 4000 touch ran", "CPU 4000 is not online"),
        ("-e duration_time touch ran", "counted but not sampled"),
        ("-o missing/out touch ran", "cannot write 'missing/out': No such file"),
        ("-o directory touch ran", "cannot write 'directory': Is a directory"),
        ("-o /dev/full touch ran", "cannot write '/dev/full': No space left"),
        ("--buildid-all -o - touch ran", "needs a file"),
    ] {
        assert_refused_cleanly(&sandbox, &format!("dwell record {arguments}"), cause);
    }
}

#[test]
fn a_bad_flag_is_named() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--call-grpah fp", "did you mean '--call-graph'?"),
        ("--all", "ambiguous"),
        ("--kcore", "perf has --kcore, but dwell does not"),
        ("-F 0", "-F '0': expected a whole number above zero"),
        ("-c -5", "-c '-5'"),
        ("-F 99 -c 1", "cannot be used together"),
        ("-m 3X", "-m '3X'"),
        ("-m 999G", "to 2G"),
        ("-z23", "from 0 to 22"),
        ("--aio=5", "from 0 to 4"),
        ("-p one", "-p 'one'"),
        ("-C 3-1", "-C '3-1'"),
        ("-k sundial", "expected monotonic"),
        ("-j sideways", "any_call"),
        ("'-I?'", "available registers: "),
        ("--call-graph magic", "use fp, dwarf or unwind"),
        ("--call-graph dwarf,70000", "from 1 to 65528 bytes"),
    ] {
        assert_refused_cleanly(&sandbox, &format!("dwell record {flags} touch ran"), cause);
    }
}

#[test]
fn flags_follow_perfs_rules() {
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let attr = |flags| sandbox.run(&format!("dwell record {flags} true && perf evlist -v")).out;
    let plain = attr("-q -g -F 99 -e cpu-clock --sample-cpu");
    assert_eq!(attr("-qgF99 -ecpu-clock --sample-c --"), plain);
    assert_eq!(attr("--call-g=fp --fr 99 --ev=cpu-clock --sample-cpu -d --no-data -i --inherit"), plain);
    // An optional value counts only when attached.
    sandbox.try_run("dwell record -z 3 true").assert_refused("cannot run '3'");
    sandbox.run("rm perf.data; dwell record --dry-run touch ran; test ! -e ran -a ! -e perf.data");
}

#[test]
fn a_disk_that_fills_up_ends_the_command_and_keeps_the_earlier_file() {
    need!(root);
    let sandbox = with_steps();
    for flags in ["", "--aio"] {
        // The command would wait for ever, and holds the pipe open while it lives.
        let record =
            format!("{FAULTS} {flags} -o disk/out ./steps touch 8000 nap 200 touch 8000 wait never | cat");
        let script = format!(
            "mount -t tmpfs -o size=64k none disk; echo earlier >disk/out; {record}; cat disk/out; ls -A disk"
        );
        let finished = sandbox.run(&format!("mkdir -p disk; unshare -m sh -c '{script}'"));
        assert!(
            finished.err.contains("No space left") && finished.err.contains("out.partial"),
            "{}",
            finished.err
        );
        assert!(finished.out.ends_with("earlier\nout\nout.partial\n"), "{}", finished.out);
    }
}

#[test]
fn a_limit_on_file_size_is_an_error_like_any_other() {
    let sandbox = with_steps();
    let line = format!("ulimit -f 32; {FAULTS} ./steps touch 8000 wait never");
    sandbox.try_run(&line).assert_refused("File too large");
}

#[test]
fn a_reader_that_leaves_ends_the_recording() {
    let sandbox = with_steps();
    let line = format!(
        "{FAULTS} -o - ./steps wait gone touch 100 wait never | {{ head -c 8; exec <&-; touch gone; }}"
    );
    sandbox.try_run(&line).assert_refused("Broken pipe");
}
