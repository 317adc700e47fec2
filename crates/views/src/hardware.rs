//! Names for what processors put in samples.

use dwell_format::Branch;

use crate::attr_text::word;
use crate::plain::rough_size;

const X86_REGISTERS: &str =
    "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS R8 R9 R10 R11 R12 R13 R14 R15";

/// The name of a sampled register of the architecture that `uname -m` calls `arch`. A recording that
/// names none is taken for x86's.
pub fn register_name(arch: Option<&str>, number: u32) -> String {
    let listed = |list, first: u32| word(list, (number - first).into()).unwrap_or("unknown").to_owned();
    match (arch.unwrap_or("x86_64"), number) {
        ("aarch64" | "arm64", ..30) => format!("x{number}"),
        ("aarch64" | "arm64", 46) => "vg".to_owned(),
        ("aarch64" | "arm64", _) => listed("lr sp pc", 30),
        (arch, ..11) if arch.starts_with("arm") => format!("r{number}"),
        (arch, _) if arch.starts_with("arm") => listed("fp ip sp lr pc", 11),
        // Each vector register takes two numbers.
        ("x86_64" | "i386" | "i486" | "i586" | "i686", 32..) => format!("XMM{}", (number - 32) / 2),
        ("x86_64" | "i386" | "i486" | "i586" | "i686", _) => listed(X86_REGISTERS, 0),
        _ => "unknown".to_owned(),
    }
}

/// What sort of instruction made a branch, or nothing if that was not recorded.
pub fn branch_kind(branch: &Branch) -> &'static str {
    const KINDS: &str =
        " COND UNCOND IND CALL IND_CALL RET SYSCALL SYSRET COND_CALL COND_RET ERET IRQ SERROR NO_TX";
    const EXTENDED: &str = "FAULT_ALGN FAULT_DATA FAULT_INST ARCH_1 ARCH_2 ARCH_3 ARCH_4 ARCH_5";
    word(KINDS, branch.kind.into()).or(word(EXTENDED, branch.extended_kind.into())).unwrap_or("")
}

/// Whether a branch was taken on speculation, or nothing if that was not recorded.
pub fn speculation(branch: &Branch) -> &'static str {
    word(" SPEC_WRONG_PATH NON_SPEC_CORRECT_PATH SPEC_CORRECT_PATH", branch.speculation.into()).unwrap_or("")
}

/// The size of a page, such as `4K`.
pub fn page_size(bytes: u64) -> String {
    if bytes == 0 { "N/A".to_owned() } else { rough_size(bytes) }
}
