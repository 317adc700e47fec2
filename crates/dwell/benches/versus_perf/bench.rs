//! Running and timing commands.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/versus_perf/workloads");

/// A directory in which `dwell` and `perf` are on the path.
pub struct Bench(TempDir);

/// What one run of a command took.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub megabytes: f64,
}

impl Cost {
    pub fn median(costs: &[Self]) -> Self {
        let of = |part: fn(&Self) -> f64| median(costs.iter().map(part));
        Self {
            seconds: of(|it| it.seconds),
            cpu_seconds: of(|it| it.cpu_seconds),
            megabytes: of(|it| it.megabytes),
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let decimals = if self.seconds < 1.0 { 3 } else { 2 };
        write!(out, "{:.decimals$} s, {:.0} MB", self.seconds, self.megabytes)
    }
}

impl Bench {
    pub fn new() -> Result<Self> {
        let perf = std::env::var_os("REFERENCE_PERF").context("set REFERENCE_PERF to a current perf")?;
        let directory = tempfile::tempdir()?;
        symlink(std::fs::canonicalize(perf)?, directory.path().join("perf"))?;
        symlink(env!("CARGO_BIN_EXE_dwell"), directory.path().join("dwell"))?;
        Ok(Self(directory))
    }

    fn command(&self, line: &str) -> Result<Command> {
        let (directory, mut command) = (self.0.path(), Command::new("bash"));
        command
            .args(["-o", "pipefail", "-c", line])
            .current_dir(directory)
            .env("HOME", directory)
            .env("PATH", format!("{}:{}", directory.display(), std::env::var("PATH")?))
            .env("DEBUGINFOD_URLS", "")
            .stdin(Stdio::null());
        Ok(command)
    }

    /// Runs a bash command line, and returns what it printed.
    pub fn run(&self, line: &str) -> Result<String> {
        let output = self.command(line)?.output()?;
        ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// As [`Self::run`], for more output than should be held.
    pub fn for_each_line(&self, line: &str, mut take: impl FnMut(&[u8])) -> Result<()> {
        let mut child = self.command(line)?.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        for printed in BufReader::new(child.stdout.take().context("it has a pipe")?).split(b'\n') {
            take(&printed?);
        }
        ensure!(child.wait()?.success(), "`{line}` failed");
        Ok(())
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
        self.run(&format!("/usr/bin/time -o cost -f '%U %S %M' {line} >/dev/null"))?;
        let (seconds, told) =
            (start.elapsed().as_secs_f64(), std::fs::read_to_string(self.0.path().join("cost"))?);
        let numbers = told.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let [user, system, kilobytes] = numbers[..] else { bail!("`time` said {told}") };
        Ok(Cost { seconds, cpu_seconds: user + system, megabytes: kilobytes / 1024.0 })
    }

    /// Prints a row of [`COST_HEADING`] for the same arguments given to both tools in turn.
    pub fn compare(&self, recording: &str, arguments: &str) -> Result<()> {
        self.compare_lines(recording, arguments, ["perf", "dwell"].map(|tool| format!("{tool} {arguments}")))
    }

    /// As [`Self::compare`], for a command line of perf's and one of ours.
    pub fn compare_lines(&self, recording: &str, arguments: &str, lines: [String; 2]) -> Result<()> {
        let runs = in_turn(3, &lines, |line| self.cost(line))?;
        let [theirs, ours] = runs.map(|costs| Cost::median(&costs));
        println!(
            "| {recording} | `{arguments}` | {theirs} | {ours} | {:.1}x |",
            theirs.seconds / ours.seconds
        );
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
