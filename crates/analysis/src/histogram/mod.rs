//! Samples summed into rows, each with its call tree: what `report` shows.
//!
//! ```text
//! sample --> context (its keys that no frame decides) --+
//!        \-> stack id ----------------------------------+--> heap --> bucket --> parts --> rows --> call trees
//! ```
//!
//! A sample costs a lookup of its heap. Naming is done once for each frame, children totals once
//! for each bucket, and a call tree only for a row that is shown. Where no tree is shown and stacks are many,
//! samples go straight into the parts, and nothing is kept of their stacks.

mod access;
mod buckets;
mod chains;
mod collect;
mod context;
mod graphs;
mod heaps;
mod key;
mod layout;
mod order;
mod parts;
mod rows;
mod settings;
mod site;
mod sites;
mod tree_sort;
mod value;

pub use access::{Access, Cost, MEMORY_SORT, SourcePart};
pub use collect::Collector;
pub use graphs::{Graphs, Label};
pub use key::{Column, Key, KeyError, Measure, Spot, TraceField};
pub use layout::{Layout, Wishes};
pub use settings::{Direction, Error, Grain, Settings, Zoom};
pub use value::{Place, Value};

use dwell_format::{CpuMode, Tid};
use dwell_replay::FrameId;

use crate::call_tree::Weight;

/// The histograms of a recording.
pub struct Report {
    /// One for each event, or group of events.
    pub histograms: Vec<Histogram>,
    /// The stacks behind the rows.
    pub graphs: Graphs,
}

/// The rows of one event, or of a group of them.
pub struct Histogram {
    /// The events, the leader first.
    pub events: Vec<Member>,
    /// Present if the events are shown as a group.
    pub group: Option<Grouping>,
    /// Whether it counts taken branches, and not samples.
    pub has_branches: bool,
    /// Its columns.
    pub layout: Layout,
    /// The rows of the top level, in order.
    pub rows: Vec<Row>,
    /// Those of the leader.
    buckets: Vec<u32>,
}

/// Why events are shown side by side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// They were recorded as a group, which may have a name.
    Recorded(Option<String>),
    /// They were not, but the user asked.
    Forced,
    /// The user asked for them apart, and this is their leader alone.
    Split,
}

/// One event of a histogram.
#[derive(Clone, Debug)]
pub struct Member {
    /// The event's index in the header.
    pub index: usize,
    /// The event's name.
    pub name: String,
    /// All that percentages are shares of.
    pub total: Sums,
}

/// The samples that have the same value for each key.
#[derive(Clone, Debug)]
pub struct Row {
    /// A value for each key of its level.
    pub values: Vec<Value>,
    /// What each event of the histogram adds up to.
    pub sums: Vec<Sums>,
    /// Whose code its first sample was in. As in perf, a row that began as a caller counts as user code.
    pub mode: CpuMode,
    /// The thread of its first sample.
    pub thread: Tid,
    /// The thread that has most of its own samples or those below it, if one has more than half.
    pub busiest: Tid,
    /// Where in that sample's stack the row is.
    pub frame: FrameId,
    /// The last name that its thread had.
    pub thread_name: Box<[u8]>,
    /// Those of its binaries in which its first sample had no symbol.
    pub unnamed: Vec<Spot>,
    /// The rows of the next level, in order.
    pub rows: Vec<Row>,
    site: sites::SiteId,
    strands: Vec<graphs::Strand>,
}

/// What one event's samples add up to in a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sums {
    /// The samples taken in the row itself.
    pub own: Weight,
    /// The periods of those in the kernel.
    pub system: u64,
    /// The periods of those in user space.
    pub user: u64,
    /// The periods of the samples that have the row in their stack, each once. Without children
    /// totals, those of its own.
    pub children: u64,
    /// Its own periods in thousandths, each divided by the number of threads that were running.
    pub latency: u64,
    /// The same for the children total.
    pub children_latency: u64,
}

impl Sums {
    #[inline]
    fn add_own(&mut self, weight: Weight, latency: u64, mode: CpuMode) {
        self.own += weight;
        self.latency = self.latency.saturating_add(latency);
        match mode {
            CpuMode::Kernel => self.system = self.system.saturating_add(weight.period),
            CpuMode::User => self.user = self.user.saturating_add(weight.period),
            _ => {}
        }
    }

    /// One of the sums.
    pub fn of(&self, measure: Measure) -> u64 {
        match measure {
            Measure::Children => self.children,
            Measure::Overhead | Measure::Period => self.own.period,
            Measure::Latency => self.latency,
            Measure::ChildrenLatency => self.children_latency,
            Measure::System => self.system,
            Measure::User => self.user,
            Measure::Samples => self.own.samples,
        }
    }
}

impl std::ops::AddAssign for Sums {
    fn add_assign(&mut self, more: Self) {
        self.own += more.own;
        self.system = self.system.saturating_add(more.system);
        self.user = self.user.saturating_add(more.user);
        self.children = self.children.saturating_add(more.children);
        self.latency = self.latency.saturating_add(more.latency);
        self.children_latency = self.children_latency.saturating_add(more.children_latency);
    }
}

impl Row {
    /// Whether it has a call graph.
    pub fn has_stacks(&self) -> bool {
        !self.strands.is_empty()
    }
}

impl Histogram {
    /// One of a row's sums as a percentage, for one of the events.
    pub fn percent(&self, row: &Row, member: usize, measure: Measure) -> f64 {
        let whole = if measure.is_latency() { Measure::Latency } else { Measure::Overhead };
        match self.events[member].total.of(whole) {
            0 => 0.0,
            total => 100.0 * row.sums[member].of(measure) as f64 / total as f64,
        }
    }
}
