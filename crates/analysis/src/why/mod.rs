//! Where the wall-clock time of a recording went, and what caused it.
//!
//! ```no_run
//! use dwell_analysis::why::Collector;
//! use dwell_format::Reader;
//! use dwell_replay::Replay;
//!
//! let mut replay = Replay::new(Reader::open("perf.data".as_ref())?, Collector::replay_options())?;
//! let mut collector = Collector::default();
//! while let Some(batch) = replay.next_batch()? {
//!     collector.add(&batch, &replay)?;
//! }
//! println!("{:?}", collector.finish(&replay)?.bottleneck);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The records become a timeline of each thread's waits. A walk back along the wakeups gives each moment of
//! delay to whatever was then being waited for at the end of the chain. `docs/why.md` states the rules.

mod answer;
mod blame;
mod deadlocks;
mod explain;
mod from_notes;
mod from_switches;
mod groups;
mod history;
mod kinds;
mod roles;
mod stacks;
mod timeline;
mod verdict;

pub use answer::*;
use dwell_format::attr::{kind, software};
use dwell_format::{AttrFlags, Event, Malformed, wait_notes};
use dwell_replay::{Batch, Item, Options, Replay};
use from_notes::FromNotes;
use from_switches::FromSwitches;
pub use history::{History, Pause, PauseSite};
pub use kinds::Kind;
pub(crate) use kinds::{kind_of_call, kind_of_wait};
pub use stacks::{Stack, Step};
use timeline::Timeline;

/// Why a recording can't be explained.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "it doesn't tell when threads waited: record with `dwell why -o FILE`, --switch-events or \
         -e sched:sched_switch"
    )]
    NoSwitches,
    #[error("it tells of no thread that ran or waited")]
    NoThreads,
    #[error("a note about a wait is damaged: {0}")]
    Note(#[from] Malformed),
}

/// What a recording tells of waits with.
enum Reader {
    Notes(FromNotes),
    Switches(Box<FromSwitches>),
}

/// Takes in the batches of a replay that has the [`Self::replay_options`].
#[derive(Default)]
pub struct Collector {
    timeline: Timeline,
    /// Chosen at the first batch, by which a stream has described its events.
    reader: Option<Reader>,
}

impl Collector {
    /// Stacks must be whole, since a thread's outermost frames tell what it is for.
    pub fn replay_options() -> Options {
        Options { sideband: true, max_stack: 1024, ..Options::default() }
    }

    /// Takes in the next batch.
    pub fn add(&mut self, batch: &Batch, replay: &Replay) -> Result<(), Error> {
        let (timeline, events) = (&mut self.timeline, &batch.header().events);
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none if events.iter().any(|event| event.name == wait_notes::EVENT) => {
                none.insert(Reader::Notes(FromNotes::default()))
            }
            none => none.insert(Reader::Switches(FromSwitches::new(replay, timeline)?.into())),
        };
        for item in batch.items() {
            match (item, &mut *reader) {
                (Item::Sample(hit), _) if measures_cpu_time(&events[hit.event]) => timeline.add_sample(hit),
                (Item::Sample(hit), Reader::Notes(notes)) if events[hit.event].name == wait_notes::EVENT => {
                    notes.take(batch, hit, replay.tables(), timeline)?;
                }
                (Item::Sample(hit), Reader::Switches(switches)) => {
                    switches.take(batch, hit, replay.tables(), timeline)
                }
                (Item::Sample(_), _) => {}
                (Item::Other(other), reader) => {
                    let (record, body) = batch.body(other);
                    timeline.note(&body, other);
                    if let Reader::Switches(switches) = reader {
                        switches.note(record.misc(), &body, other, replay.tables(), timeline);
                    }
                }
            }
        }
        Ok(())
    }

    /// The answer.
    pub fn finish(self, replay: &Replay) -> Result<Answer, Error> {
        explain::explain(&self.settled(replay), replay).ok_or(Error::NoThreads)
    }

    /// In place of the answer, what each thread did when.
    pub fn into_history(self, replay: &Replay) -> History {
        History::of(&self.settled(replay), replay.tables())
    }

    fn settled(mut self, replay: &Replay) -> Timeline {
        if let Some(Reader::Switches(switches)) = self.reader {
            switches.finish(&mut self.timeline);
        }
        self.timeline.user_period = replay.header().events.iter().find_map(user_period);
        self.timeline.settle();
        self.timeline
    }
}

/// The nanoseconds between the samples of a clock that leaves out the kernel.
fn user_period(event: &Event) -> Option<u64> {
    let Event { attr, .. } = event;
    let is_clock = attr.kind == kind::SOFTWARE && measures_cpu_time(event);
    let period = match attr.flags.contains(AttrFlags::FREQ) {
        true => 1_000_000_000u64.checked_div(attr.sample_period)?,
        false => attr.sample_period,
    };
    (is_clock && attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)).then_some(period)
}

pub(crate) fn measures_cpu_time(Event { attr, .. }: &Event) -> bool {
    const CYCLES: u32 = 0;
    attr.is_software(software::CPU_CLOCK)
        || attr.is_software(software::TASK_CLOCK)
        || (attr.kind == kind::HARDWARE && attr.config as u32 == CYCLES)
}
