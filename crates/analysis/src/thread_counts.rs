//! The final counts of each thread, which `perf record -s` stores.

use dwell_format::{Body, Cursor, Reading, Task};
use dwell_replay::{Batch, Item};
use hashbrown::HashMap;

/// Counts by thread and event. Both are in the order in which they first appeared.
#[derive(Default)]
pub struct ThreadCounts {
    /// The names of the events that have counts.
    pub events: Vec<String>,
    /// Each thread with a count for each of `events`.
    pub threads: Vec<(Task, Vec<u64>)>,
    columns: HashMap<usize, usize>,
    rows: HashMap<Task, usize>,
}

impl ThreadCounts {
    /// Adds the counts in a batch of a replay with [`dwell_replay::Options::sideband`].
    pub fn add(&mut self, batch: &Batch) {
        for item in batch.items() {
            let Item::Other(other) = item else { continue };
            let (_, Body::Read { task, values }) = batch.body(other) else { continue };
            let event = &batch.header().events[other.event];
            let reading = Reading::parse(event.attr.read_format, &mut Cursor::at(values, 0));
            let Some(counter) = reading.ok().and_then(|it| it.counters().next()) else { continue };
            let column = *self.columns.entry(other.event).or_insert_with(|| {
                self.events.push(event.name.clone());
                self.threads.iter_mut().for_each(|(_, counts)| counts.push(0));
                self.events.len() - 1
            });
            let row = *self.rows.entry(task).or_insert_with(|| {
                self.threads.push((task, vec![0; self.events.len()]));
                self.threads.len() - 1
            });
            let sum = &mut self.threads[row].1[column];
            *sum = sum.saturating_add(counter.value);
        }
    }
}
