//! Times and identities.

use std::fmt;

/// A time or a duration in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub u64);

impl Nanos {
    /// Nanoseconds in a second.
    pub const PER_SECOND: u64 = 1_000_000_000;
    /// Where summed off-CPU samples begin. Later times are not moments of the recording.
    pub const SUMMED: Self = Self(0xffff_ffff_0000_0000);

    /// The time from `earlier` to this one, or zero.
    pub fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }

    /// Whole seconds, and the nanoseconds left over.
    pub fn split(self) -> (u64, u64) {
        (self.0 / Self::PER_SECOND, self.0 % Self::PER_SECOND)
    }
}

/// A process id. It is -1 for the kernel, and where none was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid(pub i32);

/// A thread id. It is -1 where none was recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid(pub i32);

/// A thread and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct Task {
    pub pid: Pid,
    pub tid: Tid,
}

impl Task {
    /// No task, or none recorded.
    pub const NONE: Self = Self::new(-1, -1);

    /// The thread `tid` of the process `pid`.
    pub const fn new(pid: i32, tid: i32) -> Self {
        Self { pid: Pid(pid), tid: Tid(tid) }
    }

    /// Whether this is its process's first thread.
    pub fn is_leader(self) -> bool {
        self.pid.0 == self.tid.0
    }
}

impl Default for Task {
    fn default() -> Self {
        Self::NONE
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Display for Tid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
