//! Turning the stacks of a wait into a call chain.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use dwell_format::context;
use dwell_replay::{Machine, Mapping, Space, Unwinding};
use dwell_symbols::unwind::{End, Registers};

use super::message::{Message, UserState};

/// The most user frames in a chain. A copy of a stack holds no more than about twice this.
const MAX_USER_FRAMES: usize = 1024;

/// How many places in a stack are tried as its frame pointer.
const MAX_GUESSES: usize = 64;

/// Where two parts of the kernel's code are. The ranges are empty if its addresses are hidden.
#[derive(Clone, Debug, Default)]
pub struct KernelCode {
    /// The code by which interrupts enter.
    pub interrupts: Range<u64>,
    pub scheduler: Range<u64>,
}

impl KernelCode {
    pub fn find() -> Self {
        const NAMES: [&str; 4] =
            [" __irqentry_text_start", " __irqentry_text_end", " __sched_text_start", " __sched_text_end"];
        let lines = File::open("/proc/kallsyms").into_iter().flat_map(|file| BufReader::new(file).lines());
        let found = lines.map_while(Result::ok).filter_map(|line| {
            let index = NAMES.iter().position(|name| line.ends_with(name))?;
            Some((index, u64::from_str_radix(line.split(' ').next()?, 16).ok()?))
        });
        let mut addresses = [0; NAMES.len()];
        found.take(NAMES.len()).for_each(|(index, address)| addresses[index] = address);
        Self { interrupts: addresses[0]..addresses[1], scheduler: addresses[2]..addresses[3] }
    }
}

/// Makes chains.
#[derive(Default)]
pub struct Chains {
    scheduler: Range<u64>,
    unwinding: Unwinding,
    chain: Vec<u64>,
}

impl Chains {
    /// `scheduler` is [`KernelCode::scheduler`].
    pub fn new(scheduler: Range<u64>) -> Self {
        Self { scheduler, ..Self::default() }
    }

    /// The message's frames, leaf first, with context markers, and whether outer ones are missing.
    /// `machine` must be as it was at the message's time.
    pub fn of(&mut self, message: &Message, machine: &Machine) -> (&[u64], bool) {
        self.chain.clear();
        // A stack that a thread took of itself starts with the frames of the tracing.
        let frames = &message.kernel_frames;
        let start = frames.iter().position(|frame| self.scheduler.contains(frame)).unwrap_or(0);
        // Where the kernel hides its addresses, its frames could be neither trimmed nor ever named.
        if !frames.is_empty() && !self.scheduler.is_empty() {
            self.chain.push(context::KERNEL);
            self.chain.extend(&frames[start..]);
        }
        let end =
            message.user.as_ref().map(|user| self.unwind(user, machine, machine.space(message.task.pid)));
        (&self.chain, end.is_some_and(End::is_cut))
    }

    /// /proc doesn't give the frame pointer. It points just below a return address, and the right one of
    /// those places is one from which the unwinding reaches the thread's first frame.
    fn unwind(&mut self, user: &UserState, machine: &Machine, space: &Space) -> End {
        self.chain.push(context::USER);
        let start = self.chain.len();
        let mut attempt = |registers: &Registers| {
            self.chain.truncate(start);
            self.unwinding.stack(machine, space, registers, &user.stack, MAX_USER_FRAMES, &mut self.chain)
        };
        let (registers, end) = (&user.registers, attempt(&user.registers));
        let (Some(sp), None, End::RegisterUnknown) = (registers.sp(), registers.frame_pointer(), end) else {
            return end;
        };
        let words = (sp..).step_by(8).zip(user.stack.as_chunks().0.iter().skip(1));
        let guesses = words.filter(|(_, next)| space.find(u64::from_ne_bytes(**next)).is_some());
        let is_right = |(place, _)| attempt(&registers.with_frame_pointer(place)) == End::Complete;
        if guesses.take(MAX_GUESSES).any(is_right) { End::Complete } else { attempt(registers) }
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
