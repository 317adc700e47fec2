//! Symbols sorted by address, with perf's choice among aliases.

use std::cmp::Reverse;

use crate::bytes::{Bytes, until_nul};
use crate::demangle;

const PAGE: u64 = 4096;

/// How widely a symbol is visible. Among aliases, a later variant is the better name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Binding {
    /// May be overridden by another definition.
    Weak,
    /// Private to one object file.
    Local,
    /// Visible everywhere.
    Global,
}

/// A named range of addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// Identifies the symbol within its table. Indexes are small enough to index a vector.
    pub index: u32,
    /// The first address.
    pub start: u64,
    /// The length in bytes. A symbol declared without one reaches to the next.
    pub size: u64,
    /// How widely it is visible.
    pub binding: Binding,
    /// The name as stored; see [`demangle`](crate::demangle()).
    pub name: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub start: u64,
    pub size: u64,
    /// Where the NUL-terminated name begins in its pool.
    pub name: u32,
    pub pool: u8,
    pub binding: Binding,
    /// A bare assembler label, rather than a function or an object.
    pub label: bool,
}

impl Entry {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }

    /// Gives a symbol that nothing follows the rest of its page and one more.
    pub fn extend_past_page(&mut self) {
        self.size = self.start.wrapping_neg() % PAGE + PAGE;
    }
}

/// Sorts by address and stretches each unsized symbol to the next. Of several unsized aliases only the
/// last gains a size, which is what makes it the chosen name.
pub(crate) fn sort_and_size(entries: &mut [Entry]) {
    entries.sort_by_key(|entry| entry.start);
    for at in 0..entries.len() {
        if entries[at].size == 0 {
            match entries.get(at + 1) {
                Some(next) => entries[at].size = next.start - entries[at].start,
                None => entries[at].extend_past_page(),
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Table {
    pools: Vec<Bytes>,
    entries: Vec<Entry>,
    /// For each entry, the one at or before it that ends last: the function around a nested symbol.
    furthest: Vec<u32>,
}

impl Table {
    /// `entries` must be sorted by address, and `pools` hold their names.
    pub fn new(mut entries: Vec<Entry>, pools: Vec<Bytes>) -> Self {
        entries.retain(|entry| entry.size != 0);
        let mut best = 0;
        let furthest = (0..entries.len())
            .map(|at| {
                if entries[at].end() >= entries[best].end() {
                    best = at;
                }
                best as u32
            })
            .collect();
        Self { pools, entries, furthest }
    }

    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        let nearest = self.entries.partition_point(|entry| entry.start <= address).checked_sub(1)?;
        self.best_alias(nearest, address)
            .or_else(|| self.best_alias(self.furthest[nearest] as usize, address))
    }

    /// One symbol for each address at which any begins.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.chunk_by(|a, b| a.start == b.start).filter_map(|group| self.symbol_at(group[0].start))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn name(&self, entry: &Entry) -> &[u8] {
        until_nul(self.pools[usize::from(entry.pool)].get(entry.name as usize..).unwrap_or_default())
    }

    /// Chooses among the symbols that start where entry `member` does and cover `address`. This waits
    /// for a lookup because it compares demangled names, which is too slow to do for a whole binary.
    fn best_alias(&self, member: usize, address: u64) -> Option<Symbol<'_>> {
        let start = self.entries[member].start;
        let before = self.entries[..member].iter().rev().take_while(|entry| entry.start == start).count();
        let aliases = (member - before..self.entries.len()).take_while(|&at| self.entries[at].start == start);
        let best = aliases.filter(|&at| address < self.entries[at].end()).reduce(|best, at| {
            if self.is_better(&self.entries[at], &self.entries[best]) { at } else { best }
        })?;
        let entry = &self.entries[best];
        let name = self.name(entry);
        Some(Symbol { index: best as u32, start, size: entry.size, binding: entry.binding, name })
    }

    fn is_better(&self, a: &Entry, b: &Entry) -> bool {
        let kind = |entry: &Entry| (!entry.label, entry.binding);
        let spelling = |entry: &Entry| {
            let name = demangle(self.name(entry));
            (Reverse(name.iter().take_while(|&&byte| byte == b'_').count()), name.len())
        };
        kind(a).cmp(&kind(b)).then_with(|| spelling(a).cmp(&spelling(b))).is_gt()
    }
}
