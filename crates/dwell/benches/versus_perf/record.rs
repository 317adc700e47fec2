//! What the recorder loses, writes and takes, beside perf's.

use anyhow::{Context, Result};

use crate::bench::{Bench, COST_HEADING, in_turn, median};

const TOOLS: [&str; 2] = ["perf", "dwell"];
const CHAINS: &str = "./chains 3000 1000";

pub fn run(bench: &Bench) -> Result<()> {
    bench.build("chains", "-fno-optimize-sibling-calls")?;
    println!("| Load | Rings | perf loses | dwell loses |\n|---|---|---|---|");
    let writes = "-e syscalls:sys_enter_write -- dd if=/dev/zero of=/dev/null bs=1 count=1000000";
    let copies = format!("-e cpu-clock -F 10000 --call-graph dwarf -- {CHAINS}");
    for (load, flags) in [("A million one-byte writes", writes), ("Stack copies at 10 kHz", &copies)] {
        for rings in ["64K", "512K"] {
            let lost = |tool: &&str| {
                bench
                    .run(&format!("rm -f perf.data; {tool} record -q -B -o perf.data -m {rings} {flags}"))?;
                let told = bench.run("dwell script -G -F tid --max-stack 0 2>&1 >/dev/null")?;
                let count =
                    told.split_once(" samples were lost").and_then(|(before, _)| before.rsplit(' ').next());
                Ok(count.map_or(Ok(0.0), str::parse)?)
            };
            let [theirs, ours] = in_turn(5, &TOOLS, lost)?.map(median);
            println!("| {load} | {rings} | {theirs} | {ours} |");
        }
    }

    let size = |line: &str| -> Result<f64> {
        let bytes =
            bench.run(&format!("{line} -q -o perf.data -e cpu-clock -- {CHAINS} && stat -c %s perf.data"))?;
        Ok(bytes.trim().parse::<f64>()? / f64::from(1 << 20))
    };
    let (theirs, ours) = (size("perf record --call-graph dwarf")?, size("dwell record --call-graph unwind")?);
    println!(
        "\nperf's `dwarf` file has {theirs:.1} MB, and dwell's `unwind` file {ours:.1} MB: {:.0}x.\n",
        theirs / ours
    );
    own_time(bench)?;
    println!("\n{COST_HEADING}");
    bench.compare("None", "record -q -o perf.data true")
}

/// The recorder attaches, so that the workload's time is not counted as its own.
fn own_time(bench: &Bench) -> Result<()> {
    println!("| Ten seconds of | perf's CPU time | dwell's |\n|---|---|---|");
    for flags in ["-F 999", "-F 4000 -g", "-F 999 --call-graph dwarf"] {
        let seconds = |tool: &&str| {
            let target = bench.run("rm -f perf.data; ./chains 10000 1000 >/dev/null 2>&1 & echo $!")?;
            let line = format!("{tool} record -q -o perf.data -e cpu-clock {flags} -p {}", target.trim());
            Ok(bench.cost(&line)?.cpu_seconds)
        };
        let [theirs, ours] = in_turn(3, &TOOLS, seconds)?.map(median);
        println!("| `{flags}` | {theirs:.2} s | {ours:.2} s |");
    }
    Ok(())
}

/// Ten minutes of the whole machine, while processes come and go.
pub fn soak(bench: &Bench) -> Result<()> {
    let sizes = bench.run(
        r"dwell record -q -a --off-cpu -F 99 -o soak.data --duration 610 -- \
            sh -c 'while :; do sleep 0.01 | cat; done' & recorder=$!
        for _ in {1..10}; do sleep 60; sed -n 's/^VmRSS:\s*\([0-9]*\).*/\1/p' /proc/$recorder/status; done; wait",
    )?;
    let megabytes =
        sizes.lines().map(|line| Ok(line.parse::<f64>()? / 1024.0)).collect::<Result<Vec<_>>>()?;
    let (first, last) = megabytes.first().zip(megabytes.last()).context("the recorder ended early")?;
    println!(
        "{first:.1} MB after one minute, and {last:.1} MB after ten: {:+.1}%",
        100.0 * (last / first - 1.0)
    );
    Ok(())
}
