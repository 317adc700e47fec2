//! The loop that turns rounds of records into batches.
//!
//! A round takes three passes. The first applies the sideband in order and notes which address
//! spaces each sample saw. The second recalls chains, unwinds stack copies and looks frames up, in parallel. The third interns
//! new frames and stacks in order, so that no number depends on how threads were scheduled.

mod stacks;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use dwell_format::attr::{kind, software};
use dwell_format::{
    Attr, AttrFlags, Body, Feature, Form, Header, Kind, Malformed, Reader, Record, Round, Sample, Task, Tid,
    Words,
};
use dwell_symbols::Search;
use dwell_tracepoint::TracingData;
use hashbrown::HashMap;

use crate::batch::Source;
use crate::brief::{Basics, Brief, briefer};
use crate::decode::Deferred;
use crate::recall::Recall;
use crate::resolve::{Moment, Resolver, View};
use crate::rounds::{self, Ending, Message};
use crate::walk::Walker;
use crate::{
    Batch, CommId, FrameId, Hit, Item, Machine, Quality, Sideband, StackId, Tables, decode, is_off_cpu,
};

/// Why a recording can't be replayed, or not to its end.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Format(#[from] dwell_format::Error),
    #[error("the tracing data at byte {offset} is damaged: {cause}")]
    Tracing { offset: u64, cause: dwell_tracepoint::Error },
}

/// How to replay.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where binaries are looked for.
    pub search: Search,
    /// The most frames taken from a call chain, and again from a stack copy. 0 skips stacks.
    pub max_stack: usize,
    /// Whether a call chain that is too long loses its innermost frames, and not its outermost.
    pub keeps_outermost: bool,
    /// Whether samples have stacks. If not they have [`Batch::frames`], which cost less to one who
    /// looks at each sample once, and are gone with their batch.
    pub intern_stacks: bool,
    /// Whether batches hold the records that are not samples.
    pub sideband: bool,
    /// Whether threads stay known after they exit.
    pub keep_exited: bool,
    /// Whether deferred user frames join their samples.
    pub merge_deferred: bool,
    /// Whether programs' symbols are shown demangled.
    pub demangle: bool,
    /// Whether the kernel's are.
    pub demangle_kernel: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            search: Search::from_env(),
            max_stack: 127,
            keeps_outermost: false,
            intern_stacks: true,
            sideband: false,
            keep_exited: false,
            merge_deferred: true,
            demangle: true,
            demangle_kernel: false,
        }
    }
}

/// How many rounds may wait for the replay.
const ROUNDS_AHEAD: usize = 2;

/// How many threads' names and address spaces are found without hashing.
const RECENT_THREADS: usize = 64;

/// A thread that had a sample lately.
#[derive(Clone, Copy)]
struct Recent {
    epoch: u64,
    task: Task,
    comm: CommId,
    /// Among the batch's.
    view: u32,
}

/// One for each record of a round.
type Briefs = Vec<Option<Brief>>;

/// A recording being replayed.
pub struct Replay {
    rounds: Option<Receiver<Message<Briefs>>>,
    /// What has been taken from those, and not yet replayed.
    awaited: Option<Message<Briefs>>,
    /// The fault that ends the replay, once what came before it has been given out.
    fault: Option<Error>,
    options: Options,
    form: Form,
    ended: Option<SystemTime>,
    position: u64,
    /// The header as it was read, and with a name for every event.
    read_header: Arc<Header>,
    header: Arc<Header>,
    tracing: Option<Arc<TracingData>>,
    tables: Tables,
    resolver: Resolver,
    recall: Recall,
    /// One for each thread of the pool.
    walkers: Vec<Mutex<Walker>>,
    /// Whether stacks are to be interned from the next round on.
    wants_digests: Arc<AtomicBool>,
    recent: Box<[Recent; RECENT_THREADS]>,
    /// Changes whenever what is in `recent` may have.
    epoch: u64,
    deferred: Deferred,
    /// The last value of each counter that samples read.
    counters: HashMap<(u64, Tid), u64>,
    quality: Quality,
}

