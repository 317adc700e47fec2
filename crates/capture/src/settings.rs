//! How to sample.

use std::str::FromStr;
use std::sync::Arc;

use dwell_format::{AttrFlags, BranchSampleType, SampleType};
use dwell_sys::Clock;

use crate::{Cgroup, Drainer, RegisterSet};

/// The options that apply to every event of a recording. An event's own terms come first.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// How often to sample. The default is 4000 Hz, and every hit of a tracepoint or breakpoint.
    pub rate: Option<Rate>,
    /// Whether a frequency over the kernel's limit is an error, rather than lowered.
    pub strict_frequency: bool,
    /// Whether the events only count.
    pub no_samples: bool,
    /// The only level to sample at.
    pub level: Option<Level>,
    /// How to find each sample's callers.
    pub call_graph: Option<CallGraph>,
    /// The only level whose callers are kept.
    pub chain_level: Option<Level>,
    /// Which of the last branches each sample has.
    pub branches: BranchSampleType,
    /// The user-space registers in each sample. A stack copy brings them all.
    pub user_registers: RegisterSet,
    /// The registers in each sample as they were when it was taken, perhaps in the kernel.
    pub interrupt_registers: RegisterSet,
    /// Whether each thread that inherited an event reports its count as it exits.
    pub thread_counts: bool,
    /// Whether counts come with how long their event was enabled and running.
    pub running_time: bool,
    /// Fields that samples have beyond those they need.
    pub extra_fields: SampleType,
    /// Fields that samples go without.
    pub omitted_fields: SampleType,
    /// The clock for times. The default is the scheduler's.
    pub clock: Option<Clock>,
    /// Whether the target's new threads and processes are left out.
    pub no_inherit: bool,
    /// Whether the events wait for [`crate::Recorder::set_enabled`]. Threads and mappings are followed
    /// meanwhile.
    pub start_disabled: bool,
    /// The flags for further records, such as `CONTEXT_SWITCH` and `NAMESPACES`.
    pub extra_records: AttrFlags,
    /// The flags for records to go without, such as `BPF_EVENT`.
    pub omitted_records: AttrFlags,
    /// Whether each sample is passed on at once, rather than with the next round.
    pub no_buffering: bool,
    /// Whether samples may come by the million in a second, as system calls do. Rings are larger then.
    pub expects_floods: bool,
    /// Whether samples of the recording process are dropped, whichever of its threads they are of.
    pub omits_self: bool,
    /// Whether each round is in the order of time, and wholly before the next.
    pub in_order: bool,
    /// The pages in each ring, a power of two. The default is the most that is useful and allowed.
    pub ring_pages: Option<usize>,
    /// Whether rings keep only their latest samples, which are read when a file ends.
    pub overwrite: bool,
    /// The threads that empty the rings. The default is one.
    pub drainers: Vec<Drainer>,
    /// The control group of each event in turn. Those past the end have none.
    pub cgroups: Vec<Option<Arc<Cgroup>>>,
    /// What is read from /proc about all that came before the recording.
    pub synthesis: Synthesis,
    /// Whether events may be turned on and off later.
    pub is_controlled: bool,
    /// Whether the recording may be [cut](crate::Recorder::cut) into several.
    pub is_split: bool,
    /// Whether mapped files are held open. They always are if stacks are unwound while recording.
    pub holds_files: bool,
}

/// Which records are made up for what already exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Synthesis {
    pub threads: bool,
    pub mappings: bool,
    pub cgroups: bool,
}

impl Default for Synthesis {
    fn default() -> Self {
        Self { threads: true, mappings: true, cgroups: true }
    }
}

/// A privilege level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    User,
    Kernel,
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// This many times in each second that it runs.
    Frequency(u64),
    /// Once in this many counts.
    Period(u64),
}

/// How a sample's callers in user space are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// The kernel follows frame pointers, for this many frames, or with 0 up to its limit.
    FramePointers(u16),
    /// This many bytes of stack are stored, to be unwound when the recording is read.
    Dwarf(u32),
    /// This many bytes of stack are unwound at once, and only the chain is stored.
    Unwind(u32),
}

/// A call-graph mode that makes no sense.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum CallGraphError {
    #[error("'{0}' is not a call-graph mode: use fp, dwarf or unwind")]
    Mode(String),
    #[error("lbr call graphs are not supported: use fp, dwarf or unwind")]
    LastBranches,
    #[error("'{0}' is not a stack size from 1 to {max} bytes", max = CallGraph::MAX_STACK)]
    Size(String),
    #[error("'{0}' is not a number of frames from 1 to 65535")]
    Frames(String),
}

impl CallGraph {
    /// `dwarf` without a size.
    pub const DWARF: Self = Self::Dwarf(8192);
    /// `unwind` without a size. The copy is not stored, so a larger one costs no disk.
    pub const UNWIND: Self = Self::Unwind(16384);
    /// The most stack that fits in a record.
    pub const MAX_STACK: u32 = 65528;

    /// The same mode with another size of stack copy.
    pub fn with_stack(self, bytes: u64) -> Result<Self, CallGraphError> {
        if !(1..=Self::MAX_STACK.into()).contains(&bytes) {
            return Err(CallGraphError::Size(bytes.to_string()));
        }
        let bytes = (bytes as u32).next_multiple_of(8);
        Ok(match self {
            Self::FramePointers(_) => self,
            Self::Dwarf(_) => Self::Dwarf(bytes),
            Self::Unwind(_) => Self::Unwind(bytes),
        })
    }
}

impl FromStr for CallGraph {
    type Err = CallGraphError;

    /// Parses `fp[,FRAMES]`, `dwarf[,BYTES]` or `unwind[,BYTES]`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mode, size) = text.split_once(',').map_or((text, None), |(mode, size)| (mode, Some(size)));
        let mode = match mode {
            "fp" => Self::FramePointers(0),
            "dwarf" => Self::DWARF,
            "unwind" => Self::UNWIND,
            "lbr" => return Err(CallGraphError::LastBranches),
            _ => return Err(CallGraphError::Mode(mode.to_owned())),
        };
        match (mode, size) {
            (_, None) => Ok(mode),
            (Self::FramePointers(_), Some(frames)) => match frames.parse() {
                Ok(frames @ 1..) => Ok(Self::FramePointers(frames)),
                _ => Err(CallGraphError::Frames(frames.to_owned())),
            },
            (_, Some(size)) => {
                mode.with_stack(size.parse().map_err(|_| CallGraphError::Size(size.to_owned()))?)
            }
        }
    }
}
