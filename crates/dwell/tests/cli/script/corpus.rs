//! Public recordings from other machines.

use std::fs;
use std::path::Path;

use super::{RECORDS, assert_same_as};
use crate::support::Sandbox;

/// perf would name another machine's addresses from this one's kernel and files.
const NO_NAMES: &str = "--kallsyms empty/kallsyms --symfs empty";

struct Entry {
    /// The flags that read it.
    input: String,
    samples: usize,
    /// Whether the current perf refuses it.
    needs_old_perf: bool,
}

fn manifest(corpus: &Path) -> Vec<Entry> {
    let entry = |row: &str| {
        let cells: Vec<_> = row.split('\t').collect();
        let input = format!("-f -i '{}' --no-itrace", corpus.join(cells[0]).display());
        Entry { input, samples: cells[1].parse().unwrap(), needs_old_perf: cells[2] == "6.1" }
    };
    let entries: Vec<_> =
        fs::read_to_string(corpus.join("manifest.tsv")).unwrap().lines().skip(1).map(entry).collect();
    assert!(entries.len() >= 24);
    entries
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("mkdir empty && touch empty/kallsyms");
    sandbox
}

fn compare_all(corpus: &Path, flags: &str) {
    let sandbox = sandbox();
    for entry in manifest(corpus).iter().filter(|entry| !entry.needs_old_perf) {
        assert_same_as(&sandbox, &format!("perf script {NO_NAMES}"), &format!("{} {flags}", entry.input));
    }
}

#[test]
fn each_file_has_the_samples_of_its_manifest() {
    let (corpus, sandbox) = (need!(corpus), sandbox());
    for Entry { input, samples, .. } in manifest(&corpus) {
        assert_eq!(
            sandbox.run(&format!("dwell script {input} -G -F tid")).out.lines().count(),
            samples,
            "{input}"
        );
    }
}

#[test]
fn the_default_lines_are_perfs() {
    need!(reference_perf);
    compare_all(&need!(corpus), "");
}

#[test]
fn records_are_shown_as_perf_shows_them() {
    need!(reference_perf);
    compare_all(&need!(corpus), &format!("{RECORDS} -F +misc,+pid --ns"));
}

#[test]
fn branch_stacks_are_shown_as_perf_shows_them() {
    need!(reference_perf);
    let (entries, sandbox) = (manifest(&need!(corpus)), sandbox());
    // In the oldest files the kernel's mapping begins at 0, and perf takes user branches for the kernel's.
    for entry in entries.iter().filter(|entry| entry.input.contains("branch") && !entry.input.contains("3.4"))
    {
        for fields in ["brstack", "brstack,dso", "brstacksym,dso", "brstackoff,dsoff"] {
            assert_same_as(
                &sandbox,
                &format!("perf script {NO_NAMES}"),
                &format!("{} -F {fields}", entry.input),
            );
        }
    }
}

#[test]
fn files_that_only_an_old_perf_reads_have_its_lines() {
    need!(old_perf);
    let (entries, sandbox) = (manifest(&need!(corpus)), sandbox());
    let old: Vec<_> = entries.iter().filter(|entry| entry.needs_old_perf).collect();
    assert!(!old.is_empty());
    for Entry { input, .. } in old {
        let lines = |tool| sandbox.run(&format!("{tool} {input} | tr -s ' '")).out;
        let (theirs, ours) = (lines(format!("old-perf script {NO_NAMES}")), lines("dwell script".to_owned()));
        assert_eq!(ours.lines().count(), theirs.lines().count(), "{input}");
        for (ours, theirs) in ours.lines().zip(theirs.lines()) {
            // Since then perf has widened a column, and calls a thread `:TID` once it has exited.
            let nameless = ours.strip_prefix(" :").and_then(|rest| rest.split_once(' '));
            assert!(nameless.map_or(ours == theirs, |(_, rest)| theirs.ends_with(rest)), "{ours}\n{theirs}");
        }
    }
}
