//! A made-up recording whose every sum is known.

use dwell_format::{Body, Misc, Mmap, Sample, SampleType, Task, Words, context};

use crate::support::{MadeUp, Sandbox};

pub const SERVER: Task = Task::new(10, 10);
pub const WORKER: Task = Task::new(20, 21);
const TEXT: u64 = 0xffff_ffff_8100_0000;
const FUNCTIONS: [&str; 6] = ["_text", "main", "serve", "parse", "copy", "_etext"];

/// Kernel functions, so that a text file can name them.
pub struct Scene(pub MadeUp);

impl Scene {
    pub fn empty() -> Self {
        let fields = SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::CPU;
        let mut recording = MadeUp::with_fields(fields | SampleType::PERIOD | SampleType::CALLCHAIN);
        let path = b"[kernel.kallsyms]_text";
        let kernel = Mmap {
            task: Task::NONE,
            start: TEXT,
            length: 0x1000,
            file_offset: TEXT,
            path,
            ..Mmap::default()
        };
        recording.record(Task::NONE, Misc::KERNEL, Body::Mmap(kernel));
        for (task, name) in [(SERVER, "server"), (WORKER, "worker")] {
            recording.record(task, Misc::NONE, Body::Comm { task, name: name.as_bytes() });
        }
        Self(recording)
    }

    /// Ten samples. `parse` calls itself, and `copy` has two callers.
    pub fn new() -> Self {
        let mut scene = Self::empty();
        scene.add(4, SERVER, "main serve parse parse").add(3, SERVER, "main serve parse copy");
        scene.add(2, WORKER, "main copy").add(1, WORKER, "main");
        scene
    }

    /// Adds samples with a stack that is given from the outermost caller. A worker runs on CPU 1.
    pub fn add(&mut self, count: usize, task: Task, stack: &str) -> &mut Self {
        let address = |name| TEXT + 0x100 * FUNCTIONS.iter().position(|it| *it == name).unwrap() as u64 + 8;
        let addresses = Vec::from_iter(stack.rsplit(' ').map(address));
        let chain = Words::pack([context::KERNEL].into_iter().chain(addresses.iter().copied()));
        let (cpu, callchain) = (Some((task == WORKER).into()), Words(&chain));
        for _ in 0..count {
            self.0.in_kernel(Sample { task, cpu, ip: addresses[0], callchain, ..Sample::default() });
        }
        self
    }

    /// A sandbox in which `dwell report --kallsyms kallsyms` reads it.
    pub fn saved(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        self.0.save(&sandbox.path("perf.data"));
        let symbols =
            FUNCTIONS.iter().zip(0..).map(|(name, index)| format!("{:x} T {name}\n", TEXT + 0x100 * index));
        std::fs::write(sandbox.path("kallsyms"), String::from_iter(symbols)).unwrap();
        sandbox
    }
}
