//! What can go wrong with tracefs and tracing data.

use std::io;
use std::path::PathBuf;

/// A failure to find, read or parse tracepoints.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "tracefs is not mounted, and mounting it failed: {cause}; \
         as root, run `mount -t tracefs tracefs /sys/kernel/tracing`"
    )]
    NotMounted { cause: io::Error },
    #[error(
        "no permission to read {}: tracepoints need root, CAP_DAC_READ_SEARCH, or \
         `mount -o remount,mode=755,gid=GROUP` on tracefs", path.display()
    )]
    Permission { path: PathBuf },
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("this kernel has no tracepoint {0}")]
    UnknownName(String),
    #[error("this kernel has no tracepoint with id {0}")]
    UnknownId(u64),
    #[error("bad pattern '{pattern}': {reason}")]
    Pattern { pattern: String, reason: &'static str },
    /// `offset` counts from the start of the tracing data.
    #[error("damaged tracing data at its byte {offset}: expected {expected}")]
    Damaged { offset: usize, expected: &'static str },
    #[error("bad format for a tracepoint of {system:?}, line {line}: expected {expected}")]
    Format { system: String, line: usize, expected: &'static str },
}
