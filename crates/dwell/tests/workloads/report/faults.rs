//! As faults.c, under generic functions, trait methods and closures.

use std::hint::black_box;

const PAGE: usize = 4096;
const CLOCK_MONOTONIC: i32 = 1;
const MADV_DONTNEED: i32 = 4;

#[repr(align(4096))]
struct Memory([u8; 64 * PAGE]);

unsafe extern "C" {
    safe fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32;
    safe fn madvise(memory: &mut Memory, length: usize, advice: i32) -> i32;
}

trait Walk {
    fn walk(&self, memory: &mut Memory);
}

#[inline(never)]
fn touch(memory: &mut Memory, pages: usize) {
    (0..pages).for_each(|page| black_box(&mut *memory).0[page * PAGE] = 1);
    black_box(madvise(memory, pages * PAGE, MADV_DONTNEED));
}

impl Walk for usize {
    #[inline(never)]
    fn walk(&self, memory: &mut Memory) {
        touch(memory, *self);
        black_box(());
    }
}

impl<T: Walk> Walk for [T] {
    #[inline(never)]
    fn walk(&self, memory: &mut Memory) {
        self.iter().for_each(|item| item.walk(memory));
        touch(memory, black_box(9));
        black_box(());
    }
}

fn main() {
    let (mut memory, mut times) = (Box::new(Memory([0; _])), [[0; 2]; 2]);
    for time in black_box(&mut times[..]) {
        black_box(&[17_usize, 40][..]).walk(&mut memory);
        black_box(23_usize).walk(&mut memory);
        clock_gettime(CLOCK_MONOTONIC, time);
    }
    print!("{}.{:09},{}.{:09}", times[0][0], times[0][1], times[1][0], times[1][1]);
}
