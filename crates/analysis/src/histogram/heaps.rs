//! Samples summed by their stacks before anything is named.
//!
//! A sample then costs one sum, which was fetched early, and symbols can load meanwhile.

use dwell_format::{Task, Tid};
use dwell_replay::{CommId, FrameId, Hit, Space, StackId};
use hashbrown::HashMap;

use super::context::ContextId;
use crate::call_tree::Weight;

/// With this many heaps it is time to take them.
const FULL: usize = 1 << 19;
/// How many of a stack's heaps are tried before another is begun. Two that are alike do no harm.
const TRIES: usize = 4;
/// How many samples ahead a stack's heap is fetched. Its number is fetched twice as early.
const AHEAD: usize = 8;
/// How many threads' sources are found without hashing.
const RECENT: usize = 256;
const NONE: u32 = u32::MAX;

/// What a sample's thread and moment decide.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Source {
    pub event: usize,
    /// Absent if the filters leave the thread out.
    pub context: Option<ContextId>,
    pub parallelism: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Heap {
    source: u32,
    pub frame: FrameId,
    pub stack: StackId,
    /// The stack's heap before this one.
    earlier: u32,
    /// The thread of the first sample.
    pub thread: Tid,
    pub weight: Weight,
    pub latency: u64,
}

/// A thread in one state, with the version of its address space.
type Moment = (usize, Task, CommId, i32, u32);

#[derive(Clone, Default)]
pub(super) struct Heaps {
    /// In the order of their first samples.
    pub list: Vec<Heap>,
    /// For each stack, and each frame that has none, its last heap.
    latest: Vec<u32>,
    sources: Vec<(Source, Space)>,
    source_ids: HashMap<(Source, u32), u32>,
    recent: Vec<Option<(Moment, u32)>>,
}

#[inline]
fn slot_of(hit: &Hit) -> usize {
    if hit.stack == StackId::EMPTY { 2 * hit.frame.0 as usize + 1 } else { 2 * hit.stack.0 as usize }
}

impl Heaps {
    pub fn is_full(&self) -> bool {
        self.list.len() >= FULL
    }

    /// Makes room for this many frames or stacks.
    pub fn reserve(&mut self, count: usize) {
        self.latest.resize(2 * count, NONE);
        self.recent.resize(RECENT, None);
    }

    pub fn source_of(&self, heap: &Heap) -> &(Source, Space) {
        &self.sources[heap.source as usize]
    }

    /// The number of a sample's source. If that `is_of_thread` alone, it is seldom made.
    #[inline]
    pub fn source(
        &mut self,
        hit: &Hit,
        space: &Space,
        is_of_thread: bool,
        make: impl FnOnce() -> Source,
    ) -> u32 {
        let moment = (hit.event, hit.task, hit.comm, hit.running, space.version());
        let recent = &mut self.recent[(hit.task.tid.0 as usize).wrapping_add(hit.event * 97) % RECENT];
        match *recent {
            Some((known, number)) if is_of_thread && known == moment => number,
            _ => {
                let number = *self.source_ids.entry((make(), space.version())).or_insert_with_key(|key| {
                    self.sources.push((key.0, space.clone()));
                    self.sources.len() as u32 - 1
                });
                recent.insert((moment, number)).1
            }
        }
    }

    /// Begins to fetch what later samples will need. `later` gives one by its distance.
    #[inline]
    pub fn prefetch<'a>(&self, later: impl Fn(usize) -> Option<&'a Hit>) {
        later(2 * AHEAD).inspect(|hit| dwell_sys::prefetch(&self.latest[slot_of(hit)]));
        if let Some(heap) = later(AHEAD).and_then(|hit| self.list.get(self.latest[slot_of(hit)] as usize)) {
            dwell_sys::prefetch(&heap.source);
            dwell_sys::prefetch(&heap.weight);
        }
    }

    #[inline]
    pub fn add(&mut self, source: u32, hit: &Hit, weight: Weight, latency: u64) {
        let latest = &mut self.latest[slot_of(hit)];
        let mut next = *latest;
        for _ in 0..TRIES {
            let Some(heap) = self.list.get_mut(next as usize) else { break };
            if (heap.source, heap.frame) == (source, hit.frame) {
                heap.weight += weight;
                heap.latency = heap.latency.saturating_add(latency);
                return;
            }
            next = heap.earlier;
        }
        let earlier = std::mem::replace(latest, self.list.len() as u32);
        let &Hit { frame, stack, task, .. } = hit;
        self.list.push(Heap { source, frame, stack, earlier, thread: task.tid, weight, latency });
    }
}
