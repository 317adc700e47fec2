//! Counts in aligned columns.

use dwell_analysis::counts::{Aggregation, Row, Scope};

use super::{
    NOT_COUNTED, Page, Stamp, caption, count_text, known_measures, measure_text, scope_heading, seconds,
};
use crate::plain::{Plain, put};

const NAME_WIDTH: usize = 32;
const CGROUP_WIDTH: usize = 16;
const METRIC_WIDTH: usize = 38;
const METRIC_COLUMN_WIDTH: usize = 20;

pub(super) fn write(out: &mut Vec<u8>, page: &Page, with_heading: bool) {
    if page.style.metrics_only {
        return write_metrics(out, page, with_heading);
    }
    let unit_width = page.sheet.rows.iter().map(|row| row.label.unit.chars().count()).fold(4, usize::max);
    if with_heading {
        put!(out, "{}{:>18} {:>unit_width$} events\n", lead_heading(page), "counts", "unit");
    }
    let has_cgroups = page.has_cgroups();
    for row in &page.sheet.rows {
        let count = if page.style.groups_digits { grouped(&count_text(row)) } else { count_text(row) };
        let (unit, name) = (Plain(&row.label.unit), Plain(&row.label.name));
        let mut event = format!("{count:>18} {unit:<unit_width$} {name:<NAME_WIDTH$}");
        if has_cgroups {
            event += &format!(" {:<CGROUP_WIDTH$}", cgroup(row));
        }
        write_row(out, page, row, &event);
    }
}

/// Each metric after the first gets a line of its own.
fn write_row(out: &mut Vec<u8>, page: &Page, row: &Row, event: &str) {
    let lead = lead(page, row);
    let mut metrics = known_measures(row)
        .map(|(it, value)| format!(" # {:>8} {}", measure_text(it, value), Plain(caption(it))));
    put!(out, "{lead}{event}{:<METRIC_WIDTH$}", metrics.next().unwrap_or_default());
    if row.deviation > 0.0 {
        put!(out, "  ( +-{:6.2}% )", row.deviation);
    }
    if row.running < row.enabled {
        put!(out, "  ({:.2}%)", row.coverage());
    }
    out.push(b'\n');
    for metric in metrics {
        put!(out, "{lead}{:width$}{metric:<METRIC_WIDTH$}\n", "", width = event.chars().count());
    }
}

fn write_metrics(out: &mut Vec<u8>, page: &Page, with_heading: bool) {
    let (headings, lines) = page.metric_table();
    let widths: Vec<_> = headings.iter().map(|it| it.chars().count().max(METRIC_COLUMN_WIDTH)).collect();
    let has_cgroups = page.has_cgroups();
    if with_heading {
        let lead = lead_heading(page);
        let lead = if let Stamp::Time(_) = page.stamp { lead } else { " ".repeat(lead.len()) };
        put!(out, "{lead}{:width$}", "", width = if has_cgroups { CGROUP_WIDTH } else { 0 });
        headings.iter().zip(&widths).for_each(|(heading, width)| put!(out, " {:>width$}", Plain(heading)));
        out.push(b'\n');
    }
    for line in lines {
        put!(out, "{}", lead(page, line.first));
        if has_cgroups {
            put!(out, "{:<CGROUP_WIDTH$}", cgroup(line.first));
        }
        for (value, width) in line.values.iter().zip(&widths) {
            put!(out, " {:>width$}", value.as_deref().unwrap_or(NOT_COUNTED));
        }
        out.push(b'\n');
    }
}

fn cgroup(row: &Row) -> Plain<&str> {
    Plain(row.label.cgroup.as_deref().unwrap_or_default())
}

fn scope_width(aggregation: Aggregation) -> usize {
    match aggregation {
        Aggregation::Cache(_) => 22,
        Aggregation::Cluster => 20,
        Aggregation::Core => 18,
        Aggregation::Die => 12,
        _ => 6,
    }
}

/// The columns before the count.
fn lead(page: &Page, row: &Row) -> String {
    let time =
        if let Stamp::Time(time) = page.stamp { format!("{:>16} ", seconds(time)) } else { String::new() };
    let width = scope_width(page.sheet.aggregation);
    match &row.scope {
        Scope::All => time,
        Scope::Thread { tid, name } => format!("{time}{:>16}-{tid:<7} ", Plain(name)),
        scope @ Scope::Cpu(_) => format!("{time}{scope:<width$} "),
        scope => format!("{time}{scope:<width$} {:4} ", row.counters),
    }
}

fn lead_heading(page: &Page) -> String {
    let time = if let Stamp::Time(_) = page.stamp { format!("#{:>15} ", "time") } else { String::new() };
    let aggregation = page.sheet.aggregation;
    let width = scope_width(aggregation);
    match scope_heading(aggregation) {
        None => time,
        Some(_) if aggregation == Aggregation::Thread => format!("{time}{:>16}-{:<7} ", "comm", "pid"),
        Some(heading) if aggregation == Aggregation::Cpu => format!("{time}{heading:<width$} "),
        Some(heading) => format!("{time}{heading:<width$} ctrs "),
    }
}

/// Puts commas between the thousands of a number. Other text stays as it is.
fn grouped(number: &str) -> String {
    let start = usize::from(number.starts_with('-'));
    let end = start + number[start..].bytes().take_while(u8::is_ascii_digit).count();
    let mut text = number.to_owned();
    (start + 1..end).rev().filter(|at| (end - at).is_multiple_of(3)).for_each(|at| text.insert(at, ','));
    text
}
