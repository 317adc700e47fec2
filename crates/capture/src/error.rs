//! Why a recording failed.

use std::io;

use crate::{OpenError, SourceError};

/// Why a recording could not start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum RecordError {
    #[error("cannot record '{event}': {reason}")]
    Event { event: String, reason: String },
    #[error("{asked} Hz is over kernel.perf_event_max_sample_rate, which is {limit}")]
    Frequency { asked: u64, limit: u64 },
    #[error("off-CPU time is measured by the monotonic clock, so no other can be chosen")]
    Clock,
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(
        "{rings} rings of {kilobytes}K are over the locked-memory limit: use a smaller -m, or raise `ulimit -l`"
    )]
    LockLimit { rings: usize, kilobytes: usize },
    #[error("cannot map a ring of {kilobytes}K: {cause}")]
    Ring { kilobytes: usize, cause: io::Error },
    #[error(transparent)]
    Tracing(#[from] dwell_tracepoint::Error),
    #[error(transparent)]
    Workload(#[from] dwell_sys::SpawnError),
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("cannot write the recording: {0}")]
    Sink(io::Error),
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl RecordError {
    pub(crate) fn system(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }
}
