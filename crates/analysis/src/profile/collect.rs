//! Summing samples by thread and stack as they are replayed, and naming the sums at the end.

use std::ops::Range;

use dwell_format::{Event, Nanos, Task, wait_notes};
use dwell_replay::{
    Batch, CommId, Filter, Foresight, FrameId, Hit, Item, Options, Replay, Slices, StackId, Tables,
    is_off_cpu,
};
use hashbrown::HashMap;

use super::choice::{Part, is_profiled};
use super::placing::Placing;
use super::{Choice, Detail, Entry, Error, LocationId, Moment, Names, PathId, Profile, State, Thread, Unit};
use crate::call_tree::Weight;

/// How many samples ahead a stack's sums are fetched.
const AHEAD: usize = 12;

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

/// An event and a thread under one name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source {
    event: usize,
    task: Task,
    comm: CommId,
}

/// The samples of one source that have one frame and stack. It is unused if it has none.
#[derive(Clone, Copy, Default)]
struct Sum {
    source: u32,
    frame: FrameId,
    /// Sums are numbered as they are begun.
    number: u32,
    weight: Weight,
}

/// The first sums of a stack, in one line of the processor's cache. Most stacks have no others.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct FirstSums([Sum; 2]);

/// Gathers the samples of all events, since which of them has any is known only at the end.
#[derive(Default)]
pub struct Collector {
    settings: Settings,
    names: Names,
    foresight: Foresight,
    sources: Vec<Source>,
    source_ids: HashMap<Source, u32>,
    /// By stack.
    first_sums: Vec<FirstSums>,
    other_sums: HashMap<(StackId, u32, FrameId), Sum>,
    sum_count: u32,
    /// Each has the number of its sum in place of an entry.
    moments: Vec<Moment>,
    span: Option<Range<Nanos>>,
    placing: Placing,
}

impl Collector {
    /// A way to replay for it. Any other must intern stacks too.
    pub fn replay_options() -> Options {
        Options { keep_exited: true, ..Options::default() }
    }

    /// No samples yet.
    pub fn new(settings: Settings) -> Self {
        Self { names: Names::new(settings.detail), settings, ..Self::default() }
    }

    /// Adds the samples of a batch.
    pub fn add(&mut self, batch: &Batch, tables: &Tables) {
        let (events, items) = (&batch.header().events, batch.items());
        let roles = Vec::from_iter(events.iter().map(|event| (is_profiled(event), is_off_cpu(event))));
        self.first_sums.resize(tables.stack_count(), FirstSums::default());
        for (index, item) in items.iter().enumerate() {
            if let Some(Item::Sample(later)) = items.get(index + AHEAD) {
                dwell_sys::prefetch(&self.first_sums[later.stack.0 as usize]);
            }
            let Item::Sample(hit) = item else { continue };
            match roles[hit.event] {
                (true, is_wait) if self.settings.filter.admits(hit, tables) => self.add_hit(hit, is_wait),
                (false, _) if self.settings.keeps_times && events[hit.event].name == wait_notes::EVENT => {
                    self.placing.note(batch, hit, &mut self.names, tables);
                }
                _ => {}
            }
        }
        let Settings { detail, filter, .. } = &self.settings;
        if *filter == Filter::default() {
            self.foresight.look(tables, detail.inline || detail.lines);
        }
    }

    #[inline]
    fn add_hit(&mut self, &Hit { event, task, comm, frame, stack, time, period, .. }: &Hit, is_wait: bool) {
        let source = *self.source_ids.entry(Source { event, task, comm }).or_insert_with_key(|&source| {
            self.sources.push(source);
            self.sources.len() as u32 - 1
        });
        let fits = |sum: &&mut Sum| (sum.source, sum.frame) == (source, frame) || sum.weight.samples == 0;
        let first = self.first_sums[stack.0 as usize].0.iter_mut().find(fits);
        let sum = first.unwrap_or_else(|| self.other_sums.entry((stack, source, frame)).or_default());
        if sum.weight.samples == 0 {
            *sum = Sum { source, frame, number: self.sum_count, ..Sum::default() };
            self.sum_count += 1;
        }
        sum.weight += Weight { period, samples: 1 };
        if time < Nanos::SUMMED {
            let start = time.since(Nanos(if is_wait { period } else { 0 }));
            widen(&mut self.span, start..time);
            if self.settings.keeps_times {
                self.moments.push(Moment { start, end: time, weight: period, entry: sum.number });
            }
        }
    }

