//! How much of a busy server's throughput is left while a tool watches it.

use anyhow::{Context, Result};

use crate::bench::{Bench, in_turn, median};

const SECONDS: u32 = 3;

/// Loads a server without persistence while `$watcher PID` runs, and prints how many requests it served.
const SCRIPT: &str = r#"
redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null & server=$!
trap 'kill $server; wait' EXIT
until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.05; done
load() {
  timeout $seconds redis-benchmark -s redis.sock -t set -n 100000000 >/dev/null
  redis-cli -s redis.sock info stats | sed -n 's/^total_commands_processed://p'
}
if [[ -z $watcher ]]; then load; exit; fi
$watcher $server >/dev/null 2>&1 & watching=$!
sleep 1
load
kill -TERM $watching
wait $watching || true
"#;

pub fn trace(bench: &Bench) -> Result<()> {
    compare(bench, ["", "strace -c -f -p", "perf trace -s -p", "dwell trace -s -p"])
}

pub fn why(bench: &Bench) -> Result<()> {
    compare(bench, ["", "dwell why -p", "env DWELL_OFF_CPU_PATH=proc dwell why -p"])
}

/// The first of `watchers` is none. Each other is a command that takes a pid last.
fn compare<const N: usize>(bench: &Bench, watchers: [&str; N]) -> Result<()> {
    println!("| Watcher | Requests a second | Kept |\n|---|---|---|");
    let rate = |watcher: &&str| {
        let served = bench.run(&format!("watcher='{watcher}' seconds={SECONDS}; {SCRIPT}"))?;
        let count: f64 = served.trim().parse().with_context(|| format!("redis-cli printed {served:?}"))?;
        Ok(count / f64::from(SECONDS))
    };
    let rates = in_turn(7, &watchers, rate)?.map(median);
    for (watcher, rate) in watchers.iter().zip(rates) {
        let name = if watcher.is_empty() { "None".into() } else { format!("`{watcher}`") };
        println!("| {name} | {rate:.0} | {:.0}% |", 100.0 * rate / rates[0]);
    }
    Ok(())
}
