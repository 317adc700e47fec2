//! `duration_time`, `user_time` and `system_time`, in every mode.

use std::fs;
use std::time::Instant;

use super::{Rows, count};
use crate::support::{Running, Sandbox, eventually};

const STAT: &str = "dwell stat -j -o counts -e user_time,system_time,duration_time,task-clock";
/// Two clock ticks.
const SLACK: f64 = 20e6;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("stat/burn.c", "");
    sandbox
}

fn counts(sandbox: &Sandbox, line: &str) -> Rows {
    sandbox.run(&format!("rm -f used counts; {line}"));
    Rows::parse(&fs::read_to_string(sandbox.path("counts")).unwrap())
}

/// The CPU time that the workloads measured.
fn used(sandbox: &Sandbox) -> f64 {
    fs::read_to_string(sandbox.path("used")).unwrap().lines().map(|line| line.parse::<f64>().unwrap()).sum()
}

fn is_close(value: f64, truth: f64) -> bool {
    (value - truth).abs() <= SLACK.max(0.05 * truth)
}

/// Asserts that user and system time add up to what the workloads measured, and to task-clock.
///
/// task-clock runs on while a host has taken the CPU away, and the others do not. So a measurement
/// gets a few tries at the same tolerance: a bias fails every one.
#[track_caller]
fn assert_agrees(sandbox: &Sandbox, measure: impl Fn() -> Rows) {
    let mut failures = Vec::new();
    while failures.len() < 6 {
        let rows = measure();
        let times = [rows.cpu_time(), used(sandbox), rows.sum("task-clock")];
        if is_close(times[0], times[1]) && is_close(times[0], times[2]) {
            return;
        }
        failures.push(times);
    }
    panic!("user and system time, the workload's own figure, and task-clock: {failures:?}");
}

fn start_server(sandbox: &Sandbox, user: &str, arguments: &str) -> Running {
    let server = sandbox.start(&format!("{user} ./burn {arguments}"));
    eventually("the server", || server.out().contains("ready").then_some(()));
    server
}

/// The command that sets a server to work, and ends when it is done.
fn drive(server: &Running) -> String {
    format!("-- sh -c 'kill -USR1 {}; until [ -s used ]; do sleep 0.02; done'", server.pid())
}

fn agree_in_every_mode(sandbox: &Sandbox, user: &str) {
    let commands = [
        "./burn 3 150",
        "sh -c './burn 1 150; ./burn 2 100 & ./burn 1 100; wait'",
        // An orphan, which the command never reaps. The pipe tells when it has ended.
        "sh -c '(./burn 1 400 &) | cat'",
        "-I 50 sh -c './burn 1 200; ./burn 2 100'",
    ];
    for command in commands {
        assert_agrees(sandbox, || counts(sandbox, &format!("{user} {STAT} {command}")));
    }
    for flags in ["", "-I 50", "--per-thread"] {
        assert_agrees(sandbox, || {
            let server = start_server(sandbox, user, "14 30 'a) b'");
            counts(sandbox, &format!("{user} {STAT} {flags} -p {} {}", server.pid(), drive(&server)))
        });
    }
}

#[test]
fn cpu_time_agrees_with_task_clock() {
    agree_in_every_mode(&sandbox(), "");
}

#[test]
fn cpu_time_agrees_with_task_clock_without_privilege() {
    need!(root);
    need!(usual_paranoia);
    let sandbox = sandbox();
    agree_in_every_mode(&sandbox, sandbox.as_nobody());
}

#[test]
fn a_child_that_still_runs_counts() {
    let sandbox = sandbox();
    fs::write(
        sandbox.path("leave"),
        "mkfifo up; ./burn 1 400 server >up & read _ <up; rm up; echo $! >pid; kill -USR1 $!\n\
         while [ ! -s used ]; do sleep 0.1; done",
    )
    .unwrap();
    assert_agrees(&sandbox, || counts(&sandbox, &format!("{STAT} sh leave; kill $(cat pid)")));
}

#[test]
fn one_thread_has_only_its_own_time() {
    let sandbox = sandbox();
    let server = start_server(&sandbox, "", "3 150 worker");
    let tids = sandbox.run(&format!("ls /proc/{}/task", server.pid())).out;
    let worker = tids.lines().find(|tid| *tid != server.pid().to_string()).unwrap();
    let rows = counts(&sandbox, &format!("{STAT} -t {worker} {}", drive(&server)));
    assert!(is_close(rows.cpu_time(), 150e6), "{rows:?}");
}

#[test]
fn intervals_add_up_to_the_summary() {
    let sandbox = sandbox();
    let rows = counts(&sandbox, &format!("{STAT} -I 20 --summary sh -c './burn 2 100; ./burn 1 100'"));
    let [intervals, summary] = [true, false].map(|it| rows.keep(|row| row.get("interval").is_some() == it));
    assert!(intervals.of("user_time").count() > 1);
    for event in ["user_time", "system_time", "duration_time"] {
        assert_eq!(intervals.sum(event), summary.sum(event), "{event}");
        assert!(intervals.of(event).all(|row| count(row) >= Some(0.0)), "{rows:?}");
    }
}

