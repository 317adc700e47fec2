//! Calls summed by thread and name.

use std::cmp::Reverse;

use dwell_format::Task;
use hashbrown::HashMap;

use super::{Band, Name, Sum};

/// Calls by name.
#[derive(Clone, Debug, Default)]
pub struct Calling(HashMap<Name, Sum>);

impl Calling {
    /// How many calls there were.
    pub fn calls(&self) -> u64 {
        self.0.values().map(|sum| sum.whole().calls).sum()
    }

    /// The names, those with the most time first.
    pub fn rows(&self) -> Vec<(Name, &Sum)> {
        let mut rows: Vec<_> = self.0.iter().map(|(&name, sum)| (name, sum)).collect();
        rows.sort_by_cached_key(|&(name, sum)| (Reverse(sum.whole().total), name));
        rows
    }
}

/// The calls of each thread.
#[derive(Debug, Default)]
pub struct Summary {
    threads: HashMap<Task, (Vec<u8>, Calling)>,
}

impl Summary {
    /// Adds calls that all returned `errno`, or none. A thread keeps the last name that it is given.
    pub fn add(&mut self, task: Task, comm: &[u8], name: Name, band: Band, errno: Option<u16>) {
        let (known_as, calling) = self.threads.entry(task).or_default();
        comm.clone_into(known_as);
        calling.0.entry(name).or_default().add(band, errno);
    }

    /// The threads with their names. The one with the most calls is last, where a terminal leaves it in view.
    pub fn threads(&self) -> Vec<(Task, &[u8], &Calling)> {
        let mut threads: Vec<_> =
            self.threads.iter().map(|(&task, (comm, calling))| (task, &comm[..], calling)).collect();
        threads.sort_by_cached_key(|(task, _, calling)| (calling.calls(), task.tid));
        threads
    }

    /// All threads' calls together.
    pub fn total(&self) -> Calling {
        let mut total = Calling::default();
        for (&name, sum) in self.threads.values().flat_map(|(_, calling)| &calling.0) {
            total.0.entry(name).or_default().merge(sum);
        }
        total
    }
}
