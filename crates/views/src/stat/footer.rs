//! What stands above and below the counts in the human form.

use dwell_analysis::counts::{Gap, Sheet, Spread, TimeSplit};
use dwell_format::Nanos;

use super::seconds;
use crate::plain::{Plain, joined, put};

/// The longest bar in the table of runs.
const LONGEST_BAR: usize = 60;

/// What is known of a run besides its counts.
#[derive(Clone, Debug, Default)]
pub struct Ending {
    /// What was counted, with its quotes: `'make -j4'`, `'system wide'` or `process id '12'`.
    pub subject: String,
    /// A command's user and system time. It is left out after several runs.
    pub cpu_times: Option<(Nanos, Nanos)>,
    /// Where a command's elapsed time went.
    pub split: Option<TimeSplit>,
    /// More lines for the very end.
    pub notes: Vec<String>,
}

pub(super) fn title(out: &mut Vec<u8>, sheet: &Sheet, ending: &Ending) {
    put!(out, "\n Performance counter stats for {}", Plain(&ending.subject));
    if sheet.elapsed.len() > 1 {
        put!(out, " ({} runs)", sheet.elapsed.len());
    }
    put!(out, ":\n\n");
}

pub(super) fn times(out: &mut Vec<u8>, sheet: &Sheet, ending: &Ending, lists_runs: bool) {
    if !sheet.rows.is_empty() {
        out.push(b'\n');
    }
    match sheet.elapsed[..] {
        [] => return,
        [elapsed] => {
            put!(out, "{:>18} seconds time elapsed\n", seconds(elapsed));
            if let Some((user, system)) = ending.cpu_times {
                put!(out, "\n{:>18} seconds user\n{:>18} seconds sys\n\n", seconds(user), seconds(system));
            }
        }
        _ => runs(out, &sheet.elapsed, lists_runs),
    }
    out.push(b'\n');
}

fn runs(out: &mut Vec<u8>, elapsed: &[Nanos], lists_runs: bool) {
    let times = || elapsed.iter().map(|time| time.0 as f64 / Nanos::PER_SECOND as f64);
    let spread: Spread = times().collect();
    let mean = spread.mean().unwrap_or_default();
    if lists_runs {
        put!(out, "       # Table of individual measurements:\n");
        for time in times() {
            // One mark, and another for each 5% that the mean is off this run.
            let marks = (((time - mean) / time * 20.0).abs() as usize).min(LONGEST_BAR - 1) + 1;
            put!(out, "{time:18.9} ({:+.9}) {}\n", time - mean, "#".repeat(marks));
        }
        put!(out, "\n       # Final result:\n");
    }
    put!(out, "{mean:18.9} +- {:.9} seconds time elapsed  ( +-{:6.2}% )\n", spread.error(), spread.percent());
}

pub(super) fn notes(out: &mut Vec<u8>, sheet: &Sheet, ending: &Ending) {
    let gaps = sheet.gaps.iter().map(|(gap, names)| gap_note(gap, &joined(names, ", ")));
    let lines = gaps.chain(ending.notes.iter().cloned()).chain(ending.split.as_ref().map(split_note));
    let start = out.len();
    lines.for_each(|line| put!(out, " {}\n", Plain(line)));
    if out.len() > start {
        out.push(b'\n');
    }
}

fn gap_note(gap: &Gap, names: &str) -> String {
    match gap {
        Gap::Unsupported(reason) => format!("Not supported: {names} ({reason})."),
        Gap::Crowded => format!(
            "Not counted: {names} (no counter was free; count fewer events at once, or turn off the NMI watchdog)."
        ),
        Gap::Idle => format!("Not counted: {names} (the thread or cgroup did not run)."),
        Gap::Undefined => format!("No value: {names} (an event that it needs was zero, or not measured)."),
    }
}

fn split_note(split: &TimeSplit) -> String {
    let whole = (split.running.0 + split.queued.0 + split.blocked.0).max(1) as f64;
    let [running, queued, blocked] =
        [split.running, split.queued, split.blocked].map(|it| 100.0 * it.0 as f64 / whole);
    let advice = if split.is_mostly_waiting() { " `dwell why` shows what it waited for." } else { "" };
    format!(
        "Of that time: {running:.0}% running, {queued:.0}% waiting for a CPU, {blocked:.0}% blocked.{advice}"
    )
}