    /// The profile of the events that `choice` means.
    pub fn finish(mut self, choice: &Choice, replay: &Replay) -> Result<Profile, Error> {
        let (events, tables) = (&replay.header().events, replay.tables());
        let mut has_samples = vec![false; events.len()];
        self.sources.iter().for_each(|source| has_samples[source.event] = true);
        let parts = choice.parts(events, |event| has_samples[event])?;
        let part_of = |event: usize| parts.iter().find(|part| part.event == event).copied();

        let (mut threads, mut thread_ids) = (Vec::new(), HashMap::new());
        let chosen = |&Source { event, task, comm }: &Source| {
            let thread = thread_ids.entry((task, comm)).or_insert_with(|| {
                threads.push(Thread { task, comm: tables.machine().comm_in_hindsight(comm).to_vec() });
                threads.len() as u32 - 1
            });
            Some(Chosen { thread: *thread, each: part_of(event)?.each, is_wait: is_off_cpu(&events[event]) })
        };
        let chosen = Vec::from_iter(self.sources.iter().map(chosen));
        let (stacks, entries) = self.name_sums(&chosen, tables);
        if entries.is_empty() {
            return Err(Error::NoSamples);
        }
        let has_lengths = entries.iter().any(|entry| entry.weight.period != entry.weight.samples);
        let (name, unit) = match parts[..] {
            [Part { event, .. }] => (events[event].name.clone(), Unit::of(&events[event], has_lengths)),
            _ => ("wall".to_owned(), Unit::Nanoseconds),
        };
        let is_left_out = |&(index, _): &(usize, &Event)| has_samples[index] && part_of(index).is_none();
        let left_out = events.iter().enumerate().filter(is_left_out).map(|(_, it)| it.name.clone()).collect();
        let Self { names, moments, mut span, placing, settings, .. } = self;
        let mut profile = Profile {
            name,
            unit,
            left_out,
            names,
            threads,
            entries,
            moments,
            span: Range::default(),
            stacks,
        };
        if settings.filter.windows.0.is_empty() {
            placing.place(&mut profile);
            profile.moments.iter().for_each(|moment| widen(&mut span, moment.start..moment.end));
        }
        profile.span = span.unwrap_or_default();
        if settings.keeps_times {
            let longest = Nanos(profile.span.start.0.saturating_add(longest_life(&profile)));
            profile.span.end = profile.span.end.max(longest);
        }
        profile.moments.sort_by_key(|moment| moment.start);
        Ok(profile)
    }

    /// Makes entries of the sums whose sources are `chosen`, and has the moments refer to those.
    fn name_sums(&mut self, chosen: &[Option<Chosen>], tables: &Tables) -> (Slices<LocationId>, Vec<Entry>) {
        let mut others = Vec::from_iter(self.other_sums.iter().map(|(key, sum)| (key.0, sum)));
        others.sort_unstable_by_key(|&(stack, sum)| (stack, sum.number));
        let firsts = self
            .first_sums
            .iter()
            .zip(0..)
            .flat_map(|(sums, stack)| sums.0.iter().map(move |sum| (StackId(stack), sum)));
        let (mut stacks, mut locations, mut named, mut last) =
            (Slices::default(), Vec::new(), Vec::new(), None);
        for (stack, sum) in firsts.filter(|(_, sum)| sum.weight.samples > 0).chain(others) {
            let Some(Chosen { thread, each, is_wait }) = chosen[sum.source as usize] else { continue };
            let known = last.filter(|&(place, _)| place == (stack, sum.frame)).map(|(_, path)| path);
            let path = known.unwrap_or_else(|| {
                self.names.stack(sum.frame, tables.stack(stack), tables, &mut locations);
                PathId(stacks.intern(&locations))
            });
            last = Some(((stack, sum.frame), path));
            let state = if is_wait { State::of_wait(tables.stack(stack), tables) } else { State::Running };
            let period = each.map_or(sum.weight.period, |each| each.saturating_mul(sum.weight.samples));
            named.push((
                Entry { thread, path, state, weight: Weight { period, ..sum.weight } },
                sum.number,
                each,
            ));
        }
        let key = |entry: &Entry| (entry.path, entry.thread, entry.state);
        named.sort_by_key(|(entry, ..)| key(entry));
        let mut places = vec![None; if self.moments.is_empty() { 0 } else { self.sum_count as usize }];
        let mut entries = Vec::<Entry>::with_capacity(named.len());
        for (entry, number, each) in named {
            match entries.last_mut().filter(|last| key(last) == key(&entry)) {
                Some(last) => last.weight += entry.weight,
                None => entries.push(entry),
            }
            places
                .get_mut(number as usize)
                .into_iter()
                .for_each(|place| *place = Some((entries.len() as u32 - 1, each)));
        }
        self.moments.retain_mut(|moment| {
            let Some((entry, each)) = places[moment.entry as usize] else { return false };
            (moment.entry, moment.weight) = (entry, each.unwrap_or(moment.weight));
            true
        });
        (stacks, entries)
    }
}

/// A source whose event is in the profile.
#[derive(Clone, Copy)]
struct Chosen {
    thread: u32,
    /// What each sample weighs, if not its period.
    each: Option<u64>,
    is_wait: bool,
}

/// The most time that a thread with summed waits accounts for. Those may have come after its last timed sample.
fn longest_life(profile: &Profile) -> u64 {
    let (mut untimed, mut lives) =
        (Vec::from_iter(profile.entries.iter().map(|it| it.weight.period)), HashMap::new());
    for Moment { entry, weight, .. } in &profile.moments {
        untimed[*entry as usize] = untimed[*entry as usize].saturating_sub(*weight);
    }
    for (entry, untimed) in profile.entries.iter().zip(untimed) {
        let (life, has_sums): &mut (u64, bool) = lives.entry(profile.thread(entry).task).or_default();
        *life = life.saturating_add(entry.weight.period);
        *has_sums |= untimed > 0 && entry.state != State::Running;
    }
    lives.into_values().filter_map(|(life, has_sums)| has_sums.then_some(life)).max().unwrap_or(0)
}

#[inline]
fn widen(span: &mut Option<Range<Nanos>>, Range { start, end }: Range<Nanos>) {
    *span = Some(span.as_ref().map_or(start..end, |span| span.start.min(start)..span.end.max(end)));
}
