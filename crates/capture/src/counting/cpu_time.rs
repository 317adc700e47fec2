//! User and system time, as the kernel accounts for it.

use std::ops::{Add, Sub};
use std::path::Path;
use std::{fs, io};

use dwell_sys::{Exit, family, procfs};

/// Nanoseconds on a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct CpuTime {
    pub user: u64,
    pub system: u64,
}

impl CpuTime {
    pub fn from_ticks(user: u64, system: u64) -> Self {
        let tick = 1_000_000_000 / procfs::clock_ticks_per_second();
        Self { user: user * tick, system: system * tick }
    }

    pub fn of_exit(exit: &Exit) -> Self {
        Self { user: exit.user_time.as_nanos() as u64, system: exit.system_time.as_nanos() as u64 }
    }

    /// A thread's own time, and when it started.
    pub fn of_thread(tid: u32) -> Option<(Self, u64)> {
        let stat = procfs::Stat::of_thread(tid).ok()?;
        let total = family::thread_run_and_queue_times(tid).map(|(run, _)| run);
        Some((Self::from_ticks(stat.user_ticks, stat.system_ticks).refined(total), stat.start_ticks))
    }

    /// The time of each CPU that is online, by number.
    pub fn of_cpus() -> io::Result<Vec<(u32, Self)>> {
        Ok(fs::read_to_string("/proc/stat")?.lines().filter_map(Self::of_cpu_line).collect())
    }

    fn of_cpu_line(line: &str) -> Option<(u32, Self)> {
        let (cpu, fields) = line.strip_prefix("cpu")?.split_once(' ')?;
        let fields: Vec<u64> = fields.split_whitespace().map_while(|field| field.parse().ok()).collect();
        let &[user, nice, system, _idle, _io_wait, interrupts, soft_interrupts] = fields.first_chunk()?;
        Some((cpu.parse().ok()?, Self::from_ticks(user + nice, system + interrupts + soft_interrupts)))
    }

    /// The time of a version 2 cgroup.
    pub fn of_cgroup(directory: &Path) -> Option<Self> {
        let text = fs::read_to_string(directory.join("cpu.stat")).ok()?;
        let field = |key| text.lines().find_map(|line| line.strip_prefix(key)?.parse::<u64>().ok());
        Some(Self { user: field("user_usec ")? * 1000, system: field("system_usec ")? * 1000 })
    }

    pub fn total(self) -> u64 {
        self.user + self.system
    }

    /// Shares out what rounding down to ticks cut off the exact `total`. Over many threads that is much.
    pub fn refined(self, total: Option<u64>) -> Self {
        let rest = total.unwrap_or(0).saturating_sub(self.total());
        let system = (u128::from(rest) * u128::from(self.system) / u128::from(self.total().max(1))) as u64;
        self + Self { user: rest - system, system }
    }

    /// The reading nearest to `now` in which neither part has gone back. The kernel knows the total
    /// exactly and only estimates the parts, so the total is kept.
    pub fn advanced_to(self, now: Self) -> Self {
        let total = now.total().max(self.total());
        let system = now.system.clamp(self.system, total - self.user);
        Self { user: total - system, system }
    }
}

impl Add for CpuTime {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { user: self.user + other.user, system: self.system + other.system }
    }
}

impl Sub for CpuTime {
    type Output = Self;

    /// Keeps the difference of the totals, even if one part has gone back.
    fn sub(self, earlier: Self) -> Self {
        let now = earlier.advanced_to(self);
        Self { user: now.user - earlier.user, system: now.system - earlier.system }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_cpu_is_known_by_its_number() {
        assert_eq!(
            CpuTime::of_cpu_line("cpu7 1 2 4 8 16 32 64 128 0 0"),
            Some((7, CpuTime::from_ticks(3, 100)))
        );
        assert_eq!(CpuTime::of_cpu_line("cpu  1 2 4 8 16 32 64 128 0 0"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_part_goes_back_and_the_total_is_kept(readings in prop::collection::vec((0..99u64, 0..99u64), 1..20)) {
            let (mut shown, mut most) = (CpuTime::default(), 0);
            for (user, system) in readings {
                let next = shown.advanced_to(CpuTime { user, system });
                most = most.max(user + system);
                prop_assert!(next.user >= shown.user && next.system >= shown.system);
                prop_assert_eq!(next.total(), most);
                shown = next;
            }
        }
    }
}
