//! Names for code that a program generated as it ran.

use std::ops::Range;

use crate::bytes::{lines, parse_hex};
use crate::jitdump::{JitdumpError, Placement, parse_jitdump};
use crate::table::{Binding, Symbol};

/// One announcement of code. Later ones replace earlier ones wherever they overlap.
struct Announced<'a> {
    start: u64,
    size: u64,
    name: &'a [u8],
    /// Zero if the announcement has no usable time.
    time: u64,
}

struct Function {
    start: u64,
    size: u64,
    time: u64,
    /// The position among the announcements.
    index: u32,
    name: Range<usize>,
}

/// The contents of a perf map or a jitdump file.
#[derive(Default)]
pub struct GeneratedSymbols {
    /// Class `n` holds the sizes from 2ⁿ up to 2ⁿ⁺¹, sorted by address. That bounds how far below an
    /// address a function covering it can start, however they overlap.
    classes: Vec<Vec<Function>>,
    names: Vec<u8>,
}

impl GeneratedSymbols {
    /// Parses lines of `START SIZE name` and skips any others. A last line without its newline may have
    /// been cut short, so it names only what no whole line does.
    pub fn from_perf_map(text: &[u8]) -> Self {
        let mut whole = Vec::from_iter(lines(text));
        let torn = whole.pop();
        Self::new(torn.into_iter().chain(whole).filter_map(|line| parse_line(&text[line])))
    }

    /// Parses a jitdump file. A last record that is still being written is left out.
    pub fn from_jitdump(dump: &[u8]) -> Result<Self, JitdumpError> {
        let dump = parse_jitdump(dump)?;
        Ok(Self::new(dump.placements.iter().map(|&Placement { start, size, name, time, .. }| Announced {
            start,
            size,
            name,
            time: if dump.counts_cycles { 0 } else { time },
        })))
    }

    fn new<'a>(announced: impl IntoIterator<Item = Announced<'a>>) -> Self {
        let Self { mut classes, mut names } = Self::default();
        for (index, Announced { start, size, name, time }) in (0..=u32::MAX).zip(announced) {
            let Some(class) = size.checked_ilog2().map(|class| class as usize) else { continue };
            if classes.len() <= class {
                classes.resize_with(class + 1, Vec::new);
            }
            classes[class].push(Function {
                start,
                size,
                time,
                index,
                name: names.len()..names.len() + name.len(),
            });
            names.extend_from_slice(name);
        }
        classes.iter_mut().for_each(|class| class.sort_unstable_by_key(|function| function.start));
        Self { classes, names }
    }

    /// The function last announced at `address`, by `time` if one is given. Times in a jitdump are
    /// `CLOCK_MONOTONIC`, so pass none for a recording made with another clock. A perf map has no times.
    pub fn symbol_at(&self, address: u64, time: Option<u64>) -> Option<Symbol<'_>> {
        let near = self.classes.iter().enumerate().flat_map(|(class, functions)| {
            let below = &functions[..functions.partition_point(|function| function.start <= address)];
            below.iter().rev().take_while(move |function| (address - function.start) >> class <= 1)
        });
        let function = near
            .filter(|it| address - it.start < it.size && time.is_none_or(|time| it.time <= time))
            .max_by_key(|function| function.index)?;
        let Function { index, start, size, .. } = *function;
        Some(Symbol {
            index,
            start,
            size,
            binding: Binding::Global,
            name: &self.names[function.name.clone()],
        })
    }

    /// Whether no code was announced.
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }
}

fn parse_line(line: &[u8]) -> Option<Announced<'_>> {
    let (start, rest) = hex_field(line)?;
    let (size, name) = hex_field(rest)?;
    (!name.is_empty()).then_some(Announced { start, size, name, time: 0 })
}

fn hex_field(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let end = memchr::memchr2(b' ', b'\t', text)?;
    Some((parse_hex(text[..end].strip_prefix(b"0x").unwrap_or(&text[..end]))?, &text[end + 1..]))
}
