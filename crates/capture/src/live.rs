//! Understanding records while they are recorded: following the machine, and unwinding stacks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dwell_format::record::MAX_SIZE;
use dwell_format::{Event, Events, Kind, Nanos, Record, Sample, Words};
use dwell_replay::{Machine, Unwinding};
use dwell_symbols::{Search, StandIns};
use dwell_sys::Clock;

use crate::order::Backlog;
use crate::{Source, SourceError};

/// The most user frames in an unwound chain, unless the event sets its own limit.
const MAX_FRAMES: usize = 1024;
/// A thread that has exited is remembered for at least this long, for the samples that lag.
const MEMORY: Duration = Duration::from_secs(2);

/// Passes the rings' records on in time order, with stack copies turned into chains.
pub(crate) struct Live {
    backlog: Backlog,
    reader: Interpreter,
    forgot_at: Instant,
    /// Whether switch records were asked for, and are not only for a source.
    keeps_switches: bool,
}

struct Interpreter {
    /// The events as the kernel writes them.
    opened: Events,
    /// For each of them that is unwound, the event as it is stored.
    unwound: Vec<Option<Event>>,
    machine: Machine,
    unwinding: Unwinding,
    frames: Vec<u64>,
    chain: Vec<u8>,
    stacks: u64,
    cut_stacks: u64,
}

impl Live {
    /// `unwound` says which of the `opened` events are rewritten as the `stored` ones.
    pub fn new(
        opened: Events,
        stored: &[Event],
        unwound: &[bool],
        keeps_switches: bool,
        held: Arc<StandIns>,
    ) -> Self {
        let reader = Interpreter {
            opened,
            unwound: stored
                .iter()
                .zip(unwound)
                .map(|(event, unwound)| unwound.then(|| event.clone()))
                .collect(),
            // The files are on this machine, and asking a server would let the rings overflow.
            machine: Machine::new(Search { stand_ins: held, ..Search::default() }),
            unwinding: Unwinding::default(),
            frames: Vec::new(),
            chain: Vec::new(),
            stacks: 0,
            cut_stacks: 0,
        };
        Self { backlog: Backlog::default(), reader, forgot_at: Instant::now(), keeps_switches }
    }

    pub fn machine(&self) -> &Machine {
        &self.reader.machine
    }

    /// Applies records that did not come through a ring.
    pub fn learn(&mut self, records: &[u8]) {
        Record::each(records).for_each(|record| self.reader.apply(record));
    }

    /// Appends every record that was in a source, or in the rings that `rings` empties, when this was called.
    pub fn drain(
        &mut self,
        mut rings: impl FnMut(&mut Vec<u8>),
        sources: &mut [Box<dyn Source>],
        out: &mut Vec<u8>,
    ) -> Result<(), SourceError> {
        if self.forgot_at.elapsed() > MEMORY {
            self.reader.machine.forget_exited();
            self.forgot_at = Instant::now();
        }
        // A source may have news while the rings have none. With sources, all times are on this clock.
        let now = Nanos(if sources.is_empty() { 0 } else { Clock::Monotonic.now() });
        let horizon = self.backlog.take(&self.reader.opened, &mut rings).max(now);
        sources.iter_mut().try_for_each(|source| source.collect())?;
        self.backlog.take(&self.reader.opened, &mut rings);
        self.backlog.release(horizon, |record| {
            let Interpreter { opened, machine, .. } = &self.reader;
            if record.kind() != Kind::SAMPLE
                && let Ok((body, id)) = opened.body(record)
            {
                for source in &mut *sources {
                    source.drain(machine, id.time, out);
                    source.observe(record.misc(), &body, &id);
                }
            }
            if self.keeps_switches || !matches!(record.kind(), Kind::SWITCH | Kind::SWITCH_CPU_WIDE) {
                self.reader.pass(record, out);
            }
        });
        sources.iter_mut().for_each(|source| source.drain(&self.reader.machine, horizon, out));
        Ok(())
    }

    /// A stored chain cannot say that it was cut, so this is said now. A few always are, in an exec
    /// or in code without unwind rules.
    pub fn take_warning(&mut self) -> Option<String> {
        let [stacks, cut_stacks] = [&mut self.reader.stacks, &mut self.reader.cut_stacks].map(std::mem::take);
        (cut_stacks > 10 && cut_stacks * 100 > stacks).then(|| {
            format!(
                "{cut_stacks} of {stacks} stacks lack their outer callers: copy more (--call-graph unwind,65528), \
                 or build with frame pointers"
            )
        })
    }
}

impl Interpreter {
    fn apply(&mut self, record: Record) {
        if let Ok((body, _)) = self.opened.body(record) {
            self.machine.apply(record.misc(), &body);
        }
    }

    fn pass(&mut self, record: Record, out: &mut Vec<u8>) {
        if record.kind() != Kind::SAMPLE {
            self.apply(record);
        } else if self.unwind(record, out).is_some() {
            return;
        }
        out.extend_from_slice(record.bytes());
    }

    /// Appends the sample with a plain chain, if its event is one that is unwound.
    fn unwind(&mut self, record: Record, out: &mut Vec<u8>) -> Option<()> {
        let index = self.opened.index_of(record)?;
        let (opened, stored) = (&self.opened[index], self.unwound[index].as_ref()?);
        let sample = opened.sample(record).ok()?;
        let room = (MAX_SIZE - (record.size() - sample.user_stack.len()).min(MAX_SIZE)) / 8;
        let depth = match opened.attr.sample_max_stack {
            0 => MAX_FRAMES,
            frames => frames.into(),
        };
        self.frames.clear();
        let space = self.machine.space(sample.task.pid);
        let end = self.unwinding.sample(
            &self.machine,
            space,
            &opened.attr,
            &sample,
            depth.min(room),
            &mut self.frames,
        );
        // A kernel thread has no user stack, and the kernel's own chain is whole.
        let Some(end) = end else {
            stored.write_sample(&sample, out);
            return Some(());
        };
        self.stacks += 1;
        self.cut_stacks += u64::from(end.is_cut());
        dwell_replay::join_chain(&sample, &self.frames, &mut self.chain);
        stored.write_sample(&Sample { callchain: Words(self.chain.as_chunks().0), ..sample }, out);
        Some(())
    }
}
