//! Which threads and CPUs to watch.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;

use dwell_sys::{Scope, cpus, procfs};

/// The threads to watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tasks {
    /// Every thread.
    All,
    /// Every thread of these running processes.
    Processes(Vec<u32>),
    /// These running threads.
    Threads(Vec<u32>),
    /// A [`dwell_sys::Workload`] that is still held. It is watched from its exec on.
    Held(u32),
}

/// `enum scope` of `bpf/targets.h`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BpfScope {
    Everything,
    Processes,
    Threads,
    Command,
}

/// One thread and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

/// Why a target cannot be watched.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TargetError {
    #[error("no process {0} is running")]
    NoProcess(u32),
    #[error("no thread {0} is running")]
    NoThread(u32),
    #[error("CPU {0} is not online")]
    OfflineCpu(u32),
    #[error("cannot list the CPUs: {0}")]
    Cpus(io::Error),
}

/// Threads on CPUs, checked to exist.
#[derive(Clone, Debug)]
pub struct Target {
    tasks: Tasks,
    threads: Vec<Thread>,
    cpus: Vec<u32>,
    online: Vec<u32>,
    /// Those of `threads` that get counters, if not all can.
    sampled: Option<Vec<Thread>>,
    is_per_thread: bool,
    user: Option<u32>,
}

impl Target {
    /// Watches `tasks` while they run on `cpus`, or on any CPU.
    pub fn new(tasks: Tasks, cpus: Option<Vec<u32>>) -> Result<Self, TargetError> {
        let online = cpus::online().map_err(TargetError::Cpus)?;
        let cpus = cpus.unwrap_or_else(|| online.clone());
        if let Some(&cpu) = cpus.iter().find(|cpu| !online.contains(cpu)) {
            return Err(TargetError::OfflineCpu(cpu));
        }
        let mut threads = BTreeSet::new();
        let tasks = match tasks {
            Tasks::All => Tasks::All,
            Tasks::Held(pid) => {
                threads.insert(Thread { pid, tid: pid });
                Tasks::Held(pid)
            }
            Tasks::Threads(tids) => {
                for &tid in &tids {
                    let pid = procfs::process_of(tid).ok().filter(|_| is_running(tid));
                    threads.insert(Thread { pid: pid.ok_or(TargetError::NoThread(tid))?, tid });
                }
                Tasks::Threads(threads.iter().map(|thread| thread.tid).collect())
            }
            Tasks::Processes(ids) => {
                let mut pids = BTreeSet::new();
                for id in ids {
                    let pid = procfs::process_of(id).map_err(|_| TargetError::NoProcess(id))?;
                    let mut tids = procfs::threads(pid).unwrap_or_default();
                    tids.retain(|&tid| is_running(tid));
                    if tids.is_empty() {
                        return Err(TargetError::NoProcess(id));
                    }
                    threads.extend(tids.into_iter().map(|tid| Thread { pid, tid }));
                    pids.insert(pid);
                }
                Tasks::Processes(pids.into_iter().collect())
            }
        };
        Ok(Self {
            tasks,
            threads: threads.into_iter().collect(),
            cpus,
            online,
            sampled: None,
            is_per_thread: false,
            user: None,
        })
    }

    /// With one counter and one ring for each thread, wherever it runs. That is only for threads that are listed.
    pub fn per_thread(self) -> Self {
        Self { is_per_thread: !self.is_system_wide() && !self.omits_cpus(), ..self }
    }

    /// Of all threads, only those of one user.
    pub fn of_user(self, user: u32) -> Self {
        Self { user: Some(user), ..self }
    }

    /// The only user whose threads are watched.
    pub fn user(&self) -> Option<u32> {
        self.user
    }

    /// Gives counters only to the `count` threads that run now or have run the most.
    pub(crate) fn narrow_to(&mut self, count: usize) {
        let mut threads = self.threads.clone();
        let activity = |stat: procfs::Stat| (stat.state == b'R', stat.user_ticks + stat.system_ticks);
        threads.sort_by_cached_key(|thread| Reverse(procfs::Stat::of_thread(thread.tid).map(activity).ok()));
        threads.truncate(count);
        self.sampled = Some(threads);
    }

    /// What was asked for, without repeats.
    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    /// The threads that were running when the target was made, by process. None for [`Tasks::All`].
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// The CPUs to watch.
    pub fn cpus(&self) -> &[u32] {
        &self.cpus
    }

    /// Every CPU that is online.
    pub fn online_cpus(&self) -> &[u32] {
        &self.online
    }

    /// Whether some online CPU is not watched.
    pub fn omits_cpus(&self) -> bool {
        self.online.iter().any(|cpu| !self.cpus.contains(cpu))
    }

    /// Whether every thread is watched.
    pub fn is_system_wide(&self) -> bool {
        self.tasks == Tasks::All
    }

    /// Whether watching begins when the target execs.
    pub fn waits_for_exec(&self) -> bool {
        matches!(self.tasks, Tasks::Held(_))
    }

    /// Whether the running processes or threads that were named have all exited.
    pub fn is_gone(&self) -> bool {
        let has_thread = |&pid: &u32| {
            is_running(pid) || procfs::threads(pid).unwrap_or_default().into_iter().any(is_running)
        };
        match &self.tasks {
            Tasks::Processes(pids) => !pids.iter().any(has_thread),
            Tasks::Threads(tids) => !tids.iter().copied().any(is_running),
            Tasks::All | Tasks::Held(_) => false,
        }
    }

    /// How BPF programs are told of the tasks, and the ids for their `targets` map.
    pub(crate) fn bpf_scope(&self) -> (BpfScope, &[u32]) {
        match &self.tasks {
            Tasks::All => (BpfScope::Everything, &[][..]),
            Tasks::Processes(pids) => (BpfScope::Processes, &pids[..]),
            Tasks::Threads(tids) => (BpfScope::Threads, &tids[..]),
            Tasks::Held(pid) => (BpfScope::Command, std::slice::from_ref(pid)),
        }
    }

    /// One scope for each of the target's threads on each of `cpus`.
    pub fn scopes_on(&self, cpus: &[u32]) -> Vec<Scope> {
        let tids: Vec<Option<u32>> = match self.tasks {
            Tasks::All => vec![None],
            _ => {
                self.sampled.as_ref().unwrap_or(&self.threads).iter().map(|thread| Some(thread.tid)).collect()
            }
        };
        let cpus = if self.is_per_thread { vec![None] } else { cpus.iter().copied().map(Some).collect() };
        tids.iter().flat_map(|&tid| cpus.iter().map(move |&cpu| Scope { tid, cpu })).collect()
    }
}

fn is_running(tid: u32) -> bool {
    procfs::Stat::of_thread(tid).is_ok_and(|stat| !stat.has_exited())
}
