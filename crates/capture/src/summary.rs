//! System calls summed up in the kernel, so that nothing is sent while the target runs.

use std::time::Duration;

use dwell_format::{Nanos, Task};
use dwell_sys::Clock;
use dwell_sys::bpf::{self, Object};
use dwell_tracepoint::syscalls::Abi;

use crate::Watch;
use crate::call_programs::{self, Error};

const OBJECT: &[u8] = include_bytes!("../bpf/summary.bpf.o");
/// The most cells. Each takes about 150 bytes of the kernel's memory once it is used.
const CELLS: u32 = 1 << 20;
const IS_NARROW: u64 = 1 << 15;

/// The calls of one thread that have one number, one errno and about one duration.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Cell {
    pub task: Task,
    /// The thread's name at the first of the calls.
    pub comm: Vec<u8>,
    pub abi: Abi,
    pub number: i64,
    /// Zero for calls that succeeded.
    pub errno: u16,
    pub calls: u64,
    pub total: Nanos,
    pub shortest: Nanos,
    pub longest: Nanos,
    /// The sum of the durations' squares.
    pub squares: u128,
}

/// What was summed.
#[derive(Debug)]
pub struct Sums {
    /// In the order that they were first used.
    pub cells: Vec<Cell>,
    /// How many calls found no room.
    pub lost: u64,
}

/// The programs, attached and summing.
pub struct Summing(Object);

impl Summing {
    /// Sums the calls that begin after `delay`, and take at least `least`.
    pub fn attach(watch: Watch<'_>, delay: Option<Duration>, least: Nanos) -> Result<Self, Error> {
        let after = |delay: Duration| Clock::Monotonic.now().saturating_add(delay.as_nanos() as u64);
        let times = [least.0, delay.map_or(0, after)].map(u64::to_ne_bytes).concat();
        let target = [watch.target.bpf_scope().0 as u32, watch.inherit.into()].map(u32::to_ne_bytes).concat();
        let mut object =
            call_programs::attach(OBJECT, &[times, target].concat(), ("cells", CELLS), watch.target)?;
        object.prepare_iterator("end", "task")?;
        Ok(Self(object))
    }

    /// Stops, and reads the sums.
    pub fn finish(mut self) -> Result<Sums, bpf::Error> {
        self.0.iterate("end")?;
        let mut entries = self.0.entries::<2, 9>("cells")?;
        entries.retain(|(_, [calls, ..])| *calls > 0);
        entries.sort_by_key(|&(_, [.., made_at, _, _])| made_at);
        let [lost] = self.0.element("losses", 0)?;
        Ok(Sums { cells: entries.into_iter().map(cell).collect(), lost })
    }
}

/// From `struct key` and `struct cell`, as little-endian words.
fn cell(([task, call], value): ([u64; 2], [u64; 9])) -> Cell {
    let [calls, total, shortest, longest, squares_low, squares_high, _, comm @ ..] = value;
    let errno_and_width = call >> 48;
    Cell {
        task: Task::new(task as i32, (task >> 32) as i32),
        comm: comm.into_iter().flat_map(u64::to_le_bytes).take_while(|&byte| byte != 0).collect(),
        abi: if errno_and_width & IS_NARROW == 0 { Abi::X86_64 } else { Abi::I386 },
        number: (call as i32).into(),
        errno: (errno_and_width & !IS_NARROW) as u16,
        calls,
        total: Nanos(total),
        shortest: Nanos(shortest),
        longest: Nanos(longest),
        squares: u128::from(squares_high) << 64 | u128::from(squares_low),
    }
}
