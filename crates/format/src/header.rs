//! What a recording says about itself, and the records that say it in a pipe.

use crate::attr::kind;
use crate::cursor::until_nul;
use crate::features::{BuildId, Section};
use crate::record::{HEADER_SIZE, MAX_SIZE};
use crate::{Attr, Cursor, Event, Events, Feature, Features, Kind, Malformed, Misc, Put, Record};

/// The feature number that ends a pipe's features. perf 6.1 takes no other, nor any feature past it.
const END_OF_FEATURES: Feature = Feature(32);
/// The type of an `EVENT_UPDATE` record that names its event.
const NAME_UPDATE: u64 = 2;
/// The size of an entry in the oldest files' table of event names.
pub(crate) const EVENT_TYPE_SIZE: usize = 72;

/// A recording's events and features.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// What was recorded.
    pub events: Events,
    /// Everything else. A writer makes [`Feature::EVENT_DESC`] from `events`.
    pub features: Features,
}

impl Header {
    /// A header with no features.
    pub fn new(events: impl IntoIterator<Item = Event>) -> Self {
        Self { events: events.into_iter().collect(), features: Features::default() }
    }

    /// Takes in a record that describes the recording, which begins at byte `offset`.
    pub(crate) fn absorb(&mut self, record: Record, offset: u64) -> Result<(), Malformed> {
        let mut cursor = record.cursor();
        match record.kind() {
            Kind::ATTR => {
                let attr = parse_sized_attr(&mut cursor)?;
                let ids = cursor.words(cursor.rest().len() as u64 / 8, "event ids")?;
                self.events.push(Event::new("", attr, ids.iter().collect()));
            }
            Kind::EVENT_TYPE => self.name_by_config(&mut cursor)?,
            Kind::TRACING_DATA => {
                let start = offset + record.size() as u64;
                self.features.insert_read(Feature::TRACING_DATA, record.attachment(), start);
            }
            Kind::BUILD_ID => {
                BuildId::parse(record)?;
                self.features.append(Feature::BUILD_ID, record.bytes());
            }
            Kind::FEATURE => {
                let feature = Feature(u8::try_from(cursor.u64("a feature number")?).unwrap_or(u8::MAX));
                // An empty section is the end marker, whose number grows with each release of perf.
                if !cursor.rest().is_empty() || matches!(feature, Feature::BRANCH_STACK | Feature::STAT) {
                    self.features.insert_read(feature, cursor.rest(), offset + HEADER_SIZE as u64 + 8);
                }
                if feature == Feature::EVENT_DESC {
                    self.name_events(Descriptions::decode(&mut cursor)?);
                }
            }
            Kind::EVENT_UPDATE => {
                let (update, id) = (cursor.u64("a kind of update")?, cursor.u64("an event id")?);
                if let Some(index) = self.events.index_of_id(id).filter(|_| update == NAME_UPDATE) {
                    self.events.rename(index, String::from_utf8_lossy(cursor.name()).into_owned());
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn name_events(&mut self, descriptions: Descriptions) {
        for (position, described) in descriptions.0.into_iter().enumerate() {
            let index = match described.ids.first() {
                Some(&id) => self.events.index_of_id(id),
                None => (position < self.events.len()).then_some(position),
            };
            if let Some(index) = index.filter(|&index| self.events[index].name.is_empty()) {
                self.events.rename(index, described.name);
            }
        }
    }

    /// Reads one entry of the table that names tracepoints in the oldest recordings.
    pub(crate) fn name_by_config(&mut self, cursor: &mut Cursor) -> Result<(), Malformed> {
        let config = cursor.u64("an event's config")?;
        let name = String::from_utf8_lossy(until_nul(cursor.rest()));
        let wants_it = |event: &Event| {
            event.name.is_empty() && event.attr.kind == kind::TRACEPOINT && event.attr.config == config
        };
        if let Some(index) = self.events.iter().position(wants_it) {
            self.events.rename(index, name.into_owned());
        }
        Ok(())
    }

    /// The features as they are written: with the events' names.
    pub(crate) fn written_features(&self) -> Features {
        let mut features = self.features.clone();
        features.remove(Feature::EVENT_DESC);
        if self.events.iter().all(|event| !event.name.is_empty()) {
            features.set(&Descriptions(self.events.to_vec()));
        }
        features
    }

    /// Appends the records that stand for this header in a pipe, and returns how many ids
    /// had no room. Features too large for a record are left out, as perf leaves them out.
    pub(crate) fn write_records(&self, features: &Features, out: &mut Vec<u8>) -> usize {
        let mut left_out = 0;
        for event in self.events.iter() {
            let attr = event.attr.to_bytes();
            let room = (MAX_SIZE - HEADER_SIZE).saturating_sub(attr.len()) / 8;
            left_out += event.ids.len().saturating_sub(room);
            Record::write(Kind::ATTR, Misc::NONE, out, |out| {
                out.extend_from_slice(&attr);
                event.ids.iter().take(room).for_each(|&id| out.put_u64(id));
            });
        }
        let fits = |&(feature, bytes): &(Feature, &[u8])| {
            (Feature::HOSTNAME..END_OF_FEATURES).contains(&feature) && bytes.len() + 16 <= MAX_SIZE
        };
        for (feature, bytes) in features.iter().filter(fits).chain([(END_OF_FEATURES, &[][..])]) {
            Record::write(Kind::FEATURE, Misc::NONE, out, |out| {
                out.put_u64(feature.0.into());
                out.extend_from_slice(bytes);
            });
        }
        if let Some(data) = features.bytes(Feature::TRACING_DATA) {
            let size = data.len().next_multiple_of(8);
            Record::write(Kind::TRACING_DATA, Misc::NONE, out, |out| out.put_u32(size as u32));
            out.extend(data.iter().chain(std::iter::repeat(&0)).take(size));
        }
        for record in Record::each(features.bytes(Feature::BUILD_ID).unwrap_or_default()) {
            Record::write(Kind::BUILD_ID, record.misc(), out, |out| out.extend_from_slice(record.payload()));
        }
        // A description of many ids may not have fitted.
        for event in self.events.iter().filter(|event| !event.name.is_empty()) {
            let Some(&id) = event.ids.first() else { continue };
            Record::write(Kind::EVENT_UPDATE, Misc::NONE, out, |out| {
                out.put_u64(NAME_UPDATE);
                out.put_u64(id);
                out.put_name(&event.name.as_bytes()[..event.name.floor_char_boundary(4095)], 8);
            });
        }
        left_out
    }
}

/// Reads an attr whose own `size` field says where it ends.
pub(crate) fn parse_sized_attr(cursor: &mut Cursor) -> Result<Attr, Malformed> {
    let size = match cursor.clone().u64("an attr")? >> 32 {
        0 => Attr::MIN_SIZE as u64,
        size if size < Attr::MIN_SIZE as u64 => return Err(cursor.fault("an attr of at least 64 bytes")),
        size => size,
    };
    cursor.bytes(size, "an attr that fits its record").map(Attr::from_bytes)
}

/// The events with their names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Descriptions(pub Vec<Event>);

impl Section for Descriptions {
    const FEATURE: Feature = Feature::EVENT_DESC;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let (count, attr_size) = (cursor.u32("a count of events")?, cursor.u32("the size of an attr")?);
        let event = |_| {
            let attr = Attr::from_bytes(cursor.bytes(attr_size.into(), "an attr")?);
            let (ids, name) = (cursor.u32("a count of ids")?, cursor.string("an event's name")?);
            Ok(Event::new(name, attr, cursor.words(ids.into(), "event ids")?.iter().collect()))
        };
        (0..count).map(event).collect::<Result<_, _>>().map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let attr_size = common_attr_size(&self.0);
        out.put_u32(self.0.len() as u32);
        out.put_u32(attr_size as u32);
        for event in &self.0 {
            out.extend(attr_of_size(&event.attr, attr_size));
            out.put_u32(event.ids.len() as u32);
            out.put_text(&event.name);
            event.ids.iter().for_each(|&id| out.put_u64(id));
        }
    }
}

/// A file gives all its attrs one size.
pub(crate) fn common_attr_size(events: &[Event]) -> usize {
    events.iter().map(|event| event.attr.to_bytes().len()).max().unwrap_or(Attr::PORTABLE_SIZE)
}

pub(crate) fn attr_of_size(attr: &Attr, size: usize) -> Vec<u8> {
    Attr { size: size as u32, ..attr.clone() }.to_bytes()
}
