//! The bytes that pass to and from the BPF programs. `bpf/off_cpu.h` is the other half.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use dwell_format::wait_notes::{Account, Sampled, Subject, Wait, WaitFlags};
use dwell_format::{Nanos, Task, Tid};
use dwell_symbols::unwind::{Arch, Registers};
use dwell_tracepoint::syscalls::Abi;
use rustix::fs::FileType;

use super::call::{Place, Waiting, subject_of};
use super::ledger::{AccountId, Entry};
use super::message::{Detail, Message, UserState};
use crate::kernel_text;
use crate::target::BpfScope;

/// The highest CPU number that the programs can select, plus one.
pub const MAX_CPUS: u32 = 8192;

pub const MAX_CGROUPS: usize = 8;

const MAX_CALLS: u64 = 512;
const HEADER_BYTES: usize = 104;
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
    pub explains: bool,
    pub interrupts: Range<u64>,
    pub user: Option<u32>,
    pub cgroups: &'a [u64],
}

impl Settings<'_> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let Range { start, end } = self.interrupts;
        let lengths = [self.threshold, self.period, self.ring_bytes.into(), start, end.saturating_sub(start)];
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
        bytes.extend(u64::from(self.explains).to_ne_bytes());
        bytes.extend(self.user.map_or(u64::MAX, u64::from).to_ne_bytes());
        bytes.extend((0..MAX_CGROUPS).flat_map(|index| self.cgroups.get(index).unwrap_or(&0).to_ne_bytes()));
        bytes.extend(mask.map(u64::to_ne_bytes).as_flattened());
        for abi in [Abi::X86_64, Abi::I386] {
            bytes.extend((0..MAX_CALLS).map(|number| Place::of(abi, number) as u8));
        }
        bytes
    }
}

/// `enum message_kind`.
const WAIT: u32 = 0;
const TOTALS: u32 = 1;
const CALL: u32 = 2;

/// A `struct message`. `None` if `bytes` are not a whole one.
pub fn parse(bytes: &[u8]) -> Option<Message> {
    let mut rest = bytes;
    let [account, time, before, wait, weight, lost, since, queued, point] =
        take(&mut rest, u64::from_ne_bytes)?;
    let [pid, tid, cpu, frame_count, kind, flags, waker, inner_tid] = take(&mut rest, u32::from_ne_bytes)?;
    let detail = match kind {
        WAIT => Detail::Wait(Wait {
            start: Nanos(since),
            blocked: Nanos(wait.saturating_sub(queued)),
            queued: Nanos(queued.min(wait)),
            flags: WaitFlags::from_bits_truncate(flags as u16),
            waker: (waker != 0).then_some(Tid(waker.cast_signed())),
            sampled: (weight > 0)
                .then(|| Sampled { offset: point.wrapping_sub(since) as u32, weight: weight as u32 }),
            ..Wait::default()
        }),
        TOTALS => {
            let (start, end, inner_tid) = (Nanos(since), Nanos(time), Tid(inner_tid.cast_signed()));
            let account = Account { start, end, off: Nanos(before), queued: Some(Nanos(queued)), inner_tid };
            Detail::Totals { account, is_last: flags != 0 }
        }
        CALL => Detail::Call(parse_call(rest)?.into()),
        _ => Detail::Waker,
    };
    let entry = Entry { account: AccountId(account), before, wait, weight, lost };
    let mut message = Message::new(entry, Nanos(time), Task::new(pid as i32, tid as i32), cpu, detail);
    if bytes.len() == HEADER_BYTES || kind == CALL {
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
        message.user = Some(UserState { registers: registers_from(&registers), stack }.into());
    }
    Some(message)
}

/// Splits an iterator's output, in which each message follows its length.
pub fn parse_all(mut bytes: &[u8]) -> Option<Vec<Message>> {
    let mut messages = Vec::new();
    while !bytes.is_empty() {
        let [length] = take(&mut bytes, u32::from_ne_bytes)?;
        messages.push(parse(bytes.split_off(..length as usize)?)?);
    }
    Some(messages)
}

/// A `struct call`.
fn parse_call(mut rest: &[u8]) -> Option<Waiting> {
    let [number, arguments @ ..] = take::<_, 8, 5>(&mut rest, u64::from_ne_bytes)?;
    let words = take(&mut rest, u32::from_ne_bytes)?;
    let [is_narrow, has_file, file_mode, family, role, port, _] = take(&mut rest, u32::from_ne_bytes)?;
    let [address] = take(&mut rest, |bytes: [u8; 16]| bytes)?;
    let mut name = kernel_text::parse(rest)?;
    name.pop();

    let mut waiting =
        Waiting::new(if is_narrow == 0 { Abi::X86_64 } else { Abi::I386 }, number, arguments, words);
    let call = &mut waiting.call;
    if has_file != 0 {
        call.subject = match (FileType::from_raw_mode(file_mode), role) {
            (FileType::Socket, 1) => Subject::Accepted,
            (FileType::Socket, 2) => Subject::Listening,
            (file_type, _) => subject_of(file_type, &name),
        };
    }
    let host = match i32::try_from(family) {
        Ok(libc::AF_INET) => Some(IpAddr::from(*address.first_chunk::<4>()?)),
        Ok(libc::AF_INET6) => Some(IpAddr::from(address).to_canonical()),
        _ => None,
    };
    call.object = host.map_or(name, |host| SocketAddr::new(host, port as u16).to_string().into());
    Some(waiting)
}

/// From the order of the kernel's `struct pt_regs`.
fn registers_from(saved: &[u64; REGISTER_COUNT]) -> Registers {
    // ax, bx, cx, dx, si, di, bp, sp and ip, then r8 to r15.
    const PERF_MASK: u64 = 0xff_01ff;
    const IN_PERF_ORDER: [usize; 17] = [10, 5, 11, 12, 13, 14, 4, SP, IP, 9, 8, 7, 6, 3, 2, 1, 0];
    let arch = if saved[CS] as u16 == CS_32_BIT { Arch::X86 } else { Arch::X86_64 };
    Registers::from_perf(arch, PERF_MASK, IN_PERF_ORDER.iter().map(|&index| saved[index]))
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
        let mut bytes = [1u64, 2, 3, 4, 5, 6, 0, 0, 0].map(u64::to_ne_bytes).concat();
        bytes.extend([7u32, 8, 9, 1, WAIT, 0, 0, 8].map(u32::to_ne_bytes).concat());
        bytes.extend(registers.map(u64::to_ne_bytes).concat());
        bytes.extend([pieces.into(), unread].map(u32::to_ne_bytes).concat());
        bytes.extend(0xffff_0000u64.to_ne_bytes());
        bytes.extend((1..=pieces).flat_map(|piece| [piece; PIECE_BYTES]));
        bytes
    }

    #[test]
    fn holes_read_as_zeros_and_an_unread_end_is_dropped() {
        let message = parse(&message_with(4, 0b1010)).unwrap();
        assert_eq!(message.kernel_frames, [0xffff_0000]);
        assert_eq!(message.user.unwrap().stack, [&[1; 24][..], &[0; 1024], &[3; 1024]].concat());
    }

    #[test]
    fn only_a_whole_message_or_its_header_parses() {
        let bytes = message_with(2, 0);
        let whole: Vec<_> = (0..=bytes.len()).filter(|&n| parse(&bytes[..n]).is_some()).collect();
        assert_eq!(whole, [HEADER_BYTES, bytes.len()]);
    }
}
