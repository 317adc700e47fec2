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
        let map = MmapOptions::new().len(length_of(pages)?).map_raw(counter.as_fd().as_raw_fd())?;
        Ok(Self { map, page: crate::limits::page_size() })
    }

    /// How many bytes of records fit.
    pub fn capacity(&self) -> usize {
        self.map.len() - self.page
    }

    /// Moves every waiting record to the end of `out`, whole and in order, and returns their size.
    pub fn drain(&mut self, out: &mut Vec<u8>) -> usize {
        let (tail, mut length) = (self.position(TAIL).load(Ordering::Relaxed), 0);
        // The second look takes what came during the copy, so that the size tells how full the ring got.
        for _ in 0..2 {
            // Acquire pairs with the barrier that the kernel puts between a record and the new head.
            let head = self.position(HEAD).load(Ordering::Acquire);
            let waiting = (head.wrapping_sub(tail) as usize).clamp(length, self.capacity());
            self.copy(tail.wrapping_add(length as u64), waiting - length, out);
            length = waiting;
        }
        // Release keeps the copy ahead of the kernel's reuse of the space.
        self.position(TAIL).store(tail.wrapping_add(length as u64), Ordering::Release);
        length
    }

    /// Appends bytes that the kernel is not writing: those between tail and head, or any of a paused ring.
    fn copy(&self, from: u64, length: usize, out: &mut Vec<u8>) {
        let (capacity, length) = (self.capacity(), length.min(self.capacity()));
        let start = from as usize & (capacity - 1);
        let before_wrap = length.min(capacity - start);
        for (offset, length) in [(start, before_wrap), (0, length - before_wrap)] {
            // SAFETY: Both parts lie inside the data pages, and callers pass only what is at rest.
            out.extend_from_slice(unsafe {
                std::slice::from_raw_parts(self.map.as_ptr().add(self.page + offset), length)
            });
        }
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: The offset is aligned and inside the control page, which is mapped for as long
        // as `self` lives. The kernel accesses these words whole.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }
}

/// The ring of an event with `write_backward`. The kernel writes each record below the last, and over the oldest.
#[derive(Debug)]
pub struct BackwardRing {
    /// Mapped without write access, which is what tells the kernel to overwrite.
    ring: Ring,
    read_until: u64,
}

impl BackwardRing {
    /// As [`Ring::map`].
    pub fn map(counter: &Counter, pages: usize) -> io::Result<Self> {
        let map = MmapOptions::new().len(length_of(pages)?).map_raw_read_only(counter.as_fd().as_raw_fd())?;
        Ok(Self { ring: Ring { map, page: crate::limits::page_size() }, read_until: 0 })
    }

    /// Appends the whole records that came since the last call and are still there, oldest first.
    pub fn snapshot(&mut self, owner: &Counter, out: &mut Vec<u8>) -> io::Result<()> {
        owner.pause_output(true)?;
        // A writer that had begun takes microseconds to finish, and may yet cover the oldest records.
        std::thread::sleep(std::time::Duration::from_millis(1));
        // Of all atomic accesses, only a relaxed load is allowed on read-only memory.
        let (head, mut bytes) = (self.ring.position(HEAD).load(Ordering::Relaxed), Vec::new());
        std::sync::atomic::fence(Ordering::Acquire);
        self.ring.copy(
            head,
            std::mem::replace(&mut self.read_until, head).wrapping_sub(head) as usize,
            &mut bytes,
        );
        owner.pause_output(false)?;

        let mut rest = &bytes[..];
        let newest_first = std::iter::from_fn(|| {
            let size = rest
                .first_chunk::<8>()
                .map(|header| usize::from(u16::from_ne_bytes([header[6], header[7]])))?;
            rest.split_off(..size).filter(|_| size >= 8)
        });
        Vec::from_iter(newest_first).into_iter().rev().for_each(|record| out.extend_from_slice(record));
        Ok(())
    }
}

/// The control page and `pages` of data.
fn length_of(pages: usize) -> io::Result<usize> {
    let length = pages.checked_add(1).and_then(|pages| pages.checked_mul(crate::limits::page_size()));
    let wrong = || io::Error::new(io::ErrorKind::InvalidInput, "a ring needs a power of two of pages");
    length.filter(|_| pages.is_power_of_two()).ok_or_else(wrong)
}
