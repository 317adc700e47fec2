//! The recordings that are analysed. perf makes them all.

use anyhow::{Context, Result};

use crate::bench::Bench;

/// A file in the bench's directory, and what it holds.
pub struct Recording {
    pub file: &'static str,
    pub description: String,
}

/// Samples of two threads in `chains.c`.
pub struct Chains<'a> {
    pub samples: u64,
    /// How many different call chains they are taken from.
    pub paths: u64,
    pub flags: &'a str,
}

impl Chains<'_> {
    pub const USUAL: Self = Self { samples: 1_000_000, paths: 10_000, flags: "-g" };

    pub fn record(&self, bench: &Bench, file: &'static str, what: &str) -> Result<Recording> {
        let Self { samples, paths, flags } = self;
        bench
            .run("test -e chains")
            .map(drop)
            .or_else(|_| bench.build("chains", "-fno-omit-frame-pointer -fno-optimize-sibling-calls"))?;
        let pace = if flags.contains("dwarf") { "-c 100000 -m 8M" } else { "-c 50000" };
        let flags = format!("-e cpu-clock {pace} {flags}");
        let record =
            |milliseconds: u64| record(bench, file, &flags, &format!("./chains {milliseconds} {paths}"));
        // A kernel that throttles takes longer over it.
        let in_one_second = record(1000)?.max(1000);
        described(bench, file, record(1000 * samples / in_one_second)?, what)
    }
}

/// The usual chains, in perf.data.
pub fn chains(bench: &Bench) -> Result<Recording> {
    Chains::USUAL.record(bench, "perf.data", "call chains 25 deep")
}

pub fn compilers(bench: &Bench) -> Result<Recording> {
    let runs = format!(
        "seq 60 | xargs -P 2 -I _ g++ -O2 -std=c++17 -c {} -o /dev/null",
        bench.copy("templates.cpp")?
    );
    let seconds = bench.cost(&format!("sh -c '{runs}'"))?.cpu_seconds;
    let flags = format!("-e cpu-clock -F {:.0} -m 8M --call-graph dwarf", 46_000.0 / seconds);
    let samples = record(bench, "compilers", &flags, &format!("sh -c '{runs}'"))?;
    described(bench, "compilers", samples, "stack copies of 60 g++ runs")
}

pub fn calls(bench: &Bench) -> Result<Recording> {
    let flags = "-m 8M -e raw_syscalls:sys_enter,raw_syscalls:sys_exit";
    let work = "dd if=/dev/zero of=/dev/null bs=1 count=500000";
    described(bench, "calls", record(bench, "calls", flags, work)?, "system call events")
}

/// dwell itself, at work on another recording.
pub fn rust(bench: &Bench, input: &Recording) -> Result<Recording> {
    bench
        .run("! readelf -p .comment dwell | grep LLD")
        .context("perf can't unwind what lld has linked: run the benchmark as `cargo versus-perf`")?;
    let work = format!("dwell export -i {} -o out.parquet", input.file);
    let samples = record(bench, "rust", "-e cpu-clock -F 10000 -m 8M --call-graph dwarf", &work)?;
    described(bench, "rust", samples, "stack copies of dwell itself")
}

/// Processes that each add mappings, and run in each for a moment.
pub fn mappings(bench: &Bench, processes: u32, each: u32) -> Result<Recording> {
    bench.build("mappings", "-fno-omit-frame-pointer")?;
    let samples =
        record(bench, "mapped", "-e page-faults:u -c 1 -m 8M -g", &format!("./mappings {processes} {each}"))?;
    described(bench, "mapped", samples, &format!("samples of {processes} x {each} mappings"))
}

/// Returns the number of samples.
fn record(bench: &Bench, file: &str, flags: &str, command: &str) -> Result<u64> {
    bench.run(&format!("rm -f {file}; perf record -q -o {file} {flags} -- {command} && sync"))?;
    Ok(bench.run(&format!("dwell script -i {file} -F tid | wc -l"))?.trim().parse()?)
}

fn described(bench: &Bench, file: &'static str, samples: u64, what: &str) -> Result<Recording> {
    let megabytes = bench.run(&format!("stat -c %s {file}"))?.trim().parse::<u64>()? >> 20;
    Ok(Recording { file, description: format!("{:.0}k {what}, {megabytes} MB", samples as f64 / 1e3) })
}
