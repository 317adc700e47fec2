//! Producers of records other than the kernel's rings.

use std::os::fd::BorrowedFd;

use dwell_format::{Event, Nanos};
use dwell_replay::Machine;

use crate::Target;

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

/// Adds an event of its own to a recording. The methods are called in the order they are listed,
/// with `collect` and `drain` in every round.
///
/// All of a recording's times are then `CLOCK_MONOTONIC`.
pub trait Source {
    /// Gets ready, and returns its event, whose records all carry `id`. The attr needs `IDENTIFIER` and
    /// `SAMPLE_ID_ALL`.
    fn open(&mut self, id: u64, watch: Watch<'_>) -> Result<Event, SourceError>;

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

    /// Stops watching, while the events are still enabled. One more round follows.
    fn stop(&mut self) -> Result<(), SourceError>;

    /// Appends the records that come last in the recording.
    fn finish(&mut self, machine: &Machine, out: &mut Vec<u8>);

    /// What makes its records incomplete, each with its remedy.
    fn warnings(&self) -> Vec<String>;
}
