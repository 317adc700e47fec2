//! Merging system calls, beside copying the same file.

use anyhow::Result;

use crate::bench::{Bench, in_turn, median};

pub fn run(bench: &Bench) -> Result<()> {
    println!("| Events | `cp` | `perf inject` | `dwell inject -t` |\n|---|---|---|---|");
    // Each byte takes a read and a write, and each of those two events.
    for bytes in [500_000, 2_000_000] {
        let events = "raw_syscalls:sys_enter,raw_syscalls:sys_exit";
        let work = format!("dd if=/dev/zero of=/dev/null bs=1 count={bytes}");
        bench.run(&format!(
            "rm -f perf.data; perf record -q -o perf.data -m 16M -e {events} {work} && sync"
        ))?;
        let lines =
            ["cp perf.data out", "perf inject -i perf.data -o out", "dwell inject -t -i perf.data -o out"];
        let runs = in_turn(7, &lines, |line| bench.run("rm -f out").and_then(|_| bench.cost(line)))?;
        let seconds = runs.each_ref().map(|costs| median(costs.iter().map(|cost| cost.seconds)));
        let cells = runs.iter().zip(seconds).map(|(costs, time)| {
            let megabytes = median(costs.iter().map(|cost| cost.megabytes));
            format!(" {time:.3} s ({:.1}x), {megabytes:.0} MB |", time / seconds[0])
        });
        println!("| {} |{}", 4 * bytes, String::from_iter(cells));
    }
    Ok(())
}
