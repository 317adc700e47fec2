//! Which events a profile is of, and what their periods are in.

use std::fmt::{self, Display, Formatter};

use dwell_format::attr::{kind, software};
use dwell_format::{AttrFlags, Event, Nanos, wait_notes};
use dwell_replay::{STRINGS_EVENT, is_off_cpu};

use crate::why::measures_cpu_time;

/// What is wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// The first event that has samples.
    #[default]
    First,
    /// Time on and off the CPU if the recording has both, and else the first.
    Fullest,
    /// Time on and off the CPU.
    Wall,
    /// The event with this name, to which the recording may add modifiers.
    Named(String),
}

/// What weights are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Time.
    Nanoseconds,
    /// Occurrences of the event.
    Count,
}

/// Why a recording has no such profile.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("it has no event '{wanted}', only {}", .present.join(", "))]
    NoSuchEvent { wanted: String, present: Vec<String> },
    #[error("'{wanted}' could be any of {}", .present.join(", "))]
    Ambiguous { wanted: String, present: Vec<String> },
    #[error("it has no samples")]
    NoSamples,
    #[error("it has no waits, and so no wall-clock time: record with --off-cpu")]
    NoWaits,
    #[error("none of its events tells time on the CPU: record with -e cpu-clock")]
    NoCpuTime,
}

/// An event of a profile.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub event: usize,
    /// What each sample weighs, if not its period.
    pub each: Option<u64>,
}

/// Whether an event's samples weigh anything. Some only carry notes.
pub fn is_profiled(event: &Event) -> bool {
    !event.attr.is_software(software::DUMMY) && event.name != wait_notes::EVENT && event.name != STRINGS_EVENT
}

impl Unit {
    /// Its name in output.
    pub fn name(self) -> &'static str {
        if self == Self::Count { "count" } else { "nanoseconds" }
    }

    /// What an event's periods are in. Each hit of a tracepoint counts 1, unless it `has_lengths`, as those
    /// have that `inject -t` and `inject -s` make.
    pub fn of(event: &Event, has_lengths: bool) -> Self {
        let Event { attr, name, .. } = event;
        let is_clock = attr.kind == kind::SOFTWARE && measures_cpu_time(event);
        let may_have_lengths = attr.sample_period == 1
            && ["raw_syscalls:sys_enter", "sched:sched_switch", "sched:sched_stat_"]
                .iter()
                .any(|it| name.starts_with(it));
        if is_clock || is_off_cpu(event) || (may_have_lengths && has_lengths) {
            Self::Nanoseconds
        } else {
            Self::Count
        }
    }
}

impl Display for Unit {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Choice {
    /// Takes `wall` for [`Self::Wall`].
    pub fn named(name: &str) -> Self {
        if name == "wall" { Self::Wall } else { Self::Named(name.to_owned()) }
    }

    /// Whether a recording with these events has what is wanted.
    pub fn fits(&self, events: &[Event]) -> bool {
        self.parts(events, |_| true).is_ok()
    }

    pub(super) fn parts(
        &self,
        events: &[Event],
        has_samples: impl Fn(usize) -> bool,
    ) -> Result<Vec<Part>, Error> {
        let profiled = || events.iter().enumerate().filter(|(_, event)| is_profiled(event));
        let alone = |(event, _)| vec![Part { event, each: None }];
        match self {
            Self::First => {
                profiled().find(|&(index, _)| has_samples(index)).map(alone).ok_or(Error::NoSamples)
            }
            Self::Fullest => wall(events).or_else(|_| Self::First.parts(events, has_samples)),
            Self::Wall => wall(events),
            Self::Named(name) => {
                let is_modified = |event: &Event| {
                    event.name.strip_prefix(name).is_some_and(|rest| rest.starts_with([':', '/']))
                };
                let shown = |(_, event): (usize, &Event)| event.name.escape_debug().to_string();
                let exact = profiled().find(|(_, event)| event.name == *name);
                let modified = Vec::from_iter(profiled().filter(|(_, event)| is_modified(event)));
                let wanted = name.clone();
                match (exact, &modified[..]) {
                    (Some(found), _) | (None, &[found]) => Ok(alone(found)),
                    (None, []) => {
                        Err(Error::NoSuchEvent { wanted, present: profiled().map(shown).collect() })
                    }
                    _ => Err(Error::Ambiguous { wanted, present: modified.into_iter().map(shown).collect() }),
                }
            }
        }
    }
}

/// A clock's periods are time. Cycles are not, but at a frequency each sample stands for the same time.
fn wall(events: &[Event]) -> Result<Vec<Part>, Error> {
    let waits = Part { event: events.iter().position(is_off_cpu).ok_or(Error::NoWaits)?, each: None };
    let timed = || events.iter().enumerate().filter(|(_, event)| measures_cpu_time(event));
    let clocks = || timed().filter(|(_, event)| Unit::of(event, false) == Unit::Nanoseconds);
    if let Some((event, first)) = clocks().next() {
        // One clock may be for user space, and another for the kernel.
        let modes = AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL;
        let rest = clocks().find(|(_, other)| (first.attr.flags ^ other.attr.flags).contains(modes));
        let parts = [event].into_iter().chain(rest.map(|it| it.0)).map(|event| Part { event, each: None });
        return Ok(parts.chain([waits]).collect());
    }
    // Each kind of core has an event of its own.
    let at_frequency = timed().filter(|(_, event)| event.attr.flags.contains(AttrFlags::FREQ));
    let cycles = at_frequency
        .map(|(event, it)| Part { event, each: Some(Nanos::PER_SECOND / it.attr.sample_period.max(1)) });
    let mut parts = Vec::from_iter(cycles);
    parts.dedup_by_key(|part| events[part.event].attr.config);
    (!parts.is_empty()).then(|| [parts, vec![waits]].concat()).ok_or(Error::NoCpuTime)
}
