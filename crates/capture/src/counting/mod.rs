//! Counting: kernel counters, tool events and sensors, read through one interface.

mod cpu_time;
mod facts;
mod kernel;
mod process_tree;
mod queueing;
mod tool;

use std::io;
use std::time::Instant;

use dwell_events::{Event, Source, ToolEvent};
use dwell_format::counts::{Count, Counted, Counting, Readout};
use dwell_format::{Nanos, Tid};
use dwell_sys::limits::{self, SavedDescriptorLimit};
use dwell_sys::{Exit, procfs};

use crate::{Cgroup, OpenError, Selection, Target};
pub use facts::{cluster_of, fact};
pub use queueing::Queueing;

/// Why counting could not start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum CountError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("cannot count '{event}': {reason}")]
    Event { event: String, reason: String },
    #[error("cannot read the counters: {0}")]
    Read(#[from] io::Error),
}

/// A group of events to count.
#[derive(Debug)]
pub struct Wanted {
    /// The events and their filter.
    pub selection: Selection,
    /// The cgroup to limit them to.
    pub cgroup: Option<Cgroup>,
}

/// What the counts are to be told apart by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Split {
    #[default]
    Nothing,
    Cpus,
    Threads,
}

/// How to count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Whether to leave out new threads and processes.
    pub no_inherit: bool,
    /// Whether a held command is counted from [`Counters::start`] on, and not from its exec.
    pub is_delayed: bool,
    /// What the counts are to be told apart by.
    pub split: Split,
}

/// Gives the counts of one or more events.
trait Reader {
    /// Counting begins.
    fn start(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Looks at what may be gone by the next reading.
    fn watch(&mut self) {}

    /// Takes in what the command used, now that it has been reaped.
    fn command_ended(&mut self, _exit: &Exit) {}

    /// Counting ends.
    fn stop(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Adds a count for each place, always in the same order.
    fn read(&mut self, elapsed: Nanos, counts: &mut Vec<Count>) -> io::Result<()>;
}

/// The open counters of one run.
pub struct Counters {
    counting: Counting,
    readers: Vec<Box<dyn Reader>>,
    started: Option<Instant>,
    stopped: Option<Instant>,
    _limit: SavedDescriptorLimit,
}

impl Counters {
    /// Opens every event. One that this machine lacks is marked so in [`Self::counting`].
    pub fn open(wanted: &[Wanted], target: &Target, settings: Settings) -> Result<Self, CountError> {
        let saved_limit = SavedDescriptorLimit::now();
        limits::raise_descriptor_limit();
        let (mut events, mut readers) = (Vec::new(), Vec::new());
        for wanted in wanted {
            let first = events.len();
            for event in &wanted.selection.group.events {
                events.push(describe(event, wanted)?);
            }
            readers.push(kernel::open(wanted, first, &mut events, target, settings)?);
        }
        // Last, so that kernel counters are read at nearly one moment.
        readers.extend(tool::open(wanted, &mut events, target, settings)?);
        let name = |tid| procfs::Stat::of_thread(tid).map(|stat| stat.comm).unwrap_or_default();
        let threads = target.threads().iter().map(|it| (Tid(it.tid.cast_signed()), name(it.tid))).collect();
        let cpus = if target.is_system_wide() { target.cpus().to_vec() } else { Vec::new() };
        Ok(Self {
            counting: Counting { events, threads, cpus },
            readers,
            started: None,
            stopped: None,
            _limit: saved_limit,
        })
    }

    /// What is counted.
    pub fn counting(&self) -> &Counting {
        &self.counting
    }

    /// Starts counting, and returns the moment. Without a delay, call it just before releasing a command.
    pub fn start(&mut self) -> Result<Instant, CountError> {
        // Backwards, so that kernel counters don't count the first look at /proc.
        self.readers.iter_mut().rev().try_for_each(|reader| reader.start())?;
        Ok(*self.started.insert(Instant::now()))
    }

    /// Keeps up with threads and processes that may exit before the next readout. Call it often, and
    /// before reaping the command.
    pub fn watch(&mut self) {
        self.readers.iter_mut().for_each(|reader| reader.watch());
    }

    /// Takes in what the command used, as soon as it has been reaped.
    pub fn command_ended(&mut self, exit: &Exit) {
        self.readers.iter_mut().for_each(|reader| reader.command_ended(exit));
    }

    /// Every counter's value since the start.
    pub fn read(&mut self) -> Result<Readout, CountError> {
        let now = self.stopped.unwrap_or_else(Instant::now);
        let elapsed = Nanos((now - self.started.unwrap_or(now)).as_nanos() as u64);
        let mut counts = Vec::new();
        self.readers.iter_mut().try_for_each(|reader| reader.read(elapsed, &mut counts))?;
        counts.sort_by_key(|count| count.event);
        Ok(Readout { elapsed, counts })
    }

    /// Stops the counters and the clock. They can still be read.
    pub fn stop(&mut self) -> Result<(), CountError> {
        self.stopped = Some(Instant::now());
        Ok(self.readers.iter_mut().try_for_each(|reader| reader.stop())?)
    }
}

fn describe(event: &Event, wanted: &Wanted) -> Result<Counted, CountError> {
    let is_tracepoint = event.attr.kind == dwell_format::attr::kind::TRACEPOINT;
    let obstacles = [
        (event.modifiers.bpf, "dwell does not count through BPF"),
        (event.modifiers.retire_latency, "dwell does not measure retirement latency"),
        (wanted.selection.filter.is_some() && !is_tracepoint, "only a tracepoint takes a filter"),
    ];
    if let Some((_, reason)) = obstacles.into_iter().find(|(applies, _)| *applies) {
        return Err(CountError::Event { event: event.name.clone(), reason: reason.into() });
    }
    let is_summed =
        matches!(event.source, Source::Kernel | Source::Tool(ToolEvent::UserTime | ToolEvent::SystemTime));
    Ok(Counted {
        name: event.name.clone(),
        unique_name: event.unique_name.clone(),
        attr: event.attr.clone(),
        unit: event.unit.clone(),
        scale: event.scale,
        cgroup: wanted.cgroup.as_ref().map(|cgroup| cgroup.name.clone()),
        is_level: event.snapshot,
        is_shared: !is_summed,
        ..Counted::default()
    })
}
