//! The headings and rows of a histogram, flat or nested.

use std::io::{self, Write};

use dwell_analysis::histogram::{Column, Graphs, Histogram, Key, Measure, Row};
use rayon::prelude::*;

use super::columns::{Laid, lay_out};
use super::{Style, graph};
use crate::plain::{joined, put};

/// How far each level of a hierarchy is from the one above.
const INDENT: usize = 3;
/// How many rows are laid out as one piece of parallel work, and kept in memory together.
const ROWS_AT_ONCE: usize = 256;
/// How many times that many are taken if they have no graphs.
const MORE_IF_BARE: usize = 32;
const USUAL_LINE: usize = 128;

struct Table<'a> {
    histogram: &'a Histogram,
    graphs: &'a Graphs,
    style: &'a Style,
    columns: Vec<Laid<'a>>,
    separator: &'a str,
}

pub(super) fn write(
    out: &mut impl Write,
    histogram: &Histogram,
    graphs: &Graphs,
    style: &Style,
) -> io::Result<()> {
    let table = Table::new(histogram, graphs, style);
    if !style.quiet {
        out.write_all(if style.hierarchy { table.nested_headings() } else { table.headings() }.as_bytes())?;
    }
    for rows in histogram.rows.chunks(ROWS_AT_ONCE * if style.graph.is_none() { MORE_IF_BARE } else { 1 }) {
        let text = |row| {
            let mut text = Vec::new();
            if table.is_shown(row) {
                table.row(&mut text, row, 0);
            }
            text
        };
        rows.par_iter().map(text).collect::<Vec<_>>().iter().try_for_each(|text| out.write_all(text))?;
    }
    Ok(())
}

/// Writes the first `most` rows, with their graphs and without headings.
pub fn write_rows(
    out: &mut impl Write,
    histogram: &Histogram,
    graphs: &Graphs,
    style: &Style,
    most: usize,
) -> io::Result<()> {
    let (table, mut text) = (Table::new(histogram, graphs, style), Vec::new());
    histogram
        .rows
        .iter()
        .filter(|row| table.is_shown(row))
        .take(most)
        .for_each(|row| table.row(&mut text, row, 0));
    out.write_all(&text)
}

/// A table without its graphs, for a browser.
pub struct Lines {
    /// The titles of the columns.
    pub heading: String,
    /// For the rows that reach the style's limit.
    pub rows: Vec<Line>,
}

/// The text of a row.
pub struct Line {
    /// The row's index among its siblings.
    pub index: usize,
    /// All its cells.
    pub text: String,
    /// The cells of its keys alone, which tell it from its siblings.
    pub keys: String,
    /// The rows of the next level.
    pub rows: Vec<Line>,
}

impl Lines {
    /// Lays a histogram out.
    pub fn new(histogram: &Histogram, graphs: &Graphs, style: &Style) -> Self {
        let table = Table::new(histogram, graphs, style);
        let headings = if style.hierarchy { table.nested_headings() } else { table.headings() };
        let heading = headings.lines().next().unwrap_or_default().replacen('#', " ", 1);
        Self { heading, rows: table.lines(&histogram.rows, 0) }
    }
}

/// The columns of keys, for a table that has figures of its own.
pub(crate) struct KeyColumns<'a>(Vec<Laid<'a>>, Option<&'a Column>);

impl<'a> KeyColumns<'a> {
    pub fn new(histogram: &'a Histogram, style: &'a Style) -> Self {
        let is_key = |laid: &Laid| matches!(laid.column, Column::Key(key) if *key != Key::Ipc);
        let last = histogram.layout.columns.iter().rfind(|column| **column != Column::Key(Key::Ipc));
        Self(lay_out(histogram, style).into_iter().filter(is_key).collect(), last)
    }

    pub fn headings(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(Laid::heading)
    }

    pub fn cells(&self, row: &Row) -> impl Iterator<Item = String> {
        self.0.iter().map(move |laid| {
            let mut cell = String::new();
            laid.cell(row, &mut cell);
            pad(&mut cell, 0, if self.1 == Some(laid.column) { 0 } else { laid.width() });
            cell
        })
    }
}

fn pad(line: &mut String, start: usize, width: usize) {
    let used = line[start..].chars().count();
    if used < width {
        line.extend(std::iter::repeat_n(' ', width - used));
    }
}

impl<'t> Table<'t> {
    fn new(histogram: &'t Histogram, graphs: &'t Graphs, style: &'t Style) -> Self {
        let separator = style.separator.as_deref().unwrap_or("  ");
        Self { histogram, graphs, style, columns: lay_out(histogram, style), separator }
    }

