//! Turns records into readouts.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::{Setup, update};
use crate::counts::{Count, Counted, Counting, Place, Readout};
use crate::note::{Note, StatValue};
use crate::{Chunk, Error, Event, Feature, Header, Kind, Malformed, Nanos, Reader, Record, Tid};

/// perf's types for what it reads without the kernel: hwmon chips from the first, and at last its own.
const FIRST_UNOPENED_KIND: u32 = 0xffff_0000;
const TOOL_KIND: u32 = 0xffff_fffe;

/// Why counts can't be read.
#[derive(Debug, thiserror::Error)]
pub enum StatError {
    /// The recording is damaged.
    #[error(transparent)]
    Format(#[from] Error),
    /// It ends before any readout.
    #[error("it holds no counts; `dwell stat record` makes a file that does")]
    NoCounts,
}

/// Whether a recording was made by `stat record`. perf's pipes don't say so, but their events
/// are all read and never sampled.
pub fn holds_counts(header: &Header) -> bool {
    let is_counted = |Event { attr, .. }: &Event| {
        attr.sample_period == 0 && attr.sample_type.is_empty() && !attr.read_format.is_empty()
    };
    header.features.has(Feature::STAT) || !header.events.is_empty() && header.events.iter().all(is_counted)
}

/// Reads a stat file one readout at a time.
pub struct StatReader {
    reader: Reader,
    /// The chunk being read, and the positions of its remaining records.
    chunk: Option<(Chunk, std::vec::IntoIter<usize>)>,
    state: State,
    /// Read early, since the description of the run is complete only then.
    first: Option<Readout>,
}

impl StatReader {
    /// Reads as far as the end of the first readout.
    pub fn new(reader: Reader) -> Result<Self, StatError> {
        let mut this = Self { reader, chunk: None, state: State::default(), first: None };
        let first = this.next_readout()?.ok_or(StatError::NoCounts)?;
        Ok(Self { first: Some(first), ..this })
    }

    /// What was counted. An event that the file doesn't name has an empty name.
    pub fn counting(&self) -> &Counting {
        &self.state.counting
    }

    /// How the run showed its counts.
    pub fn setup(&self) -> Setup {
        self.state.setup
    }

    /// The recording's header.
    pub fn header(&self) -> &Arc<Header> {
        self.reader.header()
    }

    /// The next readout. Values run from the start of counting.
    pub fn next_readout(&mut self) -> Result<Option<Readout>, Error> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        loop {
            if let Some((chunk, positions)) = &mut self.chunk {
                for position in positions {
                    let taken = self.state.take(chunk.record_at(position), self.reader.header());
                    if let Some(readout) = taken.map_err(|fault| chunk.locate(position, fault))? {
                        return Ok(Some(readout));
                    }
                }
            }
            let Some(chunk) = self.reader.next_chunk()? else { return Ok(None) };
            let positions: Vec<_> = chunk.records().map(|(position, _)| position).collect();
            self.chunk = Some((chunk, positions.into_iter()));
        }
    }
}

#[derive(Default)]
struct State {
    counting: Counting,
    setup: Setup,
    counts: Vec<Count>,
    indices: HashMap<(usize, Place), usize>,
    /// perf gives no id to an event that the kernel did not open, so only order tells whose a record is.
    idless: Vec<usize>,
    idless_updates: Turns<u64>,
    /// Those of them that have values.
    idless_read: Vec<usize>,
    idless_values: Turns<Place>,
    is_described: bool,
}

/// Follows records that come event by event, where a key that repeats begins the next event's.
#[derive(Default)]
struct Turns<K> {
    turn: usize,
    seen: HashSet<K>,
}

impl<K: Copy + Eq + std::hash::Hash> Turns<K> {
    fn turn_of(&mut self, key: K) -> usize {
        if !self.seen.insert(key) {
            self.pass();
            self.seen.insert(key);
        }
        self.turn
    }

    fn pass(&mut self) {
        self.turn += usize::from(!self.seen.is_empty());
        self.seen.clear();
    }
}

impl State {
    fn take(&mut self, record: Record<'_>, header: &Header) -> Result<Option<Readout>, Malformed> {
        if !self.is_described {
            self.describe(record, header)?;
        }
        match Note::parse(record)? {
            Some(Note::Stat(value)) => self
                .count(value, header)
                .ok_or_else(|| record.cursor().fault("a count of a known event and thread"))?,
            Some(Note::StatRound { time, .. }) => return Ok(Some(self.end_round(time))),
            _ => {}
        }
        Ok(None)
    }

    fn describe(&mut self, record: Record<'_>, header: &Header) -> Result<(), Malformed> {
        for event in header.events.iter().skip(self.counting.events.len()) {
            if event.ids.iter().all(|&id| id == 0) {
                self.idless.push(self.counting.events.len());
                self.idless_read
                    .extend(self.idless.last().filter(|_| event.attr.kind >= FIRST_UNOPENED_KIND));
            }
            self.counting.events.push(counted(event));
        }
        match (record.kind(), Note::parse(record)?) {
            (Kind::EVENT_UPDATE, _) => self.update(record, header)?,
            (Kind::THREAD_MAP, _) => self.counting.threads = threads(record)?,
            (_, Some(Note::Cpus(cpus))) => {
                self.counting.cpus = cpus.into_iter().filter_map(|cpu| cpu.try_into().ok()).collect();
            }
            (_, Some(Note::StatConfig(pairs))) => self.setup = Setup::from_pairs(pairs),
            _ => {}
        }
        Ok(())
    }

