//! Address spaces.

use std::sync::Arc;

use dwell_format::CpuMode;

use crate::{DsoId, Frame};

/// How many entries a page of a [`Space`] holds before it is split. Small ones make tests reach every level.
const PAGE: usize = if cfg!(test) { 4 } else { 48 };

/// A range of addresses, and what it shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    /// The first address.
    pub start: u64,
    /// The address past the last.
    pub end: u64,
    /// The offset that `start` has in the binary. For what is no file, it is `start` itself.
    pub offset: u64,
    /// The file offset in the record that made it.
    pub recorded_offset: u64,
    /// The binary.
    pub dso: DsoId,
    /// `PROT_*` bits.
    pub protection: u32,
    /// `MAP_*` bits.
    pub flags: u32,
}

impl Mapping {
    /// The offset that `address` has in the binary.
    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// An address space at one moment. A clone is cheap and never changes.
///
/// Mappings are sorted, disjoint, and kept in a tree of pages that versions share, so that a change
/// to a space which samples still refer to copies one page of each level and not all mappings.
#[derive(Clone, Debug, Default)]
pub struct Space {
    root: Option<Page>,
    version: u32,
    jitdump: Option<DsoId>,
    pub(crate) is_narrow: bool,
}

impl Space {
    /// A number that only spaces with these very mappings have. The empty space's is 0.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Whether it is a 32-bit program's on a 64-bit machine, as the place of its vDSO shows.
    pub fn is_narrow(&self) -> bool {
        self.is_narrow
    }

    /// The mapping that holds `address`.
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let mut page = self.root.as_ref()?;
        loop {
            match page {
                Page::Upper(pages) => page = &pages.get(pages.partition_point(|it| it.0 <= address))?.1,
                Page::Lowest(mappings) => {
                    let first = mappings.get(mappings.partition_point(|it| it.end <= address));
                    return first.filter(|mapping| mapping.start <= address);
                }
            }
        }
    }

    /// The address that a frame has here. That is its offset unless it is in a user's file.
    pub(crate) fn address_of(&self, frame: Frame) -> u64 {
        let address_in = |mapping: &Mapping| {
            let distance =
                frame.offset.checked_sub(mapping.offset).filter(|_| Some(mapping.dso) == frame.dso)?;
            mapping.start.checked_add(distance).filter(|&address| address < mapping.end)
        };
        let is_in_file = frame.mode == CpuMode::User && frame.dso.is_some();
        is_in_file.then(|| self.mappings().find_map(address_in)).flatten().unwrap_or(frame.offset)
    }

    /// The mappings, lowest first.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        let mut pending = Vec::from_iter(&self.root);
        let next_lowest = move || loop {
            match pending.pop()? {
                Page::Upper(pages) => pending.extend(pages.iter().rev().map(|(_, page)| page)),
                Page::Lowest(mappings) => return Some(&mappings[..]),
            }
        };
        std::iter::from_fn(next_lowest).flatten()
    }

    /// The file in which the process describes the code that it generates.
    pub(crate) fn jitdump(&self) -> Option<DsoId> {
        self.jitdump
    }

    pub(crate) fn set_jitdump(&mut self, dump: Option<DsoId>, version: u32) {
        (self.jitdump, self.version) = (dump, version);
    }

    /// Adds a mapping over whatever was there.
    pub(crate) fn insert(&mut self, mapping: Mapping, version: u32) {
        self.replace(mapping.start, mapping.end, Some(mapping), version);
    }

    pub(crate) fn remove(&mut self, start: u64, end: u64, version: u32) {
        self.replace(start, end, None, version);
    }

    fn replace(&mut self, start: u64, end: u64, new: Option<Mapping>, version: u32) {
        if start >= end {
            return;
        }
        let mut pages = self.root.take().unwrap_or(Page::Lowest(Arc::new([]))).replaced(start, end, new);
        while pages.len() > 1 {
            pages = paged(&pages, |entry| entry.0, Page::Upper);
        }
        (self.root, self.version) = (pages.pop().map(|(_, page)| page), version);
    }
}

/// It is never empty.
#[derive(Clone, Debug)]
enum Page {
    Lowest(Arc<[Mapping]>),
    /// Each with the end of its last mapping.
    Upper(Arc<[(u64, Page)]>),
}

impl Page {
    /// The pages that take its place when a range is cleared, and `new` is put there.
    fn replaced(&self, start: u64, end: u64, mut new: Option<Mapping>) -> Vec<(u64, Self)> {
        match self {
            Self::Lowest(old) => {
                let below = old
                    .iter()
                    .take_while(|it| it.start < start)
                    .map(|&it| Mapping { end: it.end.min(start), ..it });
                let above = old.iter().filter(|it| it.end > end).map(|&it| {
                    let cut = end.saturating_sub(it.start);
                    let recorded_offset = it.recorded_offset.wrapping_add(cut);
                    Mapping {
                        start: it.start + cut,
                        offset: it.offset.wrapping_add(cut),
                        recorded_offset,
                        ..it
                    }
                });
                paged(&Vec::from_iter(below.chain(new).chain(above)), |mapping| mapping.end, Self::Lowest)
            }
            Self::Upper(old) => {
                let [first, last] =
                    [start, end].map(|at| old.partition_point(|it| it.0 <= at).min(old.len() - 1));
                let mut pages = old[..first].to_vec();
                pages.extend(
                    old[first..=last].iter().flat_map(|(_, page)| page.replaced(start, end, new.take())),
                );
                pages.extend_from_slice(&old[last + 1..]);
                paged(&pages, |entry| entry.0, Self::Upper)
            }
        }
    }
}

/// As few pages as hold `entries`, with room to grow if one won't.
fn paged<T: Clone>(entries: &[T], end: fn(&T) -> u64, page: fn(Arc<[T]>) -> Page) -> Vec<(u64, Page)> {
    let size = if entries.len() > PAGE { PAGE / 2 + 1 } else { PAGE };
    entries.chunks(size).map(|own| (end(&own[own.len() - 1]), page(own.into()))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_version_shows_what_was_last_mapped_at_each_address(
            changes in prop::collection::vec((0..3000_u64, prop_oneof![30 => 0..8_u64, 1 => 0..900_u64], 0..9_u32), 0..700),
        ) {
            let (mut space, mut truth, mut versions) = (Space::default(), vec![None; 4000], Vec::new());
            for (step, (start, length, dso)) in changes.into_iter().enumerate() {
                let (end, offset, version) = (start + length, step as u64 * 1000, step as u32 + 1);
                let mapping = Mapping { start, end, offset, recorded_offset: 0, dso: DsoId(dso), protection: 0, flags: 0 };
                if dso == 0 { space.remove(start, end, version) } else { space.insert(mapping, version) }
                for address in start..end {
                    truth[address as usize] = (dso != 0).then_some((mapping.dso, offset + address - start));
                }
                if step % 100 == 0 {
                    versions.push((space.clone(), truth.clone()));
                }
            }
            for (space, truth) in versions.into_iter().chain([(space, truth)]) {
                let found = (0..4000).map(|address| space.find(address).map(|it| (it.dso, it.offset_of(address))));
                let listed = space.mappings().flat_map(|it| (it.start..it.end).map(|at| (it.dso, it.offset_of(at))));
                prop_assert!(listed.eq(truth.iter().flatten().copied()));
                prop_assert_eq!(found.collect::<Vec<_>>(), truth);
            }
        }
    }
}