impl Replay {
    /// Starts replaying.
    pub fn new(reader: Reader, options: Options) -> Result<Self, Error> {
        let header = reader.header().clone();
        let mut replay = Self {
            rounds: None,
            awaited: None,
            fault: None,
            form: reader.form().clone(),
            ended: reader.modified(),
            position: 0,
            read_header: Arc::default(),
            header: Arc::default(),
            tracing: None,
            tables: Tables::new(
                Machine::new(options.search.clone()),
                options.demangle,
                options.demangle_kernel,
            ),
            resolver: Resolver::new(options.max_stack, options.keeps_outermost),
            recall: Recall::default(),
            walkers: vec![Mutex::default()],
            wants_digests: Arc::new((options.intern_stacks && options.max_stack > 0).into()),
            recent: Box::new(
                [Recent { epoch: 0, task: Task::NONE, comm: CommId(0), view: 0 }; RECENT_THREADS],
            ),
            epoch: 0,
            deferred: Deferred::default(),
            counters: HashMap::new(),
            quality: Quality::default(),
            options,
        };
        replay.adopt(header)?;
        let prepare = briefer(replay.wants_digests.clone());
        replay.rounds =
            Some(rounds::spawn_preparing(reader, ROUNDS_AHEAD, prepare).map_err(dwell_format::Error::from)?);
        Ok(replay)
    }

    /// The header so far, in which every event has a name.
    pub fn header(&self) -> &Arc<Header> {
        &self.header
    }

    /// How the recording is laid out.
    pub fn form(&self) -> &Form {
        &self.form
    }

    /// When the recording was last written, if it is a file.
    pub fn ended(&self) -> Option<SystemTime> {
        self.ended
    }

    /// The formats of the recording's tracepoints.
    pub fn tracing(&self) -> Option<&Arc<TracingData>> {
        self.tracing.as_ref()
    }

    /// What the numbers in the batches so far stand for.
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// Stops reading.
    pub fn into_tables(self) -> Tables {
        self.tables
    }

    /// What has been found amiss so far.
    pub fn quality(&self) -> &Quality {
        &self.quality
    }

    /// About how many bytes of the file have been replayed.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Gives the samples to come no stacks, which saves unwinding them.
    pub fn skip_stacks(&mut self) {
        self.options.max_stack = 0;
        self.wants_digests.store(false, Ordering::Relaxed);
        self.resolver = Resolver::new(0, false);
    }

    /// Whether samples have [`Hit::stack`], and not [`Batch::frames`].
    pub fn interns_stacks(&self) -> bool {
        self.options.intern_stacks
    }

    /// Gives samples [`Batch::frames`] from the next round on.
    pub fn stop_interning(&self) {
        self.wants_digests.store(false, Ordering::Relaxed);
    }

