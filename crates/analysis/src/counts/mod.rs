//! Turns readouts of counters into rows: scaled, merged, summed over a part of the machine, and averaged over runs.
//!
//! ```
//! use dwell_analysis::counts::{Settings, Tally, Topology, Value};
//! use dwell_format::Nanos;
//! use dwell_format::counts::{Count, Counted, Counting, Readout};
//!
//! let cycles = Counted { name: "cycles".into(), scale: 1.0, ..Counted::default() };
//! let counting = Counting { events: vec![cycles], ..Counting::default() };
//! let mut tally = Tally::new(&counting, &Topology::default(), Settings::default())?;
//! // The counter had the hardware for a quarter of the time.
//! let count = Count { value: 100, enabled: Nanos(8), running: Nanos(2), ..Count::default() };
//! tally.end_run(&Readout { elapsed: Nanos(8), counts: vec![count] });
//! assert_eq!(tally.summary().rows[0].value, Value::Counted(400.0));
//! # Ok::<(), dwell_analysis::counts::Error>(())
//! ```

mod lines;
mod measures;
mod split;
mod spread;
mod tally;
mod topology;

use dwell_format::Nanos;

pub use measures::Derived;
pub use split::TimeSplit;
pub use spread::Spread;
pub use tally::Tally;
pub use topology::{Aggregation, Scope, Topology};

/// Why counts can't be summed as asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The topology lacks something.
    #[error("the {part} of CPU {cpu} is not known")]
    Unplaced {
        /// Such as "socket".
        part: String,
        /// The CPU.
        cpu: u32,
    },
    /// Threads were counted wherever they ran.
    #[error("counts can be split by CPU, core, socket and the like only if CPUs are counted (-a or -C)")]
    NoCpus,
    /// Whole CPUs were counted.
    #[error("counts can be split by thread only if threads are counted")]
    NoThreads,
}

/// Which events share a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Merging {
    /// None.
    Nothing,
    /// One event on the units of an uncore PMU.
    #[default]
    Uncore,
    /// Also one event on each kind of core.
    Hybrid,
}

/// How to make rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// What a row covers.
    pub aggregation: Aggregation,
    /// Which events share a row.
    pub merging: Merging,
    /// Whether to leave a count as it is although its counter ran for only part of the time.
    pub is_unscaled: bool,
    /// Whether to leave out rows that counted nothing.
    pub hides_zeros: bool,
}

/// What became of an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// Its count, in its unit.
    Counted(f64),
    /// It was opened, and never ran.
    NotCounted,
    /// It could not be opened.
    NotSupported,
}

/// An event as it is shown.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// Its name.
    pub name: String,
    /// The unit of its value, or nothing.
    pub unit: String,
    /// The cgroup that it is limited to.
    pub cgroup: Option<String>,
    /// Whether it is counted in whole units.
    pub is_whole: bool,
}

/// One event in one scope.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// What it covers.
    pub scope: Scope,
    /// How many counters were summed.
    pub counters: usize,
    /// The event.
    pub label: Label,
    /// Over several runs, the mean of those in which it was counted.
    pub value: Value,
    /// The standard error of that mean, in percent of it.
    pub deviation: f64,
    /// How long its counters were to count.
    pub enabled: Nanos,
    /// How long they did.
    pub running: Nanos,
    /// The metrics that belong beside it.
    pub measures: Vec<Measure>,
}

impl Row {
    /// For how much of the time it was counted, in percent.
    pub fn coverage(&self) -> f64 {
        if self.running >= self.enabled {
            100.0
        } else {
            100.0 * self.running.0 as f64 / self.enabled.0 as f64
        }
    }
}

/// A metric in one scope.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    /// Such as `page_faults_per_second`.
    pub name: String,
    /// Such as `faults/sec`, or nothing.
    pub unit: String,
    /// A finite number, or `None` if an event was not counted or a divisor was zero.
    pub value: Option<f64>,
}

/// Why something has no value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// It could not be opened, for this reason.
    Unsupported(String),
    /// It never got a turn on the hardware.
    Crowded,
    /// What it was to count never ran.
    Idle,
    /// It is a metric that divides by zero, or needs an event that was not measured.
    Undefined,
}

/// The rows of one interval, or of all runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sheet {
    /// What each row covers.
    pub aggregation: Aggregation,
    /// In the order to show them.
    pub rows: Vec<Row>,
    /// How long each run took. An interval has one time: that from the start of counting to its end.
    pub elapsed: Vec<Nanos>,
    /// The names of what has no value in some row, by reason.
    pub gaps: Vec<(Gap, Vec<String>)>,
}
