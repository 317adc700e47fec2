//! Choosing samples.

use dwell_format::{Pid, Task, Tid};

use crate::{CommId, FrameId, Hit, Tables, Windows};

/// Which samples are wanted. An empty list asks for all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Filter {
    pub windows: Windows,
    pub cpus: Vec<u32>,
    pub comms: Vec<Vec<u8>>,
    pub pids: Vec<Pid>,
    pub tids: Vec<Tid>,
    /// Short names or paths.
    pub dsos: Vec<Vec<u8>>,
    /// Names as they are shown.
    pub symbols: Vec<Vec<u8>>,
}

impl Filter {
    /// Whether a sample passes every test.
    #[inline]
    pub fn admits(&self, hit: &Hit, tables: &Tables) -> bool {
        self.admits_moment(hit)
            && self.admits_thread(hit.task, hit.comm, tables)
            && self.admits_frame(hit.frame, tables)
    }

    /// Whether a sample is of the wanted times and CPUs. Those that aren't are left out of totals.
    #[inline]
    pub fn admits_moment(&self, hit: &Hit) -> bool {
        self.windows.contain(hit.time)
            && (self.cpus.is_empty() || hit.cpu.is_some_and(|cpu| self.cpus.contains(&cpu)))
    }

    /// Whether a thread is wanted.
    #[inline]
    pub fn admits_thread(&self, task: Task, comm: CommId, tables: &Tables) -> bool {
        (self.pids.is_empty() || self.pids.contains(&task.pid))
            && (self.tids.is_empty() || self.tids.contains(&task.tid))
            && (self.comms.is_empty() || has(&self.comms, tables.comm(comm)))
    }

    /// Whether a frame is in a wanted binary and function.
    #[inline]
    pub fn admits_frame(&self, frame: FrameId, tables: &Tables) -> bool {
        let dso = || tables.frame(frame).dso.map(|dso| tables.dso(dso));
        let name = || tables.function_of(frame).map(|function| tables.name_of(&function));
        (self.dsos.is_empty()
            || dso().is_some_and(|dso| has(&self.dsos, &dso.name) || has(&self.dsos, &dso.path)))
            && (self.symbols.is_empty() || name().is_some_and(|name| has(&self.symbols, &name)))
    }
}

fn has(names: &[Vec<u8>], name: &[u8]) -> bool {
    names.iter().any(|wanted| wanted == name)
}
