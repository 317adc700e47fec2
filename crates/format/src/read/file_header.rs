//! The header of the file form.
//!
//! ```text
//! magic | header size | attr size | attrs | data | event types | feature bits
//!                                    |       |
//!            [attr, ids]... <--------+       +--> records... | [feature section]...
//! ```
//!
//! Each pointer is an offset and a size. The table of feature sections follows the records.

use std::ops::Range;

use super::Form;
use crate::features::{CpuCounts, Section};
use crate::header::{Descriptions, EVENT_TYPE_SIZE};
use crate::swap::{Swapper, value_of};
use crate::{Attr, ByteOrder, Cursor, Error, Event, Feature, Header};

pub(crate) const MAGIC: &[u8; 8] = b"PERFILE2";
const OLD_MAGIC: &[u8; 8] = b"PERFFILE";
pub(crate) const PIPE_HEADER_SIZE: usize = 16;
pub(crate) const FILE_HEADER_SIZE: usize = 104;
/// The size of a header from before there were features.
const OLD_HEADER_SIZE: usize = 72;
const POINTER_SIZE: usize = 16;
const MAX_ATTR_SIZE: usize = 4096;

/// What both forms begin with.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub(super) order: ByteOrder,
    version: u32,
    header_size: u64,
}

impl Start {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let magic = bytes.first_chunk::<8>().ok_or(if bytes.is_empty() {
            Error::Empty
        } else {
            Error::NotPerfData
        })?;
        let cut = Error::Cut { offset: bytes.len() as u64, expected: "the size of the header" };
        let size = bytes.get(8..PIPE_HEADER_SIZE).ok_or(cut);
        let (version, order) = match magic {
            MAGIC => (2, ByteOrder::Little),
            b"2ELIFREP" => (2, ByteOrder::Big),
            // The old magic is the same in both orders, but no header's size is a multiple of 256.
            OLD_MAGIC if bytes.get(8) == Some(&0) => (1, ByteOrder::Big),
            OLD_MAGIC => (1, ByteOrder::Little),
            _ => return Err(Error::NotPerfData),
        };
        Ok(Self { order, version, header_size: value_of(size?, order) })
    }

    pub(super) fn is_pipe(self) -> bool {
        self.header_size == PIPE_HEADER_SIZE as u64
    }
}

pub(super) struct Parsed {
    pub(super) header: Header,
    pub(super) form: Form,
    /// The records, or as much of them as the file has.
    pub(super) data: Range<usize>,
    /// Sections of the other byte order whose layout is unknown.
    pub(super) dropped: Vec<Feature>,
    /// Why the records or the features are not all there.
    pub(super) fault: Option<Error>,
}

struct File<'a> {
    bytes: &'a [u8],
    order: ByteOrder,
}

pub(super) fn parse(bytes: &[u8], start: Start) -> Result<Parsed, Error> {
    let file = File { bytes, order: start.order };
    if start.header_size != OLD_HEADER_SIZE as u64 && start.header_size < FILE_HEADER_SIZE as u64 {
        return Err(Error::Damaged { offset: 8, expected: "a header size of 16, 72 or 104" });
    }
    file.slice(0, start.header_size, "a whole header")?;
    let mut header = Header::new(file.events()?);
    let (data_offset, data_size) = (file.word(40)?, file.word(48)?);
    if !(start.header_size..=bytes.len() as u64).contains(&data_offset) {
        return Err(Error::Damaged {
            offset: 40,
            expected: "records between the header and the end of the file",
        });
    }
    let data_end = data_offset.saturating_add(data_size);
    let mut data = data_offset as usize..data_end.min(bytes.len() as u64) as usize;
    let features = if start.header_size == OLD_HEADER_SIZE as u64 { Vec::new() } else { file.feature_bits() };
    let mut dropped = Vec::new();
    let offset = bytes.len() as u64;
    let fault = if data_size == 0 && data_offset < offset && !file.has_feature_table(data_end, &features) {
        data.end = bytes.len();
        Some(Error::Unfinished { offset })
    } else if data_end > offset {
        Some(Error::Cut { offset, expected: "more records, as the header says" })
    } else {
        file.features(data.end, &features, &mut header, &mut dropped).err()
    };
    if fault.is_some() {
        file.early_features(data.start, &mut header);
    }
    let fault = fault.or(file.name_old_events(&mut header).err());
    Ok(Parsed {
        header,
        form: Form::File { version: start.version, data_offset, data_size },
        data,
        dropped,
        fault,
    })
}