#[test]
fn repeats_give_the_mean_of_one_run() {
    let sandbox = sandbox();
    let rows = counts(&sandbox, &format!("{STAT} -r 3 ./burn 1 200"));
    assert!(is_close(rows.cpu_time(), used(&sandbox) / 3.0), "{rows:?}");
}

#[test]
fn a_delay_leaves_out_what_came_before() {
    let sandbox = sandbox();
    // The first interval shows that counting has begun. Work that it overlaps would show in task-clock.
    let command = "sh -c './burn 1 100; rm used; until [ -s counts ]; do sleep 0.1; done; ./burn 1 400'";
    assert_agrees(&sandbox, || counts(&sandbox, &format!("{STAT} -D 1000 -I 100 {command}")));
}

#[test]
fn a_target_that_exits_keeps_what_it_used() {
    let sandbox = sandbox();
    assert_agrees(&sandbox, || {
        let server = start_server(&sandbox, "", "2 200 worker");
        let pid = server.pid();
        let end = "until [ -s used ]; do sleep 0.02; done; n=$(wc -l <counts); \
            until [ $(wc -l <counts) -gt $((n + 4)) ]; do sleep 0.02; done";
        let work = format!("until [ -s counts ]; do sleep 0.02; done; kill -USR1 {pid}; {end}; kill {pid}");
        counts(&sandbox, &format!("({work}) & {STAT} -I 50 -p {pid}"))
    });
}

/// A CPU's ticks in user mode and in the kernel, as nanoseconds.
fn cpu_times() -> Vec<(String, f64)> {
    let text = fs::read_to_string("/proc/stat").unwrap();
    let of_line = |line: &str| {
        let (cpu, fields) = line.strip_prefix("cpu")?.split_once(' ').filter(|it| !it.0.is_empty())?;
        let ticks: Vec<f64> = fields.split(' ').map(|field| field.parse().unwrap()).collect();
        Some((cpu.to_owned(), [0, 1, 2, 5, 6].iter().map(|&index| ticks[index] * 1e7).sum()))
    };
    text.lines().filter_map(of_line).collect()
}

#[test]
fn each_cpu_has_its_own_time_and_the_clock_counts_once() {
    let sandbox = sandbox();
    let (before, began) = (cpu_times(), Instant::now());
    let cpu = sandbox.run("taskset -pc $$ | grep -o '[0-9]*$'").out.trim().to_owned();
    let events = "-e user_time,system_time,duration_time";
    let rows = counts(
        &sandbox,
        &format!("dwell stat -j -o counts -a -A -I 100 {events} taskset -c {cpu} ./burn 1 400"),
    );
    let (after, elapsed) = (cpu_times(), began.elapsed().as_nanos() as f64);
    for ((name, before), (_, after)) in before.iter().zip(after) {
        let time = rows.keep(|row| row["cpu"] == **name).cpu_time();
        // /proc/stat is sampled at ticks, which can miss much of a thread that shares its CPU.
        let least = if *name == cpu { used(&sandbox) / 2.0 } else { 0.0 };
        assert!((least..=after - before).contains(&time), "CPU {name}: {rows:?}");
    }
    assert!((400e6..elapsed).contains(&rows.sum("duration_time")), "{rows:?}");
}

#[test]
fn no_target_means_every_cpu() {
    let text = Sandbox::new().run("dwell stat -x, -A -I 10 --interval-count 2 -e user_time,system_time").err;
    assert_eq!(text.lines().count(), 2 * 2 * cpu_times().len(), "{text}");
}

#[test]
fn they_open_no_kernel_event() {
    let sandbox = Sandbox::new();
    let open_events = |events| {
        let line = format!("dwell stat -e {events} sh -c 'ls -l /proc/$PPID/fd'");
        sandbox.run(&line).out.matches("perf_event").count()
    };
    assert_eq!(open_events("tool/user_time/,system_time,duration_time,num_cpus"), 0);
    assert_eq!(open_events("'{user_time,page-faults,duration_time,task-clock}'"), 2);
}

#[test]
fn facts_and_sensors_are_read_once() {
    let sandbox = Sandbox::new();
    let rows = counts(&sandbox, "dwell stat -j -o counts -a -e num_cpus_online true");
    assert_eq!(rows.sum("num_cpus_online"), cpu_times().len() as f64);

    sandbox.run("mkdir -p sys/class/hwmon/hwmon0 && cd $_ && echo chip >name && echo -4500 >temp1_input");
    sandbox.run("echo 1000000 >sys/class/hwmon/hwmon0/energy1_input");
    let work = "sh -c 'echo 3500000 1<>sys/class/hwmon/hwmon0/energy1_input'";
    let rows =
        counts(&sandbox, &format!("SYSFS_PATH=sys dwell stat -j -o counts -a -e temp1,energy1 {work}"));
    assert_eq!((rows.sum("temp1"), rows.sum("energy1")), (-4.5, 2.5));
}
