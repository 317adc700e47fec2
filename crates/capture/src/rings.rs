//! One ring for each CPU, shared by all the counters on it.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use dwell_sys::{Counter, Readiness, Ring, limits, wait_for_input};

use crate::RecordError;
use crate::open::Counters;

/// How large each ring is, in pages.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RingSize {
    Exactly(usize),
    /// Halved until the rings fit the locked-memory limit.
    AtMost(usize),
}

/// Positions of counters: the event, and which of its counters.
type Members = Vec<(usize, usize)>;

/// Counters joined to their rings.
#[derive(Debug)]
pub(crate) struct Rings {
    counters: Vec<Counters>,
    rings: Vec<Ring>,
    /// For each ring, the counters whose threads may still be alive. Any one of them can be polled
    /// for the whole ring, so waiting costs the same however many threads there are.
    live: Vec<Members>,
}

impl Rings {
    pub fn map(counters: Vec<Counters>, size: RingSize) -> Result<Self, RecordError> {
        let mut by_cpu: BTreeMap<Option<u32>, Members> = BTreeMap::new();
        for (event, counters) in counters.iter().enumerate() {
            for (position, (scope, _)) in counters.iter().enumerate() {
                by_cpu.entry(scope.cpu).or_default().push((event, position));
            }
        }
        let live: Vec<Members> = by_cpu.into_values().collect();
        let counter = |&(event, position): &(usize, usize)| &counters[event][position].1;
        limits::raise_locked_memory_limit();
        let (RingSize::Exactly(mut pages) | RingSize::AtMost(mut pages)) = size;
        let rings = loop {
            let rings = live.iter().map(|members| Ring::map(counter(&members[0]), pages));
            let kilobytes = pages.saturating_mul(limits::page_size() / 1024);
            match rings.collect::<io::Result<Vec<_>>>() {
                Ok(rings) => break rings,
                Err(_) if pages > 1 && matches!(size, RingSize::AtMost(_)) => pages /= 2,
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    return Err(RecordError::LockLimit { rings: live.len(), kilobytes });
                }
                Err(cause) => return Err(RecordError::Ring { kilobytes, cause }),
            }
        };
        for members in &live {
            let owner = counter(&members[0]);
            let joined = members[1..].iter().try_for_each(|member| counter(member).set_output(owner));
            joined.map_err(RecordError::system("share a ring among events"))?;
        }
        Ok(Self { counters, rings, live })
    }

    /// The size of each ring in bytes.
    pub fn capacity(&self) -> usize {
        self.rings.first().map_or(0, Ring::capacity)
    }

    pub fn counters(&self, event: usize) -> impl Iterator<Item = &Counter> {
        self.counters[event].iter().map(|(_, counter)| counter)
    }

    /// Whether every watched thread, and every thread that inherited from one, has exited.
    pub fn are_abandoned(&self) -> bool {
        self.live.iter().all(Vec::is_empty)
    }

    /// Waits until a ring wants draining, one of `others` is readable, or `timeout` has passed.
    pub fn wait(&mut self, others: &[BorrowedFd<'_>], timeout: Duration) -> io::Result<()> {
        loop {
            let polled = self.live.iter().filter_map(|members| members.last());
            let polled = polled.map(|&(event, position)| self.counters[event][position].1.as_fd());
            let states = wait_for_input(&polled.chain(others.iter().copied()).collect::<Vec<_>>(), timeout)?;
            let mut moved_on = false;
            for (members, state) in self.live.iter_mut().filter(|members| !members.is_empty()).zip(&states) {
                moved_on |= *state == Readiness::HungUp && members.pop().is_some();
            }
            if !moved_on || self.are_abandoned() || states.contains(&Readiness::Readable) {
                return Ok(());
            }
        }
    }

    /// Moves what every ring holds to the end of `out`.
    pub fn drain(&mut self, out: &mut Vec<u8>) {
        for ring in &mut self.rings {
            ring.drain(out);
        }
    }
}
