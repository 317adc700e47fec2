//! Python handlers over a million call chains, and over two million tracepoint hits.

use anyhow::{Result, ensure};

use crate::bench::{Bench, COST_HEADING};
use crate::recordings;

/// Has dwell run the interpreter that perf is linked with.
const SAME_PYTHON: &str = "env DWELL_PYTHON=/usr/bin/python3";

pub fn run(bench: &Bench) -> Result<()> {
    println!("{COST_HEADING}");
    let script = bench.copy("handlers.py")?;
    let compare = |recording: &str| {
        let arguments = format!("script -s {script}");
        let lines = ["perf", "dwell"].map(|tool| format!("{SAME_PYTHON} {tool} {arguments}"));
        ensure!(bench.run(&lines[0])? == bench.run(&lines[1])?, "the outputs for {recording} differ");
        bench.compare_lines(recording, &arguments, lines)
    };
    compare(&recordings::chains(bench)?.description)?;
    let work = "dd if=/dev/zero of=/dev/null bs=1 count=1000000";
    bench.run(&format!("perf record -q -o perf.data -m 16M -e raw_syscalls:sys_enter {work}"))?;
    compare("2 million tracepoint hits")
}
