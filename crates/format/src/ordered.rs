//! Putting records in the order of their times.
//!
//! A recorder drains one ring after another, then writes `FINISHED_ROUND`. A record may be older
//! than some of the round before its own, but not than any of the round before that:
//!
//! ```text
//! round 1:  1 4 7 | 2 3
//! round 2:  8 9   | 5 6 10      now all up to 7, the latest of round 1, can go
//! round 3:  11    | 12          now all up to 10
//! ```
//!
//! Only small keys are sorted. The records stay where they were read.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::{Chunk, Error, Events, Header, Kind, Malformed, Nanos, Record};

/// The most records in a [`Round`], and the most bytes.
const ROUND_RECORDS: usize = 8192;
const ROUND_BYTES: usize = 8 << 20;
/// The most bytes of expanded records that are held for a round that doesn't end. Past this the
/// older half goes on, which can only misplace records in a recording that has no rounds.
const MAX_HELD: usize = 4 << 30;

#[derive(Clone, Copy, Debug)]
struct Place {
    time: Nanos,
    chunk: u32,
    position: u32,
}

/// Some records in order, with the chunks that hold them.
#[derive(Debug, Default)]
pub struct Round {
    chunks: Vec<Arc<Chunk>>,
    places: Vec<Place>,
}

impl Round {
    /// How many records it has.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// The record at `index`.
    #[inline]
    pub fn record(&self, index: usize) -> Record<'_> {
        let (chunk, position) = self.source(index);
        chunk.record_at(position)
    }

    /// Begins to bring the first bytes of the record at `index`, if there is one, into the processor's cache.
    #[inline]
    pub fn prefetch(&self, index: usize, length: usize) {
        if let Some(place) = self.places.get(index) {
            dwell_sys::prefetch_bytes(
                self.chunks[place.chunk as usize].bytes(),
                place.position as usize,
                length,
            );
        }
    }

    /// The records in order.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (0..self.len()).map(|index| self.record(index))
    }

    /// The chunk that holds the record at `index`, and its position there.
    #[inline]
    pub fn source(&self, index: usize) -> (&Chunk, usize) {
        let place = self.places[index];
        (&self.chunks[place.chunk as usize], place.position as usize)
    }

    /// Places a fault in the record at `index`.
    pub fn locate(&self, index: usize, fault: Malformed) -> Error {
        let (chunk, position) = self.source(index);
        chunk.locate(position, fault)
    }
}

struct Held {
    chunk: Option<Arc<Chunk>>,
    /// How many of its records have yet to go into a round.
    waiting: u32,
}

/// Takes chunks in the order of a file and gives their records in the order of time.
///
/// Records with no time go at once, as they do in perf. Equal times keep the file's order.
#[derive(Default)]
pub struct Ordered {
    ignores_rounds: bool,
    /// The chunks from number `first_held` on.
    held: VecDeque<Held>,
    first_held: u32,
    held_bytes: usize,
    queued: Vec<Place>,
    ready: VecDeque<Place>,
    /// The latest time so far, and what that was when the last round ended.
    latest: Nanos,
    settled: Nanos,
    /// The latest time that has been let go.
    released: Nanos,
    late: u64,
}

impl Ordered {
    /// `has_rounds` is [`crate::Reader::has_rounds`].
    pub fn new(has_rounds: bool) -> Self {
        Self { ignores_rounds: !has_rounds, ..Self::default() }
    }

    /// Takes the next chunk.
    pub fn push(&mut self, chunk: Chunk, header: &Header) {
        let number = self.first_held + self.held.len() as u32;
        let (is_timed, mut waiting) = (header.events.are_timed(), 0);
        for (position, record) in chunk.records() {
            waiting += 1;
            let time = if is_timed { time_of(record, &header.events) } else { None };
            let place = Place { time: time.unwrap_or_default(), chunk: number, position: position as u32 };
            if let Some(time) = time {
                self.late += u64::from(time < self.released);
                self.latest = self.latest.max(time);
                self.queued.push(place);
                continue;
            }
            self.ready.push_back(place);
            if record.kind() == Kind::FINISHED_ROUND && !self.ignores_rounds {
                self.release(self.settled);
                self.settled = self.latest;
            }
        }
        self.held_bytes += owned_size(&chunk);
        self.held.push_back(Held { chunk: (waiting > 0).then(|| Arc::new(chunk)), waiting });
        if self.held_bytes > MAX_HELD && !self.queued.is_empty() {
            self.queued.sort_by_key(|place| place.time);
            self.release(self.queued[self.queued.len() / 2].time);
        }
    }

    /// Lets every record go: no more chunks are coming.
    pub fn finish(&mut self) {
        self.release(Nanos(u64::MAX));
    }

    /// How many records are ready to go.
    pub fn ready(&self) -> usize {
        self.ready.len()
    }

    /// How many records came after later ones had gone.
    pub fn late(&self) -> u64 {
        self.late
    }

    /// The next records whose order is certain.
    pub fn pop(&mut self) -> Option<Round> {
        let (mut round, mut bytes) = (Round::default(), 0);
        round.places.reserve(self.ready.len().min(ROUND_RECORDS));
        // Where each chunk stands in the round. Most records are in the chunk of the one before.
        let (mut numbers, mut last) = (hashbrown::HashMap::new(), None);
        while round.len() < ROUND_RECORDS && bytes < ROUND_BYTES {
            let Some(place) = self.ready.pop_front() else { break };
            let held = &mut self.held[(place.chunk - self.first_held) as usize];
            let Some(chunk) = &held.chunk else { continue };
            let index = match last {
                Some((number, index)) if number == place.chunk => index,
                _ => *numbers.entry(place.chunk).or_insert_with(|| {
                    round.chunks.push(Arc::clone(chunk));
                    round.chunks.len() as u32 - 1
                }),
            };
            last = Some((place.chunk, index));
            round.places.push(Place { chunk: index, ..place });
            held.waiting -= 1;
            if held.waiting == 0 {
                bytes += chunk.bytes().len();
                self.held_bytes -= owned_size(chunk);
                held.chunk = None;
            }
        }
        while self.held.pop_front_if(|held| held.chunk.is_none()).is_some() {
            self.first_held += 1;
        }
        (!round.is_empty()).then_some(round)
    }

    fn release(&mut self, until: Nanos) {
        // Each ring's records are already in order, and this sort merges such runs.
        self.queued.sort_by_key(|place| place.time);
        let count = self.queued.partition_point(|place| place.time <= until);
        self.released = self.queued[..count].last().map_or(self.released, |place| place.time);
        self.ready.extend(self.queued.drain(..count));
    }
}

fn owned_size(chunk: &Chunk) -> usize {
    if chunk.was_compressed() { chunk.bytes().len() } else { 0 }
}

#[inline]
fn time_of(record: Record, events: &Events) -> Option<Nanos> {
    if !record.kind().is_from_kernel() {
        return None;
    }
    events.time_of(record).filter(|time| time.0 != 0 && time.0 != u64::MAX)
}
