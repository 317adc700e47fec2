//! The names and arguments of system calls, and the names of errnos.
//!
//! ```
//! use dwell_tracepoint::syscalls::{Abi, errno_name};
//!
//! assert_eq!(Abi::X86_64.name(0), Some("read"));
//! assert_eq!(Abi::I386.number("read"), Some(3));
//! assert_eq!(errno_name(2), Some("ENOENT"));
//! ```

pub mod constants;
mod signature;

use std::ops::RangeInclusive;

pub use signature::{Argument, Registers, Signature};
use syscalls::{Errno, aarch64, arm, x86, x86_64};

/// A numbering of system calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Abi {
    X86_64,
    I386,
    Arm,
    Arm64,
}

/// Calls newer than the `syscalls` crate. Since Linux 5.1 all architectures share new numbers.
const NEWER: &[(u64, &str)] = &[(470, "listns"), (471, "rseq_slice_yield")];
const ARM_PRIVATE: &[(u64, &str)] = &[
    (0xf0001, "breakpoint"),
    (0xf0002, "cacheflush"),
    (0xf0003, "usr26"),
    (0xf0004, "usr32"),
    (0xf0005, "set_tls"),
    (0xf0006, "get_tls"),
];
/// The kernel's table calls it so; the crate says `fstatat`.
const ARM64_RENAMED: &[(u64, &str)] = &[(79, "newfstatat")];
/// The crate lists these for arm64, but only 32-bit kernels have them.
const TIME64: RangeInclusive<u64> = 403..=423;
/// Above every ordinary number.
const TABLE_SIZE: u64 = 1024;

impl Abi {
    /// The ABI of a machine as `uname -m` or a recording's header names it.
    pub fn from_arch(arch: &str) -> Option<Self> {
        match arch {
            "x86_64" | "amd64" => Some(Self::X86_64),
            "x86" | "i386" | "i486" | "i586" | "i686" => Some(Self::I386),
            "aarch64" | "aarch64_be" | "arm64" => Some(Self::Arm64),
            _ => arch.starts_with("arm").then_some(Self::Arm),
        }
    }

    /// The ABI of this program.
    pub fn native() -> Option<Self> {
        Self::from_arch(std::env::consts::ARCH)
    }

    /// The ABI of a 32-bit process on the same machine.
    pub fn compat(self) -> Self {
        match self {
            Self::X86_64 | Self::I386 => Self::I386,
            Self::Arm | Self::Arm64 => Self::Arm,
        }
    }

    /// Whether its words have 32 bits.
    pub fn is_narrow(self) -> bool {
        self == self.compat()
    }

    /// The name of a system call.
    pub fn name(self, number: u64) -> Option<&'static str> {
        if let Some(&(_, name)) = self.additions().find(|(known, _)| *known == number) {
            return Some(name);
        }
        let index = usize::try_from(number).ok()?;
        let name = match self {
            Self::X86_64 => x86_64::Sysno::new(index)?.name(),
            Self::I386 => x86::Sysno::new(index)?.name(),
            Self::Arm => arm::Sysno::new(index)?.name(),
            Self::Arm64 if TIME64.contains(&number) => return None,
            Self::Arm64 => aarch64::Sysno::new(index)?.name(),
        };
        // `break` is a keyword in the crate's enum.
        Some(name.trim_start_matches("r#"))
    }

    /// The number of a system call.
    pub fn number(self, name: &str) -> Option<u64> {
        self.all().find(|&(_, known)| known == name).map(|(number, _)| number)
    }

    /// Every system call, by rising number.
    pub fn all(self) -> impl Iterator<Item = (u64, &'static str)> {
        let private = self.additions().copied().filter(|&(number, _)| number >= TABLE_SIZE);
        (0..TABLE_SIZE).filter_map(move |number| Some((number, self.name(number)?))).chain(private)
    }

    fn additions(self) -> impl Iterator<Item = &'static (u64, &'static str)> {
        let own = match self {
            Self::X86_64 | Self::I386 => &[],
            Self::Arm => ARM_PRIVATE,
            Self::Arm64 => ARM64_RENAMED,
        };
        NEWER.iter().chain(own)
    }
}

/// The name of a positive errno, such as `ENOENT`. The kernel's own, such as `ERESTARTSYS`, have names too.
pub fn errno_name(errno: u64) -> Option<&'static str> {
    Errno::new(errno.try_into().ok()?).name()
}

/// What a positive errno means, such as `No such file or directory`.
pub fn errno_description(errno: u64) -> Option<&'static str> {
    Errno::new(errno.try_into().ok()?).description()
}
