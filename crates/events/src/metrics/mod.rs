//! Metrics: named formulas over events, built in or from the vendor's files.
//!
//! ```
//! use dwell_events::Pmus;
//! use dwell_events::metrics::{Input, Run};
//!
//! let pmus = Pmus::new("/sys");
//! let metrics = pmus.metrics()?;
//! let run = Run { literal: &|_| Some(0.0), thresholds: true };
//! let formula = metrics.formula(metrics.find("insn_per_cycle")?[0], &run)?;
//! assert_eq!(formula.events(), ["instructions", "cpu-cycles"]);
//!
//! let counts = [600.0, 400.0];
//! let outcome = formula.evaluate(|event| Some(Input::of(counts[event]))).unwrap();
//! assert_eq!((outcome.value, outcome.is_past_threshold), (1.5, Some(false)));
//! assert_eq!(formula.evaluate(|_| None), None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod built_in;
mod compile;
mod formula;
mod syntax;

use std::collections::HashMap;

pub use formula::{Formula, Input, Outcome};

use crate::{Pmus, Problem, ToolEvent};

/// The groups that `stat` shows with no `-d`, with one, with two and with three.
const DEFAULT_GROUPS: [&str; 4] = ["Default", "Default2", "Default3", "Default4"];

/// A metric as it is defined.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metric {
    /// Matched without regard to case.
    pub name: String,
    /// The groups that it is in.
    pub groups: Vec<String>,
    /// Its formula.
    pub expression: String,
    /// A formula that is true when the value deserves attention, or nothing.
    pub threshold: String,
    /// What to multiply the formula's value by, and then the unit, as in `100%`. Or nothing.
    pub scale_unit: String,
    /// One line, or nothing.
    pub description: String,
    /// The vendor's full text, or nothing.
    pub long_description: String,
    /// The PMU that it is about. `None` is any core.
    pub pmu: Option<String>,
}

impl Metric {
    /// How many `-d` it takes for `stat` to show it unasked.
    pub fn default_level(&self) -> Option<usize> {
        DEFAULT_GROUPS.iter().position(|group| self.is_in(group))
    }

    /// Whether it is in a group.
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|name| name.eq_ignore_ascii_case(group))
    }
}

/// What a formula may ask about the run that it is for.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// The value of a literal such as `#num_cpus` or `#target_cpu`, if it is known.
    pub literal: &'a dyn Fn(ToolEvent) -> Option<f64>,
    /// Whether to work out thresholds, which can take more events.
    pub thresholds: bool,
}

/// Why a metric can't be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No metric or group has the name.
    #[error("there is no metric or metric group named '{0}'; see `dwell list metric metricgroup`")]
    Unknown(String),
    /// A metric's definition is at fault.
    #[error("metric {metric}: {fault}")]
    Definition {
        /// The metric whose own text has the fault.
        metric: String,
        /// What is wrong with it.
        fault: Fault,
    },
}

/// What is wrong with a metric's definition.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The formula can't be parsed.
    #[error("expected {expected} at column {column} of its formula")]
    #[allow(missing_docs)]
    Syntax { expected: &'static str, column: usize },
    /// Brackets or references go on past any real formula's.
    #[error("its formula is nested too deeply")]
    TooDeep,
    /// It needs its own value. These are the metrics on the way.
    #[error("it is defined by itself: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    /// A `#name` that is no tool event, or has no value here.
    #[error("the value of #{0} is not known")]
    Literal(String),
    /// Its `ScaleUnit` does not begin with a number.
    #[error("its ScaleUnit '{0}' does not begin with a number")]
    Scale(String),
}

/// All the metrics of a machine.
#[derive(Debug)]
pub struct Metrics<'a> {
    pmus: &'a Pmus,
    all: Vec<Metric>,
    /// By name in lower case. A hybrid machine has one of a name for each kind of core.
    by_name: HashMap<String, Vec<usize>>,
}

impl<'a> Metrics<'a> {
    /// The built-in metrics and those given, which replace any built-in one of the same name.
    /// Those about a PMU that the machine lacks are left out.
    pub fn new(pmus: &'a Pmus, given: &[Metric]) -> Result<Self, Problem> {
        let mut all = Vec::new();
        for metric in given {
            if metric.pmu.as_ref().map_or(Ok(true), |unit| pmus.has_unit(unit))? {
                all.push(metric.clone());
            }
        }
        let mut built_in = built_in::metrics();
        built_in.retain(|ours| all.iter().all(|theirs| !theirs.name.eq_ignore_ascii_case(&ours.name)));
        all.extend(built_in);
        all.sort_by(|a, b| (&a.name, &a.pmu).cmp(&(&b.name, &b.pmu)));
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (index, metric) in all.iter().enumerate() {
            by_name.entry(metric.name.to_ascii_lowercase()).or_default().push(index);
        }
        Ok(Self { pmus, all, by_name })
    }

    /// Every metric, by name.
    pub fn all(&self) -> &[Metric] {
        &self.all
    }

    /// The metrics that the value of `-M` names: metrics, groups or `all`, between commas. Each comes once.
    pub fn find(&self, list: &str) -> Result<Vec<&Metric>, Error> {
        let mut found: Vec<&Metric> = Vec::new();
        for name in list.split(',') {
            let is_named = |metric: &&Metric| {
                name == "all" || metric.name.eq_ignore_ascii_case(name) || metric.is_in(name)
            };
            let mut named: Vec<_> = self.all.iter().filter(is_named).collect();
            if named.is_empty() {
                return Err(Error::Unknown(name.into()));
            }
            named.retain(|metric| !found.iter().any(|other| std::ptr::eq(*other, *metric)));
            found.extend(named);
        }
        Ok(found)
    }

    /// What `stat` shows when no event is named and `-d` is given `detail` times, level by level.
    pub fn defaults(&self, detail: usize) -> Vec<&Metric> {
        let is_shown = |metric: &&Metric| metric.default_level().is_some_and(|level| level <= detail);
        let mut shown: Vec<_> = self.all.iter().filter(is_shown).collect();
        shown.sort_by_key(|metric| metric.default_level());
        shown
    }

    /// Makes a metric ready to be worked out. What the machine and the run decide is decided now, so
    /// that a branch not taken costs no counter.
    pub fn formula(&self, metric: &Metric, run: &Run<'_>) -> Result<Formula, Error> {
        compile::formula(self, metric, run)
    }

    /// The metric that a name in a formula about `pmu` refers to.
    fn referred_to(&self, name: &str, pmu: Option<&str>) -> Option<&Metric> {
        let mut named = self.by_name.get(&name.to_ascii_lowercase())?.iter().map(|&index| &self.all[index]);
        named.clone().find(|metric| metric.pmu.as_deref() == pmu).or_else(|| named.next())
    }
}
