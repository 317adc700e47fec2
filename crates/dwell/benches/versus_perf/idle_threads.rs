//! The memory and the file that `why` needs for a minute of a thousand threads that mostly wait.

use anyhow::Result;

use crate::bench::Bench;

pub fn run(bench: &Bench) -> Result<()> {
    bench.build("idlers", "")?;
    println!("| Each thread wakes every | Memory | File |\n|---|---|---|");
    for milliseconds in [1000, 100, 20] {
        let cost =
            bench.cost(&format!("dwell why -o why.data --duration 60 ./idlers 1000 {milliseconds}"))?;
        let file = bench.run("stat -c %s why.data")?.trim().parse::<f64>()? / f64::from(1 << 20);
        println!("| {milliseconds} ms | {:.0} MB | {file:.0} MB |", cost.megabytes);
    }
    Ok(())
}