    /// Begins to load the kernel's symbols on a thread of their own, if samples may be in it.
    pub fn expect_naming(&self) {
        let is_in_kernel = |attr: &Attr| {
            !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) && !attr.is_software(software::DUMMY)
        };
        if self.header.events.iter().any(|event| is_in_kernel(&event.attr)) {
            self.tables.machine.dsos().expect_kernel();
        }
    }

    /// The frame of another address of a sample, such as a branch target.
    pub fn frame_at(&mut self, batch: &Batch, hit: &Hit, address: u64) -> FrameId {
        self.resolver.frame(&mut self.tables, batch.moment(hit), batch.mode_of(hit, address), address)
    }

    /// Whether [`Self::next_batch`] would return at once, after waiting up to `patience` for that.
    pub fn is_ready(&mut self, patience: Duration) -> bool {
        let Some(rounds) = self.rounds.as_ref().filter(|_| self.awaited.is_none()) else { return true };
        rounds.recv_timeout(patience).map(|message| self.awaited = Some(message))
            != Err(RecvTimeoutError::Timeout)
    }

    /// The next items. A damaged recording gives all that comes before the damage, then the error.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        Ok(self.apply_round()?.map(|(batch, briefs)| self.resolve(batch, &briefs, |_| ()).0))
    }

    /// As [`Self::next_batch`], and does `work` while other threads walk that batch's stacks. Work on the batch
    /// before may thus see the machine as it is after this one. With a pipe, which may make us wait, it is done first.
    pub fn next_batch_beside<T>(
        &mut self,
        work: impl FnOnce(&Self) -> T,
    ) -> (Result<Option<Batch>, Error>, T) {
        if self.form == Form::Pipe {
            let done = work(self);
            return (self.next_batch(), done);
        }
        match self.apply_round() {
            Ok(Some((batch, briefs))) => {
                let (batch, done) = self.resolve(batch, &briefs, work);
                (Ok(Some(batch)), done)
            }
            ended => (ended.map(|_| None), work(self)),
        }
    }

    /// The first pass. It leaves the samples without frames.
    fn apply_round(&mut self) -> Result<Option<(Batch, Briefs)>, Error> {
        let Some(message) = self.awaited.take().or_else(|| self.rounds.as_ref()?.recv().ok()) else {
            return self.fault.take().map_or(Ok(None), Err);
        };
        let (round, briefs) = match message {
            Message::Round(round, header, briefs) => self.adopt(header).map(|()| (round, briefs))?,
            Message::End(Ending { header, skipped, late, fault }) => {
                self.adopt(header)?;
                (self.quality.skipped, self.quality.late) = (skipped, late);
                self.stop(fault);
                Default::default()
            }
        };
        let items = Vec::with_capacity(round.len());
        let mut batch = Batch {
            header: self.header.clone(),
            round: Round::default(),
            made: Vec::new(),
            views: Vec::new(),
            addresses: Vec::new(),
            frames: Vec::new(),
            items,
        };
        self.epoch += 1;
        for (index, brief) in briefs.iter().enumerate() {
            briefs.get(index + 8).inspect(|later| dwell_sys::prefetch(*later));
            if let Some(brief) = brief {
                let hit = self.hit(&brief.basics, Source::Round(index as u32), &mut batch);
                batch.items.push(Item::Sample(hit));
            } else if let Err(fault) = self.apply(round.record(index), index as u32, &mut batch) {
                self.stop(Some(round.locate(index, fault)));
                break;
            }
        }
        if self.rounds.is_none() {
            self.deferred.threads().into_iter().for_each(|tid| self.release(tid, None, &mut batch));
        }
        if let Some((chunk, position)) = round.len().checked_sub(1).map(|last| round.source(last)) {
            self.position = self.position.max(chunk.offset_of(position));
        }
        batch.round = round;
        Ok(Some((batch, briefs)))
    }

    fn stop(&mut self, fault: Option<dwell_format::Error>) {
        (self.rounds, self.fault) = (None, fault.map(Error::from));
    }

    fn adopt(&mut self, read: Arc<Header>) -> Result<(), Error> {
        if Arc::ptr_eq(&read, &self.read_header) {
            return Ok(());
        }
        self.tables.machine.learn(&read.features, self.ended)?;
        if let Some(bytes) = read.features.bytes(Feature::TRACING_DATA).filter(|_| self.tracing.is_none()) {
            let offset = read.features.offset(Feature::TRACING_DATA);
            self.tracing =
                Some(Arc::new(TracingData::parse(bytes).map_err(|cause| Error::Tracing { offset, cause })?));
        }
        let mut header = Header::clone(&read);
        for (index, event) in read.events.iter().enumerate().filter(|(_, event)| event.name.is_empty()) {
            let tracing = self.tracing.as_ref().filter(|_| event.attr.kind == kind::TRACEPOINT);
            let format = tracing.and_then(|tracing| tracing.format(event.attr.config));
            let name = format.map(|format| format!("{}:{}", format.system, format.name));
            header.events.rename(index, name.unwrap_or_else(|| dwell_events::name_of(&event.attr)));
        }
        // Summed waits come at the very end, long after their threads have gone.
        self.options.keep_exited |= header.events.iter().any(is_off_cpu);
        // perf keeps them for a hardware trace too.
        self.options.keep_exited |= read.features.has(Feature::AUXTRACE);
        (self.read_header, self.header) = (read, Arc::new(header));
        Ok(())
    }

    #[inline]
    fn apply(&mut self, record: Record, index: u32, batch: &mut Batch) -> Result<(), Malformed> {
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
    fn release(&mut self, tid: Tid, frames: Option<(u64, Words)>, batch: &mut Batch) {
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
    fn hit(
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
            let period =
                counter.value.wrapping_sub(self.counters.insert((id, owner), counter.value).unwrap_or(0));
            match events.index_of_id(id) {
                Some(event) if period != 0 => batch.items.push(Item::Sample(Hit { event, period, ..hit })),
                Some(_) => {}
                None => self.quality.of_unknown_events += 1,
            }
        }
    }
}
