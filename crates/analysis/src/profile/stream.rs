//! Samples one by one, in memory that grows only with the distinct frames.

use dwell_format::{Event, Nanos, Task};
use dwell_replay::{Batch, Filter, Tables, is_off_cpu};

use super::choice::{Part, is_profiled};
use super::{Choice, Detail, Error, LocationId, Names, State, Unit};

/// One sample.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Sample<'a> {
    pub event: &'a Event,
    /// For a wait, its end. Summed waits have none.
    pub time: Option<Nanos>,
    pub task: Task,
    pub comm: &'a [u8],
    pub cpu: Option<u32>,
    pub period: u64,
    pub unit: Unit,
    pub state: State,
    /// The outermost caller first. It is never empty.
    pub stack: &'a [LocationId],
    pub names: &'a Names,
}

/// Names the samples of each batch.
pub struct Stream {
    choice: Option<Choice>,
    filter: Filter,
    names: Names,
    stack: Vec<LocationId>,
}

impl Stream {
    /// Without a choice, it yields every event's samples.
    pub fn new(choice: Option<Choice>, detail: Detail, filter: Filter) -> Self {
        Self { choice, filter, names: Names::new(detail), stack: Vec::new() }
    }

    /// Hands the samples of a batch to `take`, until that fails. Its result is the inner one.
    pub fn each<E>(
        &mut self,
        batch: &Batch,
        tables: &Tables,
        mut take: impl FnMut(&Sample) -> Result<(), E>,
    ) -> Result<Result<(), E>, Error> {
        let events = &batch.header().events;
        let parts = match &self.choice {
            // A stream may not have told of all its events yet.
            _ if batch.hits().next().is_none() => return Ok(Ok(())),
            Some(choice) => choice.parts(events, |_| true)?,
            None => (0..events.len())
                .filter(|&it| is_profiled(&events[it]))
                .map(|event| Part { event, each: None })
                .collect(),
        };
        Ok(batch.hits().filter(|hit| self.filter.admits(hit, tables)).try_for_each(|hit| {
            let Some(&Part { each, .. }) = parts.iter().find(|part| part.event == hit.event) else {
                return Ok(());
            };
            let event = &events[hit.event];
            self.names.stack(hit.frame, batch.stack(hit, tables), tables, &mut self.stack);
            take(&Sample {
                event,
                time: Some(hit.time).filter(|&time| Nanos(0) < time && time < Nanos::SUMMED),
                task: hit.task,
                comm: tables.comm(hit.comm),
                cpu: hit.cpu,
                period: each.unwrap_or(hit.period),
                unit: each.map_or_else(|| Unit::of(event, hit.period != 1), |_| Unit::Nanoseconds),
                state: if is_off_cpu(event) {
                    State::of_wait(batch.stack(hit, tables), tables)
                } else {
                    State::Running
                },
                stack: &self.stack,
                names: &self.names,
            })
        }))
    }
}
