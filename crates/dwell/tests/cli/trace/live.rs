//! Tracing the running kernel.

use rustix::process::Signal;

use super::*;
use crate::support::eventually;

#[test]
fn calls_have_their_paths_flags_descriptors_and_errnos_in_either_abi() {
    need!(root);
    for (flags, only_here) in [("", "arch_prctl"), ("-m32", "set_thread_area")] {
        let trace = with_known(Sandbox::new(), flags).run("dwell trace ./known files").err;
        for pattern in [
            r#"openat\(dfd: CWD, filename: "first.txt", flags: (WRONLY\|CREAT\|TRUNC|CREAT\|TRUNC\|WRONLY), mode: .*\) += 3"#,
            r"write\(fd: 40<.*first.txt>, buf: 0x\w+, count: 5\) += 5$",
            r"close\(fd: 40<.*first.txt>\) += 0$",
            r#"rename\(oldname: "first.txt", newname: "second.txt"\) += 0$"#,
            r#"rmdir\(pathname: "missing"\) += -1 ENOENT \(No such file or directory\)$"#,
            r#"rmdir\(pathname: "cold"\)"#,
            r#"rmdir\(pathname: "two\\(n|x0a)lines\\"#,
            r"syscall_1000\(.*\) += -1 ENOSYS",
        ] {
            assert_has(&trace, pattern);
        }
        let lines = calls(&trace);
        assert!(lines.iter().any(|line| line.name == only_here) && !trace.contains('\x1b'), "{trace}");
        let (first, last) = (&lines[0], lines.last().unwrap());
        assert_eq!((&*first.name, first.time, first.duration), ("execve", None, None));
        assert_eq!((&*last.name, last.duration, &*last.end), ("exit_group", None, "= ?"));
    }
}

#[test]
fn a_duration_lies_within_what_the_workload_measured() {
    need!(root);
    let run = with_known(Sandbox::new(), "").run("dwell trace -T --duration 29 ./known nap");
    let clock: Vec<f64> = run.out.split_whitespace().map(|it| it.parse::<f64>().unwrap() / 1e6).collect();
    let lines = calls(&run.err);
    assert!(lines.iter().all(|line| line.duration.unwrap() >= 29.0), "{}", run.err);
    let nap = lines.iter().find(|line| line.name == "clock_nanosleep").unwrap();
    let (start, duration) = (nap.time.unwrap(), nap.duration.unwrap());
    assert!(clock[0] - 0.01 <= start && start + duration <= clock[1] + 0.01, "{nap:?} {clock:?}");
}

#[test]
fn calls_are_chosen_by_name_glob_negation_failure_and_count() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    let trace = |flags: &str| sandbox.run(&format!("dwell trace {flags} ./known files")).err;
    assert_eq!(names(&trace("-e 'rm*,rename' --expr dup2")), ["dup2", "rename", "rmdir", "rmdir", "rmdir"]);
    assert_eq!(names(&trace("-e 'ren*,rm*,!rmdir'")), ["rename"]);
    assert_eq!(names(&trace("-e rename,rmdir --failure")), ["rmdir"; 3]);
    assert_eq!(names(&trace("-e rename,rmdir --max-events 2")), ["rename", "rmdir"]);
    let mut others = names(&trace(""));
    others.retain(|name| name != "rmdir" && name != "mmap");
    assert_eq!(names(&trace("-e '!rmdir,mmap'")), others);
    assert_has(
        &trace("-e write --no-comm --show-cpu"),
        r"^ +[\d.]+ \[\d{3}\] \(.*\): \d+ write\(fd: 40<.*first.txt>",
    );
}

#[test]
fn tracepoints_have_their_fields_and_the_last_is_not_lost() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    let last = sandbox.run("dwell trace --no-comm -e syscalls:sys_enter_exit_group true").err;
    assert_has(&last, r"\A +0\.000 \d+ syscalls:sys_enter_exit_group\(\)\n\z");
    let line =
        "dwell trace -e sched:sched_process_exec -e rename,syscalls:sys_enter_close --filter 'fd == 40'";
    let mixed = sandbox.run(&format!("{line} ./known files")).err;
    assert_has(
        &mixed,
        r#"\A.*\( +\): known/\d+ sched:sched_process_exec\(filename: "./known", pid: \d+.*\n.*_close\(fd: 40\)\n.* rename\(.*\n\z"#,
    );
}

#[test]
fn a_running_process_or_thread_is_traced_with_its_earlier_descriptors() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    let workload = sandbox.start("./known repeat");
    eventually("the workload", || workload.out().contains("ready").then_some(()));
    let pid = workload.pid();
    let thread = sandbox.run(&format!("dwell trace -t {pid} -e rmdir,fchmod --max-events 20")).err;
    assert!(calls(&thread).len() == 20 && calls(&thread).iter().all(|line| line.tid == pid), "{thread}");
    assert_has(&thread, r"fchmod\(fd: 40</.*/held.txt>");

    let tracer = sandbox.start(&format!("dwell trace -p {pid} -e rmdir -o lines"));
    let lines = || std::fs::read_to_string(sandbox.path("lines")).unwrap_or_default();
    eventually("both threads", || {
        (lines().contains("\"main\"") && lines().contains("\"side\"")).then_some(())
    });
    workload.signal(Signal::KILL);
    assert_eq!(tracer.wait().succeeded().err, "");
}

