//! The records that have left their rings and wait for the recorder, and what is given up when they are too many.
//!
//! | The queue is | What comes |
//! |---|---|
//! | Under half of its budget | Is kept whole |
//! | Under its budget | Has its stack copies cut |
//! | Under twice that | Loses its samples, which are counted. Mappings, names and forks are kept |
//! | Any fuller | Stays in the ring, and the kernel counts what it has no room for |

use std::collections::BTreeMap;

use dwell_format::attr::kind;
use dwell_format::{Body, Event, Events, Kind, Misc, Record, Sample, SampleId};
use dwell_sys::Ring;

/// What is left of a stack copy that is cut.
const CUT_STACK: usize = 1024;

/// What the recorder gave up because it fell behind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shed {
    pub cut_stacks: u64,
    /// The samples that were dropped, by their event's index.
    pub dropped: BTreeMap<usize, u64>,
}

pub(crate) struct Queue {
    events: Events,
    budget: usize,
    records: Vec<u8>,
    /// Samples that were dropped and have no record of it yet, by event and CPU, with the last one's place.
    untold: BTreeMap<(usize, Option<u32>), (SampleId, u64)>,
    pub shed: Shed,
}

impl Queue {
    pub fn new(events: Events, budget: usize) -> Self {
        Self { events, budget, records: Vec::new(), untold: BTreeMap::new(), shed: Shed::default() }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.records.len()
    }

    /// Moves records in from a ring.
    pub fn fill(&mut self, ring: &mut Ring) {
        let from = self.records.len();
        if from < 2 * self.budget {
            drain(ring, &self.events, &mut self.records);
            self.thin_out(from);
        }
    }

    /// Moves all records to the end of `out`, and then those of `rings`.
    pub fn take(&mut self, rings: &mut [Ring], out: &mut Vec<u8>) {
        for ((event, _), (place, count)) in std::mem::take(&mut self.untold) {
            let lost = Body::Lost { id: place.id, count };
            self.events[event].write_record(&lost, Misc::NONE, &place, &mut self.records);
        }
        if out.is_empty() {
            std::mem::swap(out, &mut self.records)
        } else {
            out.append(&mut self.records)
        }
        rings.iter_mut().for_each(|ring| drain(ring, &self.events, out));
    }

    fn thin_out(&mut self, from: usize) {
        if from < self.budget / 2 {
            return;
        }
        let new = self.records.split_off(from);
        for record in Record::each(&new) {
            let index = self.events.index_of(record).filter(|_| record.kind() == Kind::SAMPLE);
            match index.and_then(|index| Some((index, self.events[index].sample(record).ok()?))) {
                Some((index, sample)) if self.records.len() >= self.budget => {
                    let untold = self.untold.entry((index, sample.cpu)).or_default();
                    *untold = (place_of(&sample, &self.events[index]), untold.1 + 1);
                    *self.shed.dropped.entry(index).or_default() += 1;
                }
                Some((index, sample)) if sample.user_stack.len() > CUT_STACK => {
                    let cut = Sample { user_stack: &sample.user_stack[..CUT_STACK], ..sample };
                    self.events[index].write_sample(&cut, &mut self.records);
                    self.shed.cut_stacks += 1;
                }
                _ => self.records.extend_from_slice(record.bytes()),
            }
        }
    }
}

/// Empties a ring. If it was full of tracepoint hits, a loss of 0 records marks where others may be missing.
///
/// The kernel tells of a loss only when it next writes to that ring. By then a thread may have moved to
/// another CPU, and there ended a later system call than the one that this ring saw begin.
fn drain(ring: &mut Ring, events: &Events, out: &mut Vec<u8>) {
    let (from, size) = (out.len(), ring.drain(out));
    if size < ring.capacity() / 2 {
        return;
    }
    let (mut largest, mut last) = (0, None);
    for record in Record::each(&out[from..]).filter(|record| record.kind() == Kind::SAMPLE) {
        (largest, last) = (largest.max(record.size()), Some(record));
    }
    let hit = last.filter(|_| size + 2 * largest > ring.capacity()).and_then(|record| {
        let event = events.of(record).filter(|event| event.attr.kind == kind::TRACEPOINT)?;
        Some((event, place_of(&event.sample(record).ok()?, event)))
    });
    if let Some((event, place)) = hit {
        event.write_record(&Body::Lost { id: place.id, count: 0 }, Misc::NONE, &place, out);
    }
}

/// The trailer of a record that is to stand where a sample does.
fn place_of(&Sample { task, time, cpu, id, .. }: &Sample, event: &Event) -> SampleId {
    let id = if id == 0 { event.ids.first().copied().unwrap_or(0) } else { id };
    SampleId { task, time, cpu, id, ..SampleId::default() }
}

#[cfg(test)]
mod tests {
    use dwell_format::{Attr, AttrFlags, SampleType, Task};

    use super::*;

    #[test]
    fn stacks_go_first_then_samples_and_never_names() {
        let sample_type = SampleType::TID | SampleType::TIME | SampleType::STACK_USER;
        let attr =
            Attr { sample_type, sample_stack_user: 8192, flags: AttrFlags::SAMPLE_ID_ALL, ..Attr::default() };
        let event = Event::new("", attr, vec![1]);
        let mut queue = Queue::new([event.clone()].into_iter().collect(), 100_000);
        for _ in 0..100 {
            let from = queue.records.len();
            event.write_sample(&Sample { user_stack: &[1; 8192], ..Sample::default() }, &mut queue.records);
            event.write_record(
                &Body::Comm { task: Task::NONE, name: b"a" },
                Misc::NONE,
                &SampleId::default(),
                &mut queue.records,
            );
            queue.thin_out(from);
        }
        let mut out = Vec::new();
        queue.take(&mut [], &mut out);
        let of_kind = |kind| Record::each(&out).filter(move |record| record.kind() == kind);
        let sizes: Vec<_> =
            of_kind(Kind::SAMPLE).map(|record| event.sample(record).unwrap().user_stack.len()).collect();
        let lost = event.body(of_kind(Kind::LOST).next().unwrap()).unwrap().0;
        assert!(sizes.is_sorted_by(|a, b| a >= b) && sizes[0] == 8192, "{sizes:?}");
        assert_eq!(sizes.iter().filter(|&&size| size == CUT_STACK).count() as u64, queue.shed.cut_stacks);
        assert!(queue.shed.cut_stacks > 0 && lost == Body::Lost { id: 1, count: 100 - sizes.len() as u64 });
        assert_eq!(of_kind(Kind::COMM).count(), 100);
    }
}
