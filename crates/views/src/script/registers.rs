//! Sampled registers, named for the machine that was recorded.

use dwell_format::Registers;

use super::put::Put;
use crate::hardware::register_name;

/// What comes before the value of each of the 64 registers.
pub(super) struct RegisterNames(Vec<String>);

impl RegisterNames {
    /// The names on `architecture`, as `uname -m` spells it.
    pub fn of(architecture: &str) -> Self {
        Self((0..64).map(|number| format!("{:>5}:0x", register_name(architecture, number))).collect())
    }

    /// Appends `registers`, which the attr asked for with `mask`.
    pub fn write(&self, registers: Registers, mask: u64, out: &mut Vec<u8>) {
        if registers.abi == 0 {
            return;
        }
        out.text(" ABI:").decimal(0, registers.abi).text(" ");
        for (number, value) in registers.numbered(mask) {
            out.text(&self.0[number as usize]).hex(value).text(" ");
        }
    }
}
