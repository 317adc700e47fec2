//! What `why` finds.

use dwell_format::{Nanos, Task};

use super::{Kind, Stack};

/// All that a recording tells of where its time went.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The command's life, or else the whole recording.
    pub wall: Nanos,
    /// Whose delays the ranking goes by.
    pub basis: Basis,
    /// In the order of their starts.
    pub threads: Vec<Thread>,
    /// Those that caused the most delay come first.
    pub roles: Vec<Role>,
    /// The most harmful come first, and the idle last.
    pub waits: Vec<Waits>,
    /// `None` if every thread only waited for work, or the recording [lacks returns](Quality::lacks_returns).
    pub bottleneck: Option<Bottleneck>,
    /// In each, a thread waits for the next, and the last for the first.
    pub deadlocks: Vec<Vec<Stuck>>,
    /// Other threads that spent most of their time in one wait for a lock, which they never got.
    pub stuck: Vec<Stuck>,
    /// How far all this can be trusted.
    pub quality: Quality,
}

/// Whose delays count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Those on the critical path to the command's exit.
    Path,
    /// Those of all threads, but for their waits for work.
    Everyone,
    /// The same, because the critical path is only this thread's sleeping while others work.
    Stopwatch(Who),
}

/// A thread and its name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Who {
    pub task: Task,
    pub comm: Vec<u8>,
}

/// Observed time and its parts, which add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Times {
    pub observed: Nanos,
    pub running: Nanos,
    /// Waiting for a CPU. If that was not measured, it is in `blocked`.
    pub runnable: Option<Nanos>,
    pub blocked: Nanos,
    /// What the recording doesn't tell.
    pub unknown: Nanos,
}

/// One thread's account.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Thread {
    pub who: Who,
    /// Its index in [`Answer::roles`].
    pub role: usize,
    pub times: Times,
}

/// Threads that do the same work.
#[derive(Clone, Debug)]
pub struct Role {
    /// Their name, and if other threads have it too, a function that tells them apart.
    pub name: Vec<u8>,
    /// How many they are.
    pub threads: usize,
    /// The sums of their accounts.
    pub times: Times,
    /// Whether they did next to nothing but wait for work.
    pub is_idle: bool,
    /// The delay that they caused.
    pub delay: Nanos,
    /// Where they ran, the hottest first. Empty if they have no samples.
    pub functions: Vec<(Vec<u8>, Nanos)>,
}

/// The waits of one role at one call site, for one object.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Waits {
    /// An index in [`Answer::roles`].
    pub role: usize,
    /// The thread that has the most of their time.
    pub who: Who,
    pub kind: Kind,
    /// Whether their futex is no lock, but a condition variable or the like.
    pub is_for_signal: bool,
    /// The system call, if it is known.
    pub call: Vec<u8>,
    /// A path, a network address, or a lock's symbol or address. Empty if there is none.
    pub object: Vec<u8>,
    /// Above 1 if the site has too many objects to list. `object` is then the one with the most time.
    pub objects: usize,
    pub stack: Stack,
    pub time: Nanos,
    /// An estimate, where short waits were sampled.
    pub count: u64,
    pub median: Nanos,
    pub longest: Nanos,
    /// The delay that ends here, and not with some other thread.
    pub delay: Nanos,
    pub is_idle: bool,
    /// The thread that ended most of their time, and from where.
    pub waker: Option<Waker>,
}

/// A thread that ends waits.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Waker {
    pub who: Who,
    /// An index in [`Answer::roles`], if it was recorded too.
    pub role: Option<usize>,
    pub stack: Stack,
}

/// What set the pace.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Bottleneck {
    pub who: Who,
    /// An index in [`Answer::roles`].
    pub role: usize,
    pub activity: Activity,
    pub stack: Stack,
    /// The delay that the role caused by this activity, at all its sites.
    pub delay: Nanos,
    /// That delay's part of all, from 0 to 1.
    pub share: f64,
}

/// What a thread can be doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Running.
    Running,
    /// Waiting for a CPU.
    Runnable,
    /// Blocked, most of all in the first of [`Answer::waits`].
    Blocked,
}

/// A thread in a wait that did not end.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Stuck {
    pub who: Who,
    /// A lock, or a thread to be joined.
    pub kind: Kind,
    pub object: Vec<u8>,
    pub stack: Stack,
    pub holder: Option<Who>,
    /// How long it was seen to wait.
    pub time: Nanos,
}

/// How waits were recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// By dwell's BPF programs.
    #[default]
    Bpf,
    /// By dwell, from switch records and /proc.
    Proc,
    /// As switch records or scheduler tracepoints, perhaps by perf.
    Switches,
}

/// What the recording lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Quality {
    pub method: Method,
    /// Whether it tells when threads left their CPUs, but not when they came back.
    pub lacks_returns: bool,
    pub has_wakers: bool,
    pub has_stacks: bool,
    /// Whether it tells where threads ran.
    pub has_samples: bool,
    /// Whether it does so only for user space.
    pub lacks_kernel: bool,
    /// Records that a ring had no room for.
    pub lost: u64,
    /// Waits whose stacks, or which themselves, the recorder had no room for.
    pub lost_waits: u64,
    pub lost_threads: u64,
    pub throttled: u64,
    /// Waits whose stacks lack their outer callers.
    pub cut: u64,
    /// The binaries that leave many of their frames without names.
    pub unnamed: Vec<Vec<u8>>,
    /// The most time that one sample of short waits stands for. Zero if every wait was kept.
    pub sampling: Nanos,
}
