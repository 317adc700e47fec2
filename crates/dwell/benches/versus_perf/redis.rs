//! How much of a busy server's throughput is left while a tool watches it.

use anyhow::{Context, Result};

use crate::bench::{Bench, in_turn, median};

/// Runs a server without persistence and its load, with `WATCHER PID -- LOAD` around the load.
const SCRIPT: &str = r#"
redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null & server=$!
trap 'kill $server; wait' EXIT
until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.05; done
load() { redis-benchmark -s redis.sock -t set -n 200000 --csv; }
if [[ -z $watcher ]]; then load; exit; fi
$watcher $server >/dev/null 2>&1 & watching=$!
sleep 1.5
load
kill -TERM $watching
wait $watching || true
"#;

pub fn trace(bench: &Bench) -> Result<()> {
    compare(bench, ["", "strace -c -f -p", "perf trace -s -p", "dwell trace -s -p"])
}

/// The first of `watchers` is none. Each other is a command that takes a pid last.
fn compare<const N: usize>(bench: &Bench, watchers: [&str; N]) -> Result<()> {
    println!("| Watcher | Requests a second | Kept |\n|---|---|---|");
    let rate = |watcher: &&str| {
        let table = bench.run(&format!("watcher='{watcher}'; {SCRIPT}"))?;
        let rate = table.lines().last().and_then(|row| row.split('"').nth(3)?.parse::<f64>().ok());
        rate.with_context(|| format!("redis-benchmark printed {table:?}"))
    };
    let rates = in_turn(5, &watchers, rate)?.map(median);
    for (watcher, rate) in watchers.iter().zip(rates) {
        let name = if watcher.is_empty() { "None".into() } else { format!("`{watcher}`") };
        println!("| {name} | {rate:.0} | {:.0}% |", 100.0 * rate / rates[0]);
    }
    Ok(())
}
