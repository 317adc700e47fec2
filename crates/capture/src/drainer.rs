//! The threads that empty the rings, however busy the recorder is.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use dwell_sys::{Counter, Readiness, Ring, priority, wait_for_input};

use crate::backpressure::Queue;
use crate::open::Counters;
use crate::rings::Lane;

/// How many bytes of samples are worth waking the recorder for. It competes with the drainer for a CPU.
const WORTH_A_ROUND: usize = 256 << 10;
/// How long the rings of mappings and names go unheeded after one has woken us, so that a storm of forks makes few rounds.
const SIDEBAND_REST: Duration = Duration::from_millis(5);

/// One thread that empties rings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drainer {
    /// The CPUs whose rings it empties. The first thread also takes those that none names.
    pub cpus: Vec<u32>,
    /// The CPUs that it runs on. Empty is any.
    pub affinity: Vec<u32>,
}

/// Positions of counters: the event, and which of its counters.
pub(crate) type Members = Vec<(usize, usize)>;

pub(crate) struct Pool {
    pub rings: Vec<Ring>,
    pub queue: Queue,
}

impl Pool {
    /// Empties the rings, and returns how many bytes now wait.
    fn fill(&mut self) -> usize {
        self.rings.iter_mut().for_each(|ring| self.queue.fill(ring));
        self.queue.size()
    }
}

pub(crate) struct Shared {
    pub counters: Vec<Counters>,
    /// One for each thread, and whether all that wrote to it have exited.
    pub pools: Vec<(Mutex<Pool>, AtomicBool)>,
    /// Whether each sample is to be passed on at once.
    pub is_eager: bool,
    /// Readable when a pool has records or has been abandoned, and when the threads are to end.
    pub news: OwnedFd,
    pub stop: OwnedFd,
}

impl Shared {
    pub fn counter(&self, (event, position): (usize, usize)) -> &Counter {
        &self.counters[event][position].1
    }

    pub fn pool(&self, index: usize) -> MutexGuard<'_, Pool> {
        self.pools[index].0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A drainer's life. For each ring, `live` has the counters whose threads may still be alive. Any one of
    /// them can be polled for the whole ring, so waiting costs the same however many threads there are.
    pub fn drain(&self, index: usize, mut live: Vec<(Lane, Members)>) -> io::Result<()> {
        let mut rested_at = Instant::now();
        loop {
            let rest = rested_at.saturating_duration_since(Instant::now());
            let mut heeded: Vec<_> =
                live.iter_mut().filter(|(lane, _)| *lane != Lane::Sideband || rest.is_zero()).collect();
            let counters =
                heeded.iter().filter_map(|(_, members)| members.last()).map(|&it| self.counter(it).as_fd());
            let fds: Vec<_> = counters.chain([self.stop.as_fd()]).collect();
            let states = wait_for_input(&fds, if rest.is_zero() { Duration::MAX } else { rest })?;
            if states.last() != Some(&Readiness::Idle) {
                return Ok(());
            }
            let (mut has_news, mut is_urgent) = (false, self.is_eager);
            for ((lane, members), state) in heeded.iter_mut().zip(states) {
                match state {
                    Readiness::HungUp => _ = members.pop(),
                    Readiness::Readable if *lane == Lane::Sideband => {
                        (rested_at, is_urgent) = (Instant::now() + SIDEBAND_REST, true)
                    }
                    _ => {}
                }
                has_news |= state == Readiness::Readable && *lane != Lane::Overwritten;
            }
            live.retain(|(_, members)| !members.is_empty());
            self.pools[index].1.store(live.is_empty(), Ordering::Release);
            let waiting = if has_news { self.pool(index).fill() } else { 0 };
            if live.is_empty() || waiting >= if is_urgent { 1 } else { WORTH_A_ROUND } {
                signal(&self.news);
            }
            if live.is_empty() {
                return Ok(());
            }
        }
    }
}

/// Moves the calling thread to its CPUs, if it can be moved.
pub(crate) fn settle_on(affinity: &[u32]) {
    let mut cpus = rustix::thread::CpuSet::new();
    affinity
        .iter()
        .map(|&cpu| cpu as usize)
        .filter(|&cpu| cpu < rustix::thread::CpuSet::MAX_CPU)
        .for_each(|cpu| cpus.set(cpu));
    if !affinity.is_empty() {
        let _ = rustix::thread::sched_setaffinity(None, &cpus);
    }
}

/// Puts the calling thread ahead of the workload as far as we may: a small ring fills within one ordinary turn.
/// One that samples of itself could keep awake gets no real-time priority.
pub(crate) fn hurry(may_feed_itself: bool) {
    if !priority::is_real_time() && (may_feed_itself || priority::become_real_time().is_err()) {
        let _ = priority::become_prompt();
    }
}

pub(crate) fn signal(event: &OwnedFd) {
    // It fails only when it has been signalled 2^64 times.
    let _ = rustix::io::write(event, &1u64.to_ne_bytes());
}
