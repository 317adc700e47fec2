//! The first pass: what each record does to the machine, and the items that it gives.

use dwell_format::{AttrFlags, Body, Kind, Malformed, Record, Sample, Task, Tid, Words};

use super::Replay;
use crate::batch::Source;
use crate::brief::Basics;
use crate::resolve::{Moment, View};
use crate::{Batch, CommId, FrameId, Hit, Item, Sideband, StackId, decode, is_off_cpu};

/// How many threads' names and address spaces are found without hashing.
pub(super) const RECENT_THREADS: usize = 64;

/// A thread that had a sample lately.
#[derive(Clone, Copy)]
pub(super) struct Recent {
    epoch: u64,
    task: Task,
    comm: CommId,
    /// Among the batch's.
    view: u32,
}

impl Recent {
    pub const NONE: Self = Self { epoch: 0, task: Task::NONE, comm: CommId(0), view: 0 };
}

impl Replay {
    #[inline]
    pub(super) fn apply(&mut self, record: Record, index: u32, batch: &mut Batch) -> Result<(), Malformed> {
        if record.kind() != Kind::SAMPLE {
            return self.apply_sideband(record, index, batch);
        }
        let Some(event) = self.header.events.index_of(record) else {
            self.quality.of_unknown_events += 1;
            return Ok(());
        };
        let sample = decode(&self.header.events[event], record)?;
        if self.options.merge_deferred
            && sample.deferred_cookie().is_some()
            && !is_off_cpu(&self.header.events[event])
        {
            self.deferred.hold(sample.task, event, record);
        } else {
            self.add_hits(event, &sample, Source::Round(index), batch);
        }
        Ok(())
    }

    fn apply_sideband(&mut self, record: Record, index: u32, batch: &mut Batch) -> Result<(), Malformed> {
        let (body, id) = self.header.events.body(record)?;
        match body {
            Body::DeferredChain { cookie, chain } => self.release(id.task.tid, Some((cookie, chain)), batch),
            // Its id may be that of a thread that is gone, and its counts begin at 0.
            Body::Fork(birth) => _ = self.counters.remove(&birth.task.tid),
            Body::Exit(exit) => self.release(exit.task.tid, None, batch),
            _ => {}
        }
        self.quality.note(record.misc(), &body);
        let machine = &mut self.tables.machine;
        machine.apply(record.misc(), &body);
        self.epoch += 1;
        if self.options.sideband {
            let task = match body {
                Body::Mmap(mmap) => mmap.task,
                Body::Fork(lineage) | Body::Exit(lineage) => lineage.task,
                Body::Comm { task, .. } | Body::Namespaces { task, .. } => task,
                _ => id.task,
            };
            let (event, comm) =
                (self.header.events.index_of(record).unwrap_or(0), machine.ensure_thread(task).comm);
            let stack = match body {
                Body::DeferredChain { chain, .. } if !self.options.merge_deferred => {
                    self.stack_now(task, chain)
                }
                _ => StackId::EMPTY,
            };
            batch.items.push(Item::Other(Sideband { event, id, task, comm, stack, index }));
        }
        if matches!(body, Body::Exit(_)) && !self.options.keep_exited {
            // Twice, for no grace at all: as in perf, a later sample is of a nameless thread.
            self.tables.machine.forget_exited();
            self.tables.machine.forget_exited();
        }
        Ok(())
    }

    /// The stack of a call chain in a thread's address space as it is now.
    fn stack_now(&mut self, task: Task, chain: Words) -> StackId {
        let machine = &self.tables.machine;
        let view = View { user: machine.space(task.pid).clone(), kernel: machine.kernel_space().clone() };
        self.resolver.stack(&mut self.tables, Moment { view: &view, time: None }, chain)
    }

    /// Adds a thread's samples that were waiting for their user frames.
    pub(super) fn release(&mut self, tid: Tid, frames: Option<(u64, Words)>, batch: &mut Batch) {
        let header = self.header.clone();
        for record in Record::each(&self.deferred.release(tid, frames, &header.events)) {
            let Some(event) = header.events.index_of(record) else { continue };
            let Ok(sample) = decode(&header.events[event], record) else { continue };
            let source = Source::Made(batch.made.len() as u32);
            batch.made.extend_from_slice(record.bytes());
            self.add_hits(event, &sample, source, batch);
        }
    }

    fn look_up(&mut self, task: Task, batch: &mut Batch) -> Recent {
        let machine = &mut self.tables.machine;
        let thread = machine.ensure_thread(task);
        let (user, kernel) = (machine.space(thread.task.pid), machine.kernel_space());
        let last = batch.views.len().saturating_sub(4);
        let same =
            batch.views[last..].iter().position(|view| view.versions() == (user.version(), kernel.version()));
        let view = same.map(|index| last + index).unwrap_or_else(|| {
            batch.views.push(View { user: user.clone(), kernel: kernel.clone() });
            batch.views.len() - 1
        });
        Recent { epoch: self.epoch, task, comm: thread.comm, view: view as u32 }
    }

    /// Its frames are found later.
    #[inline(always)]
    pub(super) fn hit(
        &mut self,
        &Basics { event, task, time, period, cpu, ip }: &Basics,
        source: Source,
        batch: &mut Batch,
    ) -> Hit {
        let slot = task.tid.0 as usize % RECENT_THREADS;
        if (self.recent[slot].epoch, self.recent[slot].task) != (self.epoch, task) {
            self.recent[slot] = self.look_up(task, batch);
        }
        let Recent { comm, view, .. } = self.recent[slot];
        self.quality.samples += 1;
        Hit {
            event: event as usize,
            time,
            period,
            cpu,
            task,
            comm,
            ip,
            frame: FrameId::default(),
            stack: StackId::EMPTY,
            is_cut: false,
            running: self.tables.machine.running(),
            source,
            view,
            addresses: (0, 0),
            frames: (0, 0),
        }
    }

    fn add_hits(&mut self, event: usize, sample: &Sample, source: Source, batch: &mut Batch) {
        let mut task = sample.task;
        if !sample.raw.is_empty() && is_off_cpu(&self.header.events[event]) {
            // perf 7.3 swaps the two ids in its direct samples.
            let swapped = Task::new(task.tid.0, task.pid.0);
            task = self
                .tables
                .machine
                .thread(swapped.tid)
                .map(|it| it.task)
                .filter(|&it| it == swapped)
                .unwrap_or(task);
        }
        let (hit, events) =
            (self.hit(&Basics { task, ..Basics::of(event, sample) }, source, batch), &self.header.events);
        if sample.reading.words.is_empty() {
            return batch.items.push(Item::Sample(hit));
        }
        // A sample that read counters is a sample of each that grew.
        let owner = if events[event].attr.flags.contains(AttrFlags::INHERIT) { task.tid } else { Tid(-1) };
        for counter in sample.reading.counters() {
            let Some(id) = counter.id else { return batch.items.push(Item::Sample(hit)) };
            let period = counter
                .value
                .wrapping_sub(self.counters.entry(owner).or_default().insert(id, counter.value).unwrap_or(0));
            match events.index_of_id(id) {
                Some(event) if period != 0 => batch.items.push(Item::Sample(Hit { event, period, ..hit })),
                Some(_) => {}
                None => self.quality.of_unknown_events += 1,
            }
        }
    }
}
