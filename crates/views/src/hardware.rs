//! Names for what processors put in samples.

use dwell_format::Branch;

use crate::attr_text::word;

const X86: &str = "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS R8 R9 R10 R11 R12 R13 R14 R15";
const ARM: &str = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 fp ip sp lr pc";
const RISCV: &str =
    "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";

/// The name of a sampled register on `architecture`, as `uname -m` spells that.
pub fn register_name(architecture: &str, number: u32) -> String {
    let is_x86 = matches!(architecture, "x86_64" | "x86" | "i386" | "i486" | "i586" | "i686");
    let (list, first) = match (architecture, number) {
        // Each vector register takes two numbers.
        (_, 32..) if is_x86 => return format!("XMM{}", number / 2 - 16),
        _ if is_x86 => (X86, 0),
        ("aarch64" | "arm64", ..30) => return format!("x{number}"),
        ("aarch64" | "arm64", 46) => ("vg", 46),
        ("aarch64" | "arm64", _) => ("lr sp pc", 30),
        _ if architecture.starts_with("arm") => (ARM, 0),
        _ if architecture.starts_with("riscv") => (RISCV, 0),
        _ => ("unknown", 0),
    };
    word(list, (number - first).into()).unwrap_or("unknown").to_owned()
}

/// What sort of instruction made a branch, or nothing if that was not recorded.
pub fn branch_kind(branch: &Branch) -> &'static str {
    const KINDS: &str =
        " COND UNCOND IND CALL IND_CALL RET SYSCALL SYSRET COND_CALL COND_RET ERET IRQ SERROR NO_TX";
    const EXTENDED: &str = "FAULT_ALGN FAULT_DATA FAULT_INST ARCH_1 ARCH_2 ARCH_3 ARCH_4 ARCH_5";
    word(KINDS, branch.kind.into()).or(word(EXTENDED, branch.extended_kind.into())).unwrap_or("")
}

/// Whether a branch was taken on speculation, if that was recorded.
pub fn speculation(branch: &Branch) -> Option<&'static str> {
    word("SPEC_WRONG_PATH NON_SPEC_CORRECT_PATH SPEC_CORRECT_PATH", branch.speculation.checked_sub(1)?.into())
}

/// The size of a page, such as `4K`. As in perf, a unit is used from two of it.
pub fn page_size(bytes: u64) -> String {
    let power = (1..=3).rev().find(|power| bytes >> (10 * power) > 1).unwrap_or(0);
    if bytes == 0 {
        "N/A".to_owned()
    } else {
        format!("{}{}", bytes >> (10 * power), ['B', 'K', 'M', 'G'][power])
    }
}
