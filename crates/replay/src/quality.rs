//! What makes a recording less than the truth.

use dwell_format::{Body, Misc, Nanos, Skipped};
use dwell_symbols::Missing;
use hashbrown::HashMap;
use rayon::prelude::*;

use crate::{DsoId, FrameId, Tables};

/// Counts of all that was found amiss.
#[derive(Clone, Debug, Default)]
pub struct Quality {
    /// Sample records that were read.
    pub samples: u64,
    /// Records that the kernel had no room for, as it reported them along the way.
    lost_records: u64,
    /// Samples that were lost, which recorders report again at the end.
    pub lost_samples: u64,
    /// Pauses in sampling.
    pub throttled: Throttled,
    /// Stacks whose unwinding is known to have missed callers.
    pub cut: u64,
    /// Samples whose id no event has.
    pub of_unknown_events: u64,
    /// Records that came too late to be put in order.
    pub late: u64,
    /// Processes whose mappings the recorder gave up reading.
    pub partly_mapped: u64,
    /// What the reader didn't understand. Known once the replay has ended.
    pub skipped: Skipped,
}

impl Quality {
    /// How many samples and other records were lost.
    pub fn lost(&self) -> u64 {
        self.lost_records.max(self.lost_samples)
    }

    pub(crate) fn note(&mut self, misc: Misc, body: &Body) {
        match *body {
            Body::Lost { count, .. } => self.lost_records = self.lost_records.saturating_add(count),
            Body::LostSamples { count } if !misc.has(Misc::LOST_SAMPLES_BPF) => {
                self.lost_samples = self.lost_samples.saturating_add(count);
            }
            Body::Mmap(_) => self.partly_mapped += u64::from(misc.has(Misc::PROC_MAP_TIMEOUT)),
            _ => self.throttled.note(body),
        }
    }
}

/// How often and how long the kernel paused events that fired too often.
#[derive(Clone, Debug, Default)]
pub struct Throttled {
    /// How many pauses began.
    pub count: u64,
    ended: u64,
    /// When each stream that is still paused was paused.
    open: HashMap<u64, Nanos>,
}

impl Throttled {
    /// Takes in a record. Any but a throttle or an unthrottle is passed over.
    pub fn note(&mut self, body: &Body) {
        match body {
            Body::Throttle(at) => {
                self.count += 1;
                self.open.insert(at.stream_id, at.time);
            }
            Body::Unthrottle(at) => {
                let began = self.open.remove(&at.stream_id).unwrap_or(at.time);
                self.ended = self.ended.saturating_add(at.time.since(began).0);
            }
            _ => {}
        }
    }

    /// The length of the pauses whose end was recorded, summed over events.
    pub fn time(&self) -> Nanos {
        Nanos(self.ended)
    }
}

/// A binary some of whose frames have no name.
#[derive(Clone, Copy, Debug)]
pub struct Unnamed<'a> {
    /// The binary.
    pub dso: DsoId,
    /// How many of its distinct frames have no name.
    pub unnamed: usize,
    /// How many it has.
    pub frames: usize,
    /// Why it could not be loaded. If it was, it lacks the symbols.
    pub cause: Option<&'a Missing>,
}

impl Unnamed<'_> {
    /// Whether more of its frames lack names than stubs explain.
    pub fn is_notable(&self) -> bool {
        const TOLERATED: f64 = 0.05;
        self.unnamed as f64 > TOLERATED * self.frames as f64
    }
}

impl Tables {
    /// Those of the binaries whose names were asked for that left frames unnamed, worst first.
    pub fn unnamed(&self) -> Vec<Unnamed<'_>> {
        let mut all = HashMap::new();
        let judge = |id| {
            let dso = self.frame(FrameId(id)).dso?;
            Some((dso, self.machine().dsos().outcome(dso)?, self.function_of(FrameId(id)).is_none()))
        };
        let frames = (0..self.frame_count() as u32).into_par_iter().with_min_len(1024);
        for (dso, outcome, is_unnamed) in Vec::from_par_iter(frames.filter_map(judge)) {
            let entry =
                all.entry(dso).or_insert(Unnamed { dso, unnamed: 0, frames: 0, cause: outcome.err() });
            entry.frames += 1;
            entry.unnamed += usize::from(is_unnamed);
        }
        let mut unnamed: Vec<_> = all.into_values().filter(|entry| entry.unnamed > 0).collect();
        unnamed.sort_by_key(|entry| (std::cmp::Reverse(entry.unnamed), entry.dso));
        unnamed
    }
}
