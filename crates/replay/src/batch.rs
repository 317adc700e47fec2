//! What a replay yields.

use std::sync::Arc;

use dwell_format::{
    Body, CpuMode, Event, Header, Nanos, Record, Round, Sample, SampleId, Task, Words, context,
};

use crate::resolve::{Moment, View};
use crate::{CommId, Frame, FrameId, Mapping, Space, StackId, Tables, decode};

/// Where a record is kept.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    /// At this index of the round.
    Round(u32),
    /// At this offset of the batch's own bytes.
    Made(u32),
}

/// A sample, in brief. [`Batch::sample`] has the rest.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// The event's index in the header.
    pub event: usize,
    /// Zero if it has none.
    pub time: Nanos,
    /// How many events it stands for. For a counter that was read, its growth since the last.
    pub period: u64,
    /// The CPU, if it was recorded.
    pub cpu: Option<u32>,
    /// The thread.
    pub task: Task,
    /// The thread's name at that moment.
    pub comm: CommId,
    /// The sampled address.
    pub ip: u64,
    /// Where that is.
    pub frame: FrameId,
    /// Its call chain, unwound and cut to the greatest depth asked for.
    pub stack: StackId,
    /// Whether unwinding is known to have missed callers.
    pub is_cut: bool,
    /// [`crate::Machine::running`] at that moment.
    pub running: i32,
    pub(crate) source: Source,
    pub(crate) view: u32,
    /// Its range of the batch's addresses, which is empty if its record has them.
    pub(crate) addresses: (u32, u32),
    /// Its range of the batch's frames.
    pub(crate) frames: (u32, u32),
}

/// A record that is not a sample.
#[derive(Clone, Copy, Debug)]
pub struct Sideband {
    /// The index of its event.
    pub event: usize,
    /// Its trailer.
    pub id: SampleId,
    /// The thread that it is about.
    pub task: Task,
    /// That thread's name once the record is applied.
    pub comm: CommId,
    /// The frames of a deferred call chain that was not merged. Any other record has none.
    pub stack: StackId,
    pub(crate) index: u32,
}

/// One thing that happened.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Item {
    Sample(Hit),
    /// Only with [`crate::Options::sideband`].
    Other(Sideband),
}

/// Some thousands of items in the order of time, with the records behind them.
pub struct Batch {
    pub(crate) header: Arc<Header>,
    pub(crate) round: Round,
    /// Records that were put together from several.
    pub(crate) made: Vec<u8>,
    pub(crate) views: Vec<View>,
    /// The addresses of the stacks that are more than their records' call chains.
    pub(crate) addresses: Vec<u64>,
    pub(crate) frames: Vec<FrameId>,
    pub(crate) items: Vec<Item>,
}

impl Batch {
    /// The header, with every event that these items have.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// All items.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// The samples alone.
    pub fn hits(&self) -> impl Iterator<Item = &Hit> {
        self.items.iter().filter_map(|item| if let Item::Sample(hit) = item { Some(hit) } else { None })
    }

