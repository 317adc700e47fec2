//! A made-up recording whose every line is known.

use dwell_format::{Body, Misc, Mmap, Sample, SampleType, Task, Words, context};

use crate::support::{MadeUp, Sandbox};

pub const PARENT: Task = Task::new(10, 10);
pub const WORKER: Task = Task::new(20, 21);
pub const FIELDS: SampleType = SampleType::IP
    .union(SampleType::TID)
    .union(SampleType::TIME)
    .union(SampleType::CPU)
    .union(SampleType::PERIOD)
    .union(SampleType::CALLCHAIN);

/// Names a thread, and maps `path` from its second page on at `start`.
pub fn begin(recording: &mut MadeUp, task: Task, name: &[u8], path: &[u8], start: u64) {
    let mmap = Mmap { task, start, length: 0x1000, file_offset: 0x1000, path, ..Mmap::default() };
    recording.record(task, Misc::NONE, Body::Comm { task, name }).record(task, Misc::USER, Body::Mmap(mmap));
}

pub fn add_chain(recording: &mut MadeUp, task: Task, cpu: u32, addresses: &[u64]) {
    let chain = Words::pack([context::USER].into_iter().chain(addresses.iter().copied()));
    recording.add(Sample {
        task,
        cpu: Some(cpu),
        ip: addresses[0],
        callchain: Words(&chain),
        ..Sample::default()
    });
}

/// Two processes that have one library at different addresses, and a sample at the same place in each.
pub fn two_processes() -> MadeUp {
    let mut recording = MadeUp::with_fields(FIELDS);
    begin(&mut recording, PARENT, b"parent", b"/none/lib.so", 0x5000);
    begin(&mut recording, WORKER, b"worker", b"/none/lib.so", 0x9000);
    recording.now.0 = 2_500_000_123;
    add_chain(&mut recording, PARENT, 0, &[0x5010, 0x5020]);
    add_chain(&mut recording, WORKER, 1, &[0x9010, 0x9020]);
    recording
}

pub fn sandbox_with(recording: &MadeUp) -> Sandbox {
    let sandbox = Sandbox::new();
    recording.save(&sandbox.path("perf.data"));
    sandbox
}
