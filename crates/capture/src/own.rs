//! Leaving the recorder out of a system-wide recording.

use dwell_format::{Body, Events, Kind, Misc, Nanos, Pid, Record};

use crate::open::Request;

/// A tracepoint's filter that leaves the recorder out. The kernel applies it to the main thread, and we to the rest.
pub fn own_hits_filter() -> String {
    format!("(common_pid != {})", std::process::id())
}

/// Tells the samples of the recorder's threads, and of its workload before that has exec'd.
#[derive(Debug)]
pub(crate) struct OwnSamples {
    /// By event, whether they are left out.
    omitted: Vec<bool>,
    workload: Option<Pid>,
    exec_time: Option<Nanos>,
}

impl OwnSamples {
    /// `None` if no event leaves them out. `stored` is the number of events, with those of sources.
    pub fn new(requests: &[Request], stored: usize, omits_all: bool) -> Option<Self> {
        let is_filtered = |it: &Request| it.filter.as_ref().is_some_and(|it| it.contains(&own_hits_filter()));
        let omitted =
            Vec::from_iter((0..stored).map(|at| omits_all || requests.get(at).is_some_and(is_filtered)));
        omitted.contains(&true).then_some(Self { omitted, workload: None, exec_time: None })
    }

    pub fn await_exec_of(&mut self, workload: u32) {
        self.workload = Some(Pid(workload.cast_signed()));
    }

    /// Removes them from the records of `out` that begin at `from`.
    pub fn remove(&mut self, events: &Events, out: &mut Vec<u8>, from: usize) {
        let (round, recorder) = (out.split_off(from), Pid(std::process::id().cast_signed()));
        if self.workload.is_some() && self.exec_time.is_none() {
            self.exec_time = Record::each(&round).filter_map(|record| self.exec_in(events, record)).min();
        }
        let is_own = |record: Record| {
            let event =
                events.index_of(record).filter(|&at| record.kind() == Kind::SAMPLE && self.omitted[at]);
            event.and_then(|at| events[at].sample(record).ok()).is_some_and(|sample| {
                let is_early = self.exec_time.is_none_or(|exec| sample.time < exec);
                sample.task.pid == recorder || (Some(sample.task.pid) == self.workload && is_early)
            })
        };
        let others = Record::each(&round).filter(|&record| !is_own(record));
        others.for_each(|record| out.extend_from_slice(record.bytes()));
    }

    fn exec_in(&self, events: &Events, record: Record) -> Option<Nanos> {
        let is_exec = record.kind() == Kind::COMM && record.misc().has(Misc::COMM_EXEC);
        match is_exec.then(|| events.body(record))? {
            Ok((Body::Comm { task, .. }, id)) if Some(task.pid) == self.workload => Some(id.time),
            _ => None,
        }
    }
}
