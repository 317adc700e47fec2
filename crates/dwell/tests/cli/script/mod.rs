//! `dwell script`.

mod branches;
mod corpus;
mod fresh;
mod lines;
mod refusals;
mod scene;

use crate::support::Sandbox;

/// Every flag of perf's that shows records and keeps the order of time.
const RECORDS: &str = "--show-task-events --show-mmap-events --show-switch-events --show-namespace-events \
    --show-cgroup-events --show-lost-events --show-bpf-events --show-text-poke-events";

/// Asserts that perf and dwell print the same, and that it is something.
#[track_caller]
fn assert_same(sandbox: &Sandbox, arguments: &str) {
    assert_same_as(sandbox, "perf script", arguments);
}

#[track_caller]
fn assert_same_as(sandbox: &Sandbox, peer: &str, arguments: &str) {
    let [theirs, ours] = [peer, "dwell script"].map(|tool| sandbox.run(&format!("{tool} {arguments}")).out);
    assert!(!theirs.is_empty(), "perf printed nothing for {arguments}");
    let difference = theirs.lines().zip(ours.lines()).find(|(theirs, ours)| theirs != ours);
    assert_eq!(difference, None, "perf's line and dwell's, for {arguments}");
    assert_eq!(theirs.len(), ours.len(), "the sizes of perf's output and dwell's, for {arguments}");
}
