//! Where one instruction ends and the next begins.

use iced_x86::{Decoder, DecoderOptions, Mnemonic};

use crate::{Binary, Machine};

/// The most bytes that an instruction has, on any machine.
const LONGEST: usize = 15;

/// One machine instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// Its encoding.
    pub bytes: &'a [u8],
    /// Whether it is a call, a return or a jump without a condition.
    pub always_branches: bool,
}

impl Binary {
    /// The instruction at `file_offset`, if the file has one there and its length can be told. That of
    /// 32-bit Arm can't, without knowing whether the code is Thumb.
    pub fn instruction_at(&self, file_offset: u64) -> Option<Instruction<'_>> {
        first_of(self.machine(), (1..=LONGEST).rev().find_map(|length| self.bytes_at(file_offset, length))?)
    }
}

fn first_of(machine: Machine, code: &[u8]) -> Option<Instruction<'_>> {
    match machine {
        Machine::X86_64 => x86(64, code),
        Machine::X86 => x86(32, code),
        Machine::Arm64 => code.first_chunk().map(arm64),
        Machine::Arm | Machine::Other(_) => None,
    }
}

fn x86(bits: u32, code: &[u8]) -> Option<Instruction<'_>> {
    let decoded = Decoder::new(bits, code, DecoderOptions::NONE).decode();
    let always_branches =
        matches!(decoded.mnemonic(), Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Retf);
    (!decoded.is_invalid()).then(|| Instruction { bytes: &code[..decoded.len()], always_branches })
}

fn arm64(bytes: &[u8; 4]) -> Instruction<'_> {
    let word = u32::from_le_bytes(*bytes);
    let (to_label, to_register) = (word >> 26 & 0b1_1111 == 0b0_0101, word >> 25 == 0b110_1011);
    Instruction { bytes, always_branches: to_label || to_register }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_depends_on_the_machine() {
        let add_or_dec = [0x48, 0x01, 0xc2, 0x90, 0x90];
        let length = |machine| first_of(machine, &add_or_dec).map(|it| it.bytes.len());
        assert_eq!([Machine::X86_64, Machine::X86, Machine::Arm64].map(length), [Some(3), Some(1), Some(4)]);
        assert_eq!(first_of(Machine::X86_64, &add_or_dec[..2]), None);
    }

    #[test]
    fn a_branch_with_a_condition_may_fall_through() {
        let (ret, jne) = ([0xc3, 0], [0x75, 0xe6]);
        assert_eq!([ret, jne].map(|code| x86(64, &code).unwrap().always_branches), [true, false]);
        let (bl, ret, b_eq) = (0x9400_0001_u32, 0xd65f_03c0, 0x5400_0020);
        assert_eq!(
            [bl, ret, b_eq].map(|word| arm64(&word.to_le_bytes()).always_branches),
            [true, true, false]
        );
    }
}
