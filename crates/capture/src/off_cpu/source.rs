//! Off-CPU capture as a part of a recording.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;

use dwell_format::{Event, Nanos};
use dwell_replay::Machine;

use super::Options;
use super::chains::{Chains, scheduler_code};
use super::probe::{Losses, Probe};
use super::samples::{self, Samples};
use super::wire::Message;
use crate::{Source, SourceError, Watch};

/// The `offcpu-time` event. Give it to [`crate::Recorder::open`].
pub struct OffCpu {
    options: Options,
    /// Present from `open` to `stop`.
    probe: Option<Probe>,
    /// Present from `open` to `finish`.
    samples: Option<Samples>,
    /// Messages that wait for the machine to reach their times, earliest first.
    pending: VecDeque<Message>,
    losses: Losses,
}

impl OffCpu {
    /// Nothing is loaded until the recorder opens it.
    pub fn new(options: Options) -> Self {
        Self { options, probe: None, samples: None, pending: VecDeque::new(), losses: Losses::default() }
    }

    fn enqueue(&mut self, messages: Vec<Message>) {
        self.pending.extend(messages);
        self.pending.make_contiguous().sort_by_key(|message| message.time);
    }
}

impl Source for OffCpu {
    fn open(&mut self, id: u64, watch: Watch<'_>) -> Result<Event, SourceError> {
        // Each of the two takes tens of milliseconds.
        let (probe, scheduler) = thread::scope(|scope| {
            let scheduler = thread::Builder::new().spawn_scoped(scope, scheduler_code);
            let probe = Probe::attach(&self.options, watch.target, watch.inherit);
            (probe, scheduler.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(scheduler_code))
        });
        self.probe = Some(probe?);
        let event = samples::event(id, self.options.records_cpu);
        self.samples =
            Some(Samples::new(event.clone(), Chains::new(scheduler), self.options.threshold.nanoseconds()));
        Ok(event)
    }

    fn start(&mut self) -> Result<(), SourceError> {
        Ok(self.probe.iter_mut().try_for_each(Probe::start)?)
    }

    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        self.probe.as_ref().map(Probe::as_fd)
    }

    fn collect(&mut self) -> Result<(), SourceError> {
        if let Some(probe) = &mut self.probe {
            let messages = probe.receive()?;
            self.enqueue(messages);
        }
        Ok(())
    }

    fn drain(&mut self, machine: &Machine, until: Nanos, out: &mut Vec<u8>) {
        let Some(samples) = &mut self.samples else { return };
        while let Some(message) = self.pending.pop_front_if(|message| message.time <= until) {
            samples.take(&message, machine, out);
        }
    }

    fn stop(&mut self) -> Result<(), SourceError> {
        if let Some(probe) = self.probe.take() {
            let (messages, losses) = probe.stop()?;
            self.enqueue(messages);
            self.losses = losses;
        }
        Ok(())
    }

    fn finish(&mut self, machine: &Machine, out: &mut Vec<u8>) {
        if let Some(samples) = self.samples.take() {
            samples.finish(self.losses.stray_time, machine, out);
        }
    }

    fn warnings(&self) -> Vec<String> {
        const REMEDY: &str = "the recorder fell behind; raise --off-cpu-thresh, or trace fewer threads";
        let Losses { stacks, waits, stray_time, threads } = self.losses;
        let warnings = [
            (stacks, format!("{stacks} off-CPU waits lack their stacks: {REMEDY}")),
            (waits, format!("{waits} off-CPU waits count only in their thread's total: {REMEDY}")),
            (stray_time, format!("{stray_time} ns of off-CPU time is under thread -1: {REMEDY}")),
            (
                threads,
                format!("{threads} threads have no off-CPU time: the kernel had no memory to trace them"),
            ),
        ];
        warnings.into_iter().filter_map(|(count, warning)| (count > 0).then_some(warning)).collect()
    }
}
