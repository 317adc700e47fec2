//! Where a command's elapsed time went.

use dwell_format::Nanos;

/// Elapsed time in three parts that add up to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeSplit {
    /// On a CPU.
    pub running: Nanos,
    /// Ready to run, and waiting for a CPU.
    pub queued: Nanos,
    /// Neither.
    pub blocked: Nanos,
}

impl TimeSplit {
    /// Splits `elapsed`, given the times of all threads together. Threads that work side by side can
    /// have more time than has elapsed. Running then comes first, since the command made headway.
    pub fn new(elapsed: Nanos, running: Nanos, queued: Nanos) -> Self {
        let running = running.min(elapsed);
        let queued = queued.min(elapsed.since(running));
        Self { running, queued, blocked: elapsed.since(running).since(queued) }
    }

    /// Whether more time went to waiting, of either kind, than to running.
    pub fn is_mostly_waiting(&self) -> bool {
        self.queued.0 + self.blocked.0 > self.running.0
    }
}
