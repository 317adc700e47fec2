//! Finding the scheduler's events in a recording, and reading their payloads.

use dwell_format::attr::kind;
use dwell_format::record::HEADER_SIZE;
use dwell_format::{AttrFlags, Event, Malformed, Nanos, SampleType, Tid};
use dwell_tracepoint::{Field, Format, TracingData};

const REMEDY: &str = "record with -g -e sched:sched_switch --switch-events";
/// The bits of `prev_state` that are states. A preempted thread has only a higher one.
const STATES: u64 = 0xff;
const INTERRUPTIBLE: u64 = 0x01;
/// Dead, or a zombie.
const GONE: u64 = 0x30;

/// Why a recording does not tell of sleeps.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SleepsError {
    #[error("it lacks the event sched:sched_switch: {REMEDY}")]
    NoSwitches,
    #[error("its scheduler samples lack {0}: {REMEDY}")]
    NoField(&'static str),
    #[error("it holds only some hits of sched:sched_switch: record without -F and -c")]
    Sampled,
    #[error("its sched:sched_switch samples have lengths, so its sleeps have been merged already")]
    Merged,
    #[error(
        "none of its {0} sleeps has an end: it holds no switch in, no wakeup, and no sched_stat sample, \
         which needs -a and kernel.sched_schedstats: {REMEDY}"
    )]
    NoEnds(u64),
}

/// What a sample tells of a thread, whose id is the kernel's own: that outside any pid namespace.
#[derive(Clone, Copy)]
pub(super) enum News {
    Switch {
        previous: Tid,
        state: State,
        next: Tid,
    },
    Wakeup(Tid),
    /// The kernel's own measure of a sleep that has ended.
    Slept(Tid, Nanos),
    /// The same, of a wait for a CPU.
    Queued(Tid, Nanos),
    /// It names no thread: the sample's own has exited.
    Exit,
}

/// How a thread leaves its CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Runnable,
    Asleep,
    Gone,
}

/// An event's meaning, with the fields that it needs.
enum Role {
    Switch { previous: Field, state: Field, next: Field },
    Wakeup { thread: Field },
    Statistic { thread: Field, delay: Field, is_sleep: bool },
    Exit,
}

pub(super) struct Tracepoints {
    /// The index of `sched_switch`.
    pub switch: usize,
    format: Format,
    roles: Vec<Option<Role>>,
}

impl Tracepoints {
    pub fn find(events: &[Event], tracing: Option<&TracingData>) -> Result<Self, SleepsError> {
        let format_of = |event: &Event| {
            let format = tracing.filter(|_| event.attr.kind == kind::TRACEPOINT)?.format(event.attr.config);
            format.filter(|format| format.system == "sched")
        };
        let mut formats =
            events.iter().enumerate().filter_map(|(index, event)| Some((index, format_of(event)?)));
        let (switch, format) =
            formats.find(|(_, it)| it.name == "sched_switch").ok_or(SleepsError::NoSwitches)?;
        let attr = &events[switch].attr;
        // A tracepoint whose samples carry their period fires at every hit, whatever period it was given.
        let skips_hits = attr.sample_period > 1 && !attr.sample_type.contains(SampleType::PERIOD);
        if skips_hits || attr.flags.contains(AttrFlags::FREQ) {
            return Err(SleepsError::Sampled);
        }
        let role = |(index, event): (usize, &Event)| {
            let format = format_of(event).filter(|format| format.name != "sched_switch" || index == switch);
            format.map_or(Ok(None), |format| Role::of(event, format))
        };
        let roles = events.iter().enumerate().map(role).collect::<Result<_, _>>()?;
        Ok(Self { switch, format: format.clone(), roles })
    }

    /// Whether any event may bring the kernel's own measures.
    pub fn has_statistics(&self) -> bool {
        self.roles.iter().any(|role| matches!(role, Some(Role::Statistic { .. })))
    }

    /// What a payload of the event at an index says, if that is one of the scheduler's.
    pub fn read(&self, event: usize, raw: &[u8]) -> Result<Option<News>, Malformed> {
        let short = Malformed { at: HEADER_SIZE, expected: "a payload with the scheduler's fields" };
        let number = |field: &Field| field.number(raw).ok_or(short);
        let tid = |field| number(field).map(|id| Tid(id as i32));
        let Some(role) = &self.roles[event] else { return Ok(None) };
        Ok(Some(match role {
            Role::Switch { previous, state, next } => {
                let state = match number(state)? & STATES {
                    0 => State::Runnable,
                    state if state & GONE != 0 => State::Gone,
                    _ => State::Asleep,
                };
                News::Switch { previous: tid(previous)?, state, next: tid(next)? }
            }
            Role::Wakeup { thread } => News::Wakeup(tid(thread)?),
            Role::Statistic { thread, delay, is_sleep } => {
                (if *is_sleep { News::Slept } else { News::Queued })(tid(thread)?, Nanos(number(delay)?))
            }
            Role::Exit => News::Exit,
        }))
    }

    /// The payload of a switch that was not recorded, in which a thread went to sleep.
    pub fn made_up_switch(&self, tid: Tid, name: &[u8]) -> Vec<u8> {
        let ends = self.format.fields.iter().map(|field| field.offset.saturating_add(field.size));
        let mut raw = vec![0; ends.max().unwrap_or(0).min(1024)];
        let numbers =
            [("common_type", self.format.id), ("prev_pid", tid.0 as u64), ("prev_state", INTERRUPTIBLE)];
        for (field, value) in
            numbers.into_iter().filter_map(|(name, value)| Some((self.format.field(name)?, value)))
        {
            put(&mut raw, field, value.to_le_bytes());
            // Payloads keep the recorded machine's byte order.
            if field.number(&raw) != Some(value) {
                put(&mut raw, field, value.to_le_bytes().into_iter().take(field.size).rev());
            }
        }
        if let Some(field) = self.format.field("prev_comm").filter(|field| field.size > name.len().max(4)) {
            put(&mut raw, field, name.iter().copied());
        }
        raw
    }
}

fn put(raw: &mut [u8], field: &Field, bytes: impl IntoIterator<Item = u8>) {
    raw.iter_mut().skip(field.offset).take(field.size).zip(bytes).for_each(|(place, byte)| *place = byte);
}

impl Role {
    fn of(event: &Event, format: &Format) -> Result<Option<Self>, SleepsError> {
        let field = |name| format.field(name).cloned().ok_or(SleepsError::NoField("their usual fields"));
        let role = match format.name.as_str() {
            "sched_switch" => Self::Switch {
                previous: field("prev_pid")?,
                state: field("prev_state")?,
                next: field("next_pid")?,
            },
            "sched_waking" | "sched_wakeup" => Self::Wakeup { thread: field("pid")? },
            name @ ("sched_stat_sleep" | "sched_stat_blocked" | "sched_stat_iowait" | "sched_stat_wait") => {
                Self::Statistic {
                    thread: field("pid")?,
                    delay: field("delay")?,
                    is_sleep: name != "sched_stat_wait",
                }
            }
            "sched_process_exit" => Self::Exit,
            _ => return Ok(None),
        };
        let needs =
            [(SampleType::TID, "thread ids"), (SampleType::TIME, "times"), (SampleType::RAW, "payloads")];
        let lacking = needs.into_iter().find(|(field, _)| !event.attr.sample_type.contains(*field));
        lacking.map_or(Ok(Some(role)), |(_, what)| Err(SleepsError::NoField(what)))
    }
}
