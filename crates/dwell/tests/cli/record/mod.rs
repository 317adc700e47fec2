//! `dwell record`, read back by perf.
//!
//! Most tests sample every page fault or every system call of `steps.c`, whose counts are exact.

mod build_ids;
mod call_graphs;
mod containers;
mod control;
mod endings;
mod events;
mod failures;
mod faults;
mod fields;
mod load;
mod outputs;
mod scopes;
mod switching;
mod targets;
mod tracepoints;
mod unprivileged;

use crate::support::{Running, Sandbox, eventually};

/// Samples each page fault.
const FAULTS: &str = "dwell record -e page-faults:u -c 1";

fn with_steps() -> Sandbox {
    let sandbox = Sandbox::new();
    build_steps(&sandbox, "");
    sandbox
}

fn build_steps(sandbox: &Sandbox, flags: &str) {
    sandbox.build("record/steps.c", &format!("-o steps {flags}"));
}

/// The words of each line that a command prints.
#[track_caller]
fn rows(sandbox: &Sandbox, line: &str) -> Vec<Vec<String>> {
    let out = sandbox.run(line).out;
    out.lines().map(|line| line.split_whitespace().map(str::to_owned).collect()).collect()
}

/// The thread's name and id for each sample in `touch`, which `reader` finds with `flags`.
#[track_caller]
fn touches(sandbox: &Sandbox, reader: &str, flags: &str) -> Vec<(String, u32)> {
    let rows = rows(sandbox, &format!("{reader} script -G -F comm,tid,ip,sym {flags}"));
    let in_touch = rows.into_iter().filter(|row| row.last().is_some_and(|name| name == "touch"));
    in_touch.map(|row| (row[0].clone(), row[1].parse().unwrap())).collect()
}

/// `touch` may also fault on its own code and stack.
#[track_caller]
fn assert_touched(samples: usize, pages: usize) {
    assert!((pages..pages + 12).contains(&samples), "{samples} samples for {pages} pages");
}

/// The numbers after `word` on the workload's lines.
fn said(out: &str, word: &str) -> Vec<u64> {
    let lines = out.lines().filter_map(|line| line.strip_prefix(word)?.strip_prefix(' '));
    lines.flat_map(|rest| rest.split(' ').map(|number| number.parse().unwrap())).collect()
}

/// The ids of `count` threads, once each has reached a `wait` step.
fn waiting(workload: &Running, count: usize) -> Vec<u32> {
    let tids =
        eventually("the workload", || Some(said(&workload.out(), "waiting")).filter(|it| it.len() >= count));
    tids.into_iter().map(|tid| tid as u32).collect()
}

/// The off-CPU time of the thread `tid` in a file, and how much of it is under `function`. It may be cut.
fn waited(sandbox: &Sandbox, file: &str, tid: u32, function: &str) -> (u64, u64) {
    let shown = sandbox.try_run(&format!("dwell script -i {file} --tid {tid} -F period,event,ip,sym")).out;
    let samples = shown.split("\n\n").filter(|sample| sample.contains("offcpu-time"));
    let periods =
        samples.map(|sample| (sample.split_whitespace().next().unwrap().parse::<u64>().unwrap(), sample));
    periods.fold((0, 0), |(all, part), (period, sample)| {
        (all + period, part + period * u64::from(sample.contains(function)))
    })
}

/// Starts a recorder. Its file takes its name once the events are running.
fn start_recording(sandbox: &Sandbox, line: &str) -> Running {
    let _ = std::fs::remove_file(sandbox.path("perf.data"));
    let recorder = sandbox.start(line);
    eventually("the recording", || sandbox.path("perf.data").exists().then_some(()));
    recorder
}

fn create(sandbox: &Sandbox, name: &str) {
    std::fs::write(sandbox.path(name), "").unwrap();
}

/// The number that comes just before `words`.
#[track_caller]
fn number_before(text: &str, words: &str) -> f64 {
    let (before, _) = text.split_once(words).unwrap_or_else(|| panic!("no {words:?} in:\n{text}"));
    before.rsplit([' ', '(']).next().unwrap().parse().unwrap()
}
