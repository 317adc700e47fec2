//! Exact counts, and how runs begin and end.

use rustix::process::Signal;

use super::Rows;
use crate::support::{Sandbox, eventually};

const GETPPID: &str = "syscalls:sys_enter_getppid";

#[test]
fn deterministic_counts_equal_perfs() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    sandbox.build("stat/exact.c", "-no-pie");
    let address = sandbox.run("nm exact | grep ' watched' | cut -d' ' -f1").out;
    let events = format!("-e {GETPPID} -e mem:0x{}/8:w:u", address.trim());
    for command in ["./exact", "-r 2 ./exact", "sh -c './exact; ./exact & wait'", "-i sh -c './exact; :'"] {
        let [ours, theirs] = ["dwell", "perf"]
            .map(|tool| sandbox.run(&format!("{tool} stat -x, {events} {command} 2>&1 | cut -d, -f1")).out);
        assert_eq!(ours, theirs, "{command}");
    }
    let rows = Rows::parse(&sandbox.run(&format!("dwell stat -j {events} ./exact")).err);
    assert_eq!(rows.0.iter().map(super::count).collect::<Vec<_>>(), [Some(1234.0), Some(567.0)]);
}

#[test]
fn whole_cpus_and_cgroups_count_what_a_filter_keeps() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("stat/exact.c", "-o stat-exact-cpus");
    let event = format!("-e {GETPPID} --filter 'comm == \"stat-exact-cpus\"'");
    let sum = |flags: &str| {
        Rows::parse(&sandbox.run(&format!("dwell stat -j -a {event} {flags} ./stat-exact-cpus")).err)
            .sum(GETPPID)
    };
    for flags in
        ["", "-A", "--per-core", "--per-socket", "--per-die", "--per-node", "--per-cache", "-I 1", "-G /"]
    {
        assert_eq!(sum(flags), 1234.0, "{flags}");
    }
    assert_eq!(sum("--for-each-cgroup /,/."), 2.0 * 1234.0);
}

#[test]
fn the_commands_ending_is_passed_on() {
    let sandbox = Sandbox::new();
    let status = |line: &str| sandbox.run(&format!("dwell stat -e task-clock {line}; echo $?")).out;
    assert_eq!(status("sh -c 'exit 7'"), "7\n");
    assert_eq!(status("sh -c 'kill -9 $$'"), "137\n");
    assert_eq!(status("--timeout 10 sleep 1000"), "143\n");
}

#[test]
fn hooks_surround_each_run() {
    let line = "dwell stat --null -r 2 --pre 'echo pre' --post 'echo post' echo run";
    assert_eq!(Sandbox::new().run(line).out, "pre\nrun\npost\n".repeat(2));
}

#[test]
fn an_interrupt_shows_what_was_counted_and_ends_the_command() {
    let sandbox = Sandbox::new();
    let stat = sandbox.start("dwell stat -e page-faults sh -c 'echo $$; exec sleep 1000'");
    let pid = eventually("the command", || stat.out().trim().parse::<u32>().ok());
    stat.signal(Signal::INT);
    let finished = stat.wait();
    assert!(finished.err.contains("page-faults") && finished.err.contains("time elapsed"), "{finished:?}");
    assert!(!std::path::Path::new(&format!("/proc/{pid}")).exists());
}

#[test]
fn the_descriptor_limit_is_raised_for_dwell_alone() {
    let events = ["page-faults"; 40].join(",");
    let line = format!("ulimit -Sn 20; dwell stat -x, -r 2 -e {events} sh -c 'ulimit -Sn'");
    let finished = Sandbox::new().run(&line);
    assert_eq!((finished.out.as_str(), finished.err.lines().count()), ("20\n20\n", 40));
}

#[test]
fn mistakes_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.run("echo earlier >kept");
    let cases = [
        ("./missing", "./missing"),
        ("-o /dev/full true", "No space left"),
        ("-o /dev/full -I 10", "No space left"),
        ("--log-fd 77 true", "descriptor 77"),
        ("-o kept -e nonsense true", "nonsense"),
        ("-p 2147483647", "2147483647"),
        ("-C 60000 true", "CPU 60000 is not online"),
        ("-M nonsense true", "nonsense"),
        ("-I 0", "-I"),
        ("-r 2", "-r needs a command"),
        ("-A true", "-a or -C"),
        ("-x, -j true", "-x and -j"),
        ("--pre false true", "--pre"),
        ("-e cs -G / true", "-a or -C"),
    ];
    for (arguments, cause) in cases {
        let events = if arguments.contains("-e ") { "" } else { "-e duration_time" };
        sandbox.try_run(&format!("dwell stat {events} {arguments}")).assert_refused(cause);
    }
    assert_eq!(sandbox.run("cat kept").out, "earlier\n");
}
