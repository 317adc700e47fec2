//! The CPU time of processes and all that descend from them.
//!
//! A process's time moves into its parent's account when it is reaped, so the sum over the living
//! holds everything, but for those that an outsider or nobody reaps. Their last reading is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use dwell_sys::family::{self, Adoption};
use dwell_sys::{Exit, procfs};

use super::cpu_time::CpuTime;

/// How often to look again when a process is reaped in the middle of a look.
const ATTEMPTS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
struct Process {
    parent: u32,
    /// Tells it from a later process with its id.
    start_ticks: u64,
    own: CpuTime,
    reaped: CpuTime,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        // In state X it may already be in its parent's account.
        let stat = procfs::Stat::of_process(pid).ok().filter(|stat| stat.state != b'X')?;
        Some(Self {
            parent: stat.parent,
            start_ticks: stat.start_ticks,
            own: CpuTime::from_ticks(stat.user_ticks, stat.system_ticks)
                .refined(family::process_run_time(pid)),
            reaped: CpuTime::from_ticks(stat.children_user_ticks, stat.children_system_ticks),
        })
    }

    fn is_still_at(&self, pid: u32) -> bool {
        procfs::Stat::of_process(pid)
            .is_ok_and(|stat| stat.state != b'X' && stat.start_ticks == self.start_ticks)
    }
}

/// Our part as the parent of a command, and of its orphans.
#[derive(Debug)]
struct Guardian {
    command: u32,
    /// Descendants that we had before, from an earlier run or command.
    strangers: BTreeSet<u32>,
    /// wait4's figures.
    reaped: CpuTime,
    _adoption: Adoption,
}

impl Guardian {
    /// Reaps the orphans that have ended, and returns the children that count.
    fn wards(&mut self) -> Vec<u32> {
        let mut children = family::children(std::process::id());
        children.retain(|&pid| {
            let Some(exit) = (pid != self.command).then(|| family::reap(pid)).flatten() else {
                return !self.strangers.contains(&pid);
            };
            if !self.strangers.remove(&pid) {
                self.reaped = self.reaped + CpuTime::of_exit(&exit);
            }
            false
        });
        children
    }
}

/// Processes and their descendants.
#[derive(Debug, Default)]
pub(super) struct ProcessTree {
    living: BTreeMap<u32, Process>,
    /// The last readings of those whose time reached no account in the tree.
    departed: CpuTime,
    guardian: Option<Guardian>,
}

impl ProcessTree {
    pub fn attached(pids: &[u32]) -> Self {
        let living = pids.iter().filter_map(|&pid| Some((pid, Process::read(pid)?))).collect();
        Self { living, ..Self::default() }
    }

    /// The tree of our child `command`.
    pub fn launched(command: u32) -> io::Result<Self> {
        let mut strangers = BTreeSet::from_iter(family::with_descendants(std::process::id()));
        strangers.remove(&command);
        let guardian =
            Guardian { command, strangers, reaped: CpuTime::default(), _adoption: Adoption::begin()? };
        Ok(Self { guardian: Some(guardian), ..Self::default() })
    }

    pub fn command_ended(&mut self, exit: &Exit) {
        if let Some(guardian) = &mut self.guardian {
            guardian.reaped = guardian.reaped + CpuTime::of_exit(exit);
        }
    }

    /// The time used since the processes began.
    pub fn read(&mut self) -> CpuTime {
        if let Some(living) = (0..ATTEMPTS).find_map(|attempt| self.look(attempt + 1 == ATTEMPTS)) {
            self.departed = self.departed + unaccounted(&self.living, &living);
            self.living = living;
        }
        self.living.values().fold(self.departed, |sum, process| sum + process.own + process.reaped)
    }

    /// The living, or `None` if one was reaped meanwhile and so may be counted twice or not at all.
    fn look(&mut self, is_last_try: bool) -> Option<BTreeMap<u32, Process>> {
        let (mut living, us) = (BTreeMap::new(), std::process::id());
        let mut pending = Vec::new();
        if let Some(guardian) = &mut self.guardian {
            pending = guardian.wards();
            living.insert(us, Process { reaped: guardian.reaped, ..Process::default() });
        }
        pending
            .extend(self.living.iter().filter(|(pid, known)| known.is_still_at(**pid)).map(|(pid, _)| pid));
        let mut is_steady = true;
        while let Some(pid) = pending.pop() {
            // When attached to the shell that started us, we are no part of its work.
            if pid == us || living.contains_key(&pid) {
                continue;
            }
            match Process::read(pid) {
                Some(process) => {
                    living.insert(pid, process);
                    pending.extend(family::children(pid));
                }
                None => is_steady = false,
            }
        }
        let found = living.len();
        living.retain(|&pid, process| pid == us || process.is_still_at(pid));
        (is_last_try || is_steady && living.len() == found).then_some(living)
    }
}

/// The time of those that have gone, less what their nearest living ancestors took in.
fn unaccounted(before: &BTreeMap<u32, Process>, now: &BTreeMap<u32, Process>) -> CpuTime {
    let lives =
        |pid: &u32| now.get(pid).zip(before.get(pid)).is_some_and(|(a, b)| a.start_ticks == b.start_ticks);
    let mut owed = BTreeMap::<Option<u32>, CpuTime>::new();
    for (_, gone) in before.iter().filter(|(pid, _)| !lives(pid)) {
        let ancestors = std::iter::successors(Some(gone.parent), |pid| Some(before.get(pid)?.parent));
        let sum = owed.entry(ancestors.take(before.len()).find(lives)).or_default();
        *sum = *sum + gone.own + gone.reaped;
    }
    // An account is rounded down to ticks, and catches up later.
    let rounding = CpuTime::from_ticks(1, 1).total();
    let shortfalls = owed.into_iter().filter_map(|(heir, time)| match heir {
        Some(heir) => {
            Some(time - (now[&heir].reaped - before[&heir].reaped)).filter(|it| it.total() > rounding)
        }
        None => Some(time),
    });
    shortfalls.fold(CpuTime::default(), |sum, time| sum + time)
}