#[test]
fn a_line_is_shown_while_its_target_idles_and_an_open_call_at_the_end() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    let tracer = sandbox.start("dwell trace -e rmdir,pause -o lines ./known idle");
    let lines = || std::fs::read_to_string(sandbox.path("lines")).unwrap_or_default();
    let pid =
        eventually("the line", || Some(lines()).filter(|it| it.ends_with('\n')).map(|it| calls(&it)[0].tid));
    let is_paused = || std::fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap().starts_with("34 ");
    eventually("the pause", || is_paused().then_some(()));
    tracer.signal(Signal::INT);
    tracer.wait();
    assert_has(&lines(), r"\( +\): known/\d+ pause\(\) +\.\.\.\n\z");
    assert_eq!(names(&sandbox.run("dwell trace -e rmdir --max-events 1 ./known idle").err), ["rmdir"]);
}

#[test]
fn children_are_followed_and_an_exec_from_a_second_thread_is_one_call() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    let trace =
        |flags| sandbox.try_run(&format!("dwell trace {flags} -e execve sh -c './known exec; exit 7'"));
    let run = trace("");
    let lines = calls(&run.err);
    assert_eq!((lines.len(), run.status.code()), (3, Some(7)), "{}", run.err);
    assert!(lines[1].arguments.contains("\"./known\"") && lines[2].arguments.contains("\"/bin/true\""));
    assert!(lines[2].duration.is_some() && lines[2].end == "= 0" && lines[2].tid != lines[1].tid);
    assert_eq!(calls(&trace("--no-inherit").err).len(), 1);
}

#[test]
fn every_call_of_a_flood_is_shown_or_said_to_be_lost() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    let whole = sandbox.run("dwell trace -e getpgid ./known flood 20000").err;
    assert_eq!(whole.matches(" ms): known/").count(), 20000);
    let partial = sandbox.run("dwell trace -m 1 -e getpgid ./known flood 20000 unwatched").err;
    assert_has(&partial, r"^Warning: \d+ records were lost");
    assert!(partial.matches(" ms): known/").count() < 20000);
}

#[test]
fn callers_follow_their_call() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    let trace = |flags| sandbox.run(&format!("dwell trace -e clock_nanosleep {flags} ./known nap")).err;
    for flags in ["--call-graph dwarf", "--call-graph unwind"] {
        assert_has(
            &trace(flags),
            r"= 0\n( {39}\S*nanosleep\S* \(.*libc.*\)\n)+ {39}nap \(.*/known\)\n {39}main ",
        );
    }
    assert_eq!(trace("--max-stack 2").lines().count(), 3);
}

#[test]
fn the_whole_machine_is_traced_but_for_dwell() {
    need!(root);
    let sandbox = with_known(Sandbox::alone(), "");
    // The name tells this dwell from any other.
    sandbox.run("ln -s bin/dwell watcher");
    let workload = "sh -c 'echo $$; sleep 0.3; ./known files'";
    for line in [
        format!("./watcher trace -a -o lines {workload}"),
        format!("./watcher trace record -a --aio -o all {workload} && dwell trace -i all -o lines"),
    ] {
        let pid = sandbox.run(&line).out.trim().to_owned();
        let lines = std::fs::read_to_string(sandbox.path("lines")).unwrap();
        assert!(lines.contains(" rename(") && lines.contains(&format!(" sh/{pid} ")));
        assert!(!lines.contains("): watcher/") && !lines.contains(&format!("dwell-exec/{pid} ")));
    }
}

#[test]
fn mistakes_are_refused_before_the_command_runs() {
    need!(root);
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("-e opne", "'opne' matches no system call"),
        ("-e 'read,zz*'", "'zz*' matches no system call"),
        ("-e sched:nothing", "sched:nothing"),
        ("-e '!sched:sched_switch'", "only calls can be negated"),
        ("-e read --filter 'fd == 1'", "--filter must follow"),
        ("-e sched:sched_switch --failure", "-e names none"),
        ("--no-syscalls", "nothing to trace"),
        ("--duration soon", "expected milliseconds"),
        ("--max-events 0", "above zero"),
        ("-p 2147483647", "no process 2147483647"),
        ("-i perf.data", "takes no command"),
        ("-o nowhere/lines", "cannot write 'nowhere/lines'"),
    ] {
        sandbox.try_run(&format!("dwell trace {flags} touch ran")).assert_refused(cause);
        assert!(!sandbox.path("ran").exists(), "{flags}");
    }
    sandbox.try_run("dwell trace ./absent").assert_refused("./absent");
    sandbox.try_run("dwell trace -o /dev/full true").assert_refused("No space left");
}
