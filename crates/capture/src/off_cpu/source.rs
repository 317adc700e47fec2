//! Off-CPU capture as a part of a recording.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;
use std::thread;

use dwell_format::{Body, Event, Misc, Nanos, SampleId, Task};
use dwell_replay::Machine;
use dwell_sys::Clock;

use super::chains::{Chains, KernelCode};
use super::ledger::{Entry, Posting};
use super::message::{Detail, Losses, Message};
use super::notes::{self, Notes};
use super::poller::Poller;
use super::probe::Probe;
use super::samples::{self, Samples};
use super::{CapturePath, Error, Options};
use crate::{Checkpoint, Source, SourceError, Tasks, Watch};

/// Where messages come from.
enum Informant {
    Kernel(Box<Probe>),
    Proc(Box<Poller>),
    Stopped,
}

/// The `offcpu-time` event, and perhaps the notes that explain it. Give it to [`crate::Recorder::open`].
pub struct OffCpu {
    options: Options,
    informant: Informant,
    /// Why BPF was not used, if it was tried.
    obstacle: Option<Error>,
    command: Option<u32>,
    chains: Chains,
    /// Present from `events` to `finish`.
    samples: Option<Samples>,
    notes: Option<Notes>,
    /// Messages that wait for the machine to reach their times, earliest first.
    pending: VecDeque<Message>,
    /// Whether the messages that are being drained are of a time that doesn't count.
    is_paused: bool,
    losses: Losses,
}

impl OffCpu {
    /// Loads the BPF programs. Where that fails and no path was asked for, it makes do with /proc.
    pub fn attach(options: Options, watch: Watch<'_>) -> Result<Self, Error> {
        let code = LazyLock::new(KernelCode::find);
        let probe = (options.path != Some(CapturePath::Proc)).then(|| {
            // Each of the two takes tens of milliseconds.
            thread::scope(|scope| {
                let _ = thread::Builder::new().spawn_scoped(scope, || LazyLock::force(&code));
                Probe::attach(&options, watch, || code.interrupts.clone())
            })
        });
        let is_of_threads = !watch.target.is_system_wide() && !watch.target.omits_cpus();
        let (informant, obstacle, scheduler) = match probe.transpose() {
            Ok(Some(probe)) => (Informant::Kernel(probe.into()), None, code.scheduler.clone()),
            Err(error) if options.path.is_some() || !is_of_threads => return Err(error),
            Ok(None) if !is_of_threads => return Err(Error::WholeCpus),
            result => (Informant::Proc(Poller::new(watch, options.threshold)?.into()), result.err(), 0..0),
        };
        Ok(Self {
            options,
            informant,
            obstacle,
            command: if let Tasks::Held(pid) = watch.target.tasks() { Some(*pid) } else { None },
            chains: Chains::new(scheduler),
            samples: None,
            notes: None,
            pending: VecDeque::new(),
            is_paused: false,
            losses: Losses::default(),
        })
    }

    /// Why it makes do with /proc, if it was not asked to.
    pub fn obstacle(&self) -> Option<&Error> {
        self.obstacle.as_ref()
    }

    fn enqueue(&mut self, messages: Vec<Message>) {
        self.pending.extend(messages);
        self.pending.make_contiguous().sort_by_key(|message| message.time);
    }
}

impl Source for OffCpu {
    fn needs_switches(&self) -> bool {
        matches!(self.informant, Informant::Proc(_))
    }

    fn events(&mut self, first_id: u64) -> Vec<Event> {
        let waits = samples::event(first_id, self.options.records_cpu);
        self.samples = Some(Samples::new(waits.clone(), self.options.threshold.nanoseconds()));
        let notes = self.options.explains.then(|| notes::event(first_id + 1));
        self.notes = notes.clone().map(|event| Notes::new(event, self.command, !self.needs_switches()));
        [waits].into_iter().chain(notes).collect()
    }

