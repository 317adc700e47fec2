//! Made-up recordings with any names and periods.

use dwell_format::attr::{kind, software};
use dwell_format::{Attr, Body, Feature, Misc, Mmap, Sample, SampleType, Task, Words, context};

use crate::support::{MadeUp, Sandbox};

const TEXT: u64 = 0xffff_ffff_8100_0000;

/// Its functions are the kernel's, so that a text file can name them.
pub struct Sketch {
    recording: MadeUp,
    functions: Vec<String>,
    threads: Vec<String>,
}

impl Sketch {
    pub const THREAD: &str = "a;b<i>\x1b[2J&\"\n";
    pub const FUNCTIONS: [&str; 3] =
        ["</script><script>alert(1)</script>", "[u8;4]\x1b]0;x\x07", "]]>&amp;\"'\\"];

    /// Of page faults.
    pub fn empty() -> Self {
        let sample_type =
            SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::PERIOD | SampleType::CALLCHAIN;
        let mut recording = MadeUp::of_event(
            "page-faults",
            Attr { sample_type, ..Attr::new(kind::SOFTWARE, software::PAGE_FAULTS) },
        );
        let path = b"[kernel.kallsyms]_text";
        let kernel = Mmap {
            task: Task::NONE,
            start: TEXT,
            length: 1 << 24,
            file_offset: TEXT,
            path,
            ..Mmap::default()
        };
        recording.record(Task::NONE, Misc::KERNEL, Body::Mmap(kernel));
        Self { recording, functions: vec!["_text".into()], threads: Vec::new() }
    }

    /// 1000 in all. The server's 700 come long before the worker's 300.
    pub fn plain() -> Self {
        let mut sketch = Self::empty();
        sketch.add("server", "main serve parse parse", 300).add("server", "main serve parse", 250);
        sketch.add("server", "main serve parse copy", 150).recording.now.0 += 1_000_000;
        sketch.add("worker", "main copy", 200).add("worker", "main", 100);
        sketch
    }

    /// With names that would mean something to a terminal, a browser or a parser.
    pub fn hostile() -> Self {
        let mut sketch = Self::plain();
        for (function, period) in Self::FUNCTIONS.into_iter().zip([900, 70, 30]) {
            sketch.add(Self::THREAD, &format!("main {} {function}", Self::FUNCTIONS[0]), period);
        }
        sketch
    }

    /// Gives functions their addresses, for recordings that share their names.
    pub fn declare(&mut self, functions: &str) {
        self.functions.extend(functions.split(' ').map(String::from));
    }

    pub fn set_host(&mut self, name: &str) -> &mut Self {
        self.recording.features.set_text(Feature::HOSTNAME, name);
        self
    }

    /// Adds a sample with a stack that is given from the outermost caller.
    pub fn add(&mut self, thread: &str, stack: &str, period: u64) -> &mut Self {
        let number = |names: &mut Vec<String>, name: &str| {
            names.iter().position(|it| it == name).unwrap_or_else(|| {
                names.push(name.into());
                names.len() - 1
            })
        };
        let (known, id) = (self.threads.len(), number(&mut self.threads, thread));
        let task = Task::new(10 + id as i32, 10 + id as i32);
        if id == known {
            self.recording.record(task, Misc::NONE, Body::Comm { task, name: thread.as_bytes() });
        }
        let addresses = Vec::from_iter(
            stack.rsplit(' ').map(|name| TEXT + 0x100 * number(&mut self.functions, name) as u64 + 8),
        );
        let chain = Words::pack([context::KERNEL].into_iter().chain(addresses.iter().copied()));
        self.recording.period = period;
        self.recording.in_kernel(Sample {
            task,
            ip: addresses[0],
            callchain: Words(&chain),
            ..Sample::default()
        });
        self
    }

    /// Also saves the names, as `kallsyms`.
    pub fn save(&self, sandbox: &Sandbox, name: &str) {
        self.recording.save(&sandbox.path(name));
        let names = self.functions.iter().map(String::as_str).chain(["_etext"]);
        let symbols = names.zip(0..).map(|(name, index)| format!("{:x} T {name}\n", TEXT + 0x100 * index));
        std::fs::write(sandbox.path("kallsyms"), String::from_iter(symbols)).unwrap();
    }

    /// A sandbox in which `--kallsyms kallsyms` reads it.
    pub fn saved(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        self.save(&sandbox, "perf.data");
        sandbox
    }
}
