//! The loop that turns rounds of records into batches.
//!
//! A round takes three passes. The first applies the sideband in order and notes which address
//! spaces each sample saw. The second recalls chains, unwinds stack copies and looks frames up, in parallel. The third interns
//! new frames and stacks in order, so that no number depends on how threads were scheduled.

mod records;
mod stacks;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use dwell_format::attr::{kind, software};
use dwell_format::{Attr, AttrFlags, Feature, Form, Header, Reader, Round, Tid};
use dwell_symbols::Search;
use dwell_tracepoint::TracingData;
use hashbrown::HashMap;
use records::{RECENT_THREADS, Recent};

use crate::batch::Source;
use crate::brief::{Brief, briefer};
use crate::decode::Deferred;
use crate::recall::Recall;
use crate::resolve::Resolver;
use crate::rounds::{self, Ending, Message};
use crate::walk::Walker;
use crate::{Batch, FrameId, Hit, Item, Machine, Quality, Tables, is_off_cpu};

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
    /// The last value of each counter that samples read, by thread and id.
    counters: HashMap<Tid, HashMap<u64, u64>>,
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
            recent: Box::new([Recent::NONE; RECENT_THREADS]),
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
}
