//! Turns readouts into records.

use std::collections::BTreeSet;
use std::io;

use hashbrown::HashMap;

use super::{Setup, update};
use crate::counts::{Counted, Counting, Readout};
use crate::note::cpu_form;
use crate::record::{HEADER_SIZE, MAX_SIZE};
use crate::{Attr, Event, Feature, Features, Header, Kind, Misc, Put, Record, SampleType, Tid};

/// The bytes that a thread's name has, with its NUL.
const NAME_SIZE: usize = 16;
const MAX_THREADS: usize = (MAX_SIZE - HEADER_SIZE - 8) / (8 + NAME_SIZE);
const MAX_TEXT: usize = 4095;

/// Makes the header and the records of a stat file, for a [`crate::Writer`] to write.
#[derive(Debug)]
pub struct StatEncoder {
    counting: Counting,
    setup: Setup,
    thread_indices: HashMap<Tid, u32>,
    has_begun: bool,
}

impl StatEncoder {
    /// An encoder for one run.
    pub fn new(counting: Counting, setup: Setup) -> Self {
        let thread_indices = counting.threads.iter().map(|thread| thread.0).zip(0..).collect();
        Self { counting, setup, thread_indices, has_begun: false }
    }

    /// The header, with `features` to describe the machine.
    pub fn header(&self, mut features: Features) -> Header {
        features.set_bytes(Feature::STAT, Vec::new());
        let event = |(index, event): (usize, &Counted)| {
            let attr = Attr { sample_type: SampleType::empty(), ..event.attr.clone() };
            Event::new(&event.name, attr, vec![id(index)])
        };
        Header { features, ..Header::new(self.counting.events.iter().enumerate().map(event)) }
    }

    /// Fails if the run has more threads than the format has room for.
    pub fn check(&self) -> io::Result<()> {
        match self.counting.threads.len() {
            ..=MAX_THREADS => Ok(()),
            count => Err(io::Error::other(format!("a stat file holds {MAX_THREADS} threads, not {count}"))),
        }
    }

    /// The records of the next readout.
    pub fn records(&mut self, readout: &Readout) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        if !std::mem::replace(&mut self.has_begun, true) {
            self.check()?;
            self.describe(readout, &mut out);
        }
        for count in readout.summable(&self.counting) {
            let cpu = count.place.cpu.or(self.counting.cpus.first().copied());
            let thread = count.place.tid.and_then(|tid| self.thread_indices.get(&tid).copied());
            Record::write(Kind::STAT, Misc::NONE, &mut out, |out| {
                out.put_u64(id(count.event));
                out.put_u32(cpu.unwrap_or(u32::MAX));
                out.put_u32(thread.unwrap_or(0));
                [count.value, count.enabled.0, count.running.0]
                    .into_iter()
                    .for_each(|word| out.put_u64(word));
            });
        }
        Record::write(Kind::STAT_ROUND, Misc::NONE, &mut out, |out| {
            out.put_u64((self.setup.interval_ms == 0).into());
            out.put_u64(readout.elapsed.0);
        });
        Ok(out)
    }

    fn describe(&self, first: &Readout, out: &mut Vec<u8>) {
        for (index, event) in self.counting.events.iter().enumerate() {
            describe_event(id(index), event, out);
        }
        let any_thread = [(Tid(-1), Vec::new())];
        let threads = if self.counting.threads.is_empty() { &any_thread[..] } else { &self.counting.threads };
        Record::write(Kind::THREAD_MAP, Misc::NONE, out, |out| {
            out.put_u64(threads.len() as u64);
            for (tid, name) in threads {
                out.put_u64(i64::from(tid.0).cast_unsigned());
                out.extend(name.iter().take(NAME_SIZE - 1).chain(std::iter::repeat(&0)).take(NAME_SIZE));
            }
        });
        // An uncore PMU may count on a CPU that was not asked for, and perf takes none outside the map.
        let mut cpus: BTreeSet<u32> = first.counts.iter().filter_map(|count| count.place.cpu).collect();
        cpus.extend(&self.counting.cpus);
        cpus.extend(cpus.is_empty().then_some(u32::MAX));
        Record::write(Kind::CPU_MAP, Misc::NONE, out, |out| {
            out.put_u16(cpu_form::LIST);
            out.put_u16(cpus.len() as u16);
            cpus.iter().for_each(|&cpu| out.put_u16(cpu as u16));
        });
        Record::write(Kind::STAT_CONFIG, Misc::NONE, out, |out| {
            let pairs = self.setup.to_pairs();
            out.put_u64(pairs.len() as u64);
            pairs.as_flattened().iter().for_each(|&word| out.put_u64(word));
        });
    }
}

/// Readers take 0 for no id.
fn id(event: usize) -> u64 {
    event as u64 + 1
}

fn describe_event(id: u64, event: &Counted, out: &mut Vec<u8>) {
    let mut put = |kind: u64, value: &[u8]| {
        Record::write(Kind::EVENT_UPDATE, Misc::NONE, out, |out| {
            out.put_u64(kind);
            out.put_u64(id);
            out.extend(value.iter().take(MAX_TEXT));
            // Ends a text, and gives perf the length that it expects of any update.
            out.extend([0; 16]);
        })
    };
    let texts = [
        (update::UNIT, Some(&event.unit).filter(|unit| !unit.is_empty())),
        (update::UNIQUE_NAME, Some(&event.unique_name).filter(|name| **name != event.name)),
        (update::CGROUP, event.cgroup.as_ref()),
        (update::UNSUPPORTED, event.unsupported.as_ref()),
    ];
    for (kind, text) in texts {
        text.into_iter().for_each(|text| put(kind, text.as_bytes()));
    }
    let nature = u64::from(event.is_level) | u64::from(event.is_shared) << 1;
    let words = [
        (update::SCALE, (event.scale != 1.0).then_some(event.scale.to_bits())),
        (update::LEADER, event.leader.map(|leader| leader as u64)),
        (update::NATURE, (nature != 0).then_some(nature)),
    ];
    for (kind, word) in words {
        word.into_iter().for_each(|word| put(kind, &word.to_le_bytes()));
    }
}
