//! Getting a thread onto a CPU as soon as it wakes.

use std::io;
use std::time::Duration;

/// The kernel's `sched_attr`, in its first version.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
}

/// Whether the calling thread has a real-time priority, as `chrt` gives.
pub fn is_real_time() -> bool {
    // SAFETY: The call takes no memory.
    let policy = unsafe { libc::sched_getscheduler(0) };
    matches!(policy & !libc::SCHED_RESET_ON_FORK, libc::SCHED_FIFO | libc::SCHED_RR)
}

/// Gives the calling thread the lowest real-time priority, which is above every ordinary thread's.
pub fn become_real_time() -> io::Result<()> {
    set(Attributes { policy: libc::SCHED_FIFO as u32, priority: 1, ..Attributes::default() })
}

/// Has the calling thread run in the shortest of turns, for which it need not wait until a longer one ends, and
/// with more weight if it may. Linux ignores the turn's length before 6.12.
pub fn become_prompt() -> io::Result<()> {
    const URGENT: i32 = -10;
    const TURN: Duration = Duration::from_micros(100);
    let with_nice = |nice| set(Attributes { nice, runtime: TURN.as_nanos() as u64, ..Attributes::default() });
    let nice = rustix::process::getpriority_process(None)?;
    with_nice(nice.min(URGENT)).or_else(|_| with_nice(nice))
}

fn set(attributes: Attributes) -> io::Result<()> {
    let attributes = Attributes { size: size_of::<Attributes>() as u32, ..attributes };
    // SAFETY: The kernel only reads the structure, which is as long as its `size` says.
    match unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
