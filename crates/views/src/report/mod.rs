//! The text of `report --stdio`.

mod access;
mod columns;
mod graph;
mod table;
mod threads;

use std::io::{self, Write};

use dwell_analysis::histogram::{Grouping, Histogram, Key, Report};
pub use graph::{GraphStyle, Shape, Shown, Unit};
pub(crate) use table::KeyColumns;
pub use table::{Line, Lines, write_rows};
pub use threads::write_thread_counts;

use crate::plain::{Plain, joined};

/// How to lay a report out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Style {
    /// Leave out everything but the rows.
    pub quiet: bool,
    /// What to put between columns in place of blanks.
    pub separator: Option<String>,
    /// The widths of the first columns. 0 leaves one as it is.
    pub widths: Vec<usize>,
    /// The least percentage that a row must have.
    pub percent_limit: f64,
    /// Nest the rows.
    pub hierarchy: bool,
    /// Whether the rows have children totals.
    pub children: bool,
    /// How to show call graphs, if at all.
    pub graph: Option<GraphStyle>,
    /// Show times to the nanosecond.
    pub nanoseconds: bool,
    /// The keys that a filter has left with one value, which is then given once.
    pub fixed: Vec<(Key, Vec<u8>)>,
    /// Whether binaries were chosen by name, so that none needs room for a bare address.
    pub filters_dsos: bool,
    /// The times that samples were chosen by, as they were given.
    pub time_slices: Option<String>,
    /// Present if samples are weighed by their cost, with the sort keys as they were given.
    pub memory_sort: Option<String>,
    /// Color the larger percentages.
    pub color: bool,
}

const TIP: &str = "Tip: dwell record --off-cpu also records the time that threads spend waiting";

/// The text of a percentage: red from 5%, and green above 0.5%.
pub(crate) fn colored(text: String, percent: f64, has_color: bool) -> String {
    match has_color {
        true if percent >= 5.0 => format!("\x1b[31m{text}\x1b[m"),
        true if percent > 0.5 => format!("\x1b[32m{text}\x1b[m"),
        _ => text,
    }
}

/// Writes the lines that stand in for columns with one value.
fn write_fixed(out: &mut impl Write, report: &Report, style: &Style) -> io::Result<()> {
    let is_key = |key: &Key| report.histograms.iter().any(|it| it.layout.keys().any(|ours| ours == key));
    for (key, value) in style.fixed.iter().filter(|(key, _)| is_key(key)) {
        let name = match key {
            Key::Comm => "comm",
            Key::Dso(_) => "dso",
            _ => "symbol",
        };
        writeln!(out, "# {name}: {}", Plain(value))?;
    }
    Ok(())
}

/// Writes all that follows the header. `lost` is the number of samples that the recorder lost.
pub fn write(out: &mut impl Write, report: &Report, lost: u64, style: &Style) -> io::Result<()> {
    if !style.quiet {
        write_fixed(out, report, style)?;
        writeln!(out, "#\n# Total Lost Samples: {lost}\n#")?;
    }
    for histogram in &report.histograms {
        if !style.quiet {
            write_totals(out, histogram, style)?;
        }
        table::write(out, histogram, &report.graphs, style)?;
        out.write_all(b"\n\n")?;
    }
    if !style.quiet {
        writeln!(out, "#\n# ({TIP})\n#")?;
    }
    Ok(())
}

fn write_totals(out: &mut impl Write, histogram: &Histogram, style: &Style) -> io::Result<()> {
    let totals = || histogram.events.iter().map(|event| event.total.own);
    let names = joined(histogram.events.iter().map(|event| Plain(&event.name)), ", ");
    let events = match &histogram.group {
        None => format!("event '{names}'"),
        Some(Grouping::Forced | Grouping::Split) => format!("events '{names}'"),
        Some(Grouping::Recorded(name)) => {
            format!("events '{} {{ {names} }}'", Plain(name.as_deref().unwrap_or("anon group")))
        }
    };
    write!(out, "# Samples: {} of {events}", abridged(totals().map(|total| total.samples).sum()))?;
    if let Some(slices) = &style.time_slices {
        write!(out, " (time slices: {slices})")?;
    }
    let count = totals().fold(0_u64, |count, total| count.saturating_add(total.period));
    match &style.memory_sort {
        Some(sort) => writeln!(out, "\n# Total weight : {count}\n# Sort order   : {}\n#", Plain(sort)),
        None => writeln!(out, "\n# Event count (approx.): {count}\n#"),
    }
}

/// A count such as `999 ` or `12K`.
pub fn abridged(mut count: u64) -> String {
    let mut unit = ' ';
    for larger in ['K', 'M', 'G'] {
        if count > 1000 {
            (count, unit) = (count / 1000, larger);
        }
    }
    format!("{count}{unit}")
}
