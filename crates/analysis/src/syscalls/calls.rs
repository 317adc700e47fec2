//! Whole calls from a replay's items, each with what its arguments pointed to.

use dwell_format::{Body, Event, Nanos, Task, Tid};
use dwell_replay::{Batch, CommId, DESCRIPTOR_BIT, Hit, Item, Machine, STRINGS_EVENT, Sideband, StackId};
use dwell_tracepoint::TracingData;
use dwell_tracepoint::syscalls::{Abi, Argument, Signature};
use hashbrown::HashMap;

use super::{Edge, Entered, Error, Name, Pairing, Tracepoints, abi_of};

/// Results from here to -1 are negated errnos.
const LOWEST_ERROR: i64 = -4095;
/// No call has more strings. Any earlier ones are of calls whose records were lost.
const MOST_STRINGS: usize = 6;

/// A call of which no more will be learnt.
#[derive(Clone, Debug)]
pub struct Call {
    /// The thread that made it.
    pub task: Task,
    /// That thread's name.
    pub comm: CommId,
    /// The CPU that it began on.
    pub cpu: Option<u32>,
    /// How it is numbered, if that is known for its machine.
    pub abi: Option<Abi>,
    /// Its number.
    pub number: i64,
    /// `None` if it was under way before the records begin, or is a new thread's first return.
    pub start: Option<Start>,
    /// How it ended.
    pub end: End,
    /// Its callers.
    pub stack: StackId,
    strings: Strings,
}

/// How a call began.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Start {
    pub time: Nanos,
    pub arguments: [u64; 6],
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum End {
    Returned {
        time: Nanos,
        result: i64,
    },
    /// Its thread exited.
    Never,
    /// The records ended first, or some were lost.
    Unknown,
}

/// Strings by their addresses, the latest last.
type Strings = Vec<(u64, Box<[u8]>)>;

impl Call {
    /// Its name.
    pub fn name(&self) -> Name {
        Name::new(self.abi, self.number)
    }

    /// How long it took, if both of its ends were seen.
    pub fn duration(&self) -> Option<Nanos> {
        let End::Returned { time, .. } = self.end else { return None };
        Some(time.since(self.start?.time))
    }

    /// What it returned.
    pub fn result(&self) -> Option<i64> {
        if let End::Returned { result, .. } = self.end { Some(result) } else { None }
    }

    /// The errno that it returned, if any.
    pub fn errno(&self) -> Option<u16> {
        self.result().filter(|result| (LOWEST_ERROR..0).contains(result)).map(|result| -result as u16)
    }

    /// What its arguments mean.
    pub fn signature(&self) -> Option<Signature> {
        Signature::of(self.abi?, self.name().known()?)
    }

    /// The name that a descriptor among its arguments had, if that was captured.
    pub fn file_at(&self, descriptor: i32) -> Option<&[u8]> {
        self.string_at(DESCRIPTOR_BIT | u64::try_from(descriptor).ok()?)
    }

    /// The file that it is about: its first path, or else its first descriptor's.
    pub fn file(&self) -> Option<&[u8]> {
        let (signature, registers) = (self.signature()?, self.start?.arguments);
        let path = signature.arguments(registers).find_map(|argument| match argument {
            // The name of an extended attribute is no path.
            (name, Argument::String(at)) if name != "name" => self.string_at(at).filter(|it| !it.is_empty()),
            _ => None,
        });
        path.or_else(|| {
            signature.arguments(registers).find_map(|(_, argument)| match argument {
                Argument::Descriptor(descriptor) => self.file_at(descriptor),
                _ => None,
            })
        })
    }

    /// The string that an argument pointed to, if it was captured.
    pub fn string_at(&self, address: u64) -> Option<&[u8]> {
        self.strings.iter().rfind(|string| string.0 == address).map(|string| &*string.1)
    }
}

/// Follows the calls of a replay with [`dwell_replay::Options::sideband`].
#[derive(Debug)]
pub struct Calls {
    tracepoints: Tracepoints,
    strings_event: Option<usize>,
    pairing: Pairing<Call>,
    /// The strings of each thread's call, which may come just before its enter or after.
    strings: HashMap<Tid, Strings>,
}

impl Calls {
    /// Fails if the recording's calls cannot be paired.
    pub fn new(events: &[Event], tracing: Option<&TracingData>) -> Result<Self, Error> {
        Ok(Self {
            tracepoints: Tracepoints::find(events, tracing)?,
            strings_event: events.iter().position(|event| event.name == STRINGS_EVENT),
            pairing: Pairing::default(),
            strings: HashMap::new(),
        })
    }

    /// Whether the event at an index is one that calls are made from.
    pub fn uses(&self, event: usize) -> bool {
        self.tracepoints.edge(event).is_some() || self.strings_event == Some(event)
    }

    /// Takes in the next item, and appends the calls that it completes.
    pub fn take(&mut self, item: &Item, batch: &Batch, machine: &Machine, out: &mut Vec<Call>) {
        match item {
            Item::Sample(hit) if self.strings_event == Some(hit.event) => self.keep_string(hit, batch),
            Item::Sample(hit) => out.extend(self.take_edge(hit, batch, machine)),
            Item::Other(sideband) => self.take_sideband(sideband, batch, out),
        }
    }

    /// Appends the calls that are still under way.
    pub fn finish(&mut self, out: &mut Vec<Call>) {
        out.extend(self.pairing.finish().into_iter().map(|entered| self.close(entered, End::Unknown)));
    }

    fn keep_string(&mut self, hit: &Hit, batch: &Batch) {
        let (sample, strings) = (batch.sample(hit), self.strings.entry(hit.task.tid).or_default());
        if strings.len() == MOST_STRINGS {
            strings.remove(0);
        }
        strings.push((sample.addr, sample.raw.split(|&byte| byte == 0).next().unwrap_or_default().into()));
    }

    fn take_edge(&mut self, hit: &Hit, batch: &Batch, machine: &Machine) -> Option<Call> {
        let (edge, raw) = (self.tracepoints.edge(hit.event)?, batch.sample(hit).raw);
        let (&Hit { task, comm, cpu, time, stack, .. }, number) = (hit, self.tracepoints.number(raw)?);
        let call = |start, end| {
            let abi = abi_of(machine, batch.space(hit));
            Call { task, comm, cpu, abi, number, start, end, stack, strings: Strings::new() }
        };
        if edge == Edge::Enter {
            let start = Start { time, arguments: self.tracepoints.arguments(raw) };
            return Some(self.pairing.enter(task, time, number, call(Some(start), End::Unknown))?.kept);
        }
        let end = End::Returned { time, result: self.tracepoints.result(raw)? };
        match self.pairing.exit(task, number) {
            Some(entered) => Some(self.close(entered, end)),
            // A return from a signal handler has no number, and so nothing to be known by.
            None => (number >= 0).then(|| call(None, end)),
        }
    }

    fn take_sideband(&mut self, sideband: &Sideband, batch: &Batch, out: &mut Vec<Call>) {
        let (record, body) = batch.body(sideband);
        let end = if matches!(body, Body::Lost { .. }) { End::Unknown } else { End::Never };
        out.extend(
            self.pairing.note(record.misc(), &body).into_iter().map(|entered| self.close(entered, end)),
        );
        if let Body::Exit(exit) = body {
            self.strings.remove(&exit.task.tid);
        }
    }

    fn close(&mut self, entered: Entered<Call>, end: End) -> Call {
        Call { end, strings: self.strings.remove(&entered.task.tid).unwrap_or_default(), ..entered.kept }
    }
}
