//! Events, and which of them a record belongs to.

use std::ops::Deref;

use hashbrown::HashMap;

use crate::record::HEADER_SIZE;
use crate::{
    Attr, AttrFlags, Body, Cursor, Kind, Malformed, Misc, Nanos, Put, Record, Sample, SampleType, Task,
};

const TRAILER_FIELDS: SampleType = SampleType::TID
    .union(SampleType::TIME)
    .union(SampleType::ID)
    .union(SampleType::STREAM_ID)
    .union(SampleType::CPU)
    .union(SampleType::IDENTIFIER);

/// How many ids can be found without hashing.
const QUICK_IDS: usize = 256;
/// The fields of a sample that come before its time.
const BEFORE_TIME: SampleType = SampleType::IDENTIFIER.union(SampleType::IP).union(SampleType::TID);

/// An event of a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// Empty if the recording gives it none.
    pub name: String,
    /// What it counts, and what its records hold.
    pub attr: Attr,
    /// The kernel's id for it on each CPU and thread.
    pub ids: Vec<u64>,
}

/// The trailer of a kernel record that is not a sample. What it lacks has its default value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct SampleId {
    pub task: Task,
    pub time: Nanos,
    pub id: u64,
    pub stream_id: u64,
    pub cpu: Option<u32>,
}

impl Event {
    /// An event with a name.
    pub fn new(name: impl Into<String>, attr: Attr, ids: Vec<u64>) -> Self {
        Self { name: name.into(), attr, ids }
    }

    /// Decodes one of its samples.
    #[inline(always)]
    pub fn sample<'a>(&self, record: Record<'a>) -> Result<Sample<'a>, Malformed> {
        Sample::parse(&self.attr, record)
    }

    /// Decodes one of its other records.
    pub fn body<'a>(&self, record: Record<'a>) -> Result<(Body<'a>, SampleId), Malformed> {
        let fields = self.trailer_fields(record.kind());
        let (payload, trailer) = split_trailer(record, fields)?;
        let cursor = &mut Cursor::new(trailer);
        let mut id = SampleId::default();
        if fields.contains(SampleType::TID) {
            id.task = cursor.task()?;
        }
        let mut word = |field| fields.contains(field).then(|| cursor.u64("a sample id")).transpose();
        id.time = Nanos(word(SampleType::TIME)?.unwrap_or(0));
        id.id = word(SampleType::ID)?.unwrap_or(0);
        id.stream_id = word(SampleType::STREAM_ID)?.unwrap_or(0);
        id.cpu = word(SampleType::CPU)?.map(|cpu| cpu as u32);
        id.id = word(SampleType::IDENTIFIER)?.unwrap_or(id.id);
        Ok((Body::parse(record.kind(), record.misc(), Cursor::at(payload, HEADER_SIZE))?, id))
    }

    /// The time of one of its records, without decoding the rest.
    #[inline]
    pub fn time(&self, record: Record) -> Option<Nanos> {
        let (fields, bytes, before) = if record.kind() == Kind::SAMPLE {
            (self.attr.sample_type, record.payload(), BEFORE_TIME)
        } else {
            let fields = self.trailer_fields(record.kind());
            (fields, split_trailer(record, fields).ok()?.1, SampleType::TID)
        };
        fields.contains(SampleType::TIME).then(|| word_at(bytes, count(fields & before)).map(Nanos))?
    }

    /// Appends one of its samples.
    pub fn write_sample(&self, sample: &Sample, out: &mut Vec<u8>) {
        sample.write(&self.attr, out);
    }

    /// Appends one of its other records.
    pub fn write_record(&self, body: &Body, misc: Misc, id: &SampleId, out: &mut Vec<u8>) {
        let fields = self.trailer_fields(body.kind());
        Record::write(body.kind(), body.correct(misc), out, |out| {
            body.write(out);
            if fields.contains(SampleType::TID) {
                out.put_task(id.task);
            }
            let words = [
                (SampleType::TIME, id.time.0),
                (SampleType::ID, id.id),
                (SampleType::STREAM_ID, id.stream_id),
                (SampleType::CPU, id.cpu.unwrap_or(u32::MAX).into()),
                (SampleType::IDENTIFIER, id.id),
            ];
            words
                .iter()
                .filter(|(field, _)| fields.contains(*field))
                .for_each(|&(_, value)| out.put_u64(value));
        });
    }

    /// The fields that end its records of type `kind`.
    #[inline]
    pub fn trailer_fields(&self, kind: Kind) -> SampleType {
        if kind.is_from_kernel() && self.attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            self.attr.sample_type & TRAILER_FIELDS
        } else {
            SampleType::empty()
        }
    }

    /// Which word of a record's payload holds the event's id.
    #[inline]
    pub(crate) fn id_position(&self, kind: Kind, payload_size: usize) -> Option<usize> {
        if kind == Kind::SAMPLE {
            let fields = self.attr.sample_type;
            if fields.contains(SampleType::IDENTIFIER) {
                return Some(0);
            }
            let before = SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::ADDR;
            return fields.contains(SampleType::ID).then(|| count(fields & before));
        }
        let fields = self.trailer_fields(kind);
        let after = if fields.contains(SampleType::IDENTIFIER) {
            0
        } else {
            fields
                .contains(SampleType::ID)
                .then(|| count(fields & (SampleType::STREAM_ID | SampleType::CPU)))?
        };
        (payload_size / 8).checked_sub(after + 1)
    }
}