impl<'a> File<'a> {
    fn slice(&self, offset: u64, size: u64, expected: &'static str) -> Result<&'a [u8], Error> {
        let range = usize::try_from(offset).ok().zip(usize::try_from(offset.saturating_add(size)).ok());
        let cut = Error::Cut { offset: self.bytes.len() as u64, expected };
        range.and_then(|(start, end)| self.bytes.get(start..end)).ok_or(cut)
    }

    fn word(&self, offset: usize) -> Result<u64, Error> {
        self.slice(offset as u64, 8, "an offset or a size").map(|bytes| value_of(bytes, self.order))
    }

    /// Follows the pointer at `at`.
    fn section(&self, at: usize, expected: &'static str) -> Result<(usize, &'a [u8]), Error> {
        let offset = self.word(at)?;
        match self.word(at + 8)? {
            0 => Ok((self.bytes.len().min(offset as usize), &[])),
            size => Ok((offset as usize, self.slice(offset, size, expected)?)),
        }
    }

    fn events(&self) -> Result<Vec<Event>, Error> {
        let entry_size = self.word(16)? as usize;
        let attr_size = entry_size.wrapping_sub(POINTER_SIZE);
        if !(Attr::MIN_SIZE..=MAX_ATTR_SIZE).contains(&attr_size) {
            return Err(Error::Damaged { offset: 16, expected: "an attr size from 80 to 4112" });
        }
        let (offset, table) = self.section(24, "the attrs that the header points to")?;
        // Lists of ids that overlap could claim far more memory than the file has bytes.
        let mut id_bytes = 0;
        let event = |(index, entry): (usize, &[u8])| {
            let mut attr = entry[..attr_size].to_vec();
            if self.order == ByteOrder::Big {
                Swapper::new(&mut attr, self.order).attr();
            }
            let mut attr = Attr::from_bytes(&attr);
            attr.size = attr.size.min(attr_size as u32);
            let pointer = offset + index * entry_size + attr_size;
            let (_, ids) = self.section(pointer, "the ids that an attr points to")?;
            id_bytes += ids.len();
            if id_bytes > self.bytes.len() {
                return Err(Error::Damaged {
                    offset: pointer as u64,
                    expected: "no more ids than the file holds",
                });
            }
            Ok(Event::new("", attr, ids.chunks_exact(8).map(|id| value_of(id, self.order)).collect()))
        };
        table.chunks_exact(entry_size).enumerate().map(event).collect()
    }

    fn feature_bits(&self) -> Vec<Feature> {
        let bitmap = &self.bytes[OLD_HEADER_SIZE..FILE_HEADER_SIZE];
        let set_bits = |word_size: usize| -> Vec<Feature> {
            let is_set = |feature: &Feature| {
                let (word, bit) =
                    (usize::from(feature.0) / (8 * word_size), usize::from(feature.0) % (8 * word_size));
                value_of(&bitmap[word * word_size..][..word_size], self.order) >> bit & 1 != 0
            };
            (0..=u8::MAX).map(Feature).filter(is_set).collect()
        };
        // The bitmap is made of the recorder's longs, whose size the file doesn't give. The right
        // size is the one that finds known features.
        let known =
            |features: &[Feature]| features.iter().filter(|&&feature| feature <= Feature::PMU_CAPS).count();
        let (wide, narrow) = (set_bits(8), set_bits(4));
        if known(&narrow) > known(&wide) { narrow } else { wide }
    }

    /// Tells a finished file with no records from one whose size was never written.
    fn has_feature_table(&self, at: u64, features: &[Feature]) -> bool {
        let table_end = at + (features.len() * POINTER_SIZE) as u64;
        let first = self.word(at as usize).unwrap_or(0);
        !features.is_empty() && (table_end..=self.bytes.len() as u64).contains(&first)
    }

    fn features(
        &self,
        table: usize,
        features: &[Feature],
        header: &mut Header,
        dropped: &mut Vec<Feature>,
    ) -> Result<(), Error> {
        for (index, &feature) in features.iter().enumerate() {
            let pointer = table + index * POINTER_SIZE;
            let (offset, bytes) = self.section(pointer, "the features that the header lists")?;
            if header.features.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > self.bytes.len() {
                return Err(Error::Damaged {
                    offset: pointer as u64,
                    expected: "features that don't overlap",
                });
            }
            let mut bytes = bytes.to_vec();
            let cpus = header.features.get::<CpuCounts>()?.unwrap_or_default().available;
            if self.order == ByteOrder::Big && !Swapper::new(&mut bytes, self.order).feature(feature, cpus) {
                dropped.push(feature);
                continue;
            }
            header.features.insert_read(feature, &bytes, offset as u64);
            if feature == Descriptions::FEATURE {
                header.features.get()?.into_iter().for_each(|names| header.name_events(names));
            }
        }
        Ok(())
    }

    /// For a file that has lost its end. What is wrong with the copy is as lost as that.
    fn early_features(&self, data_offset: usize, header: &mut Header) {
        let Ok((offset, attrs)) = self.section(24, "the attrs") else { return };
        let start = offset + attrs.len();
        let _ = header
            .features
            .add_early_copy(self.bytes.get(start..data_offset).unwrap_or_default(), start as u64);
        header.features.get().ok().flatten().into_iter().for_each(|names| header.name_events(names));
    }

    fn name_old_events(&self, header: &mut Header) -> Result<(), Error> {
        let (offset, table) = self.section(56, "the event names that the header points to")?;
        for entry in table.chunks_exact(EVENT_TYPE_SIZE) {
            let mut entry = entry.to_vec();
            if self.order == ByteOrder::Big {
                entry[..8].reverse();
            }
            header.name_by_config(&mut Cursor::new(&entry)).map_err(|fault| fault.within(offset as u64))?;
        }
        Ok(())
    }
}
