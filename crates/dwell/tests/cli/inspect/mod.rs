//! The commands and flags that show a recording's structure.

mod build_ids;
mod corpus;
mod fresh;
mod mutation;
mod showcase;
mod written;

use crate::support::Sandbox;

/// perf names PMUs after those of the machine that it runs on, and dwell after the recorded ones.
const NO_PMU_NAMES: &str = r"s/(type( =|:) ([4-9]|[0-9]{2,})) \([^)]*\)/\1/g; s#\(\w+/(PERF_\w+)/\)#(\1)#g";
/// perf calls the vDSO by the name of a temporary copy.
const ONE_VDSO_NAME: &str = r"s#/tmp/perf-vdso.so-.{6}#[vdso]#";
/// perf shows every private mapping as shared, and old records' mappings as unreadable.
const NO_RIGHTS: &str = r"s/ [-r]([-w][-x])[ps] / \1 /";

/// Asserts that dwell prints what `perf` does, once both have been through the sed script `edits`,
/// and returns that.
#[track_caller]
fn same_as(perf: &str, sandbox: &Sandbox, arguments: &str, edits: &str) -> String {
    let [theirs, ours] =
        [perf, "dwell"].map(|tool| sandbox.run(&format!("{tool} {arguments} | sed -E '{edits}'")).out);
    let difference = theirs.lines().zip(ours.lines()).enumerate().find(|(_, (theirs, ours))| theirs != ours);
    assert_eq!(difference, None, "`{arguments}` differs at (line, (perf's, dwell's))");
    assert_eq!(theirs.lines().count(), ours.lines().count(), "`{arguments}` differs in length");
    ours
}

#[track_caller]
fn same_as_perf(sandbox: &Sandbox, arguments: &str, edits: &str) -> String {
    same_as("perf", sandbox, arguments, edits)
}

/// The first count that `report --stats` gives for a type of record.
fn count_of(kind: &str, stats: &str) -> u64 {
    let line = stats.lines().find_map(|line| line.trim_start().strip_prefix(&format!("{kind} events:")));
    line.map_or(0, |rest| rest.split_whitespace().next().unwrap().parse().unwrap())
}
