//! Running and timing commands.

use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/versus_perf/workloads");

/// A directory in which `dwell` and `perf` are on the path.
pub struct Bench(TempDir);

/// What one run of a command took.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

impl Bench {
    pub fn new() -> Result<Self> {
        let perf = std::env::var_os("REFERENCE_PERF").context("set REFERENCE_PERF to a current perf")?;
        let directory = tempfile::tempdir()?;
        symlink(std::fs::canonicalize(perf)?, directory.path().join("perf"))?;
        symlink(env!("CARGO_BIN_EXE_dwell"), directory.path().join("dwell"))?;
        Ok(Self(directory))
    }

    /// Runs a bash command line, and returns what it printed.
    pub fn run(&self, line: &str) -> Result<String> {
        let directory = self.0.path();
        let output = Command::new("bash")
            .args(["-o", "pipefail", "-c", line])
            .current_dir(directory)
            .env("HOME", directory)
            .env("PATH", format!("{}:{}", directory.display(), std::env::var("PATH")?))
            .env("DEBUGINFOD_URLS", "")
            .stdin(Stdio::null())
            .output()?;
        ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Compiles a C file of the `workloads` directory into the program `./STEM`.
    pub fn build(&self, stem: &str, flags: &str) -> Result<()> {
        self.run(&format!("gcc -O2 -pthread '{WORKLOADS}/{stem}.c' -o {stem} {flags}")).map(drop)
    }

    /// Copies a file of the `workloads` directory here, and returns its name.
    pub fn copy<'a>(&self, name: &'a str) -> Result<&'a str> {
        self.run(&format!("cp '{WORKLOADS}/{name}' .")).map(|_| name)
    }

    /// Runs one command with its output thrown away.
    pub fn cost(&self, line: &str) -> Result<Cost> {
        let start = Instant::now();
        let kilobytes = self.run(&format!("/usr/bin/time -o peak -f %M {line} >/dev/null && cat peak"))?;
        Ok(Cost {
            seconds: start.elapsed().as_secs_f64(),
            megabytes: kilobytes.trim().parse::<f64>()? / 1024.0,
        })
    }

    /// Prints a row of [`COST_HEADING`] for the same arguments given to both tools in turn.
    pub fn compare(&self, recording: &str, arguments: &str) -> Result<()> {
        self.compare_lines(recording, arguments, ["perf", "dwell"].map(|tool| format!("{tool} {arguments}")))
    }

    /// As [`Self::compare`], for a command line of perf's and one of ours.
    pub fn compare_lines(&self, recording: &str, arguments: &str, lines: [String; 2]) -> Result<()> {
        let runs = in_turn(3, &lines, |line| self.cost(line))?;
        let [theirs, ours] = runs.map(|costs| Cost {
            seconds: median(costs.iter().map(|cost| cost.seconds)),
            megabytes: median(costs.iter().map(|cost| cost.megabytes)),
        });
        let show = |cost: Cost| format!("{:.2} s, {:.0} MB", cost.seconds, cost.megabytes);
        let ratio = theirs.seconds / ours.seconds;
        println!("| {recording} | `{arguments}` | {} | {} | {ratio:.1}x |", show(theirs), show(ours));
        Ok(())
    }
}

pub const COST_HEADING: &str = "| Recording | Command | perf | dwell | Faster |\n|---|---|---|---|---|";

/// Measures each subject once a round, so that the machine's moods fall on all alike.
pub fn in_turn<S, T, const N: usize>(
    rounds: usize,
    subjects: &[S; N],
    mut measure: impl FnMut(&S) -> Result<T>,
) -> Result<[Vec<T>; N]> {
    let mut results = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (subject, results) in subjects.iter().zip(&mut results) {
            results.push(measure(subject)?);
        }
    }
    Ok(results)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
