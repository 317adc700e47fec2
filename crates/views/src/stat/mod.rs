//! Counts, in the three forms of `perf stat`. None of them depends on the C locale.

mod csv;
mod footer;
mod human;
mod json;

use dwell_analysis::counts::{Aggregation, Measure, Row, Sheet, Value};
use dwell_format::Nanos;

pub use footer::Ending;

use crate::header::local;
use crate::plain::put;

/// How many intervals share one heading.
const INTERVALS_PER_HEADING: usize = 25;
const NOT_COUNTED: &str = "<not counted>";
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

/// Whom the output is for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// Aligned columns.
    #[default]
    Human,
    /// Fields, with this between them.
    Csv(String),
    /// One object a line.
    Json,
}

/// How counts are shown.
#[derive(Clone, Debug, Default)]
pub struct Style {
    /// Whom they are for.
    pub form: Form,
    /// Whether to put commas between thousands, in the human form.
    pub groups_digits: bool,
    /// Whether to show one line of metrics for each scope, and no counts.
    pub metrics_only: bool,
    /// Whether to list the time of each run.
    pub lists_runs: bool,
    /// Whether each interval replaces the last on the screen.
    pub clears: bool,
    /// Whether the totals in CSV begin with a field that says `summary`.
    pub has_summary_field: bool,
}

/// What stands in the first column.
#[derive(Clone, Copy, Debug)]
enum Stamp {
    /// There is no such column.
    Absent,
    /// The end of an interval.
    Time(Nanos),
    /// The total that follows intervals.
    Summary,
}

/// A sheet, ready for one of the forms.
struct Page<'a> {
    sheet: &'a Sheet,
    style: &'a Style,
    stamp: Stamp,
}

/// The metrics of one scope and cgroup, one for each column.
struct MetricLine<'a> {
    first: &'a Row,
    /// `None` if it has no value.
    values: Vec<Option<String>>,
}

/// Writes the intervals of a run and then its summary.
#[derive(Debug)]
pub struct Printer {
    style: Style,
    intervals: usize,
}

impl Printer {
    /// A printer that has written nothing.
    pub fn new(style: Style) -> Self {
        Self { style, intervals: 0 }
    }

    /// Writes the line that opens a run's part of a file. JSON has no comments, so it has none.
    pub fn file_heading(&self, out: &mut Vec<u8>) {
        if self.style.form != Form::Json {
            put!(out, "# started on {}\n\n", local(jiff::Timestamp::now(), "%a %b %e %T %Y"));
        }
    }

    /// Writes one interval.
    pub fn interval(&mut self, out: &mut Vec<u8>, sheet: &Sheet) {
        let stamp = Stamp::Time(sheet.elapsed.last().copied().unwrap_or_default());
        let page = Page { sheet, style: &self.style, stamp };
        match &self.style.form {
            Form::Human => {
                if self.style.clears {
                    out.extend(CLEAR_SCREEN);
                }
                human::write(
                    out,
                    &page,
                    self.style.clears || self.intervals.is_multiple_of(INTERVALS_PER_HEADING),
                );
            }
            Form::Csv(separator) => csv::write(out, &page, separator, self.intervals == 0),
            Form::Json => json::write(out, &page),
        }
        self.intervals += 1;
    }

    /// Writes the totals. Programs read what follows intervals, so it has neither title nor notes.
    pub fn summary(&self, out: &mut Vec<u8>, sheet: &Sheet, ending: &Ending) {
        let stands_alone = self.intervals == 0;
        let stamp = if self.style.has_summary_field { Stamp::Summary } else { Stamp::Absent };
        let page = Page { sheet, style: &self.style, stamp };
        match &self.style.form {
            Form::Human => {
                if stands_alone {
                    footer::title(out, sheet, ending);
                }
                human::write(out, &page, self.style.metrics_only);
                footer::times(out, sheet, ending, self.style.lists_runs);
                if stands_alone {
                    footer::notes(out, sheet, ending);
                }
            }
            Form::Csv(separator) => csv::write(out, &page, separator, stands_alone),
            Form::Json => json::write(out, &page),
        }
    }
}

impl Page<'_> {
    fn is_repeated(&self) -> bool {
        self.sheet.elapsed.len() > 1
    }

    /// If one event has a cgroup, all have the column.
    fn has_cgroups(&self) -> bool {
        self.sheet.rows.iter().any(|row| row.label.cgroup.is_some())
    }

    /// The headings and lines of `--metric-only`.
    fn metric_table(&self) -> (Vec<String>, Vec<MetricLine<'_>>) {
        let mut headings = Vec::new();
        let mut lines = std::collections::BTreeMap::new();
        for row in &self.sheet.rows {
            for measure in &row.measures {
                let heading = caption(measure);
                let column = headings.iter().position(|it| *it == heading).unwrap_or_else(|| {
                    headings.push(heading);
                    headings.len() - 1
                });
                let new = MetricLine { first: row, values: Vec::new() };
                let line = lines.entry((&row.scope, &row.label.cgroup)).or_insert(new);
                line.values.resize(line.values.len().max(column + 1), None);
                line.values[column] = measure.value.map(|value| measure_text(measure, value));
            }
        }
        lines.values_mut().for_each(|line| line.values.resize(headings.len(), None));
        (headings, lines.into_values().collect())
    }
}

/// The heading of the scope's column, which is also its key in JSON.
fn scope_heading(aggregation: Aggregation) -> Option<&'static str> {
    Some(match aggregation {
        Aggregation::Global => return None,
        Aggregation::Cpu => "cpu",
        Aggregation::Thread => "thread",
        Aggregation::Core => "core",
        Aggregation::Cluster => "cluster",
        Aggregation::Cache(_) => "cache",
        Aggregation::Die => "die",
        Aggregation::Socket => "socket",
        Aggregation::Node => "node",
    })
}

fn seconds(time: Nanos) -> String {
    let (whole, rest) = time.split();
    format!("{whole}.{rest:09}")
}

fn value_text(value: Value, decimals: usize) -> String {
    match value {
        Value::Counted(value) => format!("{value:.decimals$}"),
        Value::NotCounted => NOT_COUNTED.into(),
        Value::NotSupported => "<not supported>".into(),
    }
}

fn count_text(row: &Row) -> String {
    value_text(row.value, if row.label.is_whole { 0 } else { 2 })
}

/// What follows a metric's value.
fn caption(measure: &Measure) -> String {
    if measure.unit.is_empty() { measure.name.clone() } else { format!("{}  {}", measure.unit, measure.name) }
}

/// A metric without a unit is mostly a ratio below one, so it gets a second decimal.
fn measure_text(measure: &Measure, value: f64) -> String {
    format!("{value:.*}", if measure.unit.is_empty() { 2 } else { 1 })
}

/// A row's metrics and their values. Those without a value are left out.
fn known_measures(row: &Row) -> impl Iterator<Item = (&Measure, f64)> {
    row.measures.iter().filter_map(|measure| Some((measure, measure.value?)))
}
