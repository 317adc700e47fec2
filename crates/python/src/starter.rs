//! A script to start from, with a handler for each event of a recording.

use std::fmt::Write;

use dwell_tracepoint::{Field, Format, Layout, TableKind};

use crate::identifier;
use crate::tracepoints::handler_name;

const TOP: &str = r#""""Handlers for a recording. Run them with: dwell script -s THIS_FILE"""

import os
import sys

# perf needs this to find the modules below. dwell has them built in.
sys.path.append(os.environ["PERF_EXEC_PATH"] + "/scripts/python/Perf-Trace-Util/lib/Perf/Trace")

from Core import *


def trace_begin():
    print("in trace_begin")


def trace_end():
    print("in trace_end")


def show(event, cpu, seconds, nanoseconds, pid, comm, callchain, fields):
    print(f"{event:<20} {cpu:5} {seconds:05}.{nanoseconds:09} {pid:8} {comm:<20}", ", ".join(fields))
    for frame in callchain:
        print(f"\t[{frame['ip']:x}]", frame.get("sym", {}).get("name", ""))


def process_event(event):
    """Takes the samples of every event that is no tracepoint."""
    sample = event["sample"]
    seconds, nanoseconds = divmod(sample["time"], 10**9)
    fields = [f"period={sample['period']}", f"symbol={event.get('symbol')}", f"dso={event.get('dso')}"]
    cpu = sample["cpu"] if sample["cpu"] < 2**31 else -1
    show(event["ev_name"], cpu, seconds, nanoseconds, sample["tid"], event["comm"], event["callchain"], fields)
"#;

const BOTTOM: &str = r#"

def trace_unhandled(event_name, context, fields, perf_sample_dict):
    """Takes the tracepoints that have no handler above."""
    print(event_name, ", ".join(f"{name}={value}" for name, value in fields.items()))


def throttle(time, id, stream_id, cpu, pid, tid):
    print(f"throttled at {time}: event {id}, cpu {cpu}, thread {tid}")


def unthrottle(time, id, stream_id, cpu, pid, tid):
    print(f"unthrottled at {time}: event {id}, cpu {cpu}, thread {tid}")


def lost(time, count, cpu):
    print(f"lost {count} records at {time} on cpu {cpu}")
"#;

/// The parameters before a tracepoint's own.
const COMMON: &str =
    "event_name, context, common_cpu, common_secs, common_nsecs, common_pid, common_comm, common_callchain";
/// Names that no parameter can have: Python's keywords, and those that a handler uses.
const TAKEN: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield \
    __debug__ flag_str symbol_str show perf_sample_dict";

/// The text of a script that prints every sample, and each field of these tracepoints.
pub fn starter<'a>(formats: impl IntoIterator<Item = &'a Format>) -> String {
    let handlers = formats.into_iter().map(handler);
    std::iter::once(TOP.to_owned()).chain(handlers).chain([BOTTOM.to_owned()]).collect()
}

fn handler(format: &Format) -> String {
    let mut taken: Vec<String> = TAKEN.split(' ').chain(COMMON.split(", ")).map(String::from).collect();
    let (mut parameters, mut fields) = (String::new(), String::new());
    for field in format.own_fields() {
        let mut parameter = identifier(&field.name);
        while taken.contains(&parameter) {
            parameter.push('_');
        }
        let _ = write!(parameters, "{parameter}, ");
        let _ = writeln!(fields, "        f\"{parameter}={{{}}}\",", value(format, field, &parameter));
        taken.push(parameter);
    }
    format!(
        "\n\ndef {}(\n    {COMMON},\n    {parameters}perf_sample_dict,\n):\n    fields = [\n{fields}    ]\n    \
         show(event_name, common_cpu, common_secs, common_nsecs, common_pid, common_comm, common_callchain, fields)\n",
        identifier(&handler_name(format))
    )
}

/// The expression that shows a field.
fn value(format: &Format, field: &Field, parameter: &str) -> String {
    let is_number = field.layout == Layout::Scalar && identifier(&field.name) == field.name;
    match format.value_table(&field.name).filter(|_| is_number).map(|table| &table.kind) {
        Some(TableKind::Flags { .. }) => format!("flag_str(event_name, '{}', {parameter})", field.name),
        Some(TableKind::Symbols) => format!("symbol_str(event_name, '{}', {parameter})", field.name),
        None if is_number && field.is_pointer() => format!("{parameter}:#x"),
        None => parameter.into(),
    }
}
