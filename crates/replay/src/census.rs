//! What a recording holds: how many records of each type, and which threads.

use std::collections::{BTreeMap, BTreeSet};

use dwell_format::{Body, Kind, Misc, Tid};

use crate::{Batch, Machine, Thread};

/// Counts of a recording's records.
#[derive(Clone, Debug, Default)]
pub struct Census {
    /// How many there are of each type.
    pub records: BTreeMap<Kind, u64>,
    /// For each event of the header, in order.
    pub events: Vec<EventCensus>,
}

/// Counts of one event's samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventCensus {
    /// Those that were kept. A counter that its leader read has one each time that it grew.
    pub samples: u64,
    /// Those that the kernel had no room for.
    pub lost: u64,
    /// Those that a BPF filter dropped.
    pub filtered: u64,
}

impl Census {
    /// Counts a batch.
    pub fn add(&mut self, batch: &Batch) {
        let events = &batch.header().events;
        self.events.resize(events.len(), EventCensus::default());
        batch.hits().for_each(|hit| self.events[hit.event].samples += 1);
        for record in batch.round().records() {
            *self.records.entry(record.kind()).or_default() += 1;
            if record.kind() == Kind::LOST_SAMPLES
                && let Ok((Body::LostSamples { count }, _)) = events.body(record)
                && let Some(event) = events.index_of(record).map(|index| &mut self.events[index])
            {
                let was_filtered = record.misc().has(Misc::LOST_SAMPLES_BPF);
                let sum = if was_filtered { &mut event.filtered } else { &mut event.lost };
                *sum = sum.saturating_add(count);
            }
        }
    }
}

impl Machine {
    /// Every thread with its depth, each followed by those that it made, in the order of their ids.
    ///
    /// The idle task has depth 0, and threads of unknown parentage are its children.
    pub fn family_tree(&self) -> Vec<(usize, &Thread)> {
        let mut children: BTreeMap<Tid, BTreeSet<Tid>> = BTreeMap::new();
        for thread in self.threads() {
            children.entry(thread.parent).or_default().insert(thread.task.tid);
        }
        let mut threads: Vec<_> = self.threads().collect();
        // A reused id can make a thread its own ancestor. Such threads come last, from any of them.
        let has_parent = |thread: &Thread| thread.parent.0 > 0 && self.thread(thread.parent).is_some();
        threads.sort_by_key(|thread| (has_parent(thread), thread.task.tid));
        let (mut tree, mut listed) = (Vec::new(), BTreeSet::new());
        for root in threads {
            let mut waiting = vec![(usize::from(root.task.tid.0 > 0), root.task.tid)];
            while let Some((depth, tid)) = waiting.pop() {
                let Some(thread) = self.thread(tid).filter(|_| listed.insert(tid)) else { continue };
                tree.push((depth, thread));
                let made = children.get(&tid).filter(|_| tid.0 > 0).into_iter().flatten();
                waiting.extend(made.rev().map(|&child| (depth + 1, child)));
            }
        }
        tree
    }
}
