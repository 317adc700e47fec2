//! Where one instruction ends and the next begins.

use iced_x86::{Decoder, DecoderOptions};

use crate::{Binary, Machine};

/// The most bytes that an instruction has, on any machine.
const LONGEST: usize = 15;

impl Binary {
    /// The instruction at `file_offset`, if the file has one there and its length can be told. That of
    /// 32-bit Arm can't, without knowing whether the code is Thumb.
    pub fn instruction_at(&self, file_offset: u64) -> Option<&[u8]> {
        let code = (1..=LONGEST).rev().find_map(|length| self.bytes_at(file_offset, length))?;
        code.get(..length_of(self.machine(), code)?)
    }
}

fn length_of(machine: Machine, code: &[u8]) -> Option<usize> {
    let bits = match machine {
        Machine::X86_64 => 64,
        Machine::X86 => 32,
        Machine::Arm64 => return Some(4),
        Machine::Arm | Machine::Other(_) => return None,
    };
    let instruction = Decoder::new(bits, code, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then(|| instruction.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_depends_on_the_machine() {
        let add_or_dec = [0x48, 0x01, 0xc2, 0x90, 0x90];
        let lengths = [Machine::X86_64, Machine::X86, Machine::Arm64].map(|it| length_of(it, &add_or_dec));
        assert_eq!(lengths, [Some(3), Some(1), Some(4)]);
        assert_eq!(length_of(Machine::X86_64, &add_or_dec[..2]), None);
    }
}