    fn start(&mut self) -> Result<(), SourceError> {
        match &mut self.informant {
            Informant::Kernel(probe) => probe.start()?,
            Informant::Proc(poller) => poller.start(),
            Informant::Stopped => {}
        }
        Ok(())
    }

    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        match &self.informant {
            Informant::Kernel(probe) => Some(probe.as_fd()),
            Informant::Proc(poller) => Some(poller.as_fd()),
            Informant::Stopped => None,
        }
    }

    fn collect(&mut self) -> Result<(), SourceError> {
        match &mut self.informant {
            Informant::Kernel(probe) => probe.receive().map(|messages| self.enqueue(messages))?,
            Informant::Proc(poller) => poller.look(),
            Informant::Stopped => {}
        }
        Ok(())
    }

    fn drain(&mut self, machine: &Machine, until: Nanos, out: &mut Vec<u8>) {
        let Some(samples) = &mut self.samples else { return };
        while let Some(message) = self.pending.pop_front_if(|message| message.time <= until) {
            match message.detail {
                Detail::Pause(is_paused) => self.is_paused = is_paused,
                Detail::Wait(_) | Detail::Totals { .. } if self.is_paused => samples.skip(&message, machine),
                _ => {}
            }
            if self.is_paused || matches!(message.detail, Detail::Pause(_)) {
                continue;
            }
            let (chain, is_cut) = self.chains.of(&message, machine);
            let is_on_clock = matches!(message.detail, Detail::Wait(_) | Detail::Totals { .. });
            let posting = is_on_clock.then(|| samples.take(&message, chain, machine, out));
            let is_repeat = message.entry.wait > 0 && posting == Some(Posting::Nothing);
            if let Some(notes) = self.notes.as_mut().filter(|_| !is_repeat) {
                notes.take(message, chain, is_cut, machine, out);
            }
        }
    }

    fn observe(&mut self, misc: Misc, body: &Body, id: &SampleId) {
        if let Informant::Proc(poller) = &mut self.informant {
            let mut messages = VecDeque::new();
            poller.observe(misc, body, id, &mut messages);
            // Only those of a peek can be later.
            let place = self.pending.partition_point(|message| message.time <= id.time);
            messages.into_iter().rev().for_each(|message| self.pending.insert(place, message));
        }
    }

    /// The clocks go on. Reading them all now tells how much of each wait lies on either side.
    fn pause(&mut self, is_paused: bool) -> Result<(), SourceError> {
        self.prepare_cut()?;
        let (entry, now) = (Entry::default(), Nanos(Clock::Monotonic.now()));
        self.enqueue(vec![Message::new(entry, now, Task::NONE, 0, Detail::Pause(is_paused))]);
        Ok(())
    }

    fn checkpoint(&mut self, machine: &Machine, Checkpoint { settled, snapshot, .. }: &mut Checkpoint) {
        self.samples.iter_mut().for_each(|samples| samples.checkpoint(machine, settled, snapshot));
    }

    fn prepare_cut(&mut self) -> Result<(), SourceError> {
        let messages = match &mut self.informant {
            Informant::Kernel(probe) => probe.peek()?,
            Informant::Proc(poller) => poller.peek(),
            Informant::Stopped => Vec::new(),
        };
        self.enqueue(messages);
        Ok(())
    }

    fn stop(&mut self) -> Result<(), SourceError> {
        match std::mem::replace(&mut self.informant, Informant::Stopped) {
            Informant::Kernel(probe) => {
                let (messages, losses) = probe.stop()?;
                self.enqueue(messages);
                self.losses = losses;
            }
            // The last round has yet to bring its switches.
            Informant::Proc(mut poller) => {
                poller.stop();
                self.informant = Informant::Proc(poller);
            }
            Informant::Stopped => {}
        }
        Ok(())
    }

    fn finish(&mut self, machine: &Machine, out: &mut Vec<u8>) {
        if let Informant::Proc(poller) = &mut self.informant {
            poller.finish(&mut self.pending);
            self.drain(machine, Nanos(u64::MAX), out);
        }
        self.notes.iter_mut().for_each(|notes| notes.finish(self.losses, out));
    }

    fn take_sums(&mut self, machine: &Machine, out: &mut Vec<u8>) {
        self.samples.iter_mut().for_each(|samples| samples.take_sums(self.losses.stray_time, machine, out));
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
