//! The table of `report -T`.

use std::io::{self, Write};

use dwell_analysis::thread_counts::ThreadCounts;

use crate::plain::{Plain, joined};

/// Writes a line for each thread, with a column for each event.
pub fn write_thread_counts(out: &mut impl Write, counts: &ThreadCounts) -> io::Result<()> {
    let titles = counts.events.iter().map(|name| Plain(name).to_string());
    let mut lines = vec![Vec::from_iter(["PID".to_owned(), "TID".to_owned()].into_iter().chain(titles))];
    for (task, counts) in &counts.threads {
        let ids = [task.pid.to_string(), task.tid.to_string()];
        lines.push(ids.into_iter().chain(counts.iter().map(u64::to_string)).collect());
    }
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..lines[0].len()).map(width));
    for (index, cells) in lines.iter().enumerate() {
        let padded = |(cell, width): (&String, &usize)| " ".repeat(width - cell.chars().count()) + cell;
        let mark = if index == 0 { '#' } else { ' ' };
        writeln!(out, "{mark} {}", joined(cells.iter().zip(&widths).map(padded), "  "))?;
    }
    Ok(())
}
