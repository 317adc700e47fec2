//! What is learnt of waits, whether through BPF or through /proc.

use dwell_format::wait_notes::{Account, Wait};
use dwell_format::{Nanos, Task};
use dwell_symbols::unwind::Registers;

use super::call::Waiting;
use super::ledger::Entry;

/// A thread's user registers and the top of its stack.
#[derive(Clone, Debug)]
pub struct UserState {
    pub registers: Registers,
    /// From the stack pointer up. Pages that were not in memory read as zeros.
    pub stack: Vec<u8>,
}

/// What a message is about.
#[derive(Debug)]
pub enum Detail {
    /// The entry's wait. Its sites and holder are yet to be filled in.
    Wait(Wait),
    /// No wait, only the clock.
    Totals { account: Account, is_last: bool },
    /// No thread's: what follows is to be left out, or no longer is.
    Pause(bool),
    /// The call in which the wait that begins at the entry's clock is made.
    Call(Box<Waiting>),
    /// The message's thread and stack are those that end the wait that begins at the entry's clock.
    Waker,
}

#[derive(Debug)]
pub struct Message {
    pub entry: Entry,
    pub time: Nanos,
    pub task: Task,
    pub cpu: u32,
    pub detail: Detail,
    /// Innermost first.
    pub kernel_frames: Vec<u64>,
    pub user: Option<Box<UserState>>,
}

impl Message {
    /// One without stacks.
    pub fn new(entry: Entry, time: Nanos, task: Task, cpu: u32, detail: Detail) -> Self {
        Self { entry, time, task, cpu, detail, kernel_frames: Vec::new(), user: None }
    }
}

/// What the kernel had no room for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Waits that came without their stacks.
    pub stacks: u64,
    /// Waits known only as part of their thread's total.
    pub waits: u64,
    /// Time whose thread is unknown, in nanoseconds.
    pub stray_time: u64,
    /// Threads that were not traced.
    pub threads: u64,
}
