//! Turns a sample's registers and copy of the stack into its chain of callers.
//!
//! Each frame is stepped by the first of these that applies: the binary's call frame information, a rule
//! for a known kind of stub, the frame pointer. Where that ends early, the kernel's own walk of the frame
//! pointers continues the chain, since it was not limited to the copy.

mod cfi;
mod frame_pointers;
mod quick;
mod registers;
mod rule;
mod stubs;

use hashbrown::HashMap;

use crate::{Binary, Machine};
use quick::{Outcome, Quick};
use rule::{Rule, Stack};

pub(crate) use cfi::FrameTables;
pub use registers::{Arch, Registers};

/// The rule cache starts afresh at this size, which bounds it to some tens of megabytes.
const MAX_CACHED_RULES: usize = 400_000;

/// The code mapped into a process at the time of a sample.
pub trait Code {
    /// What is mapped at `ip`, or `None` if no code is.
    fn locate(&self, ip: u64) -> Option<Located<'_>>;
}

/// A place in mapped code.
#[derive(Debug, Clone, Copy)]
pub struct Located<'a> {
    /// Identifies `binary` for as long as an [`Unwinder`] lives.
    pub key: u32,
    /// `None` for generated code, and for a file that was not found.
    pub binary: Option<&'a Binary>,
    /// The offset within the mapped file.
    pub file_offset: u64,
}

/// Why a chain ends where it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    /// It reached the thread's first frame.
    Complete,
    /// The kernel's walk of the frame pointers continued it as far as they go.
    FramePointers,
    /// The same, but from a frame that keeps no frame pointer, so callers are missing at the join.
    Gap,
    /// The next frame lies beyond the copy of the stack.
    StackEnded,
    /// The code has neither call frame information nor a usable frame pointer.
    NoRules,
    /// A rule needs a register that was not sampled.
    RegisterUnknown,
    /// A rule can't be evaluated, runs too long, or leads to no real caller.
    BadRule,
    /// It reached the greatest depth asked for.
    Limit,
}

impl End {
    /// Whether callers are known to be missing, other than by the limit on depth.
    pub fn is_cut(self) -> bool {
        !matches!(self, Self::Complete | Self::FramePointers | Self::Limit)
    }
}

#[derive(PartialEq, Eq, Hash)]
struct RuleKey {
    /// The binary's key, the instruction set and whether the frame was interrupted.
    context: u64,
    file_offset: u64,
}

/// Unwinds stacks, and remembers the rule for each place that it has seen. Keep one for each thread.
#[derive(Default)]
pub struct Unwinder {
    quick: Quick,
    rules: HashMap<RuleKey, Rule>,
    scratch: Box<cfi::Scratch>,
    gives_call_sites: bool,
}

impl Unwinder {
    /// An unwinder that gives the last byte of each call in place of its return address, which may belong
    /// to the next line or function. No call leads to the code that a signal interrupted, or to the code
    /// that returns to it, so those two keep their addresses.
    pub fn of_call_sites() -> Self {
        Self { gives_call_sites: true, ..Self::default() }
    }

