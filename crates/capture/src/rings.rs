//! Mapping the rings, and taking what their [drainers](crate::drainer) have gathered.
//!
//! The counters on a CPU share one ring. Mappings, names and forks have another, so that no flood of samples
//! can push them out, and so do events whose ring is overwritten.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use dwell_format::attr::software;
use dwell_format::{Attr, AttrFlags, Events};
use dwell_sys::{BackwardRing, Counter, Ring, Scope, limits, wait_for_input};
use rustix::event::{EventfdFlags, eventfd};

use crate::backpressure::{Queue, Shed};
use crate::drainer::{Members, Pool, Shared, hurry, settle_on, signal};
use crate::open::Counters;
use crate::{RecordError, Settings};

/// How many bytes of records may wait for the recorder, at least.
const BUDGET: usize = 64 << 20;
/// With a period this long, a drainer's own work can't make enough samples to wake it again.
const RARE: u64 = 10_000;
/// The most and the least pages in a ring of mappings and names.
const SIDEBAND_PAGES: [usize; 2] = [128, 4];

/// How large each ring is, in pages.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RingSize {
    Exactly(usize),
    /// Halved until the rings fit the locked-memory limit.
    AtMost(usize),
}

/// Which of a CPU's rings an event writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Samples,
    /// It keeps the latest records, and is read only on demand.
    Overwritten,
    Sideband,
}

/// Counters joined to their rings.
pub(crate) struct Rings {
    shared: Arc<Shared>,
    overwritten: Vec<(BackwardRing, (usize, usize))>,
    capacity: usize,
    threads: Vec<JoinHandle<io::Result<()>>>,
}

impl Rings {
    /// `lanes` has each event's.
    pub fn map(
        counters: Vec<Counters>,
        lanes: &[Lane],
        size: RingSize,
        events: &Events,
        settings: &Settings,
    ) -> Result<Self, RecordError> {
        let drainers = &settings.drainers;
        let mut groups: BTreeMap<(Lane, Scope), Members> = BTreeMap::new();
        for (event, counters) in counters.iter().enumerate() {
            for (position, &(scope, _)) in counters.iter().enumerate() {
                let place = Scope { tid: scope.tid.filter(|_| scope.cpu.is_none()), ..scope };
                groups.entry((lanes[event], place)).or_default().push((event, position));
            }
        }
        let counter = |&(event, position): &(usize, usize)| &counters[event][position].1;
        let Mapped { mut forward, backward, capacity } = map_all(&mut groups, size, counter)?;
        for members in groups.values() {
            let joined =
                members[1..].iter().try_for_each(|member| counter(member).set_output(counter(&members[0])));
            joined.map_err(RecordError::system("share a ring among events"))?;
        }

        let samples_each = |attr: &Attr| {
            !attr.flags.contains(AttrFlags::FREQ)
                && attr.sample_period < RARE
                && !attr.is_software(software::DUMMY)
        };
        let is_of_cpu = |counters: &Counters| counters.iter().any(|(scope, _)| scope.tid.is_none());
        let may_feed_itself = settings.no_buffering
            || events.iter().zip(&counters).any(|(event, own)| samples_each(&event.attr) && is_of_cpu(own));
        let start = || {
            let count = drainers.len().max(1);
            let (mut live, mut rings) =
                (vec![Vec::new(); count], Vec::from_iter((0..count).map(|_| Vec::new())));
            // Mappings and names come first, so that a round has those of all its samples.
            for ((lane, place), members) in groups.into_iter().rev() {
                let index = drainers
                    .iter()
                    .position(|it| place.cpu.is_some_and(|cpu| it.cpus.contains(&cpu)))
                    .unwrap_or(0);
                rings[index].extend(forward.remove(&(lane, place)));
                live[index].push((lane, members));
            }
            let budget = (BUDGET / count).max(capacity);
            let pool = |rings| {
                (
                    Mutex::new(Pool { rings, queue: Queue::new(events.clone(), budget) }),
                    AtomicBool::new(false),
                )
            };
            let [news, stop] = [(); 2].map(|()| eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK));
            let shared = Arc::new(Shared {
                counters,
                pools: rings.into_iter().map(pool).collect(),
                is_eager: settings.no_buffering,
                news: news?,
                stop: stop?,
            });
            let mut all = Self { shared, overwritten: backward, capacity, threads: Vec::new() };
            for (index, live) in live.into_iter().enumerate() {
                let (shared, affinity) =
                    (all.shared.clone(), drainers.get(index).cloned().unwrap_or_default().affinity);
                let drain = move || {
                    settle_on(&affinity);
                    hurry(may_feed_itself);
                    shared.drain(index, live)
                };
                all.threads.push(thread::Builder::new().name("dwell-rings".into()).spawn(drain)?);
            }
            Ok(all)
        };
        start().map_err(RecordError::system("start a thread for the rings"))
    }

    /// The size of each ring of samples in bytes.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn counters(&self, event: usize) -> impl Iterator<Item = &Counter> {
        self.shared.counters[event].iter().map(|(_, counter)| counter)
    }

    /// Whether every watched thread, and every thread that inherited from one, has exited.
    pub fn are_abandoned(&self) -> bool {
        self.shared.pools.iter().all(|(_, is_abandoned)| is_abandoned.load(Ordering::Acquire))
    }

    /// Waits until records want taking, one of `others` is readable, or `timeout` has passed.
    pub fn wait(&self, others: &[BorrowedFd<'_>], timeout: Duration) -> io::Result<()> {
        wait_for_input(&[others, &[self.shared.news.as_fd()]].concat(), timeout)?;
        let _ = rustix::io::read(&self.shared.news, &mut [0; 8]);
        Ok(())
    }

    /// Moves all that has been written to a ring by now to the end of `out`, but for overwritten rings.
    pub fn drain(&self, out: &mut Vec<u8>) {
        for index in 0..self.shared.pools.len() {
            let Pool { rings, queue } = &mut *self.shared.pool(index);
            queue.take(rings, out);
        }
    }

    /// Appends what the overwritten rings still hold of all that came since the last call.
    pub fn snapshot(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.overwritten
            .iter_mut()
            .try_for_each(|(ring, owner)| ring.snapshot(self.shared.counter(*owner), out))
    }

    /// Takes the count of what has been given up.
    pub fn take_shed(&self) -> Shed {
        let mut all = Shed::default();
        for shed in
            (0..self.shared.pools.len()).map(|index| std::mem::take(&mut self.shared.pool(index).queue.shed))
        {
            all.cut_stacks += shed.cut_stacks;
            shed.dropped
                .into_iter()
                .for_each(|(event, count)| *all.dropped.entry(event).or_default() += count);
        }
        all
    }
}

