//! Numbering distinct slices.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable};

/// Hashes a slice of numbers four at a time, which is what the hasher takes in one step.
#[inline]
pub fn hash_numbers<T>(items: &[T], number: impl Fn(&T) -> u32, state: &mut impl Hasher) {
    let (fours, rest) = items.as_chunks::<4>();
    for four in fours {
        state.write_u128(four.iter().fold(0, |packed, item| packed << 32 | u128::from(number(item))));
    }
    rest.iter().for_each(|item| state.write_u32(number(item)));
}

/// Gives each distinct slice a number, counting from 0, and stores them end to end.
#[derive(Debug)]
pub struct Slices<T> {
    items: Vec<T>,
    /// Where each slice begins, and where the last one ends.
    bounds: Vec<usize>,
    /// A number and half of its slice's hash, so that growing reads no slices.
    index: HashTable<(u32, u32)>,
    hasher: DefaultHashBuilder,
}

impl<T> Default for Slices<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            bounds: vec![0],
            index: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }
}

impl<T: Copy + Eq + Hash> Slices<T> {
    pub(crate) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The slice that has a number.
    #[inline]
    pub fn get(&self, number: u32) -> &[T] {
        &self.items[self.bounds[number as usize]..self.bounds[number as usize + 1]]
    }

    /// The number of a slice.
    pub fn intern(&mut self, slice: &[T]) -> u32 {
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let hash = self.hasher.hash_one(slice) as u32;
        let same = |&(number, theirs): &(u32, u32)| theirs == hash && self.get(number) == slice;
        if let Some(&(number, _)) = self.index.find(spread(hash), same) {
            return number;
        }
        let number = self.len() as u32;
        self.items.extend_from_slice(slice);
        self.bounds.push(self.items.len());
        self.index.insert_unique(spread(hash), (number, hash), |&(_, hash)| spread(hash));
        number
    }
}
