//! Making each sleep one sample: that of the switch which began it, with its length as the period.

mod threads;
mod tracepoints;

use dwell_format::{
    Attr, Body, Events, Header, Kind, Malformed, Misc, Nanos, Record, Sample, SampleType, Tid,
};
use threads::{Began, Threads};
pub use tracepoints::SleepsError;
use tracepoints::{News, State, Tracepoints};

use crate::grown::write_grown;
use crate::stage::tracing_of;
use crate::{Error, Stage};

/// How many bytes of derived samples wait for a first `sched_stat` sample, which would replace them.
const MAX_HELD: usize = 64 << 20;

/// The stage of `inject -s`.
#[derive(Default)]
pub struct Sleeps(Option<Merger>);

/// Where lengths come from.
enum Source {
    /// The kernel's own measures.
    Statistics,
    /// The times of switches and wakeups.
    Switches,
    /// The events for statistics were opened, which they can be while the kernel keeps none.
    Undecided { derived: Vec<u8>, since: Option<Nanos> },
}

struct Merger {
    events: Events,
    tracepoints: Tracepoints,
    /// `sched_switch` as it is written.
    merged: Attr,
    threads: Threads,
    source: Source,
    /// The time of the first record that has one.
    start: Option<Nanos>,
    sleeps: u64,
    clipped: u64,
    /// The losses that the kernel told of as it went, and those that the recorder found in the end.
    lost: [u64; 2],
}

impl Stage for Sleeps {
    fn begin(&mut self, header: &mut Header) -> Result<(), Error> {
        let tracepoints = Tracepoints::find(&header.events, tracing_of(header)?.as_ref())?;
        let mut events = header.events.to_vec();
        let merged = &mut events[tracepoints.switch].attr;
        merged.sample_type |= SampleType::PERIOD;
        self.0 = Some(Merger {
            source: match tracepoints.has_statistics() {
                true => Source::Undecided { derived: Vec::new(), since: None },
                false => Source::Switches,
            },
            tracepoints,
            merged: merged.clone(),
            events: std::mem::replace(&mut header.events, events.into_iter().collect()),
            threads: Threads::default(),
            start: None,
            sleeps: 0,
            clipped: 0,
            lost: [0; 2],
        });
        Ok(())
    }

    fn take(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Error> {
        let Some(merger) = &mut self.0 else { return Ok(()) };
        if merger.start.is_none() && record.kind().is_from_kernel() {
            merger.start = merger.events.time_of(record).filter(|time| time.0 != 0);
        }
        if record.kind() != Kind::SAMPLE {
            merger.note(record, out)?;
        } else if !merger.take_sample(record, out)? {
            return Ok(());
        }
        out.extend_from_slice(record.bytes());
        Ok(())
    }

    fn held_since(&self) -> Option<Nanos> {
        match self.0.as_ref()?.source {
            Source::Undecided { since, .. } => since,
            _ => None,
        }
    }

    fn finish(&mut self, _: &mut Header, out: &mut Vec<u8>) -> Result<(), Error> {
        let Some(merger) = &mut self.0 else { return Ok(()) };
        merger.do_without_statistics(out);
        match merger.unended() {
            unended @ 1.. if merger.sleeps == 0 => Err(SleepsError::NoEnds(unended).into()),
            _ => Ok(()),
        }
    }

    fn notes(&self) -> Vec<String> {
        let Some(merger @ Merger { sleeps, clipped, source, lost, .. }) = &self.0 else { return Vec::new() };
        let from = if matches!(source, Source::Statistics) { "sched_stat samples" } else { "switches" };
        let mut notes =
            vec![format!("Made {sleeps} sleeps from {from}. Clipped to the recording: {clipped}.")];
        if let unended @ 1.. = merger.unended() {
            notes.push(format!(
                "Warning: {unended} sleeps were left out, because their ends were not recorded. Record with --switch-events."
            ));
        }
        if let lost @ 1.. = lost[0].max(lost[1]) {
            notes.push(format!(
                "Warning: {lost} records were lost, and the sleeps under way at the time were left out. Record with a larger -m."
            ));
        }
        notes
    }
}

impl Merger {
    fn note(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let (body, id) = self.events.body(record)?;
        match body {
            Body::Comm { task, name } if id.time.0 == 0 => self.threads.announce(task, name),
            Body::Comm { .. } | Body::Mmap(_) if id.time.0 != 0 => self.threads.saw_running(id.task.tid),
            Body::Fork(fork) if id.time.0 != 0 => self.threads.forget(fork.task.tid),
            Body::Exit(exit) => self.threads.forget(exit.task.tid),
            Body::Switch | Body::SwitchCpuWide { .. } if !record.misc().has(Misc::SWITCH_OUT) => {
                if let Some(tid) = self.threads.kernel_id(id.task.tid) {
                    self.derive(tid, id.time, id.cpu, out)?;
                }
            }
            Body::Lost { count, .. } => {
                self.lost[0] = self.lost[0].saturating_add(count);
                self.threads.clear();
            }
            Body::LostSamples { count } => self.lost[1] = self.lost[1].saturating_add(count),
            _ => {}
        }
        Ok(())
    }