#[inline]
fn count(fields: SampleType) -> usize {
    fields.bits().count_ones() as usize
}

#[inline]
fn word_at(bytes: &[u8], index: usize) -> Option<u64> {
    bytes.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}

fn split_trailer(record: Record<'_>, fields: SampleType) -> Result<(&[u8], &[u8]), Malformed> {
    let payload = record.payload();
    let fault = Malformed { at: HEADER_SIZE, expected: "a record long enough for its sample id" };
    Ok(payload.split_at(payload.len().checked_sub(8 * count(fields)).ok_or(fault)?))
}

/// The events of a recording, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Events {
    list: Vec<Event>,
    by_id: HashMap<u64, usize>,
    /// Some of `by_id`, each at the low bits of its id. The kernel numbers ids in a row, so few collide.
    by_low_bits: Vec<(u64, usize)>,
    /// Which word of a sample holds its id, and for each event which holds the time.
    id_word: Option<usize>,
    time_words: Vec<Option<usize>>,
}

impl Events {
    /// Adds an event.
    pub fn push(&mut self, event: Event) {
        self.by_id.extend(event.ids.iter().map(|&id| (id, self.list.len())));
        self.by_low_bits.resize(QUICK_IDS, (0, 0));
        event.ids.iter().for_each(|&id| self.by_low_bits[id as usize % QUICK_IDS] = (id, self.list.len()));
        let fields = event.attr.sample_type;
        self.time_words.push(fields.contains(SampleType::TIME).then(|| count(fields & BEFORE_TIME)));
        self.list.push(event);
        self.id_word = self.list[0].id_position(Kind::SAMPLE, 0);
    }

    /// The fields that the samples of any event have.
    pub fn sample_fields(&self) -> SampleType {
        self.list.iter().map(|event| event.attr.sample_type).collect()
    }

    /// Names the event at `index`.
    pub fn rename(&mut self, index: usize, name: String) {
        self.list[index].name = name;
    }

    /// The index of the event that has `id`. As in perf, 0 stands for the first.
    #[inline]
    pub fn index_of_id(&self, id: u64) -> Option<usize> {
        if self.list.len() == 1 || id == 0 {
            return (!self.list.is_empty()).then_some(0);
        }
        match self.by_low_bits.get(id as usize % QUICK_IDS) {
            Some(&(known, index)) if known == id => Some(index),
            _ => self.by_id.get(&id).copied(),
        }
    }

    /// The index of the event that a record belongs to, or `None` if it names an unknown one.
    /// Records that name no event belong to the first.
    #[inline]
    pub fn index_of(&self, record: Record) -> Option<usize> {
        let (first, payload) = (self.list.first()?, record.payload());
        if self.list.len() == 1 {
            return Some(0);
        }
        let is_sample = record.kind() == Kind::SAMPLE;
        match if is_sample { self.id_word } else { first.id_position(record.kind(), payload.len()) } {
            Some(position) => self.index_of_id(word_at(payload, position)?),
            None => Some(0),
        }
    }

    /// The event that a record belongs to.
    #[inline]
    pub fn of(&self, record: Record) -> Option<&Event> {
        self.index_of(record).map(|index| &self.list[index])
    }

    /// A record's time, without decoding the rest.
    #[inline]
    pub fn time_of(&self, record: Record) -> Option<Nanos> {
        let index = self.index_of(record)?;
        match record.kind() {
            Kind::SAMPLE => word_at(record.payload(), self.time_words[index]?).map(Nanos),
            _ => self.list[index].time(record),
        }
    }

    /// Decodes a record that is not a sample. One of an unknown event is read as the first event's.
    pub fn body<'a>(&self, record: Record<'a>) -> Result<(Body<'a>, SampleId), Malformed> {
        match self.of(record).or(self.list.first()) {
            Some(event) => event.body(record),
            None => Event::default().body(record),
        }
    }

    /// Whether all records have times, so that they can be put in order.
    pub fn are_timed(&self) -> bool {
        self.list.first().is_some_and(|event| event.trailer_fields(Kind::MMAP).contains(SampleType::TIME))
    }
}

impl Deref for Events {
    type Target = [Event];

    #[inline]
    fn deref(&self) -> &[Event] {
        &self.list
    }
}

impl FromIterator<Event> for Events {
    fn from_iter<I: IntoIterator<Item = Event>>(list: I) -> Self {
        let mut events = Self::default();
        list.into_iter().for_each(|event| events.push(event));
        events
    }
}
