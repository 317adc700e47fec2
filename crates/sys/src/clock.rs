//! The clocks that records can be stamped with.

use rustix::time::{ClockId, Timespec};

/// A clock, numbered as in clock_gettime(2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The wall clock.
    Realtime = 0,
    /// Time since boot, less suspension. BPF programs read this one.
    Monotonic = 1,
    /// The monotonic clock without NTP's corrections.
    MonotonicRaw = 4,
    /// Time since boot, with suspension.
    Boottime = 7,
}

impl Clock {
    /// Every clock, with its name less the `CLOCK_` prefix.
    pub const NAMED: [(&str, Self); 4] = [
        ("realtime", Self::Realtime),
        ("monotonic", Self::Monotonic),
        ("monotonic_raw", Self::MonotonicRaw),
        ("boottime", Self::Boottime),
    ];

    /// The time in nanoseconds.
    pub fn now(self) -> u64 {
        nanoseconds(rustix::time::clock_gettime(self.id()))
    }

    /// The length of a tick in nanoseconds.
    pub fn resolution(self) -> u64 {
        nanoseconds(rustix::time::clock_getres(self.id()))
    }

    fn id(self) -> ClockId {
        match self {
            Self::Realtime => ClockId::Realtime,
            Self::Monotonic => ClockId::Monotonic,
            Self::MonotonicRaw => ClockId::MonotonicRaw,
            Self::Boottime => ClockId::Boottime,
        }
    }
}

fn nanoseconds(time: Timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The CPU's time-stamp counter, on x86-64.
pub fn time_stamp_counter() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: Every x86-64 CPU has the instruction, and it touches no memory.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}
