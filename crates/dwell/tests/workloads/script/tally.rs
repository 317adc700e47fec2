//! Spins in generic functions, trait methods and closures.

use std::collections::BTreeMap;
use std::hint::black_box;

trait Score {
    fn score(&self) -> u64;
}

impl<T: Copy + Into<u64>> Score for Vec<T> {
    #[inline(never)]
    fn score(&self) -> u64 {
        self.iter().map(|&it| black_box(it.into())).fold(0, |sum, it| (sum * 31 + it) % 1_000_003)
    }
}

fn main() {
    let numbers: Vec<u32> = (0..20_000).collect();
    let scores: BTreeMap<_, _> = (0..1000).map(|round| (round, black_box(&numbers).score())).collect();
    black_box(scores);
}
