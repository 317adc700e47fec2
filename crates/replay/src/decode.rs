//! Samples that don't say directly what they mean.

use dwell_format::attr::software;
use dwell_format::{
    Attr, Cursor, Event, Kind, Malformed, Misc, Record, Sample, SampleType, Task, Tid, Words, context,
};
use hashbrown::HashMap;

/// The name of the event whose samples are waits, with nanoseconds as their periods.
pub const OFF_CPU_EVENT: &str = "offcpu-time";

/// The name of the event whose samples are the strings that system calls were given. Each has the
/// string's address, and the string with a NUL as its payload.
pub const STRINGS_EVENT: &str = "syscall-strings";
/// Set in the address of such a sample if the rest is a descriptor, and the string is its file's name.
pub const DESCRIPTOR_BIT: u64 = 1 << 63;

/// Whether an event's samples are waits.
pub fn is_off_cpu(event: &Event) -> bool {
    event.attr.is_software(software::BPF_OUTPUT) && event.name.starts_with(OFF_CPU_EVENT)
}

/// Decodes a sample. Of perf's own off-CPU samples, it takes the fields out of the raw data.
#[inline(always)]
pub fn decode<'a>(event: &Event, record: Record<'a>) -> Result<Sample<'a>, Malformed> {
    let mut sample = event.sample(record)?;
    if !sample.raw.is_empty() && is_off_cpu(event) {
        let cursor = &mut Cursor::at(sample.raw, sample.raw.as_ptr().addr() - record.bytes().as_ptr().addr());
        sample.task = cursor.task()?;
        sample.period = cursor.u64("the length of a wait")?;
        let length = cursor.u64("the length of a call chain")?;
        sample.callchain = cursor.words(length, "a call chain that fits its record")?;
        sample.cgroup = cursor.u64("a cgroup id")?;
        sample.ip = sample.callchain.get(1).unwrap_or(0);
        sample.misc = Misc::USER;
    }
    Ok(sample)
}

/// The call chain of a sample whose user frames the processor kept in its branch stack.
pub(crate) fn chain_from_branches(sample: &Sample) -> Option<Vec<[u8; 8]>> {
    let innermost = sample.branches.iter().next()?;
    let user = sample.callchain.iter().position(|address| address == context::USER)?;
    let callers = sample.branches.iter().map(|branch| branch.from);
    Some(Words::pack(sample.callchain.iter().take(user + 1).chain([innermost.to]).chain(callers)))
}

/// Samples that wait for their user frames, which the kernel walks on the way back to user space.
#[derive(Default)]
pub(crate) struct Deferred {
    /// For each thread, the samples' events and records.
    waiting: HashMap<Tid, Vec<(usize, Vec<u8>)>>,
}

impl Deferred {
    pub(crate) fn hold(&mut self, task: Task, event: usize, record: Record) {
        self.waiting.entry(task.tid).or_default().push((event, record.bytes().to_vec()));
    }

    /// The threads that have samples waiting, in order.
    pub(crate) fn threads(&self) -> Vec<Tid> {
        let mut threads: Vec<_> = self.waiting.keys().copied().collect();
        threads.sort();
        threads
    }

    /// A thread's waiting samples, with `frames` added to those that have its cookie.
    pub(crate) fn release(&mut self, tid: Tid, frames: Option<(u64, Words)>, events: &[Event]) -> Vec<u8> {
        let mut records = Vec::new();
        for (event, record) in self.waiting.remove(&tid).unwrap_or_default() {
            let attr = &events[event].attr;
            for record in Record::each(&record) {
                write_merged(attr, record, frames, &mut records);
            }
        }
        records
    }
}

fn write_merged(attr: &Attr, record: Record, frames: Option<(u64, Words)>, out: &mut Vec<u8>) {
    debug_assert!(record.kind() == Kind::SAMPLE && attr.sample_type.contains(SampleType::CALLCHAIN));
    let Ok(sample) = Sample::parse(attr, record) else { return };
    let user = frames.filter(|&(cookie, _)| sample.deferred_cookie() == Some(cookie)).unwrap_or_default().1;
    // Re-encoding may pad the raw data and the stack copy.
    let room = dwell_format::record::MAX_SIZE.saturating_sub(record.size() + 32) / 8;
    let kernel = sample.callchain.iter().take(sample.callchain.len() - 2);
    let chain = Words::pack(kernel.chain([context::USER]).chain(user.iter().take(room)));
    if room > 0 {
        Sample { callchain: Words(&chain), ..sample }.write(attr, out);
    } else {
        out.extend_from_slice(record.bytes());
    }
}
