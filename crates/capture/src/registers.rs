//! The registers that a sample can hold. This is all of the crate that differs by architecture.

use std::str::FromStr;

/// Each register's name, at its bit. The kernel refuses the unnamed ones.
#[cfg(not(target_arch = "aarch64"))]
const NAMES: &[&str] = &[
    "ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip", "flags", "cs", "ss", "", "", "", "", "r8", "r9",
    "r10", "r11", "r12", "r13", "r14", "r15",
];
#[cfg(target_arch = "aarch64")]
const NAMES: &[&str] = &[
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
    "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "lr",
    "sp", "pc",
];

/// Some of this machine's registers. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u64);

/// A name that is no register's.
#[derive(Debug, thiserror::Error)]
#[error("available registers: {}", named().map(|(_, name)| name.to_uppercase()).collect::<Vec<_>>().join(" "))]
pub struct UnknownRegister;

impl RegisterSet {
    /// Every general register.
    pub fn all() -> Self {
        Self(named().map(|(bit, _)| bit).sum())
    }

    /// The set as an attr holds it.
    pub fn mask(self) -> u64 {
        self.0
    }
}

impl FromStr for RegisterSet {
    type Err = UnknownRegister;

    /// Parses names in either case, with commas between them.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bit = |word: &str| Some(named().find(|(_, name)| name.eq_ignore_ascii_case(word))?.0);
        let mask = text.split(',').try_fold(0, |mask, word| Some(mask | bit(word)?));
        mask.map(Self).ok_or(UnknownRegister)
    }
}

fn named() -> impl Iterator<Item = (u64, &'static str)> {
    NAMES.iter().enumerate().filter(|(_, name)| !name.is_empty()).map(|(bit, name)| (1 << bit, *name))
}
