//! Sampled registers, named for the machine that was recorded.

use dwell_format::Registers;

use super::put::Put;

const X86: &str = "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS R8 R9 R10 R11 R12 R13 R14 R15";
const ARM: &str = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 fp ip sp lr pc";
const RISCV: &str =
    "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";

/// What comes before the value of each of the 64 registers.
pub(super) struct RegisterNames(Vec<String>);

impl RegisterNames {
    /// The names on `architecture`, as `uname -m` spells it.
    pub fn of(architecture: &str) -> Self {
        let listed = |list: &str, number| list.split(' ').nth(number).map(str::to_owned);
        let name = |number: usize| match (architecture, number) {
            ("x86_64" | "x86" | "i386" | "i486" | "i586" | "i686", 0..32) => listed(X86, number),
            ("x86_64" | "x86" | "i386" | "i486" | "i586" | "i686", _) => {
                Some(format!("XMM{}", number / 2 - 16))
            }
            ("aarch64" | "arm64", 0..30) => Some(format!("x{number}")),
            ("aarch64" | "arm64", 46) => Some("vg".to_owned()),
            ("aarch64" | "arm64", _) => listed("lr sp pc", number - 30),
            _ if architecture.starts_with("arm") => listed(ARM, number),
            _ if architecture.starts_with("riscv") => listed(RISCV, number),
            _ => None,
        };
        Self(
            (0..64).map(|number| format!("{:>5}:0x", name(number).as_deref().unwrap_or("unknown"))).collect(),
        )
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