    /// Appends to `out` the program counter and then each return address, at most `max_depth` in all.
    ///
    /// `stack` begins at the stack pointer. `frame_pointer_chain` is the kernel's chain for the same
    /// sample, whole or only its user part, and may be empty.
    pub fn unwind(
        &mut self,
        registers: &Registers,
        stack: &[u8],
        code: &impl Code,
        frame_pointer_chain: &[u64],
        max_depth: usize,
        out: &mut Vec<u64>,
    ) -> End {
        let (Some(mut ip), Some(base)) = (registers.ip(), registers.sp()) else {
            return End::RegisterUnknown;
        };
        if self.rules.len() >= MAX_CACHED_RULES {
            self.rules.clear();
        }
        let arch = registers.arch;
        let stack = Stack { base, bytes: stack, arch };
        let limit = out.len().saturating_add(max_depth);
        let (start, to_call) = (out.len(), u64::from(self.gives_call_sites));
        let (mut frame, mut interrupted) =
            match self.quick.unwind(registers, &stack, code, (limit, to_call), out) {
                Outcome::Ended(end) => return end,
                Outcome::Beyond { ip, interrupted, .. } if frame_pointer_chain.is_empty() => {
                    out.push(if interrupted { ip } else { ip.wrapping_sub(to_call) });
                    return End::StackEnded;
                }
                Outcome::Beyond { ip: last, sp, frame_pointer, interrupted } => {
                    ip = last;
                    (Registers::new(arch, ip, sp, frame_pointer), interrupted)
                }
                Outcome::Unfit => {
                    out.truncate(start);
                    (registers.clone(), true)
                }
            };
        let (end, rule) = loop {
            // A call may be the last instruction of its function, so look just before its return address.
            let located = code.locate(ip.wrapping_sub(u64::from(!interrupted)));
            if located.is_none() && !interrupted {
                return End::BadRule;
            }
            if out.len() >= limit {
                return End::Limit;
            }
            let rule = self.rule(located, interrupted, arch);
            let is_signal = matches!(rule, Rule::General(rule) if rule.is_signal);
            out.push(if interrupted || is_signal { ip } else { ip.wrapping_sub(to_call) });

            let sp = frame.sp();
            let stepped = match rule {
                Rule::Plain(rule) => rule.step(&mut frame, &stack),
                Rule::General(rule) => rule.step(&mut frame, &stack),
                Rule::Unknown => frame_pointers::step(&mut frame, &stack, code),
                Rule::Outermost => return End::Complete,
            };
            if let Err(end) = stepped {
                break (end, rule);
            }
            // Stacks grow down, but a handler may have its own, and a leaf may take no room.
            let advanced = sp.zip(frame.sp()).is_none_or(|(old, new)| new > old || new == old && interrupted);
            match frame.ip() {
                Some(0) if !is_signal => return End::Complete,
                Some(caller) if advanced || is_signal => ip = caller,
                _ => return End::BadRule,
            }
            interrupted = is_signal;
        };

        let joins = match rule {
            Rule::Plain(rule) => rule.keeps_frame_pointer(&frame),
            Rule::General(rule) => rule.keeps_frame_pointer(arch),
            _ => true,
        };
        let rest = frame_pointers::rest_of_chain(frame_pointer_chain, registers, &frame, &stack);
        let callers = rest.unwrap_or_default().iter().map(|&address| arch.strip(address));
        let unwound = out.len();
        for caller in callers.take_while(|caller| code.locate(caller.wrapping_sub(1)).is_some()) {
            if out.len() >= limit {
                return if joins { End::Limit } else { End::Gap };
            }
            out.push(caller.wrapping_sub(to_call));
        }
        match (out.len() > unwound, joins) {
            (false, _) => end,
            (true, true) => End::FramePointers,
            (true, false) => End::Gap,
        }
    }

    #[inline]
    fn rule(&mut self, located: Option<Located<'_>>, interrupted: bool, arch: Arch) -> &Rule {
        let Some(Located { key, binary: Some(binary), file_offset }) = located else { return &Rule::Unknown };
        let context = u64::from(key) << 8 | (arch as u64) << 1 | u64::from(interrupted);
        self.rules.entry(RuleKey { context, file_offset }).or_insert_with(|| {
            find_rule(binary, file_offset, interrupted, arch, &mut self.scratch).unwrap_or(Rule::Unknown)
        })
    }
}

#[cold]
fn find_rule(
    binary: &Binary,
    offset: u64,
    interrupted: bool,
    arch: Arch,
    scratch: &mut cfi::Scratch,
) -> Option<Rule> {
    let machine = match arch {
        Arch::X86_64 => Machine::X86_64,
        Arch::X86 => Machine::X86,
        Arch::Arm64 => Machine::Arm64,
    };
    let address = binary.address_of(offset).filter(|_| binary.machine() == machine)?;
    // This comes first because some kernels describe only part of the interrupted frame.
    stubs::signal_return(binary, address.wrapping_add(u64::from(!interrupted)), arch)
        .or_else(|| cfi::rule_at(binary, address, arch, scratch))
        .or_else(|| stubs::undescribed(binary, address, interrupted, arch))
}