impl Drop for Rings {
    /// A thread that has failed has left its rings to [`Self::drain`], which empties them too.
    fn drop(&mut self) {
        signal(&self.shared.stop);
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

struct Mapped {
    forward: BTreeMap<(Lane, Scope), Ring>,
    backward: Vec<(BackwardRing, (usize, usize))>,
    capacity: usize,
}

/// Maps a ring for each group. Where no locked memory is left for a sideband ring, its group joins the samples'.
fn map_all<'a>(
    groups: &mut BTreeMap<(Lane, Scope), Members>,
    size: RingSize,
    counter: impl Fn(&(usize, usize)) -> &'a Counter,
) -> Result<Mapped, RecordError> {
    limits::raise_locked_memory_limit();
    let of_lane = |wanted| {
        groups.iter().filter(move |((lane, _), _)| *lane == wanted).map(|(&key, members)| (key, members[0]))
    };
    let forward = |lane, pages| {
        of_lane(lane)
            .map(|(key, owner)| Ok((key, Ring::map(counter(&owner), pages)?)))
            .collect::<io::Result<BTreeMap<_, _>>>()
    };
    let backward = |pages| {
        of_lane(Lane::Overwritten)
            .map(|(_, owner)| Ok((BackwardRing::map(counter(&owner), pages)?, owner)))
            .collect::<io::Result<_>>()
    };
    let (RingSize::Exactly(mut pages) | RingSize::AtMost(mut pages)) = size;
    let mut mapped = loop {
        let (capacity, rings) =
            (pages.saturating_mul(limits::page_size()), groups.len() - of_lane(Lane::Sideband).count());
        match forward(Lane::Samples, pages)
            .and_then(|forward| Ok(Mapped { forward, backward: backward(pages)?, capacity }))
        {
            Ok(mapped) => break mapped,
            Err(_) if pages > 1 && matches!(size, RingSize::AtMost(_)) => pages /= 2,
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                return Err(RecordError::LockLimit { rings, kilobytes: capacity / 1024 });
            }
            Err(cause) => return Err(RecordError::Ring { kilobytes: capacity / 1024, cause }),
        }
    };
    let [most, least] = SIDEBAND_PAGES;
    let mut sizes =
        std::iter::successors(Some(most), |&pages| Some(pages / 2).filter(|&pages| pages >= least));
    if let Some(sideband) = sizes.find_map(|pages| forward(Lane::Sideband, pages).ok()) {
        mapped.forward.extend(sideband);
        return Ok(mapped);
    }
    for ((_, place), members) in Vec::from_iter(groups.extract_if(.., |(lane, _), _| *lane == Lane::Sideband))
    {
        let full = RecordError::LockLimit { rings: groups.len(), kilobytes: mapped.capacity / 1024 };
        groups.get_mut(&(Lane::Samples, place)).ok_or(full)?.extend(members);
    }
    Ok(mapped)
}
