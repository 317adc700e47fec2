//! Producers of records other than the kernel's rings.

use std::os::fd::BorrowedFd;

use dwell_format::attr::{kind, software};
use dwell_format::{Attr, AttrFlags, Body, Event, Misc, Nanos, SampleId, SampleType};
use dwell_replay::Machine;
use dwell_sys::Clock;

use crate::{Checkpoint, Target};

/// Why a source failed. Its message is shown as it is.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// What a source is to watch.
#[derive(Clone, Copy, Debug)]
pub struct Watch<'a> {
    /// The threads and CPUs.
    pub target: &'a Target,
    /// Whether the target's new threads and processes are watched too.
    pub inherit: bool,
}

/// Adds events of its own to a recording. `events` and `start` come first, and `stop`, `finish` and
/// `take_sums` last. Every round between has `collect`, `drain` and `observe`.
///
/// All of a recording's times are then `CLOCK_MONOTONIC`.
pub trait Source {
    /// Whether it is to [`observe`](Self::observe) context switches.
    fn needs_switches(&self) -> bool {
        false
    }

    /// Returns its events, each with one id, counting from `first_id`. Their attrs need `IDENTIFIER` and
    /// `SAMPLE_ID_ALL`.
    fn events(&mut self, first_id: u64) -> Vec<Event>;

    /// Begins to watch: now, or at its exec if the target is still held. It is never called if the
    /// recording ends during its initial delay.
    fn start(&mut self) -> Result<(), SourceError>;

    /// Readable when a round is wanted. Rounds come ten times a second regardless.
    fn wakeup(&self) -> Option<BorrowedFd<'_>>;

    /// Takes in all that has happened by now.
    fn collect(&mut self) -> Result<(), SourceError>;

    /// Appends whole records for what happened up to `until`. It is called before each change to
    /// `machine`, so that the machine is as it was then, and once more as the round ends.
    fn drain(&mut self, machine: &Machine, until: Nanos, out: &mut Vec<u8>);

    /// Sees a record of the kernel's that is no sample, before the machine does.
    fn observe(&mut self, _: Misc, _: &Body, _: &SampleId) {}

    /// Leaves out what happens from now on, or takes it up again.
    fn pause(&mut self, _is_paused: bool) -> Result<(), SourceError> {
        Ok(())
    }

    /// Adds its sums as they are now. It forgets those that are settled.
    fn checkpoint(&mut self, _: &Machine, _: &mut Checkpoint) {}

    /// Takes in what is still under way, for a file that is about to end. One more round follows.
    fn prepare_cut(&mut self) -> Result<(), SourceError> {
        Ok(())
    }

    /// Stops watching, while the events are still enabled. One more round follows.
    fn stop(&mut self) -> Result<(), SourceError>;

    /// Appends the last records that have times of their own.
    fn finish(&mut self, _: &Machine, _: &mut Vec<u8>) {}

    /// Appends the summed samples that end a file, and sums afresh.
    fn take_sums(&mut self, _: &Machine, _: &mut Vec<u8>) {}

    /// What makes its records incomplete, each with its remedy.
    fn warnings(&self) -> Vec<String>;
}

/// An event for a source, whose samples have a thread and a time besides `fields`.
pub(crate) fn source_event(name: &str, id: u64, fields: SampleType) -> Event {
    let mut attr = Attr::new(kind::SOFTWARE, software::BPF_OUTPUT);
    attr.sample_period = 1;
    attr.sample_type = SampleType::IDENTIFIER | SampleType::TID | SampleType::TIME | fields;
    attr.flags = AttrFlags::SAMPLE_ID_ALL | AttrFlags::USE_CLOCKID;
    attr.clockid = Clock::Monotonic as i32;
    Event::new(name, attr, vec![id])
}
