//! What a counting run yields, whether it is live or read from a `stat record` file.

use crate::{Attr, Nanos, Tid};

/// What a run counts. It is fixed before the first [`Readout`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counting {
    /// The events, each group's leader before its members.
    pub events: Vec<Counted>,
    /// The threads that have counters of their own, with their names. Empty when whole CPUs are counted.
    pub threads: Vec<(Tid, Vec<u8>)>,
    /// The CPUs that have counters of their own. Empty when threads are counted wherever they run.
    pub cpus: Vec<u32>,
}

/// One event on one PMU, in one cgroup if any.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counted {
    /// The name to show. The events of an uncore PMU's units share one, and are merged by it.
    pub name: String,
    /// The name in the form `pmu/event/`, which tells those apart.
    pub unique_name: String,
    /// What it counts.
    pub attr: Attr,
    /// The unit of a count once scaled, or nothing.
    pub unit: String,
    /// What to multiply a count by.
    pub scale: f64,
    /// The index of its group's leader, if it is in a group of several.
    pub leader: Option<usize>,
    /// The cgroup that it is limited to.
    pub cgroup: Option<String>,
    /// Whether a value is a level, so that the difference between two readouts means nothing.
    pub is_level: bool,
    /// Whether every place gives the same value, as with the clock. Over several it counts once.
    pub is_shared: bool,
    /// Why it could not be opened. It then has no counts.
    pub unsupported: Option<String>,
}

/// Where a counter counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// `None` is wherever the thread runs.
    pub cpu: Option<u32>,
    /// `None` is every thread.
    pub tid: Option<Tid>,
}

/// One counter, since counting began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// The event's index in [`Counting::events`].
    pub event: usize,
    /// Where it counts.
    pub place: Place,
    /// The raw value. A level below zero is in two's complement.
    pub value: u64,
    /// How long it was to count.
    pub enabled: Nanos,
    /// How long it did. Less than `enabled` if it had to share the hardware, and zero if it never ran.
    pub running: Nanos,
}

impl Count {
    /// What it has counted since an earlier count of the same counter. For a level, the level.
    pub fn value_since(&self, before: &Self, counting: &Counting) -> i128 {
        match counting.events[self.event].is_level {
            true => self.value.cast_signed().into(),
            false => self.value.saturating_sub(before.value).into(),
        }
    }
}

/// Every counter at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Readout {
    /// The time since counting began.
    pub elapsed: Nanos,
    /// The same events and places in each readout of a run, in the same order.
    pub counts: Vec<Count>,
}

impl Readout {
    /// The counts with each shared value in its first place only, so that summing gives it once.
    pub fn summable(&self, counting: &Counting) -> impl Iterator<Item = Count> {
        let mut given = hashbrown::HashSet::new();
        self.counts.iter().map(move |&count| {
            let is_repeat = counting.events[count.event].is_shared && !given.insert(count.event);
            Count { value: if is_repeat { 0 } else { count.value }, ..count }
        })
    }
}
