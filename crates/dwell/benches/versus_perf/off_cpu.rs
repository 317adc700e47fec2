//! What `--off-cpu` adds to each context switch of a pinned pipe ping-pong.

use anyhow::Result;

use crate::bench::{Bench, in_turn, median};

pub fn run(bench: &Bench) -> Result<()> {
    bench.build("ping_pong", "")?;
    let recorders = [
        ("Nothing", ""),
        ("perf", "perf record -q --off-cpu -e dummy --"),
        ("dwell", "dwell record -q --off-cpu -e dummy --"),
        ("dwell, older kernels' path", "DWELL_OFF_CPU_PATH=switch-out dwell record -q --off-cpu -e dummy --"),
    ];
    let runs = in_turn(9, &recorders, |(_, recorder)| {
        Ok(bench.run(&format!("{recorder} taskset -c 0 ./ping_pong 200000"))?.trim().parse::<f64>()?)
    })?;
    let nanos = runs.map(median);
    println!("| Recorder | ns a switch | Added | Of perf's |\n|---|---|---|---|");
    for ((name, _), each) in recorders.iter().zip(nanos) {
        let added = each - nanos[0];
        println!("| {name} | {each:.0} | {added:.0} | {:.0}% |", 100.0 * added / (nanos[1] - nanos[0]));
    }
    Ok(())
}
