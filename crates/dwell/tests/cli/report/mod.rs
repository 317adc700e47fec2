//! `dwell report`.

mod corpus;
mod fresh;
mod refusals;
mod scene;
mod sums;

use crate::support::Sandbox;

/// A report without its closing tip, which is each tool's own.
#[track_caller]
fn text_of(sandbox: &Sandbox, tool: &str, arguments: &str) -> String {
    let text = sandbox.run(&format!("set -f +B; {tool} report --stdio {arguments}")).out;
    text.split_inclusive('\n').filter(|line| !line.starts_with("# (")).collect()
}

#[track_caller]
fn assert_same_text(theirs: &str, ours: &str, arguments: &str) {
    assert!(theirs.lines().any(|line| !line.is_empty() && !line.starts_with('#')), "no rows for {arguments}");
    if let Some(index) = theirs.lines().zip(ours.lines()).position(|(theirs, ours)| theirs != ours) {
        let around =
            |text: &str| Vec::from_iter(text.lines().skip(index.saturating_sub(5)).take(12)).join("$\n");
        panic!(
            "line {} differs for {arguments}. perf:\n{}\ndwell:\n{}",
            index + 1,
            around(theirs),
            around(ours)
        );
    }
    assert_eq!(theirs.len(), ours.len(), "the sizes of perf's report and dwell's, for {arguments}");
}
