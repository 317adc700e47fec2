//! From a million samples to folded stacks, and to a page in a browser.

use anyhow::{Context, Result, ensure};

use crate::bench::{Bench, COST_HEADING, in_turn, median};
use crate::recordings;

const PIPELINE: &str = "sh -c 'perf script | inferno-collapse-perf'";
const FOLD: &str = "dwell export --format folded";
const BROWSER: &str = "chromium --headless --disable-gpu --disable-background-networking --disable-component-update \
    $([ $UID = 0 ] && echo --no-sandbox) --user-data-dir=browser --virtual-time-budget=60000 --dump-dom";

pub fn run(bench: &Bench) -> Result<()> {
    bench.run("command -v inferno-collapse-perf").context("run `cargo install inferno` first")?;
    let recording = recordings::chains(bench)?.description;
    // The two spell some of the C library's frames differently.
    let digest = |line| {
        bench.run(&format!("{line} | sed -n 's/.*;\\(step_[0-9]*;step_[0-9]*\\) /\\1 /p' | awk '{{ sum[$1] += $2 }} END {{ for (it in sum) printf \"%s %.0f\\n\", it, sum[it] }}' | sort"))
    };
    let ours = digest(FOLD)?;
    ensure!(ours.lines().count() > 1000 && ours == digest(PIPELINE)?, "the folded stacks differ");
    println!("{COST_HEADING}");
    bench.compare_lines(&recording, "export --format folded", [PIPELINE.into(), FOLD.into()])?;

    println!("\n| Output | dwell | Size |\n|---|---|---|");
    for name in [
        "page.html",
        "out.svg",
        "out.pb.gz",
        "out.parquet",
        "out.jsonl",
        "out.pftrace",
        "out.json",
        "out.speedscope.json",
    ] {
        let cost = bench.cost(&format!("dwell export -o {name}"))?;
        let megabytes = bench.run(&format!("stat -c %s {name}"))?.trim().parse::<f64>()? / f64::from(1 << 20);
        println!("| `{name}` | {:.2} s, {:.0} MB | {megabytes:.1} MB |", cost.seconds, cost.megabytes);
    }
    ensure!(bench.run(&format!("{BROWSER} page.html"))?.contains("data-function="), "the page did not open");
    let runs = in_turn(5, &["page.html", "about:blank"], |page| {
        Ok(bench.cost(&format!("{BROWSER} {page}"))?.seconds)
    })?;
    let [with, without] = runs.map(median);
    println!(
        "\nThe page opens in {:.2} s, beyond the {without:.2} s that Chromium takes to start and end.",
        with - without
    );
    Ok(())
}
