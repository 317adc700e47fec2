//! The buffer through which the kernel hands over records.
//!
//! ```text
//!  control page | data, a power of two of pages
//!  head, tail   | ..unread.>        free         <.unread..
//!                          ^ head % size         ^ tail % size
//! ```
//!
//! The kernel moves `head` and never writes between `tail` and `head`. We move `tail`.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use crate::Counter;

/// Offsets in `perf_event_mmap_page`.
const HEAD: usize = 1024;
const TAIL: usize = 1032;

/// A counter's ring. The kernel drops records, and counts them, when it is full.
#[derive(Debug)]
pub struct Ring {
    map: MmapRaw,
    page: usize,
}

impl Ring {
    /// Maps `pages` of data, a power of two. Past the locked-memory limit this fails with `EPERM`.
    pub fn map(counter: &Counter, pages: usize) -> io::Result<Self> {
        let page = crate::limits::page_size();
        let length = pages.checked_add(1).and_then(|pages| pages.checked_mul(page));
        let Some(length) = length.filter(|_| pages.is_power_of_two()) else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a ring needs a power of two of pages"));
        };
        let map = MmapOptions::new().len(length).map_raw(counter.as_fd().as_raw_fd())?;
        Ok(Self { map, page })
    }

    /// How many bytes of records fit.
    pub fn capacity(&self) -> usize {
        self.map.len() - self.page
    }

    /// Moves every waiting record to the end of `out`, whole and in order, and returns their size.
    pub fn drain(&mut self, out: &mut Vec<u8>) -> usize {
        // Acquire pairs with the barrier that the kernel puts between a record and the new head.
        let head = self.position(HEAD).load(Ordering::Acquire);
        let tail = self.position(TAIL).load(Ordering::Relaxed);
        let capacity = self.capacity();
        let length = (head.wrapping_sub(tail) as usize).min(capacity);
        let start = tail as usize & (capacity - 1);
        let before_wrap = length.min(capacity - start);
        for (offset, length) in [(start, before_wrap), (0, length - before_wrap)] {
            // SAFETY: Both parts lie inside the data pages, and between tail and head, where the
            // kernel does not write until the tail moves below.
            out.extend_from_slice(unsafe {
                std::slice::from_raw_parts(self.map.as_ptr().add(self.page + offset), length)
            });
        }
        // Release keeps the copy ahead of the kernel's reuse of the space.
        self.position(TAIL).store(head, Ordering::Release);
        length
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: The offset is aligned and inside the control page, which is mapped for as long
        // as `self` lives. The kernel accesses these words whole.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }
}
