//! Samples decoded on the reading thread, so that the replay seldom has to touch their records.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dwell_format::attr::software;
use dwell_format::{
    BranchSampleType, CpuMode, Event, Header, Kind, Nanos, Record, Round, Sample, SampleType, Task,
};
use twox_hash::XxHash3_128;

/// How many records ahead one is fetched.
const AHEAD: usize = 8;

/// Stands for an address and its call chain. With a random seed, two that differ agree in it once in 2^128.
pub(crate) type Digest = [u64; 2];

/// What every sample has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Basics {
    pub event: u32,
    pub task: Task,
    pub time: Nanos,
    pub period: u64,
    pub cpu: Option<u32>,
    pub ip: u64,
}

/// A sample whose record has no more to say of whose it is and what it weighs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Brief {
    pub basics: Basics,
    pub mode: CpuMode,
    pub stack: Stack,
}

/// What it takes to find a sample's stack.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stack {
    None,
    /// Its call chain is all of it.
    Chain(Digest),
    InRecord,
}

impl Basics {
    pub fn of(event: usize, sample: &Sample) -> Self {
        let &Sample { task, time, period, cpu, ip, .. } = sample;
        Self { event: event as u32, task, time, period, cpu, ip }
    }
}

/// Returns what makes a brief of each record that can have one, with a digest for as long as those are wanted.
pub(crate) fn briefer(
    wants_digests: Arc<AtomicBool>,
) -> impl Fn(&Round, &Header) -> Vec<Option<Brief>> + Send {
    let seed = RandomState::new().hash_one(());
    move |round, header| {
        let seed = wants_digests.load(Ordering::Relaxed).then_some(seed);
        let brief_at = |index| {
            round.prefetch(index + AHEAD, if seed.is_some() { 256 } else { 128 });
            brief(round.record(index), header, seed)
        };
        (0..round.len()).map(brief_at).collect()
    }
}

#[inline]
fn brief(record: Record, header: &Header, seed: Option<u64>) -> Option<Brief> {
    let event = (record.kind() == Kind::SAMPLE).then(|| header.events.index_of(record))??;
    let Event { attr, .. } = &header.events[event];
    let sample = Sample::parse(attr, record).ok()?;
    if attr.is_software(software::BPF_OUTPUT)
        || !sample.reading.words.is_empty()
        || sample.deferred_cookie().is_some()
    {
        return None;
    }
    let mode = sample.misc.mode();
    let has_more = attr.sample_type.contains(SampleType::STACK_USER)
        || attr.branch_sample_type.contains(BranchSampleType::CALL_STACK);
    let stack = match seed {
        _ if has_more => Stack::InRecord,
        _ if sample.callchain.is_empty() => Stack::None,
        None => Stack::InRecord,
        Some(seed) => {
            let digest = XxHash3_128::oneshot_with_seed(seed, sample.callchain.bytes());
            Stack::Chain([digest as u64 ^ mode as u64, (digest >> 64) as u64 ^ sample.ip])
        }
    };
    Some(Brief { basics: Basics::of(event, &sample), mode, stack })
}
