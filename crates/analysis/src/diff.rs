//! The rows of several recordings, side by side.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use dwell_format::attr::kind;
use dwell_format::{Attr, Event, Header};
use hashbrown::HashMap;

use crate::histogram::{Histogram, Place, Value};
use crate::profile::GENERATED;

/// What is worked out of a row's periods in the baseline and in another recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The change in its share.
    Delta,
    /// The same, ordered by size whatever the sign.
    #[default]
    DeltaAbs,
    /// Its period over the baseline's.
    Ratio,
    /// Its period times the second weight, less the baseline's times the first.
    Weighted(i64, i64),
    /// The change in its period, ordered by size.
    Absolute,
}

/// One event of several recordings, the first of which is the baseline.
pub struct Comparison {
    /// Every row that any recording has, in order. The sums of each are those of the first that has it.
    pub histogram: Histogram,
    /// For each row, its period in each recording that has it.
    pub periods: Vec<Vec<Option<u64>>>,
    /// For each recording, what shares are of.
    pub totals: Vec<u64>,
    /// How rows are compared.
    pub method: Method,
}

/// How to compare.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How rows are compared.
    pub method: Method,
    /// The recording whose column orders the rows.
    pub order: usize,
    /// Keep only the rows that the baseline shares with another recording.
    pub baseline_only: bool,
}

/// Whether a binary's name has a pid in it, as those of perf maps, jitdumps and `inject --jit` do.
fn is_generated(name: &[u8]) -> bool {
    let is_between = |start: &[u8], end: &[u8]| {
        let middle = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        middle.is_some_and(|middle| middle.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-'))
    };
    is_between(b"[JIT] tid ", b"")
        || is_between(b"perf-", b".map")
        || is_between(b"jit-", b".dump")
        || is_between(b"jitted-", b".so")
}

/// A value without what changes from run to run and from build to build: addresses of functions, and pids.
fn lasting(value: &Value) -> Value {
    let binary = |name: &Arc<[u8]>| if is_generated(name) { GENERATED.into() } else { name.clone() };
    match value {
        Value::Name(name) => Value::Name(binary(name)),
        Value::Code { is_unmapped, dso, place: Place::Function { name, is_inlined, .. } } => Value::Code {
            is_unmapped: *is_unmapped,
            dso: dso.as_ref().map(binary),
            place: Place::Function { start: 0, name: name.clone(), is_inlined: *is_inlined },
        },
        other => other.clone(),
    }
}

/// Among the histograms of another recording, the one of the same event: by name, or else by kind. Tracepoints
/// have other numbers on other machines.
pub fn counterpart<'a>(event: &Event, histograms: &'a [Histogram], header: &Header) -> Option<&'a Histogram> {
    let is_alike = |histogram: &&Histogram| {
        let Attr { kind, config, .. } = header.events[histogram.events[0].index].attr;
        (kind, config) == (event.attr.kind, event.attr.config) && kind != kind::TRACEPOINT
    };
    histograms.iter().find(|it| it.events[0].name == event.name).or_else(|| histograms.iter().find(is_alike))
}

impl Comparison {
    /// `others` are those of the same event, in each further recording that has it.
    pub fn new(mut baseline: Histogram, others: &[Option<&Histogram>], settings: Settings) -> Self {
        let (mut rows, mut periods, mut places) = (Vec::new(), Vec::new(), HashMap::new());
        let all = || [Some(&baseline)].into_iter().chain(others.iter().copied());
        for (file, histogram) in all().enumerate() {
            for row in histogram.into_iter().flat_map(|histogram| &histogram.rows) {
                let place = *places.entry(Vec::from_iter(row.values.iter().map(lasting))).or_insert_with_key(
                    |values| {
                        rows.push(row.clone());
                        rows[periods.len()].values.clone_from(values);
                        periods.push(vec![None; others.len() + 1]);
                        periods.len() - 1
                    },
                );
                let period: &mut u64 = periods[place][file].get_or_insert_default();
                *period = period.saturating_add(row.sums[0].own.period);
            }
        }
        let totals = all().map(|histogram| histogram.map_or(0, |it| it.events[0].total.own.period)).collect();
        baseline.rows.clear();
        let mut comparison =
            Self { histogram: baseline, periods: Vec::new(), totals, method: settings.method };
        let is_shared =
            |periods: &[Option<u64>]| periods[0].is_some() && periods[1..].iter().any(Option::is_some);
        let is_shown = |(_, periods): &(_, Vec<_>)| !settings.baseline_only || is_shared(periods);
        let mut both = Vec::from_iter(rows.into_iter().zip(periods).filter(is_shown));
        both.sort_by(|(one, ours), (other, theirs)| {
            comparison.order(ours, theirs, settings.order).then_with(|| one.values.cmp(&other.values))
        });
        (comparison.histogram.rows, comparison.periods) = both.into_iter().unzip();
        comparison
    }

    /// A period's percentage of a recording.
    pub fn percent(&self, period: u64, file: usize) -> f64 {
        100.0 * period as f64 / self.totals[file].max(1) as f64
    }

    /// What the method makes of a row for one recording. `None` if it needs a period that is lacking.
    pub fn value(&self, periods: &[Option<u64>], file: usize) -> Option<f64> {
        let (before, after) = (periods[0], periods[file]);
        Some(match self.method {
            Method::Delta | Method::DeltaAbs => {
                self.percent(after?, file) - self.percent(before.unwrap_or(0), 0)
            }
            Method::Ratio => after? as f64 / before.filter(|&period| period > 0)? as f64,
            Method::Weighted(ours, theirs) => after? as f64 * theirs as f64 - before? as f64 * ours as f64,
            Method::Absolute => after.unwrap_or(0) as f64 - before.unwrap_or(0) as f64,
        })
    }

    fn order(&self, ours: &[Option<u64>], theirs: &[Option<u64>], file: usize) -> Ordering {
        let by_file = |file: usize| {
            let size = |periods| match self.method {
                Method::DeltaAbs | Method::Absolute => self.value(periods, file).map(f64::abs),
                _ => self.value(periods, file),
            };
            let by_size = size(theirs).partial_cmp(&size(ours)).unwrap_or(Ordering::Equal);
            by_size.then(theirs[file].is_some().cmp(&ours[file].is_some()))
        };
        let first = if file == 0 { Ordering::Equal } else { by_file(file) };
        first.then(Reverse(ours[0]).cmp(&Reverse(theirs[0])))
    }
}
