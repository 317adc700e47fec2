//! What a call is called.

use std::fmt::{self, Display, Formatter};

use dwell_tracepoint::syscalls::Abi;

/// A call's name, or the number of one that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Name {
    Known(&'static str),
    Number(i64),
}

impl Name {
    /// That of a number in an ABI.
    pub fn new(abi: Option<Abi>, number: i64) -> Self {
        abi.and_then(|abi| abi.name(number.try_into().ok()?)).map_or(Self::Number(number), Self::Known)
    }

    /// The name, if it is one.
    pub fn known(self) -> Option<&'static str> {
        if let Self::Known(name) = self { Some(name) } else { None }
    }
}

impl Display for Name {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(name) => formatter.pad(name),
            Self::Number(number) => formatter.pad(&format!("syscall_{number}")),
        }
    }
}
