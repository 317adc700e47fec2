//! The table of `diff`.

use std::io::{self, Write};

use dwell_analysis::diff::{Comparison, Method};
use dwell_analysis::profile::Unit;
use dwell_format::Nanos;

use crate::plain::{Plain, joined};
use crate::report::{self, KeyColumns};
use crate::why::time;

/// How to lay a comparison out.
#[derive(Clone, Debug, Default)]
pub struct Style {
    /// For the columns of keys, the separator and the headings.
    pub table: report::Style,
    /// Add each recording's periods.
    pub periods: bool,
    /// Add how each value was worked out.
    pub formula: bool,
    /// The recordings' names.
    pub files: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum Cell {
    Share,
    Amount,
    Value,
    Relative,
    Formula,
    Period,
}

struct Column {
    cell: Cell,
    file: usize,
    title: String,
    width: usize,
}

/// A weight in its unit, with its sign if that `is_change`.
pub fn amount(value: f64, unit: Unit, is_change: bool) -> String {
    let sign = if value < 0.0 {
        "-"
    } else if is_change && value > 0.0 {
        "+"
    } else {
        ""
    };
    match unit {
        Unit::Nanoseconds if value != 0.0 => format!("{sign}{}", time(Nanos(value.abs() as u64))),
        _ => format!("{sign}{:.0}", value.abs()),
    }
}

fn columns(method: Method, style: &Style) -> Vec<Column> {
    let is_absolute = method == Method::Absolute;
    let value = match method {
        Method::Delta => ("Delta", 7),
        Method::DeltaAbs => ("Delta Abs", 7),
        Method::Ratio => ("Ratio", 14),
        Method::Weighted(..) => ("Weighted diff", 14),
        Method::Absolute => ("Change", 12),
    };
    let baseline = [
        (!is_absolute, Cell::Share, ("Baseline", 7)),
        (is_absolute, Cell::Amount, ("Baseline", 12)),
        (style.periods, Cell::Period, ("Base period", 14)),
    ];
    let other = [
        (is_absolute, Cell::Amount, ("New", 12)),
        (true, Cell::Value, value),
        (is_absolute, Cell::Relative, ("Relative", 9)),
        (style.formula, Cell::Formula, ("Formula", 70)),
        (style.periods, Cell::Period, ("Period", 14)),
    ];
    let of_file = |file: usize| {
        let shown = if file == 0 { &baseline[..] } else { &other[..] }.iter().filter(|column| column.0);
        shown.map(move |&(_, cell, (title, width))| {
            let title = if style.files.len() > 2 { format!("{title}/{file}") } else { title.to_owned() };
            Column { cell, file, width: width.max(title.len()), title }
        })
    };
    (0..style.files.len()).flat_map(of_file).collect()
}

fn cell(
    comparison: &Comparison,
    periods: &[Option<u64>],
    &Column { cell, file, .. }: &Column,
    unit: Unit,
    has_signs: bool,
) -> String {
    let (before, own) = (periods[0].unwrap_or(0), periods[file].unwrap_or(0));
    let Comparison { totals, method, .. } = comparison;
    match (cell, comparison.value(periods, file), *method) {
        (Cell::Period, ..) if file == 0 => own.to_string(),
        (Cell::Amount, ..) => amount(own as f64, unit, false),
        (Cell::Value, Some(change), Method::Absolute) => amount(change, unit, true),
        (Cell::Relative, ..) if before == 0 => if own == 0 { "" } else { "new" }.into(),
        (Cell::Relative, ..) => format!("{:+.1}%", 100.0 * (own as f64 / before as f64 - 1.0)),
        (Cell::Formula, _, Method::Absolute) => format!("{own} - {before}"),
        _ if periods[file].is_none() => String::new(),
        (Cell::Period, ..) => own.to_string(),
        (Cell::Share, ..) => format!("{:.2}{}", comparison.percent(own, 0), if has_signs { "%" } else { "" }),
        (Cell::Value, None, _) => "N/A".into(),
        (Cell::Value, Some(ratio), Method::Ratio) => format!("{ratio:.6}"),
        (Cell::Value, Some(value), Method::Weighted(..)) => format!("{value:.0}"),
        (Cell::Value, Some(change), _) => format!("{change:+.2}%"),
        (Cell::Formula, _, Method::Ratio) => format!("{own} / {before}"),
        (Cell::Formula, _, Method::Weighted(ours, theirs)) => {
            format!("({own} * {theirs}) - ({before} * {ours})")
        }
        (Cell::Formula, ..) => format!("({own} * 100 / {}) - ({before} * 100 / {})", totals[file], totals[0]),
    }
}

/// Writes the table of one event, whose periods are in `unit`. With a separator, they are bare numbers.
pub fn write(out: &mut impl Write, comparison: &Comparison, unit: Unit, style: &Style) -> io::Result<()> {
    let (columns, keys) =
        (columns(comparison.method, style), KeyColumns::new(&comparison.histogram, &style.table));
    let (is_spaced, separator) =
        (style.table.separator.is_none(), style.table.separator.as_deref().unwrap_or("  "));
    let unit = if is_spaced { unit } else { Unit::Count };
    if !style.table.quiet {
        writeln!(out, "# Event '{}'\n#", Plain(&comparison.histogram.events[0].name))?;
        if style.files.len() > 2 {
            writeln!(out, "# Data files:")?;
            for (index, file) in style.files.iter().enumerate() {
                writeln!(out, "#  [{index}] {} {}", Plain(file), if index == 0 { "(Baseline)" } else { "" })?;
            }
            writeln!(out, "#")?;
        }
        if comparison.method == Method::Absolute {
            writeln!(
                out,
                "# Total: {}\n#",
                joined(comparison.totals.iter().map(|&it| amount(it as f64, unit, false)), ", ")
            )?;
        }
        let titles = Vec::from_iter(
            columns.iter().map(|it| format!("{:>1$}", it.title, it.width)).chain(keys.headings()),
        );
        writeln!(out, "# {}", titles.join(separator))?;
        if is_spaced {
            writeln!(
                out,
                "# {}\n#",
                joined(titles.iter().map(|title| ".".repeat(title.chars().count())), separator)
            )?;
        }
    }
    for (row, periods) in comparison.histogram.rows.iter().zip(&comparison.periods) {
        let padded = |column: &Column| {
            let (text, width) = (cell(comparison, periods, column, unit, is_spaced), column.width);
            if is_spaced { format!("{text:>width$}") } else { format!("{text:width$}") }
        };
        let cells = columns.iter().map(padded).chain(keys.cells(row));
        writeln!(out, "{}{}", if is_spaced { separator } else { "" }, joined(cells, separator))?;
    }
    Ok(())
}