    fn update(&mut self, record: Record<'_>, header: &Header) -> Result<(), Malformed> {
        let cursor = &mut record.cursor();
        let (kind, id) = (cursor.u64("a kind of update")?, cursor.u64("an event id")?);
        let index = match id {
            0 => self.idless.get(self.idless_updates.turn_of(kind)).copied(),
            _ => header.events.index_of_id(id),
        };
        // A name is the last that perf says of an event.
        if id != 0 || kind == update::NAME {
            self.idless_updates.pass();
        }
        let count = self.counting.events.len();
        let Some(event) = index.and_then(|index| self.counting.events.get_mut(index)) else { return Ok(()) };
        let text = String::from_utf8_lossy(cursor.clone().name()).into_owned();
        match kind {
            update::UNIT => event.unit = text,
            update::NAME => event.name = text,
            update::UNIQUE_NAME => event.unique_name = text,
            update::CGROUP => event.cgroup = Some(text),
            update::UNSUPPORTED => event.unsupported = Some(text),
            update::SCALE => {
                let fault = cursor.fault("a finite scale");
                event.scale =
                    Some(f64::from_bits(cursor.u64("a scale")?)).filter(|it| it.is_finite()).ok_or(fault)?;
            }
            update::LEADER => event.leader = Some(cursor.u64("a leader")? as usize).filter(|&it| it < count),
            update::NATURE => {
                let bits = cursor.u64("an event's nature")?;
                (event.is_level, event.is_shared) = (bits & 1 != 0, bits & 2 != 0);
            }
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, value: StatValue, header: &Header) -> Option<()> {
        let tid = match self.counting.threads.as_slice() {
            [] => None,
            threads => Some(threads.get(usize::try_from(value.thread).ok()?)?.0),
        };
        let place = Place { cpu: value.cpu.try_into().ok().filter(|_| !self.counting.cpus.is_empty()), tid };
        let event = match value.id {
            0 => *self.idless_read.get(self.idless_values.turn_of(place))?,
            id => {
                self.idless_values.pass();
                header.events.index_of_id(id).filter(|&index| index < self.counting.events.len())?
            }
        };
        let (enabled, running) = (Nanos(value.enabled), Nanos(value.running));
        let count = Count { event, place, value: value.value, enabled, running };
        let index = *self.indices.entry((event, place)).or_insert(self.counts.len());
        match self.counts.get_mut(index) {
            Some(earlier) => *earlier = count,
            None => self.counts.push(count),
        }
        Some(())
    }

    fn end_round(&mut self, elapsed: Nanos) -> Readout {
        self.idless_values = Turns::default();
        if !std::mem::replace(&mut self.is_described, true) {
            self.complete_events();
        }
        // The file has a shared value in one place only, so that summing gives it once.
        let mut counts = self.counts.clone();
        let mut shared = HashMap::new();
        for count in counts.iter_mut().filter(|count| self.counting.events[count.event].is_shared) {
            count.value = *shared.entry(count.event).or_insert(count.value);
        }
        Readout { elapsed, counts }
    }

    fn complete_events(&mut self) {
        let counted: HashSet<_> = self.counts.iter().map(|count| count.event).collect();
        for &index in self.idless.iter().filter(|index| !counted.contains(*index)) {
            self.counting.events[index].unsupported.get_or_insert_with(|| "perf could not open it".into());
        }
        for event in self.counting.events.iter_mut().filter(|event| event.unique_name.is_empty()) {
            event.unique_name.clone_from(&event.name);
        }
    }
}

/// What perf leaves unsaid of its own events and of sensors follows from their configs.
fn counted(event: &Event) -> Counted {
    const DURATION: u64 = 1;
    const LAST_TIME: u64 = 3;
    const ENERGY_SENSOR: u64 = 3;
    let config = event.attr.config;
    let (is_level, is_shared) = match event.attr.kind {
        TOOL_KIND => (config > LAST_TIME, config == DURATION || config > LAST_TIME),
        FIRST_UNOPENED_KIND..TOOL_KIND => (config >> 16 != ENERGY_SENSOR, false),
        _ => (false, false),
    };
    Counted {
        name: event.name.clone(),
        attr: event.attr.clone(),
        scale: 1.0,
        is_level,
        is_shared,
        ..Counted::default()
    }
}

fn threads(record: Record<'_>) -> Result<Vec<(Tid, Vec<u8>)>, Malformed> {
    const WHAT: &str = "threads that fit their record";
    let cursor = &mut record.cursor();
    let mut threads = Vec::new();
    for _ in 0..cursor.u64(WHAT)? {
        threads.push((
            Tid(cursor.u64(WHAT)? as i32),
            crate::cursor::until_nul(cursor.bytes(16, WHAT)?).to_vec(),
        ));
    }
    threads.retain(|(tid, _)| tid.0 >= 0);
    Ok(threads)
}
