//! Reading a million samples with deep call chains.

use anyhow::{Result, ensure};

use crate::bench::{Bench, COST_HEADING};

/// Records into perf.data, and says what it holds.
pub fn record_chains(bench: &Bench) -> Result<String> {
    bench.build("chains", "-fno-omit-frame-pointer -fno-optimize-sibling-calls")?;
    // Two threads, sampled every 20 µs. A kernel that throttles takes longer over it.
    let record = |seconds: u64| -> Result<u64> {
        bench.run(&format!(
            "perf record -q -o perf.data -e cpu-clock:u -c 20000 -g -m 64M ./chains {seconds} 10000"
        ))?;
        Ok(bench.run("dwell script -F tid | wc -l")?.trim().parse()?)
    };
    Ok(format!("{} samples, 25 deep", record(2_000_000u64.div_ceil(record(2)?.max(20_000)))?))
}

pub fn run(bench: &Bench) -> Result<()> {
    let recording = record_chains(bench)?;
    println!("{COST_HEADING}");
    for arguments in ["report --stdio --no-children -g none", "report --stdio --children -g none", "script"] {
        // perf ends a report with a random tip, and misses some of the loader's inlined frames.
        let digest =
            |tool| bench.run(&format!("{tool} {arguments} | grep -v -e '^#' -e '^$' -e '(inlined)' | cksum"));
        ensure!(digest("perf")? == digest("dwell")?, "the outputs of `{arguments}` differ");
        bench.compare(&recording, arguments)?;
    }
    Ok(())
}
