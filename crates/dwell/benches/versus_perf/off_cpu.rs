//! What `--off-cpu` adds to each context switch of a pinned pipe ping-pong.

use anyhow::{Context, Result};

use crate::bench::{Bench, in_turn, median};

const RECORD: &str = "record -q --off-cpu -e dummy -o perf.data --";
/// Runs the command that follows while libbpf-tools' `offcputime` is attached.
const OFFCPUTIME: &str = r#"bash -c 'offcputime >/dev/null 2>&1 & sleep 1; "$@" && kill -0 $! && kill $!; told=$?; wait; exit $told' -"#;

pub fn run(bench: &Bench) -> Result<()> {
    bench.run("command -v offcputime").context("install libbpf-tools first")?;
    bench.build("ping_pong", "")?;
    let recorders = [
        ("Nothing", String::new()),
        ("perf", format!("perf {RECORD}")),
        ("offcputime", OFFCPUTIME.into()),
        ("dwell", format!("dwell {RECORD}")),
        ("dwell, older kernels' path", format!("DWELL_OFF_CPU_PATH=switch-out dwell {RECORD}")),
    ];
    println!("| Stack in use | Recorder | ns a switch | Added | Of perf's |\n|---|---|---|---|---|");
    // The older path copies the stack at every switch, so its cost grows with the stack.
    for kilobytes in [1, 4, 16] {
        let runs = in_turn(9, &recorders, |(_, recorder)| {
            let line = format!("{recorder} taskset -c 0 ./ping_pong 100000 {kilobytes}");
            Ok(bench.run(&line)?.trim().parse::<f64>()?)
        })?;
        let nanos = runs.map(median);
        for ((name, _), each) in recorders.iter().zip(nanos) {
            let added = each - nanos[0];
            let percent = 100.0 * added / (nanos[1] - nanos[0]);
            println!("| {kilobytes} KB | {name} | {each:.0} | {added:.0} | {percent:.0}% |");
        }
    }
    Ok(())
}
