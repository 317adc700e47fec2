//! Keeping only one user's samples of a system-wide recording: exactly in the kernel if that can be, and else
//! by what /proc says a moment later.

use std::time::{Duration, Instant};

use dwell_format::attr::kind;
use dwell_format::{Body, Event, Events, Kind, Pid, Record};
use dwell_sys::{UserFilter, procfs};
use hashbrown::HashMap;

use crate::rings::Rings;

/// A process can change its user with no record of it, so each is looked up again this often.
const TRUSTED_FOR: Duration = Duration::from_millis(50);

pub(crate) struct UserSamples {
    user: u32,
    /// By event, whether it is left to us. Those of sources never are.
    is_ours: Vec<bool>,
    /// Whether each process is the user's, and when /proc last said so. One that is gone keeps its parent's.
    known: HashMap<Pid, (bool, Option<Instant>)>,
    exited: Vec<Pid>,
}

impl UserSamples {
    /// Has the kernel filter what it can of `events`, which `rings` count. A program on a tracepoint would take
    /// its hits from every other recorder too.
    pub fn new(user: u32, events: &[Event], rings: &Rings) -> Self {
        let is_outermost =
            std::fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| map.contains("4294967295"));
        let filter = is_outermost.then(|| UserFilter::load(user).ok()).flatten();
        let is_ours = |(index, event): (usize, &Event)| {
            let fits = [kind::HARDWARE, kind::SOFTWARE, kind::CACHE, kind::RAW].contains(&event.attr.kind);
            filter
                .as_ref()
                .filter(|_| fits)
                .is_none_or(|filter| rings.counters(index).any(|it| it.set_program(filter).is_err()))
        };
        Self {
            user,
            is_ours: events.iter().enumerate().map(is_ours).collect(),
            known: HashMap::new(),
            exited: Vec::new(),
        }
    }

    /// Removes the others from the records of `out` that begin at `from`.
    pub fn remove_others(&mut self, events: &Events, out: &mut Vec<u8>, from: usize) {
        if !self.is_ours.contains(&true) {
            return;
        }
        let (round, now) = (out.split_off(from), Instant::now());
        let forgotten = std::mem::take(&mut self.exited);
        let changes = Record::each(&round)
            .filter(|record| matches!(record.kind(), Kind::FORK | Kind::COMM | Kind::EXIT));
        let mut changes: Vec<_> = changes.filter_map(|record| events.body(record).ok()).collect();
        changes.sort_by_key(|(_, id)| id.time);
        for (body, _) in changes {
            match body {
                Body::Fork(birth) if birth.task.is_leader() => {
                    let inherited = self.is_users(birth.parent.pid, now);
                    self.known.insert(birth.task.pid, (inherited, None));
                }
                Body::Comm { task, .. } => {
                    self.known.entry(task.pid).and_modify(|known| known.1 = None);
                    self.is_users(task.pid, now);
                }
                Body::Exit(death) if death.task.is_leader() => self.exited.push(death.task.pid),
                _ => {}
            }
        }
        for record in Record::each(&round) {
            let is_ours =
                |&event: &usize| record.kind() == Kind::SAMPLE && self.is_ours.get(event) == Some(&true);
            let sample =
                events.index_of(record).filter(is_ours).and_then(|event| events[event].sample(record).ok());
            if sample.is_none_or(|sample| self.is_users(sample.task.pid, now)) {
                out.extend_from_slice(record.bytes());
            }
        }
        forgotten.iter().for_each(|pid| _ = self.known.remove(pid));
    }

    fn is_users(&mut self, pid: Pid, now: Instant) -> bool {
        let (is_users, checked) = self.known.entry(pid).or_default();
        if checked.is_none_or(|then| now - then > TRUSTED_FOR) {
            *is_users = procfs::user_of(pid.0.cast_unsigned()).map_or(*is_users, |owner| owner == self.user);
            *checked = Some(now);
        }
        *is_users
    }
}
