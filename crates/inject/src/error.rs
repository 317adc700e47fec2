//! Why a recording can't be rewritten.

use std::io;

/// Why a recording can't be rewritten.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Format(#[from] dwell_format::Error),
    #[error("its tracing data is damaged: {0}")]
    Tracing(#[from] dwell_tracepoint::Error),
    #[error("a record is damaged: expected {}", .0.expected)]
    Record(dwell_format::Malformed),
    #[error("it announces an event after its first records")]
    LateEvent,
    #[error(transparent)]
    Syscalls(#[from] dwell_analysis::syscalls::Error),
    #[error("it holds no raw_syscalls:sys_exit samples, so its calls may have been merged already")]
    NoExits,
    #[error(transparent)]
    Sleeps(#[from] crate::SleepsError),
    #[error(transparent)]
    Jit(#[from] crate::JitError),
    #[error("it holds no stack copies: record with --call-graph dwarf")]
    NoStackCopies,
    #[error("its stack copies are of an architecture that dwell can't unwind")]
    ForeignStacks,
    #[error(transparent)]
    Write(io::Error),
}

impl From<dwell_format::Malformed> for Error {
    fn from(fault: dwell_format::Malformed) -> Self {
        Self::Record(fault)
    }
}
