//! What `report --stats`, `--tasks` and `--mmaps` show.

use dwell_format::{Feature, FileIdentity, Header, Kind, Task, Tid};
use dwell_replay::{Census, Machine};

use crate::plain::{Digits, Plain, put};
use crate::record_text::permissions;

/// Threads deeper than this are indented no further.
const MAX_INDENT: usize = 256;

/// Appends the counts of records, and then of each event's samples. `show_empty` adds the types
/// and the events that have none.
pub fn write_counts(out: &mut Vec<u8>, census: &Census, header: &Header, show_empty: bool) {
    let count_line = |out: &mut Vec<u8>, label: &str, count: u64| put!(out, "{label:>20} events: {count:10}");
    let caveat = " (excludes AUX area (e.g. instruction trace) decoded / synthesized events)";
    put!(out, "\nAggregated stats:{}\n", if header.features.has(Feature::AUXTRACE) { caveat } else { "" });
    let total: u64 = census.records.values().sum();
    count_line(out, "TOTAL", total);
    out.push(b'\n');
    let mut records = census.records.clone();
    if show_empty {
        Kind::ALL.iter().for_each(|&kind| _ = records.entry(kind).or_default());
    }
    for (kind, count) in records {
        count_line(out, &kind.name().map_or_else(|| format!("UNKNOWN({})", kind.0), String::from), count);
        put!(out, "  ({:4.1}%)", 100.0 * count as f64 / total.max(1) as f64);
        out.push(b'\n');
    }
    for (event, counts) in header.events.iter().zip(&census.events) {
        let rows = [
            ("SAMPLE", counts.samples),
            ("LOST_SAMPLES", counts.lost),
            ("LOST_SAMPLES (BPF)", counts.filtered),
        ];
        if show_empty || rows.iter().any(|row| row.1 > 0) {
            put!(out, "{} stats:\n", Plain(&event.name));
        }
        for (label, count) in rows.into_iter().filter(|row| row.1 > 0) {
            count_line(out, label, count);
            out.push(b'\n');
        }
    }
}

/// Appends the tree of threads, and with `mappings` what each had mapped at the end.
pub fn write_tasks(out: &mut Vec<u8>, machine: &Machine, mappings: bool) {
    put!(out, "#      pid      tid     ppid  comm\n");
    if machine.thread(Tid(0)).is_none() {
        put!(out, "  {:8} {:8} {:8} |swapper\n", 0, 0, -1);
    }
    for (depth, thread) in machine.family_tree() {
        let (Task { pid, tid }, indent) = (thread.task, depth.min(MAX_INDENT));
        put!(
            out,
            "  {pid:8} {tid:8} {:8} |{:indent$}{}\n",
            thread.parent,
            "",
            Plain(machine.comm(thread.comm))
        );
        if mappings {
            write_mappings(out, machine, thread.task, indent + 32);
        }
    }
}

fn write_mappings(out: &mut Vec<u8>, machine: &Machine, task: Task, indent: usize) {
    for mapping in machine.space(task.pid).mappings() {
        let dso = &machine.dsos()[mapping.dso];
        let identity = match (machine.dsos().build_id(mapping.dso), dso.identity()) {
            (_, FileIdentity::Inode { number, .. }) if number != 0 => number.to_string(),
            (id, _) => Digits(id.unwrap_or_default()).to_string(),
        };
        let rights = permissions(mapping.protection, mapping.flags);
        put!(out, "{:indent$}{:x}-{:x} {rights} ", "", mapping.start, mapping.end);
        put!(out, "{:08x} {identity} {}\n", mapping.offset, Plain(&dso.path));
    }
}
