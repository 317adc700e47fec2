//! Merging the two ends of each system call into one sample, whose period is the call's duration.

use std::collections::BTreeMap;

use dwell_analysis::syscalls::{Edge, Entered, Pairing, Tracepoints, Unpaired};
use dwell_format::record::{HEADER_SIZE, MAX_SIZE};
use dwell_format::{Attr, Body, Events, Header, Kind, Malformed, Nanos, Record, SampleType};

use crate::glance::{Glance, Layout};
use crate::grown::write_grown;
use crate::stage::tracing_of;
use crate::{Error, Stage};

/// The stage of `inject -t`.
#[derive(Default)]
pub struct Syscalls(Option<Merger>);

/// An enter's sample, with room for a period.
struct Enter {
    bytes: Vec<u8>,
    cpu: Option<u32>,
}

struct Merger {
    events: Events,
    tracepoints: Tracepoints,
    /// `sys_enter` as it is written.
    merged: Attr,
    /// Where the two ends keep their fields.
    layouts: [Layout; 2],
    pairing: Pairing<Enter>,
    /// Merged calls that ended on another CPU, by the CPU that they began on. If that one's ring was
    /// full meanwhile, the true exit may be lost, and only its next record tells.
    unconfirmed: BTreeMap<u32, Vec<Entered<Enter>>>,
    /// Buffers to use again.
    spare: Vec<Vec<u8>>,
    calls: u64,
    refuted: u64,
    /// The losses that the kernel told of as it went, and those that the recorder found in the end.
    lost: [u64; 2],
}

impl Stage for Syscalls {
    fn begin(&mut self, header: &mut Header) -> Result<(), Error> {
        let tracepoints = Tracepoints::find(&header.events, tracing_of(header)?.as_ref())?;
        let mut events = header.events.to_vec();
        let merged = &mut events[tracepoints.enter].attr;
        merged.sample_type |= SampleType::PERIOD;
        self.0 = Some(Merger {
            layouts: [tracepoints.enter, tracepoints.exit]
                .map(|event| Layout::of(&header.events[event].attr)),
            tracepoints,
            merged: merged.clone(),
            events: std::mem::replace(&mut header.events, events.into_iter().collect()),
            pairing: Pairing::default(),
            unconfirmed: BTreeMap::new(),
            spare: Vec::new(),
            calls: 0,
            refuted: 0,
            lost: [0; 2],
        });
        Ok(())
    }

    fn take(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Error> {
        Ok(self.0.as_mut().map_or(Ok(()), |merger| merger.take(record, out))?)
    }

    fn held_since(&self) -> Option<Nanos> {
        let merger = self.0.as_ref()?;
        merger.pairing.open().chain(merger.unconfirmed.values().flatten()).map(|call| call.time).min()
    }

    fn finish(&mut self, _: &mut Header, out: &mut Vec<u8>) -> Result<(), Error> {
        let Some(merger) = &mut self.0 else { return Ok(()) };
        let is_whole = merger.lost[1] <= merger.lost[0];
        for cpu in Vec::from_iter(merger.unconfirmed.keys().copied()) {
            merger.settle(Some(cpu), is_whole, out);
        }
        merger.pairing.finish();
        let Unpaired { enters, exits, .. } = merger.pairing.unpaired();
        if merger.calls + merger.refuted + exits == 0 && enters > 0 { Err(Error::NoExits) } else { Ok(()) }
    }

    fn notes(&self) -> Vec<String> {
        let Some(Merger { calls, refuted, pairing, lost, .. }) = &self.0 else { return Vec::new() };
        let (Unpaired { enters, exits, interrupted }, lost) = (pairing.unpaired(), lost[0].max(lost[1]));
        let mut notes = vec![format!("Merged {calls} calls. Unpaired: {enters} enters, {exits} exits.")];
        if lost > 0 {
            notes.push(format!(
                "Warning: {lost} records were lost, and {} calls under way at the time were left out. Record with a larger -m.",
                interrupted + refuted
            ));
        }
        notes
    }
}

impl Merger {
    #[inline]
    fn take(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if record.kind() != Kind::SAMPLE {
            self.note(record, out)?;
        } else if let Some(event) = self.events.index_of(record)
            && let Some(edge) = self.tracepoints.edge(event)
        {
            return self.take_end(edge, self.layouts[edge as usize].glance(record)?, record, out);
        }
        out.extend_from_slice(record.bytes());
        Ok(())
    }

    fn note(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let (body, id) = self.events.body(record)?;
        match body {
            Body::Lost { count, .. } => {
                self.lost[0] = self.lost[0].saturating_add(count);
                self.settle(id.cpu, false, out);
            }
            Body::LostSamples { count } => self.lost[1] = self.lost[1].saturating_add(count),
            _ => {}
        }
        self.pairing.note(record.misc(), &body);
        Ok(())
    }

    #[inline]
    fn take_end(
        &mut self,
        edge: Edge,
        sample: Glance,
        record: Record,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let short = Malformed { at: HEADER_SIZE, expected: "a payload with a system call's number" };
        let number = self.tracepoints.number(sample.raw).ok_or(short)?;
        if !self.unconfirmed.is_empty() {
            self.settle(sample.cpu, true, out);
        }
        if edge == Edge::Enter {
            let enter = Enter { bytes: self.with_period(record)?, cpu: sample.cpu };
            self.pairing.enter(sample.task, sample.time, number, enter);
        } else if let Some(mut call) = self.pairing.exit(sample.task, number) {
            call.kept.bytes[self.layouts[Edge::Enter as usize].period..][..8]
                .copy_from_slice(&sample.time.since(call.time).0.to_le_bytes());
            match call.kept.cpu.filter(|&cpu| sample.cpu.is_some_and(|now| now != cpu)) {
                Some(cpu) => self.unconfirmed.entry(cpu).or_default().push(call),
                None => self.give(call.kept.bytes, out),
            }
        }
        Ok(())
    }

    /// A copy of an enter that has a period field.
    #[inline]
    fn with_period(&mut self, record: Record) -> Result<Vec<u8>, Malformed> {
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.clear();
        let had_period = self.events[self.tracepoints.enter].attr.sample_type.contains(SampleType::PERIOD);
        if had_period {
            bytes.extend_from_slice(record.bytes());
        } else if record.size() + 8 <= MAX_SIZE {
            let (before, after) =
                record.payload().split_at(self.layouts[Edge::Enter as usize].period - HEADER_SIZE);
            Record::write(Kind::SAMPLE, record.misc(), &mut bytes, |out| {
                [before, &[0; 8], after].iter().for_each(|part| out.extend_from_slice(part));
            });
        } else {
            write_grown(&self.events[self.tracepoints.enter].sample(record)?, &self.merged, &mut bytes)?;
        }
        Ok(bytes)
    }

    /// Gives or drops the calls that waited for a CPU's next record.
    fn settle(&mut self, cpu: Option<u32>, is_whole: bool, out: &mut Vec<u8>) {
        for call in cpu.and_then(|cpu| self.unconfirmed.remove(&cpu)).unwrap_or_default() {
            if is_whole {
                self.give(call.kept.bytes, out);
            } else {
                self.refuted += 1;
            }
        }
    }

    #[inline]
    fn give(&mut self, bytes: Vec<u8>, out: &mut Vec<u8>) {
        out.extend_from_slice(&bytes);
        self.spare.push(bytes);
        self.calls += 1;
    }
}
