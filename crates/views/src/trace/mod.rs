//! The lines of `trace`, one for each system call or tracepoint hit, and its summaries.

mod arguments;
mod fields;
mod summary;

use dwell_analysis::syscalls::{Call, End};
use dwell_format::{CpuMode, Nanos, Task};
use dwell_replay::{FrameId, Hit, StackId, Tables};
use dwell_tracepoint::Format;
pub use summary::Rows;

use crate::plain::{Plain, put};

/// How wide a call is padded, so that results line up.
const CALL_WIDTH: usize = 69;
const FRAME_INDENT: usize = 39;
const NO_DURATION: &str = "(         ): ";

/// What lines hold.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether threads have their names before their ids.
    pub comms: bool,
    /// Whether lines have their CPUs.
    pub cpus: bool,
    /// Whether times are the clock's, rather than since the first sample.
    pub full_times: bool,
    /// Whether any line may be a call's, so that all have a column for durations.
    pub durations: bool,
    /// The most callers under a line.
    pub max_stack: usize,
}

/// Writes lines.
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    options: Options,
    origin: Nanos,
}

impl Lines {
    /// Lines for a recording whose first sample is at `first`.
    pub fn new(options: Options, first: Nanos) -> Self {
        Self { options, origin: if options.full_times { Nanos(0) } else { first } }
    }

    /// Appends a call, and its callers in user space.
    pub fn call(&self, call: &Call, tables: &Tables, out: &mut Vec<u8>) {
        self.moment(call.start.map(|start| start.time), call.cpu, out);
        match call.duration() {
            Some(duration) => put!(out, "({:>6} ms): ", milliseconds(duration)),
            None => put!(out, "{NO_DURATION}"),
        }
        self.thread(call.task, tables.comm(call.comm), out);
        let from = out.len();
        if call.start.is_none() {
            put!(out, " ... [continued]: ");
        }
        put!(out, "{}(", call.name());
        arguments::write(call, out);
        out.push(b')');
        out.resize(out.len().max(from + CALL_WIDTH), b' ');
        match call.end {
            End::Returned { result, .. } => {
                put!(out, " = ");
                arguments::write_result(call, result, out);
            }
            End::Never => put!(out, " = ?"),
            End::Unknown => put!(out, " ..."),
        }
        out.push(b'\n');
        self.callers(call.stack, |mode| mode == CpuMode::User, tables, out);
    }

    /// Appends a tracepoint's hit, whose payload is `raw`, and its callers.
    pub fn hit(&self, hit: &Hit, format: &Format, raw: &[u8], tables: &Tables, out: &mut Vec<u8>) {
        self.moment(Some(hit.time), hit.cpu, out);
        if self.options.durations {
            put!(out, "{NO_DURATION}");
        }
        self.thread(hit.task, tables.comm(hit.comm), out);
        put!(out, "{}:{}(", Plain(&format.system), Plain(&format.name));
        fields::write(format, raw, tables, out);
        put!(out, ")\n");
        self.callers(hit.stack, |_| true, tables, out);
    }

    /// Appends the line that marks a gap.
    pub fn lost(&self, count: u64, out: &mut Vec<u8>) {
        put!(out, "LOST {count} events!\n");
    }

    fn moment(&self, time: Option<Nanos>, cpu: Option<u32>, out: &mut Vec<u8>) {
        put!(out, "{:>10} ", time.map_or_else(|| "?".into(), |time| milliseconds(time.since(self.origin))));
        if let Some(cpu) = cpu.filter(|_| self.options.cpus) {
            put!(out, "[{cpu:03}] ");
        }
    }

    fn thread(&self, task: Task, comm: &[u8], out: &mut Vec<u8>) {
        if self.options.comms {
            put!(out, "{}/", Plain(comm));
        }
        put!(out, "{} ", task.tid.0);
    }

    fn callers(&self, stack: StackId, is_shown: fn(CpuMode) -> bool, tables: &Tables, out: &mut Vec<u8>) {
        let frames = tables.stack(stack).iter().filter(|&&frame| is_shown(tables.frame(frame).mode));
        frames.take(self.options.max_stack).for_each(|&frame| caller(frame, tables, out));
    }
}

fn caller(id: FrameId, tables: &Tables, out: &mut Vec<u8>) {
    let frame = tables.frame(id);
    put!(out, "{:FRAME_INDENT$}", "");
    match tables.function_of(id) {
        Some(function) => put!(out, "{}", Plain(tables.name_of(&function))),
        None => put!(out, "[{:#x}]", frame.offset),
    }
    put!(out, " ({})\n", Plain(frame.dso.map_or(&b"[unknown]"[..], |dso| &tables.dso(dso).path)));
}

fn milliseconds(time: Nanos) -> String {
    let micros = time.0.saturating_add(500) / 1000;
    format!("{}.{:03}", micros / 1000, micros % 1000)
}
