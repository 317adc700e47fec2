//! Following frame records, each of which holds the previous frame pointer and then a return address.

use super::rule::Stack;
use super::{Arch, Code, End, Registers};

/// The kernel marks the parts of a call chain with values from here up.
const FIRST_CONTEXT_MARKER: u64 = -4095_i64 as u64;

/// Steps through the record that the frame pointer points to. On failure `registers` are unchanged.
pub(super) fn step(registers: &mut Registers, stack: &Stack<'_>, code: &impl Code) -> Result<(), End> {
    let (arch, word) = (stack.arch, u64::from(stack.arch.word()));
    let plausible = |&record: &u64| record % word == 0 && record >= registers.sp().unwrap_or(stack.base);
    let record = registers.frame_pointer().filter(plausible).ok_or(End::NoRules)?;
    let read = |at: u64| stack.word_at(record.wrapping_add(at)).ok_or(End::NoRules);
    let (previous, return_address) = (read(0)?, arch.strip(read(word)?));
    // Without a stack pointer to compare with, only this keeps a record from leading to itself.
    if previous == record || code.locate(return_address.wrapping_sub(1)).is_none() {
        return Err(End::NoRules);
    }
    registers.set(arch.fp(), Some(previous));
    registers.set(arch.ip(), Some(return_address));
    // arm64 may keep the record anywhere in the frame.
    registers.set(arch.sp(), (arch != Arch::Arm64).then(|| record.wrapping_add(2 * word)));
    Ok(())
}

/// The part of the kernel's `chain` that lies beyond the frame at which unwinding `stopped`.
///
/// The kernel began at the `sampled` frame pointer, and each record gave it one address after the first:
///
/// ```text
/// records:      sampled fp -> r1 -> r2 -> …
/// chain:    ip, return 0,  return 1, return 2, …
/// ```
///
/// So the place to go on from is found by counting records up to the stopped frame's pointer.
pub(super) fn rest_of_chain<'a>(
    chain: &'a [u64],
    sampled: &Registers,
    stopped: &Registers,
    stack: &Stack<'_>,
) -> Option<&'a [u64]> {
    let user = chain.iter().rposition(|&entry| entry >= FIRST_CONTEXT_MARKER).map_or(0, |marker| marker + 1);
    let returns = chain.get(user + 1..)?;
    let passed = match (sampled.frame_pointer(), stopped.frame_pointer()) {
        (_, Some(wanted)) if wanted < stopped.sp().unwrap_or(stack.base) => return None,
        (Some(first), Some(wanted)) => std::iter::successors(Some(first), |&record| stack.word_at(record))
            .take(returns.len())
            .position(|record| record == wanted)?,
        // No frame so far has saved it, so it is still what the kernel began with.
        (None, None) => 0,
        // With no records to count, an address that the chain has only once will do.
        (None, Some(_)) => {
            let is_here = |&entry: &u64| Some(stack.arch.strip(entry)) == stopped.ip();
            let first = returns.iter().position(is_here)?;
            (returns.iter().rposition(is_here) == Some(first)).then_some(first + 1)?
        }
        (Some(_), None) => return None,
    };
    returns.get(passed..)
}
