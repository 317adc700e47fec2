//! Counting the briefest command.

use anyhow::Result;

use crate::bench::{Bench, COST_HEADING};

pub fn run(bench: &Bench) -> Result<()> {
    println!("{COST_HEADING}");
    // A hundred runs, so that the shell around them doesn't count.
    let hundred = |tool: &str| format!("bash -c 'for _ in {{1..100}}; do {tool} stat true; done'");
    bench.compare_lines("None", "stat true, 100 times", [hundred("perf"), hundred("dwell")])
}
