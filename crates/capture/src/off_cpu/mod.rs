//! Off-CPU capture: how long each thread waited, and under which stacks.
//!
//! BPF programs keep a clock for each thread and send the stacks of its waits. The stacks are
//! unwound here, and a ledger decides which waits are written at once and which are summed.
//! Without BPF, switch records and /proc give the same messages.

mod call;
mod chains;
mod glimpse;
mod ledger;
mod message;
mod notes;
mod pace;
mod poller;
mod probe;
mod samples;
mod source;
mod threshold;
mod wire;

use std::str::FromStr;
use std::sync::Arc;

use dwell_sys::bpf;
pub use source::OffCpu;
pub use threshold::{Threshold, ThresholdError};

use crate::Cgroup;

/// When a waiting thread's user stack is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapturePath {
    /// As it resumes, and only if the wait is to be kept. Needs the `sched_exit_tp` tracepoint.
    Resume,
    /// Each time it leaves the CPU.
    SwitchOut,
    /// When a look through /proc finds it waiting. This alone needs no BPF.
    Proc,
}

impl FromStr for CapturePath {
    type Err = Error;

    /// Parses `resume`, `switch-out` or `proc`.
    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "resume" => Ok(Self::Resume),
            "switch-out" => Ok(Self::SwitchOut),
            "proc" => Ok(Self::Proc),
            _ => Err(Error::UnknownPath(text.into())),
        }
    }
}

/// How to capture.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which waits are written one by one.
    pub threshold: Threshold,
    /// `None` takes the cheapest that the kernel has.
    pub path: Option<CapturePath>,
    /// Whether samples tell which CPU the thread left.
    pub records_cpu: bool,
    /// Whether to add the [`dwell_format::wait_notes`], which tell what each wait was for and who ended it.
    pub explains: bool,
    /// If there are any, only waits that begin in one of these control groups or below count.
    pub cgroups: Vec<Arc<Cgroup>>,
}

/// Why off-CPU time cannot be captured.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("off-CPU capture: {0}")]
    Bpf(bpf::Error),
    #[error("{0:?} is not an off-CPU capture path: use resume, switch-out or proc")]
    UnknownPath(String),
    #[error("off-CPU capture works only on x86-64")]
    Architecture,
    #[error("off-CPU capture needs Linux 5.18 or later")]
    OldKernel,
    #[error("off-CPU capture at resume needs the sched_exit_tp tracepoint, which this kernel lacks")]
    NoResumeTracepoint,
    #[error("off-CPU capture cannot watch CPU {0}: the limit is {limit}", limit = wire::MAX_CPUS - 1)]
    Cpu(u32),
    #[error("off-CPU capture can watch at most {limit} control groups", limit = wire::MAX_CGROUPS)]
    Cgroups,
    #[error("off-CPU capture through /proc follows a command, -p or -t, and takes no -a or -C")]
    WholeCpus,
    #[error("off-CPU capture: cannot make a timer: {0}")]
    Timer(std::io::Error),
    #[error("off-CPU capture: a BPF program sent a malformed message")]
    Malformed,
}

impl From<bpf::Error> for Error {
    fn from(error: bpf::Error) -> Self {
        Self::Bpf(error)
    }
}
