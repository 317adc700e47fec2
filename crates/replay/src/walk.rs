//! Finding a sample's frames without changing any table, so that many threads can do it at once.

use dwell_format::{BranchSampleType, CpuMode, Words, context};

use crate::decode::chain_from_branches;
use crate::resolve::Resolver;
use crate::spans::Spans;
use crate::{Batch, FrameId, Hit, Tables, Unwinding, decode};

/// Marks a frame that has no number yet. The other bits are its place among [`Walked::new`].
const NEW: u32 = 1 << 31;

/// What one thread keeps between samples. No two share a line of the processor's cache.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Walker {
    unwinding: Unwinding,
    spans: Spans,
    unwound: Vec<u64>,
    places: Vec<(CpuMode, u64)>,
}

/// The frames of a run of samples. Each has its own, and then those of its stack.
#[derive(Default)]
pub(crate) struct Walked {
    frames: Vec<FrameId>,
    /// Of the stacks that are more than their records' call chains.
    addresses: Vec<u64>,
    new: Vec<(CpuMode, u64)>,
    ends: Vec<End>,
    taken: usize,
}

/// Where a sample's parts end.
#[derive(Clone, Copy, Default)]
struct End {
    frames: usize,
    addresses: usize,
    new: usize,
    is_cut: bool,
}

/// One sample's frames.
pub(crate) struct Found<'a> {
    pub frame: FrameId,
    pub stack: &'a [FrameId],
    pub addresses: &'a [u64],
    pub is_cut: bool,
}

impl Walker {
    pub fn walk(&mut self, batch: &Batch, hit: &Hit, resolver: &Resolver, tables: &Tables, out: &mut Walked) {
        let (record, view) = (batch.record(hit), batch.moment(hit).view);
        let event = batch.owner(record, hit);
        let sample = decode(event, record).expect("the record was decoded when its hit was made");
        let Self { unwinding, spans, unwound, places } = self;
        unwound.clear();
        let (machine, depth) = (tables.machine(), resolver.max_stack());
        let end =
            (depth > 0).then(|| unwinding.sample(machine, &view.user, &event.attr, &sample, depth, unwound));
        let by_branches = event.attr.branch_sample_type.contains(BranchSampleType::CALL_STACK);
        let from_branches = by_branches.then(|| chain_from_branches(&sample)).flatten();
        let chain = from_branches.as_deref().map_or(sample.callchain, Words);

        let Walked { frames, addresses, new, ends, .. } = out;
        places.clear();
        places.push((sample.misc.mode(), hit.ip));
        resolver.append_places(chain, unwound, places);
        frames.extend(places.iter().map(|&(mode, address)| {
            resolver.known(tables, view, spans, mode, address).unwrap_or_else(|| {
                new.push((mode, address));
                FrameId(NEW | (new.len() as u32 - 1))
            })
        }));
        if !unwound.is_empty() || from_branches.is_some() {
            let recorded = chain.iter().filter(|&address| address < context::LOWEST);
            addresses.extend(recorded.take(places.len() - 1 - unwound.len()));
            addresses.extend_from_slice(unwound);
        }
        let is_cut = end.flatten().is_some_and(|end| end.is_cut());
        ends.push(End { frames: frames.len(), addresses: addresses.len(), new: new.len(), is_cut });
    }
}

impl Walked {
    pub fn with_capacity(samples: usize) -> Self {
        Self {
            frames: Vec::with_capacity(32 * samples),
            ends: Vec::with_capacity(samples),
            ..Self::default()
        }
    }

    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    pub fn cleared(&mut self) -> &mut Self {
        self.frames.clear();
        self.addresses.clear();
        self.new.clear();
        self.ends.clear();
        self.taken = 0;
        self
    }

    /// The next sample, whose new frames get their numbers from `number`.
    #[inline]
    pub fn next(&mut self, mut number: impl FnMut(CpuMode, u64) -> FrameId) -> Found<'_> {
        let start = self.taken.checked_sub(1).map_or(End::default(), |last| self.ends[last]);
        let end = self.ends[self.taken];
        self.taken += 1;
        let frames = &mut self.frames[start.frames..end.frames];
        if end.new > start.new {
            for frame in frames.iter_mut().filter(|frame| frame.0 & NEW != 0) {
                let (mode, address) = self.new[(frame.0 & !NEW) as usize];
                *frame = number(mode, address);
            }
        }
        let addresses = &self.addresses[start.addresses..end.addresses];
        Found { frame: frames[0], stack: &frames[1..], addresses, is_cut: end.is_cut }
    }
}
