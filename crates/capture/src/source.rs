//! Producers of records other than the kernel's rings.

use std::os::fd::BorrowedFd;

use dwell_format::Event;
use dwell_replay::Machine;

use crate::Target;

/// Why a source failed. Its message is shown as it is.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// What a source is to watch.
#[derive(Clone, Copy, Debug)]
pub struct Watch<'a> {
    /// The threads and CPUs.
    pub target: &'a Target,
    /// Whether to begin at the target's exec, rather than now.
    pub at_exec: bool,
    /// Whether the target's new threads and processes are watched too.
    pub inherit: bool,
}

/// Adds an event of its own to a recording. The methods are called in the order they are listed,
/// with `collect` and `drain` once a round.
///
/// All of a recording's times are then `CLOCK_MONOTONIC`.
pub trait Source {
    /// Its event, whose records all carry `id`. The attr needs `IDENTIFIER` and `SAMPLE_ID_ALL`.
    fn event(&mut self, id: u64) -> Event;

    /// Begins to watch. It is never called if the recording ends during its initial delay.
    fn start(&mut self, watch: Watch<'_>) -> Result<(), SourceError>;

    /// Readable when a round is wanted. Rounds come ten times a second regardless.
    fn wakeup(&self) -> Option<BorrowedFd<'_>>;

    /// Runs before the rings are drained. Whatever has happened by now will be known to the machine
    /// that `drain` gets.
    fn collect(&mut self) -> Result<(), SourceError> {
        Ok(())
    }

    /// Appends whole records. `machine` has seen this round's threads and mappings.
    fn drain(&mut self, machine: &mut Machine, out: &mut Vec<u8>) -> Result<(), SourceError>;

    /// Stops watching, while the events are still enabled. One more round follows.
    fn stop(&mut self) -> Result<(), SourceError>;

    /// Appends the records that come last in the recording.
    fn finish(&mut self, machine: &mut Machine, out: &mut Vec<u8>) -> Result<(), SourceError>;

    /// What makes its records incomplete, each with its remedy.
    fn warnings(&self) -> Vec<String>;
}
