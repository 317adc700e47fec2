//! `report` and `script` on large recordings.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result, ensure};

use crate::bench::{Bench, Cost, in_turn};
use crate::recordings::{self, Chains, Recording};

const SELF: &str = "report --stdio --no-children -g none";
const CHILDREN: &str = "report --stdio --children -g none";
const HEADING: &str = "| Recording | Command | perf | dwell | Faster | Memory | Above the floor | Same lines |\n\
    |---|---|---|---|---|---|---|---|";
/// The rest are where perf is wrong, as the compatibility page lists.
const LEAST_AGREEMENT: f64 = 0.9;

/// The six rows that the project is measured by.
pub fn main(bench: &Bench) -> Result<()> {
    bench.run("command -v samply").context("run `cargo install samply` first")?;
    let chains = recordings::chains(bench)?;
    let copies = Chains { samples: 50_000, flags: "--call-graph dwarf", ..Chains::USUAL };
    let copies = copies.record(bench, "copies", "stack copies of the same")?;
    let (compilers, calls) = (recordings::compilers(bench)?, recordings::calls(bench)?);
    let rows = [
        (&chains, SELF),
        (&chains, CHILDREN),
        (&chains, "script"),
        (&copies, "script --no-inline"),
        (&compilers, "report --stdio --no-inline -g none"),
        (&calls, "script"),
    ];
    println!("{HEADING}");
    let logs = rows.iter().map(|(recording, arguments)| Ok(row(bench, recording, arguments)?.ln()));
    println!("\nThe geometric mean is {:.1}x.\n", (logs.sum::<Result<f64>>()? / rows.len() as f64).exp());

    println!("| Recording | Command | samply | dwell | Faster |\n|---|---|---|---|---|");
    for (Recording { file, description }, arguments) in &rows[3..5] {
        let lines =
            [format!("samply import --save-only -o out.json {file}"), format!("dwell {arguments} -i {file}")];
        bench.compare_lines(description, arguments, lines)?;
    }
    Ok(())
}

/// What is hard for us: call graphs, debug information, compression and stacks that never recur.
pub fn hard(bench: &Bench) -> Result<()> {
    let distinct =
        Chains { paths: 1 << 40, ..Chains::USUAL }.record(bench, "distinct", "distinct call chains")?;
    let packed =
        Chains { flags: "-g -z", ..Chains::USUAL }.record(bench, "packed", "compressed call chains")?;
    let (compilers, rust) = (recordings::compilers(bench)?, recordings::rust(bench, &packed)?);
    println!("{HEADING}");
    let rows = [
        (&compilers, "report --stdio"),
        (&rust, "script"),
        (&rust, "report --stdio -s srcline --no-children -g none"),
        (&packed, CHILDREN),
        (&packed, "script"),
        (&distinct, CHILDREN),
        (&distinct, "script"),
    ];
    rows.iter().try_for_each(|(recording, arguments)| row(bench, recording, arguments).map(drop))
}

/// Ten times the samples, processes and mappings, and less memory than the file has bytes.
pub fn growth(bench: &Bench) -> Result<()> {
    let measure = |Recording { file, description }: Recording, wrapper: &str, before: Option<Cost>| {
        let [costs] = in_turn(5, &[()], |()| bench.cost(&format!("{wrapper} dwell {CHILDREN} -i {file}")))?;
        let cost = Cost::median(&costs);
        let factor = before.map(|before| format!("{:.1}x", cost.seconds / before.seconds));
        println!("| {description} | {cost} | {} |", factor.unwrap_or_default());
        anyhow::Ok(Some(cost))
    };
    println!("| Recording | `{CHILDREN}` | Beside the row above |\n|---|---|---|");
    let chains = |samples| Chains { samples, ..Chains::USUAL }.record(bench, "perf.data", "call chains");
    let few = measure(chains(300_000)?, "", None)?;
    let many = measure(chains(3_000_000)?, "", few)?;
    let limited =
        Recording { file: "perf.data", description: "The same, uncached, in a cgroup of 200 MB".into() };
    measure(limited, &format!("bash {} 200M perf.data", bench.copy("limited.sh")?), many)?;
    for sizes in [[(2_000, 10), (20_000, 10)], [(10, 5_000), (10, 50_000)]] {
        sizes.into_iter().try_fold(None, |before, (processes, each)| {
            measure(recordings::mappings(bench, processes, each)?, "", before)
        })?;
    }
    Ok(())
}

/// Prints a row of [`HEADING`], and returns how many times faster dwell is.
fn row(bench: &Bench, Recording { file, description }: &Recording, arguments: &str) -> Result<f64> {
    let [perf, dwell] = ["perf", "dwell"].map(|tool| format!("{tool} {arguments} -i {file}"));
    let same = agreement(bench, [&perf, &dwell])?;
    ensure!(same >= LEAST_AGREEMENT, "only {:.1}% of the lines of `{dwell}` are perf's", 100.0 * same);
    let runs = in_turn(5, &[perf, dwell, format!("cat {file}")], |line| bench.cost(line))?;
    let [theirs, ours, floor] = runs.map(|costs| Cost::median(&costs));
    let ratio = theirs.seconds / ours.seconds;
    println!(
        "| {description} | `{arguments}` | {theirs} | {ours} | {ratio:.1}x | {:.0}% | {:.1}x | {:.2}% |",
        100.0 * ours.megabytes / theirs.megabytes,
        ours.seconds / floor.seconds,
        100.0 * same,
    );
    Ok(ratio)
}

/// The share of two commands' lines that both print, in any order and but for comments.
fn agreement(bench: &Bench, commands: [&str; 2]) -> Result<f64> {
    let (hasher, mut excess, mut all) = (RandomState::new(), HashMap::<u64, i64>::new(), 0_u64);
    for (command, sign) in commands.into_iter().zip([1, -1]) {
        bench.for_each_line(command, |line| {
            if !line.is_empty() && !line.starts_with(b"#") {
                *excess.entry(hasher.hash_one(line)).or_default() += sign;
                all += 1;
            }
        })?;
    }
    Ok(1.0 - excess.values().map(|count| count.unsigned_abs()).sum::<u64>() as f64 / all as f64)
}