    /// A sample's record.
    #[inline]
    pub fn record(&self, hit: &Hit) -> Record<'_> {
        self.record_from(hit.source)
    }

    /// Begins to fetch a sample's record.
    #[inline]
    pub(crate) fn prefetch(&self, hit: &Hit) {
        if let Source::Round(index) = hit.source {
            self.round.prefetch(index as usize, 320);
        }
    }

    /// Begins to fetch a record that comes soon after a sample's, for one who reads them all.
    #[inline]
    pub fn prefetch_after(&self, hit: &Hit) {
        if let Source::Round(index) = hit.source {
            // A stack copy is large, and slow enough to unwind that the very next one will do.
            let size = self.round.record(index as usize).size();
            self.round.prefetch(index as usize + if size > 1024 { 1 } else { 4 }, size.min(1536));
        }
    }

    /// All of a sample.
    #[inline(always)]
    pub fn sample(&self, hit: &Hit) -> Sample<'_> {
        let record = self.record(hit);
        // A counter that a group's leader read is laid out as the leader's sample.
        let owner = self.owner(record, hit);
        let sample = decode(owner, record).expect("the record was decoded when its hit was made");
        Sample { task: hit.task, period: hit.period, ..sample }
    }

    /// A sample's frames, leaf first, in a replay without [`crate::Options::intern_stacks`].
    #[inline]
    pub fn frames(&self, hit: &Hit) -> &[FrameId] {
        &self.frames[hit.frames.0 as usize..hit.frames.1 as usize]
    }

    /// A sample's frames, leaf first, whether or not the replay interns stacks.
    #[inline]
    pub fn stack<'a>(&'a self, hit: &Hit, tables: &'a Tables) -> &'a [FrameId] {
        if hit.stack == StackId::EMPTY { self.frames(hit) } else { tables.stack(hit.stack) }
    }

    /// The address that each of [`Self::frames`] had in its process. Any further ones mean nothing.
    pub fn addresses<'a>(&'a self, hit: &Hit, sample: &Sample<'a>) -> impl Iterator<Item = u64> + use<'a> {
        let kept = &self.addresses[hit.addresses.0 as usize..hit.addresses.1 as usize];
        let chain = if kept.is_empty() { sample.callchain } else { Words::default() };
        chain.iter().filter(|&address| address < context::LOWEST).chain(kept.iter().copied())
    }

    /// A sideband record, and what it says.
    pub fn body(&self, sideband: &Sideband) -> (Record<'_>, Body<'_>) {
        let record = self.round.record(sideband.index as usize);
        (record, self.header.events.body(record).expect("the record was decoded when its item was made").0)
    }

    /// Every record that was read for it, even those that gave no item.
    pub fn round(&self) -> &Round {
        &self.round
    }

    /// The index of an item's record in [`Self::round`], unless it was put together from several.
    pub fn place(&self, item: &Item) -> Option<usize> {
        match *item {
            Item::Other(Sideband { index, .. }) | Item::Sample(Hit { source: Source::Round(index), .. }) => {
                Some(index as usize)
            }
            Item::Sample(_) => None,
        }
    }

    /// The address space of a sample's process at its moment.
    #[inline]
    pub fn space(&self, hit: &Hit) -> &Space {
        &self.views[hit.view as usize].user
    }

    /// What was mapped at an address at a sample's moment.
    pub fn mapping_at(&self, hit: &Hit, mode: CpuMode, address: u64) -> Option<&Mapping> {
        self.views[hit.view as usize].mapping_at(mode, address)
    }

    /// Where an address of unknown mode, such as a branch target or a data address, was at a
    /// sample's moment. See [`crate::Replay::frame_at`] for a frame with a number.
    pub fn locate(&self, tables: &Tables, hit: &Hit, address: u64) -> Frame {
        let Moment { view, time } = self.moment(hit);
        view.locate(tables.machine(), self.mode_of(hit, address), address, time)
    }

    /// The mode in which something is mapped at `address`, or else the sample's own.
    pub(crate) fn mode_of(&self, hit: &Hit, address: u64) -> CpuMode {
        let is_mapped = |mode: &CpuMode| self.mapping_at(hit, *mode, address).is_some();
        [CpuMode::User, CpuMode::Kernel].into_iter().find(is_mapped).unwrap_or(self.record(hit).misc().mode())
    }

    #[inline]
    pub(crate) fn moment(&self, hit: &Hit) -> Moment<'_> {
        const CLOCK_MONOTONIC: i32 = 1;
        let attr = &self.header.events[hit.event].attr;
        let is_monotonic =
            attr.flags.contains(dwell_format::AttrFlags::USE_CLOCKID) && attr.clockid == CLOCK_MONOTONIC;
        Moment { view: &self.views[hit.view as usize], time: is_monotonic.then_some(hit.time) }
    }

    #[inline]
    pub(crate) fn owner(&self, record: Record, hit: &Hit) -> &Event {
        self.header.events.of(record).unwrap_or(&self.header.events[hit.event])
    }

    #[inline]
    fn record_from(&self, source: Source) -> Record<'_> {
        match source {
            Source::Round(index) => self.round.record(index as usize),
            Source::Made(offset) => {
                Record::each(&self.made[offset as usize..]).next().expect("a record was made there")
            }
        }
    }
}
