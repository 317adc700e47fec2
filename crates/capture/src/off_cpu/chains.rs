//! Turning the stacks of a wait into a call chain.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use dwell_format::context;
use dwell_replay::{Machine, Mapping, Unwinding};

use super::wire::Message;

/// The most user frames in a chain. A copy of a stack holds no more than about twice this.
const MAX_USER_FRAMES: usize = 1024;

/// The addresses of the scheduler's code, or an empty range if they are hidden.
pub fn scheduler_code() -> Range<u64> {
    let Ok(file) = File::open("/proc/kallsyms") else { return 0..0 };
    let mut lines = BufReader::new(file).lines().map_while(Result::ok);
    let mut address_of = |name: &str| {
        let line = lines.find(|line| line.ends_with(name))?;
        u64::from_str_radix(line.split(' ').next()?, 16).ok()
    };
    address_of(" __sched_text_start")
        .zip(address_of(" __sched_text_end"))
        .map_or(0..0, |(start, end)| start..end)
}

/// Makes chains.
#[derive(Default)]
pub struct Chains {
    scheduler: Range<u64>,
    unwinding: Unwinding,
    chain: Vec<u64>,
}

impl Chains {
    /// `scheduler` is the [`scheduler_code`].
    pub fn new(scheduler: Range<u64>) -> Self {
        Self { scheduler, ..Self::default() }
    }

    /// The wait's frames, leaf first, with context markers. `machine` must be as it was during the wait.
    pub fn of(&mut self, message: &Message, machine: &Machine) -> &[u64] {
        self.chain.clear();
        // A stack that a thread took of itself starts with the frames of the tracing.
        let frames = &message.kernel_frames;
        let start = frames.iter().position(|frame| self.scheduler.contains(frame)).unwrap_or(0);
        // Where the kernel hides its addresses, its frames could be neither trimmed nor ever named.
        if !frames.is_empty() && !self.scheduler.is_empty() {
            self.chain.push(context::KERNEL);
            self.chain.extend(&frames[start..]);
        }
        if let Some(user) = &message.user {
            let space = machine.space(message.task.pid);
            self.chain.push(context::USER);
            self.unwinding.stack(
                machine,
                space,
                &user.registers(),
                &user.stack,
                MAX_USER_FRAMES,
                &mut self.chain,
            );
        }
        &self.chain
    }
}

/// The distinct mappings that hold a chain's user frames.
pub fn mappings_under(chain: &[u64], message: &Message, machine: &Machine) -> Vec<Mapping> {
    let space = machine.space(message.task.pid);
    let mut mappings: Vec<Mapping> = Vec::new();
    for &frame in chain.iter().skip_while(|&&frame| frame != context::USER).skip(1) {
        if !mappings.iter().any(|mapping| (mapping.start..mapping.end).contains(&frame)) {
            mappings.extend(space.find(frame));
        }
    }
    mappings
}
