//! Public recordings from other machines.

use std::fs;
use std::path::Path;

use super::{assert_same_text, text_of};
use crate::support::Sandbox;

/// perf would name another machine's addresses from this one's kernel and files.
const NO_NAMES: &str = "--kallsyms empty/kallsyms --symfs empty";

/// Compares the files that the manifest gives to perf `version` and that have `feature`.
fn compare(corpus: &Path, version: &str, feature: &str, flag_sets: &[&str]) -> usize {
    let sandbox = Sandbox::new();
    sandbox.run("mkdir empty && touch empty/kallsyms");
    let peer = if version == "6.1" { "old-perf" } else { "perf" };
    let manifest = fs::read_to_string(corpus.join("manifest.tsv")).unwrap();
    let rows = manifest.lines().map(|row| Vec::from_iter(row.split('\t')));
    let files = Vec::from_iter(rows.filter(|cells| cells[2] == version && cells[4].contains(feature)));
    for (cells, flags) in files.iter().flat_map(|cells| flag_sets.iter().map(move |flags| (cells, flags))) {
        let arguments = format!("-f -i '{}' --no-itrace {flags}", corpus.join(cells[0]).display());
        let theirs = text_of(&sandbox, peer, &format!("{NO_NAMES} {arguments}"));
        assert_same_text(&theirs, &text_of(&sandbox, "dwell", &arguments), &arguments);
    }
    files.len()
}

#[test]
fn every_report_is_perfs() {
    need!(reference_perf);
    assert!(compare(&need!(corpus), "7.3", "", &[""]) >= 22);
}

#[test]
fn files_that_only_an_old_perf_reads_have_its_report() {
    need!(old_perf);
    assert!(compare(&need!(corpus), "6.1", "", &[""]) >= 2);
}

#[test]
fn groups_are_shown_together_or_apart() {
    need!(reference_perf);
    assert!(compare(&need!(corpus), "7.3", "group", &["-n -t,", "--no-group", "--group-sort-idx 1"]) >= 2);
}

#[test]
fn branches_have_their_own_keys() {
    need!(reference_perf);
    let flag_sets = ["-b -n -s comm,cycles", "-s abort,in_tx", "--no-branch-stack -g none -s comm,dso"];
    assert!(compare(&need!(corpus), "7.3", "branch-stack", &flag_sets) >= 4);
}

#[test]
fn memory_accesses_have_their_own_keys() {
    need!(reference_perf);
    let flag_sets = [
        "-s weight,local_weight,ins_lat,local_ins_lat,p_stage_cyc,code_page_size",
        "--mem-mode -n -s mem,snoop,tlb,locked,blocked",
        // The first sample is the next test's.
        "--mem-mode --time 13166.2, -s symbol_daddr,dso_daddr",
        "--mem-mode --time 13166.2,",
    ];
    assert!(compare(&need!(corpus), "7.3", "weight", &flag_sets) >= 1);
}

#[test]
fn user_data_that_the_kernel_touched_is_placed_in_its_mapping() {
    let file = need!(corpus).join("quipper-mem-weight-struct-5.17.data");
    let arguments = format!("-f -i '{}' -q --time ,13166.2 -F symbol_daddr,dso_daddr", file.display());
    let text = text_of(&Sandbox::new(), "dwell", &arguments);
    assert_eq!(Vec::from_iter(text.split_whitespace()), ["[.]", "0x000055ffba5cda08", "islandserver"]);
}
