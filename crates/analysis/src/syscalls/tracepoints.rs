//! Finding the two `raw_syscalls` events of a recording, and reading their payloads.

use dwell_format::attr::kind;
use dwell_format::{AttrFlags, Event, SampleType};
use dwell_replay::{Machine, Space};
use dwell_tracepoint::syscalls::Abi;
use dwell_tracepoint::{Field, Format, TracingData};

const REMEDY: &str =
    "record with `dwell trace record`, or with -e raw_syscalls:sys_enter,raw_syscalls:sys_exit";

/// Why a recording does not tell of system calls.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("it lacks the event raw_syscalls:{0}: {REMEDY}")]
    NoEvent(&'static str),
    #[error("its raw_syscalls samples lack {0}: {REMEDY}")]
    NoField(&'static str),
    #[error("it holds only some hits of raw_syscalls:{0}: record without -F and -c")]
    Sampled(&'static str),
    #[error("it has raw_syscalls:{0} more than once: {REMEDY}")]
    Repeated(&'static str),
}

/// Which end of a call a sample is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Edge {
    Enter,
    Exit,
}

/// The two events, and the layout of their payloads.
#[derive(Clone, Debug)]
pub struct Tracepoints {
    /// The index of `sys_enter`.
    pub enter: usize,
    /// The index of `sys_exit`.
    pub exit: usize,
    number: Field,
    arguments: Field,
    result: Field,
}

impl Tracepoints {
    /// Finds them, and checks that their samples can be paired.
    pub fn find(events: &[Event], tracing: Option<&TracingData>) -> Result<Self, Error> {
        let (enter, enter_format) = find_one(events, tracing, "sys_enter")?;
        let (exit, exit_format) = find_one(events, tracing, "sys_exit")?;
        let field =
            |format: &Format, name| format.field(name).cloned().ok_or(Error::NoField("their usual fields"));
        let (number, arguments) = (field(enter_format, "id")?, field(enter_format, "args")?);
        Ok(Self { enter, exit, number, arguments, result: field(exit_format, "ret")? })
    }

    /// Which end the event at an index is, if either.
    #[inline]
    pub fn edge(&self, event: usize) -> Option<Edge> {
        (event == self.enter).then_some(Edge::Enter).or((event == self.exit).then_some(Edge::Exit))
    }

    /// The call's number, from the payload of either end.
    #[inline]
    pub fn number(&self, raw: &[u8]) -> Option<i64> {
        self.number.number(raw).map(u64::cast_signed)
    }

    /// The arguments in an enter's payload.
    pub fn arguments(&self, raw: &[u8]) -> [u64; 6] {
        std::array::from_fn(|index| self.arguments.element(raw, index).unwrap_or(0))
    }

    /// What an exit's payload says was returned.
    pub fn result(&self, raw: &[u8]) -> Option<i64> {
        self.result.number(raw).map(u64::cast_signed)
    }
}

fn find_one<'a>(
    events: &[Event],
    tracing: Option<&'a TracingData>,
    name: &'static str,
) -> Result<(usize, &'a Format), Error> {
    let format =
        tracing.and_then(|tracing| tracing.find("raw_syscalls", name)).ok_or(Error::NoEvent(name))?;
    let is_it =
        |(_, event): &(usize, &Event)| event.attr.kind == kind::TRACEPOINT && event.attr.config == format.id;
    let mut found = events.iter().enumerate().filter(is_it);
    let (index, Event { attr, .. }) = found.next().ok_or(Error::NoEvent(name))?;
    let needs = [(SampleType::TID, "thread ids"), (SampleType::TIME, "times"), (SampleType::RAW, "payloads")];
    // A tracepoint whose samples carry their period fires at every hit, whatever period it was given.
    let skips_hits = attr.sample_period > 1 && !attr.sample_type.contains(SampleType::PERIOD);
    match needs.into_iter().find(|(field, _)| !attr.sample_type.contains(*field)) {
        Some((_, what)) => Err(Error::NoField(what)),
        None if skips_hits || attr.flags.contains(AttrFlags::FREQ) => Err(Error::Sampled(name)),
        None if found.next().is_some() => Err(Error::Repeated(name)),
        None => Ok((index, format)),
    }
}

/// How the process that has `space` numbers its calls.
pub fn abi_of(machine: &Machine, space: &Space) -> Option<Abi> {
    let native = machine.arch().map_or_else(Abi::native, Abi::from_arch)?;
    Some(if space.is_narrow() { native.compat() } else { native })
}
