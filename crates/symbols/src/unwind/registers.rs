//! What differs between instruction sets, and the registers of one frame.

/// The most registers that any instruction set has here: arm64's x0 to x30, sp and pc.
const SLOTS: usize = 33;
/// Stands for a register that unwinding has no use for.
const SKIP: u8 = u8::MAX;

/// An instruction set whose stacks can be unwound.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 32-bit x86, on a kernel of either width.
    X86,
    /// 64-bit Arm.
    Arm64,
}

impl Arch {
    /// The instruction set of a sample, from the recorded machine's `uname -m` and the
    /// `PERF_SAMPLE_REGS_ABI_*` value that precedes its registers.
    pub fn from_perf(machine: &str, abi: u64) -> Option<Self> {
        match (machine, abi) {
            ("x86_64" | "amd64" | "x86", 2) => Some(Self::X86_64),
            ("x86_64" | "amd64" | "x86" | "i386" | "i486" | "i586" | "i686", 1) => Some(Self::X86),
            ("aarch64" | "arm64", 2) => Some(Self::Arm64),
            _ => None,
        }
    }

    /// The same for a recording that doesn't name its machine, from the registers that it samples:
    /// only arm64 has its program counter at bit 32 and its stack pointer at bit 31.
    pub fn from_register_mask(mask: u64, abi: u64) -> Option<Self> {
        Self::from_perf(if mask >> 31 == 0b11 { "arm64" } else { "x86_64" }, abi)
    }

    /// The DWARF number of each of perf's registers, in the order of the bits of its mask.
    fn dwarf_number(self, bit: u32) -> u8 {
        const S: u8 = SKIP;
        const X86_64: [u8; 24] =
            [0, 3, 2, 1, 4, 5, 6, 7, 16, S, S, S, S, S, S, S, 8, 9, 10, 11, 12, 13, 14, 15];
        const X86: [u8; 9] = [0, 3, 1, 2, 6, 7, 5, 4, 8];
        match self {
            Self::X86_64 => X86_64.get(bit as usize).copied().unwrap_or(SKIP),
            Self::X86 => X86.get(bit as usize).copied().unwrap_or(SKIP),
            Self::Arm64 => bit as u8,
        }
    }

    pub(super) fn word(self) -> u8 {
        if self == Self::X86 { 4 } else { 8 }
    }

    pub(super) fn sp(self) -> u8 {
        match self {
            Self::X86_64 => 7,
            Self::X86 => 4,
            Self::Arm64 => 31,
        }
    }

    pub(super) fn fp(self) -> u8 {
        match self {
            Self::X86_64 => 6,
            Self::X86 => 5,
            Self::Arm64 => 29,
        }
    }

    /// The program counter, which is also the last register.
    pub(super) fn ip(self) -> u8 {
        match self {
            Self::X86_64 => 16,
            Self::X86 => 8,
            Self::Arm64 => 32,
        }
    }

    /// Removes the pointer authentication code from a return address. User addresses have 48 bits
    /// unless a program asks for more.
    pub(super) fn strip(self, address: u64) -> u64 {
        if self == Self::Arm64 { address & ((1 << 48) - 1) } else { address }
    }
}

/// A thread's registers, any of which may be unknown.
#[derive(Debug, Clone)]
pub struct Registers {
    pub(super) arch: Arch,
    /// By DWARF number.
    values: [u64; SLOTS],
    known: u64,
}

impl Registers {
    /// The registers of a sample: one of `values` for each bit of the event's `sample_regs_user` mask.
    pub fn from_perf(arch: Arch, mask: u64, values: impl Iterator<Item = u64>) -> Self {
        let mut registers = Self { arch, values: [0; SLOTS], known: 0 };
        let width = u64::MAX >> (64 - 8 * arch.word());
        let mut rest = mask;
        for value in values.take(mask.count_ones() as usize) {
            registers.set(arch.dwarf_number(rest.trailing_zeros()), Some(value & width));
            rest &= rest - 1;
        }
        registers
    }

    /// The registers that most frames need.
    pub fn new(arch: Arch, ip: u64, sp: u64, frame_pointer: Option<u64>) -> Self {
        let mut registers = Self { arch, values: [0; SLOTS], known: 0 };
        registers.set(arch.ip(), Some(ip));
        registers.set(arch.sp(), Some(sp));
        registers.set(arch.fp(), frame_pointer);
        registers
    }

    /// The same registers with another frame pointer.
    pub fn with_frame_pointer(&self, value: u64) -> Self {
        let mut registers = self.clone();
        registers.set(self.arch.fp(), Some(value));
        registers
    }

    /// The program counter.
    pub fn ip(&self) -> Option<u64> {
        self.get(self.arch.ip())
    }

    /// The stack pointer.
    pub fn sp(&self) -> Option<u64> {
        self.get(self.arch.sp())
    }

    /// The register that holds the frame pointer in code that keeps one.
    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(self.arch.fp())
    }

    #[inline]
    pub(super) fn get(&self, number: u8) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 != 0)
    }

    #[inline]
    pub(super) fn set(&mut self, number: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }
}
