//! How long a command's threads wait for a CPU.

use std::collections::BTreeMap;

use dwell_format::Nanos;
use dwell_sys::{family, procfs};

/// The scheduler's figures for a command and its descendants. They vanish with each thread, so they
/// are sampled.
#[derive(Debug)]
pub struct Queueing {
    command: u32,
    /// For each thread seen, how long it ran and how long it was queued.
    threads: BTreeMap<u32, (u64, u64)>,
    /// What the command had waited before it was released.
    queued_before: u64,
}

impl Queueing {
    /// Follows a command that is about to be released.
    pub fn new(command: u32) -> Self {
        let queued_before = family::thread_run_and_queue_times(command).map_or(0, |(_, queued)| queued);
        Self { command, threads: BTreeMap::new(), queued_before }
    }

    /// Looks at every thread. Call it now and then, and before the command is reaped.
    pub fn watch(&mut self) {
        let processes = family::with_descendants(self.command);
        let tids = processes.into_iter().flat_map(|pid| procfs::threads(pid).unwrap_or_default());
        self.threads.extend(tids.filter_map(|tid| Some((tid, family::thread_run_and_queue_times(tid)?))));
    }

    /// The time spent queued by threads that ran for `cpu_time` in all. Those that were missed are
    /// taken to have waited like the others. `None` if the kernel keeps no such figures.
    pub fn queued(&self, cpu_time: Nanos) -> Option<Nanos> {
        let (ran, queued) = self.threads.values().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let queued = queued.saturating_sub(self.queued_before);
        let scaled = (u128::from(queued) * u128::from(cpu_time.0.max(ran))).checked_div(ran.into())?;
        Some(Nanos(scaled as u64))
    }
}