    fn lines(&self, rows: &[Row], level: usize) -> Vec<Line> {
        let line = |(index, row): (usize, &Row)| {
            let mut keys = String::new();
            self.cells(row, self.keys(level), &mut keys);
            let keys = joined(keys.split_whitespace(), " ");
            let text = if self.style.hierarchy { self.nested_line(row, level) } else { self.line(row) };
            Line { index, text, keys, rows: self.lines(&row.rows, level + 1) }
        };
        rows.iter().enumerate().filter(|(_, row)| self.is_shown(row)).map(line).collect()
    }

    fn headings(&self) -> String {
        let titles = joined(self.columns.iter().map(Laid::heading), self.separator);
        if self.style.separator.is_some() {
            return format!("# {titles}\n");
        }
        let dots = joined(self.columns.iter().map(|column| ".".repeat(column.width())), self.separator);
        format!("# {titles}\n# {dots}\n#\n")
    }

    fn measures(&self) -> impl Iterator<Item = &Laid<'_>> {
        self.columns.iter().filter(|laid| matches!(laid.column, Column::Measure(_)))
    }

    fn keys(&self, level: usize) -> impl Iterator<Item = &Laid<'_>> {
        self.columns.iter().filter(move |laid| laid.place.is_some_and(|place| place.0 == level))
    }

    /// The room that the measures of the lowest level are moved by.
    fn full_indent(&self) -> usize {
        if self.style.separator.is_some() { 0 } else { (self.histogram.layout.levels.len() - 1) * INDENT }
    }

    fn nested_headings(&self) -> String {
        let (levels, separator) = (0..self.histogram.layout.levels.len(), self.separator);
        let level_title =
            |level| joined(self.keys(level).map(|key| key.title().to_string().trim().to_owned()), "+");
        let level_width = |level| level * INDENT + self.keys(level).map(|key| key.width() + 1).sum::<usize>();
        let measures = joined(self.measures().map(Laid::heading), separator);
        let keys = joined(levels.clone().map(level_title), " / ");
        let dots = self.measures().map(|measure| ".".repeat(measure.width()));
        let measure_dots = joined(dots, self.style.separator.as_deref().unwrap_or(".."));
        let key_dots =
            ".".repeat(levels.map(level_width).max().unwrap_or(0).saturating_sub(1).max(keys.len()));
        let [indent, indent_dots] = [" ", "."].map(|fill| fill.repeat(self.full_indent()));
        format!(
            "# {indent}{measures}{separator}{keys}\n# {indent_dots}{measure_dots}{separator}{key_dots}\n#\n"
        )
    }

    fn is_shown(&self, row: &Row) -> bool {
        self.histogram.percent(row, 0, Measure::Children) >= self.style.percent_limit
    }

    fn row(&self, out: &mut Vec<u8>, row: &Row, level: usize) {
        let line = if self.style.hierarchy { self.nested_line(row, level) } else { self.line(row) };
        out.reserve(line.len() + 1);
        put!(out, "{line}\n");
        if level + 1 == self.histogram.layout.levels.len() {
            return graph::write(out, row, self.histogram, self.graphs, self.style);
        }
        let mut shown = row.rows.iter().filter(|row| self.is_shown(row)).peekable();
        if shown.peek().is_none() {
            let nesting = (self.histogram.layout.levels.len() + level) * INDENT;
            let measures = self.measures().map(|measure| measure.width() + 2).sum::<usize>() + 2;
            let indent = measures + if self.style.separator.is_some() { 0 } else { nesting };
            put!(out, "{}no entry >= {:.2}%\n", " ".repeat(indent), self.style.percent_limit);
        }
        shown.for_each(|row| self.row(out, row, level + 1));
    }

    fn line(&self, row: &Row) -> String {
        let mut line = String::with_capacity(USUAL_LINE);
        self.cells(row, self.columns.iter(), &mut line);
        line
    }

    fn cells<'a>(&self, row: &Row, columns: impl Iterator<Item = &'a Laid<'a>>, line: &mut String) {
        for (index, laid) in columns.enumerate() {
            if index > 0 || self.style.separator.is_none() {
                line.push_str(self.separator);
            }
            let start = line.len();
            laid.cell(row, line);
            if self.style.hierarchy || self.histogram.layout.columns.last() != Some(laid.column) {
                pad(line, start, laid.width());
            }
        }
    }

    fn nested_line(&self, row: &Row, level: usize) -> String {
        let mut line = " ".repeat(level * INDENT);
        self.cells(row, self.measures(), &mut line);
        line.push_str(&" ".repeat(self.full_indent()));
        for key in self.keys(level) {
            let mut cell = String::new();
            key.cell(row, &mut cell);
            line.extend([self.separator, cell.trim_start()]);
        }
        line
    }
}
