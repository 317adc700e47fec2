//! What only dwell writes.

use super::{Feature, Features, Section};
use crate::{Cursor, Malformed, Put};

/// Files that travel with a recording, each under a key that says what it stands for, and compressed with zstd.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Carried(pub Vec<(Vec<u8>, Vec<u8>)>);

impl Section for Carried {
    const FEATURE: Feature = Feature::CARRIED;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let part = |cursor: &mut Cursor| sized(cursor, "a carried file that fits its section").map(Vec::from);
        let count = cursor.u32("a count of carried files")?;
        (0..count).map(|_| Ok((part(cursor)?, part(cursor)?))).collect::<Result<_, _>>().map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_list(&self.0, |out, (key, file)| {
            [key, file].into_iter().for_each(|part| put_sized(out, part))
        });
    }
}

const EARLY_MAGIC: &[u8; 8] = b"DWELLFEA";

impl Features {
    /// The sections as they stand between a file's attrs and its records, where other readers don't look.
    pub(crate) fn to_early_copy(&self) -> Vec<u8> {
        let mut out = EARLY_MAGIC.to_vec();
        out.put_list(&Vec::from_iter(self.iter()), |out, (feature, bytes)| {
            out.put_u32(feature.0.into());
            put_sized(out, bytes);
        });
        out.resize(out.len().next_multiple_of(8), 0);
        out
    }

    /// Adds the sections of such a copy, at byte `offset` of its file, that are missing here.
    pub(crate) fn add_early_copy(&mut self, bytes: &[u8], offset: u64) -> Result<(), Malformed> {
        const WHAT: &str = "the early copy of a feature";
        let Some(rest) = bytes.strip_prefix(EARLY_MAGIC) else { return Ok(()) };
        let cursor = &mut Cursor::at(rest, EARLY_MAGIC.len());
        for _ in 0..cursor.u32(WHAT)? {
            let (feature, section) = (Feature(cursor.u32(WHAT)? as u8), sized(cursor, WHAT)?);
            if !self.has(feature) {
                self.insert_read(
                    feature,
                    section,
                    offset + (bytes.len() - cursor.rest().len() - section.len()) as u64,
                );
            }
        }
        Ok(())
    }
}

fn sized<'a>(cursor: &mut Cursor<'a>, what: &'static str) -> Result<&'a [u8], Malformed> {
    cursor.u64(what).and_then(|size| cursor.bytes(size, what))
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u64(bytes.len() as u64);
    out.extend_from_slice(bytes);
}
