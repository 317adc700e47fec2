//! What can be wrong with a recording.

use std::io;
use std::path::{Path, PathBuf};

/// A fault within one record or section, whose place in the file the parser doesn't know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected} at byte {at}")]
pub struct Malformed {
    /// The offset from the start of the record or section.
    pub at: usize,
    /// What should have been there.
    pub expected: &'static str,
}

impl Malformed {
    /// Places the fault, given where its record or section begins in the file.
    pub fn within(self, start: u64) -> Error {
        Error::Damaged { offset: start.saturating_add(self.at as u64), expected: self.expected }
    }
}

/// Why a recording can't be read, or not to its end.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("not a perf.data file: expected the magic number PERFILE2 at byte 0")]
    NotPerfData,
    #[error("damaged at byte {offset}: expected {expected}")]
    Damaged { offset: u64, expected: &'static str },
    #[error("damaged inside the compressed record at byte {offset}: expected {expected}")]
    DamagedInside { offset: u64, expected: &'static str },
    #[error("cut short at byte {offset}: expected {expected}")]
    Cut { offset: u64, expected: &'static str },
    #[error("it was never finished, and ends at byte {offset}: the recorder was killed, or still runs")]
    Unfinished { offset: u64 },
    #[error("{what} at byte {offset} is over the limit of {limit} bytes")]
    TooLarge { offset: u64, what: &'static str, limit: usize },
    #[error("its samples are in the files data.0, data.1 and so on: name the directory that has them all")]
    PartsMissing,
    #[error("it is a directory of version {0}, and only version 1 is known")]
    DirectoryVersion(u64),
    #[error("{}: {cause}", path.display())]
    InPart { path: PathBuf, cause: Box<Error> },
}

impl Error {
    /// Whether the recording only lacks its end.
    pub fn is_truncation(&self) -> bool {
        matches!(self, Self::Cut { .. } | Self::Unfinished { .. })
    }

    /// Names the file of a directory that the fault is in, if it is in one.
    pub(crate) fn in_part(self, path: Option<&Path>) -> Self {
        match path {
            Some(path) => Self::InPart { path: path.to_owned(), cause: Box::new(self) },
            None => self,
        }
    }
}
