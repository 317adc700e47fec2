//! Summing samples by thread and stack as they are replayed.

use std::ops::Range;

use dwell_format::{Event, Nanos, Task, wait_notes};
use dwell_replay::{Batch, CommId, Filter, Hit, Options, Replay, Slices, Tables, is_off_cpu};
use hashbrown::HashMap;

use super::choice::{Part, is_profiled};
use super::placing::Placing;
use super::{Choice, Detail, Entry, Error, LocationId, Moment, Names, PathId, Profile, State, Thread, Unit};
use crate::call_tree::Weight;

/// What to keep.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// How finely stacks are told apart.
    pub detail: Detail,
    /// Which samples count.
    pub filter: Filter,
    /// Keep each sample's time. Memory then grows with the samples, and not only with distinct stacks.
    pub keeps_times: bool,
}

/// Gathers the samples of all events, since which of them has any is known only at the end.
pub struct Collector {
    settings: Settings,
    names: Names,
    stack: Vec<LocationId>,
    stacks: Slices<LocationId>,
    threads: Vec<(Task, CommId)>,
    thread_ids: HashMap<(Task, CommId), u32>,
    /// Each with its event.
    entries: Vec<(usize, Entry)>,
    entry_ids: HashMap<(u32, u32, PathId), u32>,
    moments: Vec<Moment>,
    span: Option<Range<Nanos>>,
    placing: Placing,
}

impl Collector {
    /// The fastest way to replay for it. Any other will do.
    pub fn replay_options() -> Options {
        Options { intern_stacks: false, keep_exited: true, ..Options::default() }
    }

    /// No samples yet.
    pub fn new(settings: Settings) -> Self {
        let (stack, stacks, threads, thread_ids, entries, entry_ids, moments, span, placing) =
            Default::default();
        let names = Names::new(settings.detail);
        Self {
            settings,
            names,
            stack,
            stacks,
            threads,
            thread_ids,
            entries,
            entry_ids,
            moments,
            span,
            placing,
        }
    }

    /// Adds the samples of a batch.
    pub fn add(&mut self, batch: &Batch, tables: &Tables) {
        let events = &batch.header().events;
        let roles = Vec::from_iter(events.iter().map(|event| (is_profiled(event), is_off_cpu(event))));
        for hit in batch.hits() {
            match roles[hit.event] {
                (true, is_wait) if self.settings.filter.admits(hit, tables) => {
                    self.add_hit(batch, hit, is_wait, tables)
                }
                (false, _) if self.settings.keeps_times && events[hit.event].name == wait_notes::EVENT => {
                    self.placing.note(batch, hit, &mut self.names, tables);
                }
                _ => {}
            }
        }
    }

    #[inline]
    fn add_hit(&mut self, batch: &Batch, hit: &Hit, is_wait: bool, tables: &Tables) {
        self.names.stack(batch, hit, tables, &mut self.stack);
        let path = PathId(self.stacks.intern(&self.stack));
        let thread = *self.thread_ids.entry((hit.task, hit.comm)).or_insert_with_key(|&thread| {
            self.threads.push(thread);
            self.threads.len() as u32 - 1
        });
        let entry = *self.entry_ids.entry((hit.event as u32, thread, path)).or_insert_with(|| {
            let state = if is_wait { State::of_wait(batch, hit, tables) } else { State::Running };
            self.entries.push((hit.event, Entry { thread, path, state, weight: Weight::default() }));
            self.entries.len() as u32 - 1
        });
        self.entries[entry as usize].1.weight += Weight { period: hit.period, samples: 1 };
        if hit.time < Nanos::SUMMED {
            let start = hit.time.since(Nanos(if is_wait { hit.period } else { 0 }));
            widen(&mut self.span, start..hit.time);
            if self.settings.keeps_times {
                self.moments.push(Moment { start, end: hit.time, weight: hit.period, entry });
            }
        }
    }

    /// The profile of the events that `choice` means.
    pub fn finish(self, choice: &Choice, replay: &Replay) -> Result<Profile, Error> {
        let (events, tables) = (&replay.header().events, replay.tables());
        let mut has_samples = vec![false; events.len()];
        self.entries.iter().for_each(|&(event, _)| has_samples[event] = true);
        let parts = choice.parts(events, |event| has_samples[event])?;
        let part_of = |event: usize| parts.iter().find(|part| part.event == event);
        let (entries, moments) = keep(&self.entries, self.moments, part_of);
        if entries.is_empty() {
            return Err(Error::NoSamples);
        }
        let is_left_out = |&(index, _): &(usize, &Event)| has_samples[index] && part_of(index).is_none();
        let named = |&(task, comm)| Thread { task, comm: tables.machine().comm_in_hindsight(comm).to_vec() };
        let has_lengths = entries.iter().any(|entry| entry.weight.period != entry.weight.samples);
        let (name, unit) = match parts[..] {
            [Part { event, .. }] => (events[event].name.clone(), Unit::of(&events[event], has_lengths)),
            _ => ("wall".to_owned(), Unit::Nanoseconds),
        };
        let mut profile = Profile {
            name,
            unit,
            left_out: events.iter().enumerate().filter(is_left_out).map(|(_, it)| it.name.clone()).collect(),
            names: self.names,
            threads: self.threads.iter().map(named).collect(),
            entries,
            moments,
            span: Range::default(),
            stacks: self.stacks,
        };
        let mut span = self.span;
        if self.settings.filter.windows.0.is_empty() {
            self.placing.place(&mut profile);
            profile.moments.iter().for_each(|moment| widen(&mut span, moment.start..moment.end));
        }
        profile.span = span.unwrap_or_default();
        profile.moments.sort_by_key(|moment| moment.start);
        Ok(profile)
    }
}

#[inline]
fn widen(span: &mut Option<Range<Nanos>>, Range { start, end }: Range<Nanos>) {
    *span = Some(span.as_ref().map_or(start..end, |span| span.start.min(start)..span.end.max(end)));
}

/// The entries and moments of the chosen events, with the weights that they have there.
fn keep<'a>(
    all: &[(usize, Entry)],
    mut moments: Vec<Moment>,
    part_of: impl Fn(usize) -> Option<&'a Part>,
) -> (Vec<Entry>, Vec<Moment>) {
    let mut entries = Vec::new();
    let mut kept = |&(event, mut entry): &(usize, Entry)| {
        let Part { each, .. } = *part_of(event)?;
        entry.weight.period =
            each.map_or(entry.weight.period, |each| each.saturating_mul(entry.weight.samples));
        entries.push(entry);
        Some((entries.len() as u32 - 1, each))
    };
    let places = Vec::from_iter(all.iter().map(&mut kept));
    moments.retain_mut(|moment| {
        let Some((entry, each)) = places[moment.entry as usize] else { return false };
        (moment.entry, moment.weight) = (entry, each.unwrap_or(moment.weight));
        true
    });
    (entries, moments)
}
