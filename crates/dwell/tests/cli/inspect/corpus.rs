//! Public recordings, from many machines and versions of perf.

use std::path::Path;

use super::{NO_PMU_NAMES, NO_RIGHTS, ONE_VDSO_NAME, count_of, same_as, same_as_perf};
use crate::support::Sandbox;

struct Entry {
    path: String,
    samples: u64,
    /// Whether the current perf refuses it.
    needs_old_perf: bool,
    is_pipe: bool,
}

fn manifest(corpus: &Path) -> Vec<Entry> {
    let entry = |line: &str| {
        let columns: Vec<_> = line.split('\t').collect();
        Entry {
            path: corpus.join(columns[0]).display().to_string(),
            samples: columns[1].parse().unwrap(),
            needs_old_perf: columns[2] == "6.1",
            is_pipe: columns[4].split(',').any(|feature| feature == "pipe"),
        }
    };
    let entries: Vec<_> =
        std::fs::read_to_string(corpus.join("manifest.tsv")).unwrap().lines().skip(1).map(entry).collect();
    assert!(entries.len() > 20);
    entries
}

/// The files of which the current perf shows every part. It stops early in a pipe for all but `-D`.
fn plain_files(corpus: &Path) -> impl Iterator<Item = String> {
    manifest(corpus).into_iter().filter(|it| !it.needs_old_perf && !it.is_pipe).map(|it| it.path)
}

#[test]
fn every_file_has_the_samples_of_its_manifest() {
    let (corpus, sandbox) = (need!(corpus), Sandbox::new());
    for Entry { path, samples, .. } in manifest(&corpus) {
        for line in [format!("dwell report --stats -i {path}"), format!("cat {path} | dwell report --stats")]
        {
            assert_eq!(count_of("SAMPLE", &sandbox.run(&line).out), samples, "{line}");
        }
        sandbox.run(&format!("dwell report --header-only -I -i {path}"));
    }
}

#[test]
fn headers_and_events_are_perfs() {
    let (corpus, _, sandbox) = (need!(corpus), need!(reference_perf), Sandbox::new());
    for path in plain_files(&corpus) {
        for arguments in ["evlist -v", "evlist -F", "evlist -g", "report --header-only", "buildid-list"] {
            same_as_perf(&sandbox, &format!("{arguments} -i {path}"), NO_PMU_NAMES);
        }
        // perf misses the places of the CPUs where another tool has packed the section tightly.
        let theirs = sandbox.run(&format!("perf report --header-only -I -i {path}")).out;
        let places =
            if theirs.contains("Core ID and Socket ID information is not") { "/Core ID/d;" } else { "" };
        same_as_perf(
            &sandbox,
            &format!("report --header-only -I -i {path}"),
            &format!("{places}{NO_PMU_NAMES}"),
        );
    }
}

#[test]
fn counts_and_tasks_are_perfs() {
    let (corpus, _, sandbox) = (need!(corpus), need!(reference_perf), Sandbox::new());
    for path in plain_files(&corpus) {
        same_as_perf(&sandbox, &format!("report --stats -i {path}"), "");
        same_as_perf(&sandbox, &format!("report --tasks -i {path}"), "");
    }
    for name in ["lnt-arm64-4.0", "quipper-group-4.14", "quipper-hybrid-5.15"] {
        same_as_perf(&sandbox, &format!("report --mmaps -i {}/{name}.data", corpus.display()), NO_RIGHTS);
    }
}

#[test]
fn dumps_are_perfs() {
    let (corpus, _, sandbox) = (need!(corpus), need!(reference_perf), Sandbox::new());
    // The totals are compared above. The indented lines after AUXTRACE_INFO decode hardware trace.
    let edits = format!("/^Aggregated stats/,$d; /^  [A-Z]/d; {ONE_VDSO_NAME}; {NO_PMU_NAMES}");
    // perf skips a record of the oldest pipe, and so shows less of it.
    let is_comparable =
        |it: &Entry| !it.needs_old_perf && it.samples < 2000 && !it.path.ends_with("piped-3.4.data");
    for Entry { path, samples, .. } in manifest(&corpus).into_iter().filter(is_comparable) {
        let dump = same_as_perf(&sandbox, &format!("report -D --no-itrace -i {path}"), &edits);
        assert_eq!(dump.matches("PERF_RECORD_SAMPLE(").count() as u64, samples, "{path}");
    }
}

#[test]
fn files_that_only_an_old_perf_reads_have_its_events() {
    let (corpus, _, sandbox) = (need!(corpus), need!(old_perf), Sandbox::new());
    for Entry { path, .. } in manifest(&corpus).into_iter().filter(|it| it.needs_old_perf && !it.is_pipe) {
        assert_ne!(same_as("old-perf", &sandbox, &format!("evlist -F -i {path}"), ""), "");
    }
}
