//! Leaving the recorder out of a system-wide recording.

use dwell_format::{Body, Events, Kind, Misc, Nanos, Pid, Record};

/// Tells the samples of the recorder's threads, and of its workload before that has exec'd.
#[derive(Debug, Default)]
pub(crate) struct OwnSamples {
    workload: Option<Pid>,
    exec_time: Option<Nanos>,
}

impl OwnSamples {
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
            let event = events.of(record).filter(|_| record.kind() == Kind::SAMPLE);
            event.and_then(|event| event.sample(record).ok()).is_some_and(|sample| {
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
