//! A process's descendants, and the CPU time that they use.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, PidfdFlags, pidfd_open, pidfd_send_signal};

use crate::{Exit, Readiness, Signal, procfs, wait_for_input};

/// While this exists, descendants that lose their parent become our children, and not init's.
#[derive(Debug)]
pub struct Adoption(());

impl Adoption {
    /// Starts adopting. Those adopted must be passed to [`reap`].
    pub fn begin() -> io::Result<Self> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self(()))
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        let _ = rustix::process::set_child_subreaper(None);
    }
}

/// Processes that are held by descriptors, so that no other can be taken for one once it has gone.
#[derive(Debug, Default)]
pub(crate) struct Descendants(Vec<(u32, OwnedFd)>);

impl Descendants {
    pub fn add_those_of(&mut self, ancestor: u32) {
        let hold = |pid: u32| {
            Some((pid, pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?))
        };
        let new = with_descendants(ancestor)
            .into_iter()
            .skip(1)
            .filter(|pid| self.0.iter().all(|held| held.0 != *pid));
        self.0.extend(Vec::from_iter(new.filter_map(hold)));
    }

    /// Sends `SIGTERM` to those that are left and to their new descendants, and after `grace` `SIGKILL`.
    pub fn end(mut self, grace: Duration) {
        let is_gone = |process: &OwnedFd, wait| {
            wait_for_input(&[process.as_fd()], wait).is_ok_and(|it| it != [Readiness::Idle])
        };
        self.0.retain(|(_, process)| !is_gone(process, Duration::ZERO));
        Vec::from_iter(self.0.iter().map(|held| held.0)).into_iter().for_each(|pid| self.add_those_of(pid));
        // Only one that has gone or has changed its user can refuse.
        self.0.retain(|(_, process)| pidfd_send_signal(process, Signal::TERM).is_ok());
        let asked = Instant::now();
        for (_, process) in
            self.0.iter().filter(|(_, process)| !is_gone(process, grace.saturating_sub(asked.elapsed())))
        {
            let _ = pidfd_send_signal(process, Signal::KILL);
        }
    }
}

/// Reaps one of our children if it has ended.
pub fn reap(pid: u32) -> Option<Exit> {
    crate::workload::reap(pid.try_into().ok()?, libc::WNOHANG).ok()?
}

/// The children of all of a process's threads. None if it is gone.
pub fn children(pid: u32) -> Vec<u32> {
    if !fs::exists("/proc/thread-self/children").unwrap_or(false) {
        // Without CONFIG_PROC_CHILDREN every process has to be asked for its parent.
        let mut all = procfs::processes().unwrap_or_default();
        all.retain(|&child| procfs::Stat::of_process(child).is_ok_and(|stat| stat.parent == pid));
        return all;
    }
    let threads = procfs::threads(pid).unwrap_or_default();
    threads.into_iter().flat_map(|tid| numbers(&format!("/proc/{pid}/task/{tid}/children"))).collect()
}

/// A process and all that descend from it, parents first.
pub fn with_descendants(pid: u32) -> Vec<u32> {
    let (mut all, mut visited) = (vec![pid], 0);
    while let Some(&parent) = all.get(visited) {
        all.extend(children(parent));
        visited += 1;
    }
    all
}

/// The nanoseconds for which a process's threads have run, those that have exited included.
pub fn process_run_time(pid: u32) -> Option<u64> {
    let (pid, mut clock) = (pid.try_into().ok()?, 0);
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: Each call writes only to the value that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The nanoseconds for which a thread has run, and for which it has waited for a CPU.
pub fn thread_run_and_queue_times(tid: u32) -> Option<(u64, u64)> {
    numbers(&format!("/proc/{tid}/task/{tid}/schedstat")).first_chunk().map(|&[run, queue]| (run, queue))
}

fn numbers<T: std::str::FromStr>(path: &str) -> Vec<T> {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.split_whitespace().map_while(|word| word.parse().ok()).collect()
}
