//! Runs of whole records.

use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use dwell_sys::MappedFile;

use crate::{Error, Malformed, Record};

#[derive(Debug)]
pub(super) enum Storage {
    Mapped(MappedFile),
    Owned(Vec<u8>),
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(file) => file,
            Self::Owned(bytes) => bytes,
        }
    }
}

/// Where some records came from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    /// They stand in the file from this byte on.
    Plain(u64),
    /// They were in the compressed record at this byte.
    Compressed(u64),
}

impl Origin {
    pub(super) fn offset_of(self, position: usize) -> u64 {
        match self {
            Self::Plain(offset) => offset + position as u64,
            Self::Compressed(offset) => offset,
        }
    }

    pub(super) fn locate(self, position: usize, fault: Malformed) -> Error {
        match self {
            Self::Plain(_) => fault.within(self.offset_of(position)),
            Self::Compressed(offset) => Error::DamagedInside { offset, expected: fault.expected },
        }
    }
}

/// A run of whole records. Dropping it lets their pages of the file leave memory.
#[derive(Debug)]
pub struct Chunk {
    pub(super) storage: Arc<Storage>,
    pub(super) range: Range<usize>,
    pub(super) origin: Origin,
    pub(super) file: Option<Arc<Path>>,
}

impl Chunk {
    /// Records that were made in memory, and stand `offset` bytes into their stream.
    pub fn new(records: Vec<u8>, offset: u64) -> Self {
        Self::owned(records, Origin::Plain(offset))
    }

    pub(super) fn owned(records: Vec<u8>, origin: Origin) -> Self {
        Self { range: 0..records.len(), storage: Arc::new(Storage::Owned(records)), origin, file: None }
    }

    /// All its records, end to end.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.range.clone()]
    }

    /// Each record, with its position in [`Self::bytes`].
    pub fn records(&self) -> impl Iterator<Item = (usize, Record<'_>)> {
        Record::each(self.bytes()).scan(0, |end, record| {
            *end += record.bytes().len();
            Some((*end - record.bytes().len(), record))
        })
    }

    /// The record at a position that [`Self::records`] gave.
    #[inline(always)]
    pub fn record_at(&self, position: usize) -> Record<'_> {
        Record::first(&self.bytes()[position..]).ok().flatten().expect("a record begins at the position")
    }

    /// Where in the file a record stands, or the compressed record that held it.
    pub fn offset_of(&self, position: usize) -> u64 {
        self.origin.offset_of(position)
    }

    /// Which of a directory's files it is from.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Whether its records were compressed.
    pub fn was_compressed(&self) -> bool {
        matches!(self.origin, Origin::Compressed(_))
    }

    /// Places a fault in the record at `position`.
    pub fn locate(&self, position: usize, fault: Malformed) -> Error {
        self.origin.locate(position, fault).in_part(self.file())
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Storage::Mapped(file) = &*self.storage {
            file.release(self.range.clone());
        }
    }
}
