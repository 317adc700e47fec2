//! Hints that hide the cost of reaching into large tables at random.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4 << 10;

/// Begins to bring a value into the processor's cache.
#[inline]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: Every x86-64 processor has the instruction, and it has no effect that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch(std::ptr::from_ref(value).cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// As [`prefetch`], for those of `length` bytes from `start` on that there are.
#[inline]
pub fn prefetch_bytes(bytes: &[u8], start: usize, length: usize) {
    const LINE: usize = 64;
    (0..length.div_ceil(LINE)).filter_map(|line| bytes.get(start + line * LINE)).for_each(prefetch);
}

/// The system's allocator, which also asks for huge pages for large blocks. In a virtual machine, finding the
/// page of a table's entry can take longer than reading it.
#[derive(Debug)]
pub struct HugePages;

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        let skew = block.addr() % PAGE;
        // SAFETY: This advice changes no memory's contents, and failing does no harm.
        unsafe { libc::madvise(block.wrapping_sub(skew).cast(), size + skew, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: Each method hands its arguments to the system's allocator, and returns what that does.
unsafe impl GlobalAlloc for HugePages {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller's promises are the ones that this needs.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: As above.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: As above.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: As above.
        unsafe { System.dealloc(block, layout) }
    }
}
