//! The bytes that pass to and from the BPF programs. `bpf/off_cpu.h` is the other half.

use dwell_format::{Nanos, Task};
use dwell_symbols::unwind::{Arch, Registers};

use super::ledger::{AccountId, Entry};

use crate::target::BpfScope;

/// The highest CPU number that the programs can select, plus one.
pub const MAX_CPUS: u32 = 8192;

const HEADER_BYTES: usize = 64;
const REGISTER_COUNT: usize = 21;
const PIECE_BYTES: usize = 1024;
/// Where the instruction pointer, code segment and stack pointer are among the saved registers.
const IP: usize = 16;
const CS: usize = 17;
const SP: usize = 19;
/// The code segment of a 32-bit program.
const CS_32_BIT: u16 = 0x23;

/// `struct settings`.
#[derive(Debug)]
pub struct Settings<'a> {
    pub threshold: u64,
    pub period: u64,
    pub ring_bytes: u32,
    pub scope: BpfScope,
    pub follows_children: bool,
    pub copies_at_switch_out: bool,
    pub cpus: Option<&'a [u32]>,
}

impl Settings<'_> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let lengths = [self.threshold, self.period, self.ring_bytes.into()];
        let choices = [
            self.scope as u32,
            self.follows_children.into(),
            self.copies_at_switch_out.into(),
            self.cpus.is_some().into(),
        ];
        let mut mask = [0u64; MAX_CPUS as usize / 64];
        for &cpu in self.cpus.unwrap_or_default().iter().filter(|&&cpu| cpu < MAX_CPUS) {
            mask[cpu as usize / 64] |= 1 << (cpu % 64);
        }
        let mut bytes = lengths.map(u64::to_ne_bytes).concat();
        bytes.extend(choices.map(u32::to_ne_bytes).as_flattened());
        bytes.extend(mask.map(u64::to_ne_bytes).as_flattened());
        bytes
    }
}

/// A thread's user registers and the top of its stack.
#[derive(Debug)]
pub struct UserState {
    /// In the order of the kernel's `struct pt_regs`.
    registers: [u64; REGISTER_COUNT],
    /// From the stack pointer up. Pages that were not in memory read as zeros.
    pub stack: Vec<u8>,
}

impl UserState {
    pub fn registers(&self) -> Registers {
        // ax, bx, cx, dx, si, di, bp, sp and ip, then r8 to r15.
        const PERF_MASK: u64 = 0xff_01ff;
        const IN_PERF_ORDER: [usize; 17] = [10, 5, 11, 12, 13, 14, 4, SP, IP, 9, 8, 7, 6, 3, 2, 1, 0];
        let arch = if self.registers[CS] as u16 == CS_32_BIT { Arch::X86 } else { Arch::X86_64 };
        Registers::from_perf(arch, PERF_MASK, IN_PERF_ORDER.iter().map(|&index| self.registers[index]))
    }
}

/// `struct message`.
#[derive(Debug)]
pub struct Message {
    pub entry: Entry,
    pub time: Nanos,
    pub task: Task,
    pub cpu: u32,
    /// Innermost first.
    pub kernel_frames: Vec<u64>,
    pub user: Option<UserState>,
}

impl Message {
    /// `None` if `bytes` are not a whole message.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        let [account, time, before, wait, weight, lost] = take(&mut rest, u64::from_ne_bytes)?;
        let [pid, tid, cpu, frame_count] = take(&mut rest, u32::from_ne_bytes)?;
        let entry = Entry { account: AccountId(account), before, wait, weight, lost };
        let (time, task) = (Nanos(time), Task::new(pid as i32, tid as i32));
        let mut message = Self { entry, time, task, cpu, kernel_frames: Vec::new(), user: None };
        if bytes.len() == HEADER_BYTES {
            return Some(message);
        }

        let registers: [u64; REGISTER_COUNT] = take(&mut rest, u64::from_ne_bytes)?;
        let [pieces, unread] = take(&mut rest, u32::from_ne_bytes)?;
        let (frames, copy) = rest.split_at_checked(frame_count as usize * 8)?;
        message.kernel_frames = frames.as_chunks().0.iter().map(|&frame| u64::from_ne_bytes(frame)).collect();
        if pieces > u32::BITS || copy.len() != pieces as usize * PIECE_BYTES {
            return None;
        }
        if registers[IP] != 0 {
            let stack = stack_from(copy, unread, registers[SP] as usize % PIECE_BYTES);
            message.user = Some(UserState { registers, stack });
        }
        Some(message)
    }

    /// Splits an iterator's output, in which each message follows its length.
    pub fn parse_all(mut bytes: &[u8]) -> Option<Vec<Self>> {
        let mut messages = Vec::new();
        while !bytes.is_empty() {
            let [length] = take(&mut bytes, u32::from_ne_bytes)?;
            messages.push(Self::parse(bytes.split_off(..length as usize)?)?);
        }
        Some(messages)
    }
}

/// Takes `COUNT` numbers off the front of `bytes`.
fn take<T, const SIZE: usize, const COUNT: usize>(
    bytes: &mut &[u8],
    number: fn([u8; SIZE]) -> T,
) -> Option<[T; COUNT]> {
    let chunks: &[[u8; SIZE]; COUNT] = bytes.split_off(..SIZE * COUNT)?.as_chunks().0.try_into().ok()?;
    Some(chunks.map(number))
}

/// The stack from `start` to the end of the last piece that was read. A piece that was not read holds
/// bytes of an earlier message, which must not be taken for frames.
fn stack_from(copy: &[u8], unread: u32, start: usize) -> Vec<u8> {
    let mut stack = Vec::with_capacity(copy.len());
    for (index, piece) in copy.chunks(PIECE_BYTES).enumerate().filter(|(index, _)| unread >> index & 1 == 0) {
        stack.resize((index * PIECE_BYTES).saturating_sub(start), 0);
        stack.extend_from_slice(if index == 0 { &piece[start..] } else { piece });
    }
    stack
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message_with(pieces: u8, unread: u32) -> Vec<u8> {
        let mut registers = [0u64; REGISTER_COUNT];
        (registers[IP], registers[SP]) = (0x1234, 0x7000 + 1000);
        let mut bytes = [1u64, 2, 3, 4, 5, 6].map(u64::to_ne_bytes).concat();
        bytes.extend([7u32, 8, 9, 1].map(u32::to_ne_bytes).concat());
        bytes.extend(registers.map(u64::to_ne_bytes).concat());
        bytes.extend([pieces.into(), unread].map(u32::to_ne_bytes).concat());
        bytes.extend(0xffff_0000u64.to_ne_bytes());
        bytes.extend((1..=pieces).flat_map(|piece| [piece; PIECE_BYTES]));
        bytes
    }

    #[test]
    fn holes_read_as_zeros_and_an_unread_end_is_dropped() {
        let message = Message::parse(&message_with(4, 0b1010)).unwrap();
        assert_eq!(message.kernel_frames, [0xffff_0000]);
        assert_eq!(message.user.unwrap().stack, [&[1; 24][..], &[0; 1024], &[3; 1024]].concat());
    }

    #[test]
    fn only_a_whole_message_or_its_header_parses() {
        let bytes = message_with(2, 0);
        let whole: Vec<_> = (0..=bytes.len()).filter(|&n| Message::parse(&bytes[..n]).is_some()).collect();
        assert_eq!(whole, [HEADER_BYTES, bytes.len()]);
    }
}
