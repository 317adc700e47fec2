//! Samples with named stacks: the one model beneath every exported format.
//!
//! ```
//! # let _directory = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../format/tests/examples/setup.rs"));
//! use dwell_analysis::profile::{Choice, Collector, Settings};
//! use dwell_format::Reader;
//! use dwell_replay::Replay;
//!
//! let mut replay = Replay::new(Reader::open("perf.data".as_ref())?, Collector::replay_options())?;
//! let mut collector = Collector::new(Settings::default());
//! while let Some(batch) = replay.next_batch()? {
//!     collector.add(&batch, replay.tables());
//! }
//! let profile = collector.finish(&Choice::First, &replay)?;
//! println!("{} {} in {} stacks", profile.total(), profile.unit, profile.entries.len());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A format that is written as the recording is read takes its samples from a [`Stream`].

mod choice;
mod collect;
mod flame;
mod names;
mod placing;
mod stream;

pub use choice::{Choice, Error, Unit, is_profiled};
pub use collect::{Collector, Settings};
pub use flame::{Block, Flame};
pub(crate) use names::GENERATED;
pub use names::{Detail, Function, FunctionId, Location, LocationId, Names};
pub use stream::{Sample, Stream};

use std::ops::Range;

use dwell_format::{Nanos, Task};
use dwell_replay::{FrameId, Slices, Tables};

use crate::call_tree::Weight;
use crate::why::{Kind, kind_of_wait};

/// The samples of one event, or of both kinds of time.
pub struct Profile {
    /// The event's name, or `wall`.
    pub name: String,
    /// What weights are in.
    pub unit: Unit,
    /// The other events that have samples.
    pub left_out: Vec<String>,
    /// What the stacks are made of.
    pub names: Names,
    /// In the order of their first samples. A thread is here once for each name that it had.
    pub threads: Vec<Thread>,
    /// In the order of their stacks.
    pub entries: Vec<Entry>,
    /// When the entries' weight fell, in the order of time. Empty without [`Settings::keeps_times`].
    pub moments: Vec<Moment>,
    /// From the first moment of any event to the last.
    pub span: Range<Nanos>,
    stacks: Slices<LocationId>,
}

/// A thread under one name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Thread {
    pub task: Task,
    pub comm: Vec<u8>,
}

/// A stack's number in a [`Profile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathId(pub u32);

/// The samples of one thread that have one stack.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Entry {
    /// An index in [`Profile::threads`].
    pub thread: u32,
    pub path: PathId,
    pub state: State,
    pub weight: Weight,
}

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum State {
    Running,
    /// Waiting for a CPU.
    Runnable,
    Blocked(Kind),
}

impl State {
    /// Of a sample that is a wait.
    fn of_wait(frames: &[FrameId], tables: &Tables) -> Self {
        kind_of_wait(frames, tables).map_or(Self::Runnable, Self::Blocked)
    }

    /// Its name in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Blocked(kind) => kind.name(),
        }
    }
}

/// A part of an entry's weight. Summed waits may have none.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Moment {
    pub start: Nanos,
    /// The same as the start, unless it is a wait.
    pub end: Nanos,
    pub weight: u64,
    /// An index in [`Profile::entries`].
    pub entry: u32,
}

impl Profile {
    /// A stack, the outermost caller first. It is never empty.
    #[inline]
    pub fn path(&self, id: PathId) -> &[LocationId] {
        self.stacks.get(id.0)
    }

    /// The functions of a stack, the outermost first.
    pub fn functions(&self, id: PathId) -> impl DoubleEndedIterator<Item = FunctionId> {
        self.path(id).iter().map(|&location| self.names.location(location).function)
    }

    /// The thread of an entry.
    pub fn thread(&self, entry: &Entry) -> &Thread {
        &self.threads[entry.thread as usize]
    }

    /// The sum of all weights.
    pub fn total(&self) -> u64 {
        self.entries.iter().map(|entry| entry.weight.period).fold(0, u64::saturating_add)
    }

    /// For each entry, the weight that no moment has.
    pub fn unplaced(&self) -> Vec<u64> {
        let mut rests = Vec::from_iter(self.entries.iter().map(|entry| entry.weight.period));
        for moment in &self.moments {
            let rest = &mut rests[moment.entry as usize];
            *rest = rest.saturating_sub(moment.weight);
        }
        rests
    }

    /// Each thread under the name that has the most weight, and for each of [`Self::threads`] its place among those.
    pub fn tasks(&self) -> (Vec<&Thread>, Vec<usize>) {
        let mut weights = vec![0.0; self.threads.len()];
        self.entries.iter().for_each(|entry| weights[entry.thread as usize] += entry.weight.period as f64);
        let (mut heaviest, mut places) = (Vec::new(), hashbrown::HashMap::new());
        let place = |(index, thread): (usize, &Thread)| {
            let place = *places.entry(thread.task).or_insert(heaviest.len());
            match heaviest.get_mut(place) {
                None => heaviest.push(index),
                Some(known) if weights[*known] < weights[index] => *known = index,
                Some(_) => {}
            }
            place
        };
        let places = self.threads.iter().enumerate().map(place).collect();
        (heaviest.into_iter().map(|index| &self.threads[index]).collect(), places)
    }
}
