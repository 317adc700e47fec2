//! Naming and unwinding, from recording to output.

mod debug_info;
mod generated;
mod kernel;
mod moved;
mod unwinding;

use crate::support::Sandbox;

/// Samples of user code, a thousand in each second of CPU time.
const RECORD: &str = "dwell record -q -o perf.data -e cpu-clock:u -c 1000000";

/// What `script` makes of perf.data.
struct Stacks {
    /// Each sample's functions, leaf first, as in `leaf < caller < main`.
    samples: Vec<String>,
    warnings: String,
}

impl Stacks {
    #[track_caller]
    fn read(sandbox: &Sandbox, flags: &str) -> Self {
        Self::of(sandbox, &format!("dwell script {flags}"))
    }

    /// `script` is a command line to which flags can be added.
    #[track_caller]
    fn of(sandbox: &Sandbox, script: &str) -> Self {
        let printed = sandbox.run(&format!("{script} -F ip,sym"));
        let name = |line: &str| Some(line.trim().split_once(' ')?.1.to_owned());
        let samples = if printed.out.contains("\n\n") {
            let stack = |lines: &str| Vec::from_iter(lines.lines().filter_map(name)).join(" < ");
            printed.out.split("\n\n").map(stack).filter(|stack| !stack.is_empty()).collect()
        } else {
            printed.out.lines().filter_map(name).collect()
        };
        Self { samples, warnings: printed.err }
    }

    fn count(&self, text: &str) -> usize {
        self.samples.iter().filter(|stack| stack.contains(text)).count()
    }

    /// A few samples fall in the loader, in prologues and in the clock that the workloads watch.
    #[track_caller]
    fn assert_mostly(&self, text: &str) {
        let (count, all) = (self.count(text), &self.samples);
        assert!(count > 0 && count * 2 > all.len(), "{count} have {text:?}: {all:#?}\n{}", self.warnings);
    }

    #[track_caller]
    fn assert_never(&self, text: &str) {
        assert!(!self.samples.is_empty() && self.count(text) == 0, "{text:?}: {:#?}", self.samples);
    }

    #[track_caller]
    fn assert_warned(&self, text: &str) {
        let says_it = |line: &str| line.starts_with("Warning: ") && line.contains(text);
        assert!(self.warnings.lines().any(says_it), "no warning of {text:?}: {}", self.warnings);
    }
}
