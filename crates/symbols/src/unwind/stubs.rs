//! Rules for the small pieces of code that linkers, kernels and C libraries leave undescribed.

use super::Arch;
use super::rule::{Formula, General, Plain, Recovery, Rule};
use crate::Binary;

const ARM64_LINK: u8 = 30;
/// The start-up code at a binary's entry point is no longer than this.
const ENTRY_CODE_LEN: u64 = 96;

/// The rule for the code that returns from a signal handler, if `ip` is in it. The kernel saved the
/// interrupted registers on the stack, in an order that is part of its ABI.
pub(super) fn signal_return(binary: &Binary, ip: u64, arch: Arch) -> Option<Rule> {
    // Each form's code, and for each of its instructions its offset and where the registers are.
    type Form = (&'static [u8], &'static [(u64, i64)]);
    let forms: &[Form] = match arch {
        Arch::X86_64 => &[(&[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05], &[(0, 40), (7, 40)])],
        Arch::X86 => &[
            (&[0xb8, 173, 0, 0, 0, 0xcd, 0x80], &[(0, 176), (5, 176)]),
            // Without SA_SIGINFO the frame is shorter, and the code first pops the signal's number.
            (&[0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80], &[(0, 20), (1, 16), (6, 16)]),
        ],
        Arch::Arm64 => &[(&[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4], &[(0, 312), (4, 312)])],
    };
    let &(_, context) = forms.iter().find_map(|(code, instructions)| {
        let starts_at = |address| binary.elf.loaded_from(address).is_some_and(|it| it.starts_with(code));
        instructions.iter().find(|(offset, _)| starts_at(ip.wrapping_sub(*offset)))
    })?;
    let order: Vec<u8> = match arch {
        Arch::X86_64 => vec![8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16],
        // Trap number and error code come before the program counter.
        Arch::X86 => vec![7, 6, 5, 4, 3, 2, 1, 0, u8::MAX, u8::MAX, 8],
        Arch::Arm64 => (0..=32).collect(),
    };
    let offsets = (context..).step_by(arch.word().into());
    let registers = order.into_iter().zip(offsets.map(|at| Recovery::SavedAt(Formula::Cfa(at)))).collect();
    let cfa = Formula::Register(arch.sp(), 0);
    Some(Rule::General(Box::new(General { cfa, link: arch.ip(), registers, is_signal: true })))
}

/// The rule for code without call frame information. `interrupted` is false for a return address, which
/// can't be in a stub or a prologue.
pub(super) fn undescribed(binary: &Binary, address: u64, interrupted: bool, arch: Arch) -> Option<Rule> {
    if interrupted && let Some(words) = words_pushed(binary, address, arch) {
        let word = i32::from(arch.word());
        return Some(Rule::Plain(match arch {
            Arch::Arm64 => Plain::new(arch.sp(), 0, ARM64_LINK),
            _ => Plain::new(arch.sp(), (words + 1) * word, arch.ip()).saving(arch.ip(), (-word).into())?,
        }));
    }
    // The dynamic linker starts the process from assembly code, in up to two labelled pieces.
    let entry = binary.elf.entry_point;
    let in_entry_code = entry != 0
        && address.wrapping_sub(entry) < ENTRY_CODE_LEN
        && binary.symbol_at(address).is_none_or(|it| matches!(it.name, b"_start" | b"_dl_start_user"));
    in_entry_code.then_some(Rule::Outermost)
}

/// How many words lie on top of the return address, where the code makes that plain.
fn words_pushed(binary: &Binary, address: u64, arch: Arch) -> Option<i32> {
    let code = binary.elf.loaded_from(address)?;
    let plt = binary.elf.plt_at(address);
    if arch == Arch::Arm64 {
        let is_return = code.starts_with(&0xd65f_03c0_u32.to_le_bytes());
        let at_start = || binary.symbol_at(address).is_some_and(|symbol| symbol.start == address);
        return (plt.is_some() || is_return || at_start()).then_some(0);
    }
    if let Some(plt) = plt {
        let start = address - (address - plt.address) % 16;
        let stub = binary.elf.loaded_from(start)?;
        // A first stub that begins by pushing is reached from another, which has pushed its number.
        let inherited = start == plt.address && matches!(*stub, [0xff, 0x35 | 0xb3, ..]);
        return Some(i32::from(inherited) + pushes_in(stub.get(..(address - start) as usize)?).unwrap_or(0));
    }
    // A return, or the thunk by which 32-bit code learns its own address.
    if matches!(*code, [0xc3, ..] | [0xf3, 0xc3, ..] | [0x8b, _, 0x24, 0xc3, ..]) {
        return Some(0);
    }
    let start = binary.symbol_at(address)?.start;
    pushes_in(binary.elf.loaded_from(start)?.get(..usize::try_from(address - start).ok()?)?)
}

/// Counts the pushes in x86 code made only of what stubs and the start of a prologue use.
fn pushes_in(mut code: &[u8]) -> Option<i32> {
    let mut pushes = 0;
    loop {
        let (len, pushed) = match code {
            [] => return Some(pushes),
            [0xf3, 0x0f, 0x1e, ..] => (4, 0),                     // endbr
            [0xf2, ..] => (1, 0),                                 // bnd
            [0xff, 0x25 | 0xa3, ..] | [0x41, 0xbb, ..] => (6, 0), // jmp *slot; mov $index, %r11d
            [0xff, 0x35 | 0xb3, ..] => (6, 1),                    // push slot
            [0x68, ..] => (5, 1),                                 // push $index
            [0x41, 0x53, ..] => (2, 1),                           // push %r11
            [0x55, ..] => (1, 1),                                 // push %rbp
            _ => return None,
        };
        code = code.get(len..)?;
        pushes += pushed;
    }
}