    /// Returns whether the output keeps the sample.
    fn take_sample(&mut self, record: Record, out: &mut Vec<u8>) -> Result<bool, Error> {
        let Some(event) = self.events.index_of(record) else { return Ok(true) };
        let Sample { task, time, cpu, period, raw, .. } = self.events[event].sample(record)?;
        self.threads.saw_running(task.tid);
        let Some(news) = self.tracepoints.read(event, raw)? else { return Ok(true) };
        match news {
            News::Switch { .. } if period > 1 => return Err(SleepsError::Merged.into()),
            News::Switch { previous, state, next } => {
                self.threads.switch_out(previous, task.tid, state, time, record);
                self.derive(next, time, cpu, out)?;
            }
            News::Wakeup(tid) => self.derive(tid, time, cpu, out)?,
            News::Slept(tid, _) if matches!(self.source, Source::Switches) => {
                self.derive(tid, time, cpu, out)?
            }
            News::Queued(..) if matches!(self.source, Source::Switches) => {}
            News::Slept(tid, length) | News::Queued(tid, length) => {
                if !matches!(std::mem::replace(&mut self.source, Source::Statistics), Source::Statistics) {
                    (self.sleeps, self.clipped) = (0, 0);
                }
                if self.threads.measure(tid, matches!(news, News::Slept(..))) {
                    self.give(tid, time, cpu, length, out)?;
                }
            }
            News::Exit => self.threads.forget(task.tid),
        }
        Ok(matches!(news, News::Wakeup(_)))
    }

    /// Ends a thread's sleep, if it is in one.
    fn derive(&mut self, tid: Tid, end: Nanos, cpu: Option<u32>, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let Some(length) = self.threads.wake(tid).map(|began| end.since(began)) else { return Ok(()) };
        match &mut self.source {
            Source::Statistics => {}
            Source::Switches => self.give(tid, end, cpu, length, out)?,
            Source::Undecided { derived, since } => {
                let (mut derived, since) = (std::mem::take(derived), since.or(Some(end)));
                self.give(tid, end, cpu, length, &mut derived)?;
                let is_full = derived.len() > MAX_HELD;
                self.source = Source::Undecided { derived, since };
                if is_full {
                    self.do_without_statistics(out);
                }
            }
        }
        Ok(())
    }

    fn do_without_statistics(&mut self, out: &mut Vec<u8>) {
        if let Source::Undecided { derived, .. } = &mut self.source {
            out.append(derived);
            self.source = Source::Switches;
        }
    }

    /// Appends the sample of a sleep.
    fn give(
        &mut self,
        tid: Tid,
        end: Nanos,
        cpu: Option<u32>,
        length: Nanos,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let (event, period) =
            (&self.events[self.tracepoints.switch], length.min(end.since(self.start.unwrap_or(end))));
        let made_up;
        let switch = match self.threads.began(tid).filter(|_| period.0 > 0) {
            Some(Began::At(bytes)) => match Record::first(bytes)? {
                Some(record) => event.sample(record)?,
                None => return Ok(()),
            },
            // Counter values can't be made up.
            Some(Began::Earlier { task, name }) if !self.merged.sample_type.contains(SampleType::READ) => {
                made_up = self.tracepoints.made_up_switch(tid, name);
                let id = event.ids.first().copied().unwrap_or(0);
                Sample { misc: Misc::USER, id, task: *task, cpu, raw: &made_up, ..Sample::default() }
            }
            _ => return Ok(()),
        };
        self.sleeps += 1;
        self.clipped += u64::from(period < length);
        write_grown(&Sample { time: end, period: period.0, ..switch }, &self.merged, out)
    }

    /// How many sleeps are missing because only their beginnings were seen.
    fn unended(&self) -> u64 {
        if matches!(self.source, Source::Statistics) { 0 } else { self.threads.unended }
    }
}
