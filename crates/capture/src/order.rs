//! Putting the rings' records in time order while recording.

use dwell_format::{Events, Nanos, Record};

/// Records that were drained but not yet passed on.
///
/// Rings are drained one after another, so a record can be seen before an earlier one on another
/// CPU. Whatever is no later than the newest record of one pass has been seen by the end of the next.
///
/// ```text
/// pass 1:  cpu0 ..3      cpu1 ..5    the horizon is 5, and cpu0 wrote 4 meanwhile
/// pass 2:  cpu0 4 6      cpu1 7      3, 4 and 5 go on; 6 and 7 wait for the next round
/// ```
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    bytes: Vec<u8>,
    /// The time and position of each record.
    keys: Vec<(Nanos, usize)>,
}

impl Backlog {
    /// Takes the records that `drain` appends, and returns the latest time among all that are held.
    pub fn take(&mut self, events: &Events, drain: impl FnOnce(&mut Vec<u8>)) -> Nanos {
        let mut position = self.bytes.len();
        drain(&mut self.bytes);
        for record in Record::each(&self.bytes[position..]) {
            let time = events.of(record).and_then(|event| event.time(record));
            self.keys.push((time.unwrap_or_default(), position));
            position += record.bytes().len();
        }
        self.keys.iter().map(|&(time, _)| time).max().unwrap_or_default()
    }

    /// Passes on the records up to `horizon`, by time and then in the order they were taken.
    pub fn release(&mut self, horizon: Nanos, mut visit: impl FnMut(Record)) {
        self.keys.sort_unstable();
        let record = |position: usize| Record::each(&self.bytes[position..]).next();
        let due = self.keys.partition_point(|&(time, _)| time <= horizon);
        self.keys.drain(..due).filter_map(|(_, position)| record(position)).for_each(&mut visit);
        let mut later = Vec::new();
        for (_, position) in &mut self.keys {
            let bytes = record(*position).map(Record::bytes).unwrap_or_default();
            *position = later.len();
            later.extend_from_slice(bytes);
        }
        self.bytes.clear();
        self.bytes.append(&mut later);
    }
}

#[cfg(test)]
mod tests {
    use dwell_format::{Attr, Event, Sample, SampleType};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Each step is a record written on a CPU, and perhaps the recorder's next visit to a ring.
        #[test]
        fn records_come_out_once_and_in_order(steps in prop::collection::vec((0..3usize, any::<bool>()), 0..200)) {
            let event = Event::new("", Attr { sample_type: SampleType::TIME, ..Attr::default() }, vec![]);
            let events: Events = [event.clone()].into_iter().collect();
            let (mut rings, mut backlog, mut seen) = (vec![Vec::new(); 3], Backlog::default(), Vec::new());
            let (mut visits, mut horizon) = (0, Nanos(0));
            for (time, &(cpu, visit)) in steps.iter().enumerate() {
                event.write_sample(&Sample { time: Nanos(time as u64), ..Sample::default() }, &mut rings[cpu]);
                if visit {
                    let latest = backlog.take(&events, |out| out.append(&mut rings[visits % 3]));
                    visits += 1;
                    match visits % 6 {
                        3 => horizon = latest,
                        0 => backlog.release(horizon, |record| seen.push(event.time(record).unwrap().0)),
                        _ => {}
                    }
                }
            }
            let latest = backlog.take(&events, |out| out.append(&mut rings.concat()));
            backlog.release(latest, |record| seen.push(event.time(record).unwrap().0));
            prop_assert_eq!(seen, (0..steps.len() as u64).collect::<Vec<_>>());
        }
    }
}
