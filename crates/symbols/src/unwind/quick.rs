//! The common case on x86-64, in which a frame needs no registers but the stack and frame pointers.
//!
//! Its rules take one word each, so those of a large program stay in the processor's cache. A stack
//! that needs any other is left to the full unwinder, and either way the chain is the same.

use hashbrown::HashMap;

use super::rule::{Rule, Stack};
use super::{Arch, Code, End, Located, MAX_CACHED_RULES, Registers, cfi, find_rule};

const OFFSET_BITS: u32 = 40;
/// How far above a frame the copy of the stack is fetched.
const AHEAD: usize = 1024;

#[derive(Clone, Copy)]
enum Step {
    /// The caller's stack pointer is `offset` from the frame pointer or else the stack pointer, and the
    /// return address is just below that.
    Up {
        offset: i32,
        is_from_frame_pointer: bool,
        saved_frame_pointer: i16,
    },
    Outermost,
    Other,
}

/// How far the quick way came.
pub(super) enum Outcome {
    Ended(End),
    /// The frame that has these registers, and is not in the chain yet, has its caller beyond the copy.
    Beyond {
        ip: u64,
        sp: u64,
        frame_pointer: Option<u64>,
        interrupted: bool,
    },
    Unfit,
}

#[derive(Default)]
pub(super) struct Quick {
    /// By binary, whether the frame was interrupted, and offset.
    steps: HashMap<u64, Step>,
    scratch: Box<cfi::Scratch>,
}

impl Quick {
    /// Appends to `out` until it has `limit` addresses. A return address is lessened by `to_call`.
    #[inline]
    pub fn unwind(
        &mut self,
        registers: &Registers,
        stack: &Stack<'_>,
        code: &impl Code,
        (limit, to_call): (usize, u64),
        out: &mut Vec<u64>,
    ) -> Outcome {
        let (Some(mut ip), Arch::X86_64) = (registers.ip(), registers.arch) else { return Outcome::Unfit };
        let (mut sp, mut frame_pointer, mut interrupted) = (stack.base, registers.frame_pointer(), true);
        loop {
            let Some(located) = code.locate(ip.wrapping_sub(u64::from(!interrupted))) else {
                return if interrupted { Outcome::Unfit } else { Outcome::Ended(End::BadRule) };
            };
            if out.len() >= limit {
                return Outcome::Ended(End::Limit);
            }
            let shown = if interrupted { ip } else { ip.wrapping_sub(to_call) };
            let (base, offset, saved) = match self.step(located, interrupted) {
                Step::Up { offset, is_from_frame_pointer, saved_frame_pointer } => (
                    if is_from_frame_pointer { frame_pointer } else { Some(sp) },
                    offset,
                    saved_frame_pointer,
                ),
                Step::Outermost => {
                    out.push(shown);
                    return Outcome::Ended(End::Complete);
                }
                Step::Other => return Outcome::Unfit,
            };
            let Some(cfa) = base.map(|base| base.wrapping_add_signed(offset.into())) else {
                return Outcome::Unfit;
            };
            let Some(caller) = stack.word_at(cfa.wrapping_sub(8)) else {
                return Outcome::Beyond { ip, sp, frame_pointer, interrupted };
            };
            stack
                .bytes
                .get(cfa.wrapping_sub(stack.base) as usize + AHEAD)
                .inspect(|it| dwell_sys::prefetch(*it));
            out.push(shown);
            if caller == 0 || !(cfa > sp || cfa == sp && interrupted) {
                return Outcome::Ended(if caller == 0 { End::Complete } else { End::BadRule });
            }
            if saved != 0 {
                frame_pointer = stack.saved(cfa.wrapping_add_signed(saved.into()), frame_pointer);
            }
            (ip, sp, interrupted) = (caller, cfa, false);
        }
    }

    #[inline]
    fn step(&mut self, Located { key, binary, file_offset }: Located<'_>, interrupted: bool) -> Step {
        let fits = file_offset >> OFFSET_BITS == 0 && key >> (63 - OFFSET_BITS) == 0;
        let Some(binary) = binary.filter(|_| fits) else { return Step::Other };
        let key = (u64::from(key) << 1 | u64::from(interrupted)) << OFFSET_BITS | file_offset;
        self.steps.get(&key).copied().unwrap_or_else(|| {
            let rule = find_rule(binary, file_offset, interrupted, Arch::X86_64, &mut self.scratch);
            self.learn(key, rule)
        })
    }

    #[cold]
    fn learn(&mut self, key: u64, rule: Option<Rule>) -> Step {
        let (sp, fp, ip) = (Arch::X86_64.sp(), Arch::X86_64.fp(), Arch::X86_64.ip());
        let step = match rule {
            Some(Rule::Outermost) => Step::Outermost,
            Some(Rule::Plain(rule))
                if [sp, fp].contains(&rule.base)
                    && rule.link == ip
                    && rule.offset_of(ip) == Some(-8)
                    && rule.offset_of(fp) != Some(0) =>
            {
                let saved_frame_pointer = rule.offset_of(fp).unwrap_or(0) as i16;
                Step::Up { offset: rule.offset, is_from_frame_pointer: rule.base == fp, saved_frame_pointer }
            }
            _ => Step::Other,
        };
        if self.steps.len() >= MAX_CACHED_RULES {
            self.steps.clear();
        }
        self.steps.insert(key, step);
        step
    }
}
