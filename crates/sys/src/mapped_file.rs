//! Files read in place.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};

use memmap2::{Mmap, UncheckedAdvice};

/// A whole file, mapped read-only.
#[derive(Debug)]
pub struct MappedFile(Mmap);

impl MappedFile {
    /// Maps `file` as long as it is now.
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: The mapping is read-only and every parser above it checks bounds on each access,
        // so bytes that another process rewrites give a wrong parse, not a stray access.
        unsafe { Mmap::map(file) }.map(Self)
    }

    /// Drops the whole pages of `range` from resident memory. They are read again if touched.
    pub fn release(&self, range: Range<usize>) {
        let page = rustix::param::page_size();
        let start = range.start.next_multiple_of(page);
        let end = range.end.min(self.len()) / page * page;
        if start < end {
            // SAFETY: The mapping is shared and file-backed, so dropped pages come back with the
            // same contents. A failure only leaves them resident.
            let _ = unsafe { self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start) };
        }
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
