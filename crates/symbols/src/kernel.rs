//! The kernel's symbols, from kallsyms or from its image.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;

use memchr::{memchr, memmem};

use crate::bytes::{Bytes, lines, parse_hex};
use crate::table::{Binding, Entry, Symbol, Table, sort_and_size};
use crate::{Binary, Missing};

/// Names for kernel addresses. If the recorded kernel was loaded elsewhere, the caller corrects for it
/// with [`address_of_name`](Self::address_of_name).
pub struct KernelSymbols(Origin);

enum Origin {
    /// `text` is the list with a NUL after each name.
    List {
        table: Table,
        text: Bytes,
    },
    Image(Box<Binary>),
}

/// One line of kallsyms: `address kind name`, then a tab and `[module]` if it is in one.
struct Line<'a> {
    address: u64,
    kind: u8,
    name: Range<usize>,
    module: &'a [u8],
}

impl<'a> Line<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let space = memchr(b' ', line)?;
        let [kind, b' ', ref rest @ ..] = line[space + 1..] else { return None };
        let len = memchr::memchr3(b'\t', b' ', 0, rest).unwrap_or(rest.len());
        let name = space + 3..space + 3 + len;
        Some(Self { address: parse_hex(&line[..space])?, kind, name, module: rest[len..].trim_ascii() })
    }
}

impl KernelSymbols {
    /// Parses the text of /proc/kallsyms or of a System.map.
    pub fn from_kallsyms(mut text: Vec<u8>) -> Result<Self, Missing> {
        text.push(b'\n');
        if u32::try_from(text.len()).is_err() {
            return Err(Missing::Damaged("a symbol list of more than 4 GiB".into()));
        }
        let (mut entries, mut name_ends, mut module_starts) = (Vec::new(), Vec::new(), Vec::new());
        let mut module: &[u8] = b"";
        for Range { start, end } in lines(&text) {
            let Some(line) = Line::parse(&text[start..end]) else { continue };
            name_ends.push(start + line.name.end);
            let name = start + line.name.start;
            let binding = match line.kind {
                _ if matches!(text[name..end], [] | [b'$', ..] | [b'.', b'L', ..]) => continue,
                b'W' | b'w' => Binding::Weak,
                b'T' | b'D' | b'B' => Binding::Global,
                b't' | b'd' | b'b' => Binding::Local,
                _ => continue,
            };
            if std::mem::replace(&mut module, line.module) != line.module {
                module_starts.push(entries.len());
            }
            entries.push(Entry {
                start: line.address,
                size: 0,
                name: name as u32,
                pool: 0,
                binding,
                label: false,
            });
        }
        if entries.is_empty() {
            return Err(Missing::Damaged("no line has the form `address type name`".into()));
        }
        if entries.iter().all(|entry| entry.start == 0) {
            return Err(Missing::KernelAddressesHidden);
        }
        size_by_module(&mut entries, &module_starts);
        name_ends.into_iter().for_each(|end| text[end] = 0);
        let text = Bytes::from(text);
        Ok(Self(Origin::List { table: Table::new(entries, vec![text.clone()]), text }))
    }

    pub(crate) fn from_image(image: Binary) -> Result<Self, Missing> {
        if image.table().is_empty() {
            return Err(Missing::Damaged("the kernel image has no symbols".into()));
        }
        Ok(Self(Origin::Image(Box::new(image))))
    }

    /// The symbol that covers `address`, in the kernel or in a module that kallsyms lists.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        match &self.0 {
            Origin::List { table, .. } => table.symbol_at(address),
            Origin::Image(image) => image.symbol_at(address),
        }
    }

    /// The address of the first symbol called `name`, even if an alias is preferred to it.
    pub fn address_of_name(&self, name: &[u8]) -> Option<u64> {
        match &self.0 {
            Origin::List { text, .. } => {
                let at = memmem::find(text, &[b" ", name, b"\0"].concat())?;
                // Before the name stand the address, a space and the kind.
                let before = &text[..at.checked_sub(2)?];
                parse_hex(before.rsplit(|byte| !byte.is_ascii_hexdigit()).next()?)
            }
            Origin::Image(image) => image.address_of_name(name),
        }
    }

    /// The vmlinux file that the names came from, which also has code and perhaps source lines.
    pub fn image(&self) -> Option<&Binary> {
        match &self.0 {
            Origin::List { .. } => None,
            Origin::Image(image) => Some(image),
        }
    }
}

/// Stretches each symbol to the next, but not across the gap after the kernel or after a module.
fn size_by_module(entries: &mut [Entry], module_starts: &[usize]) {
    let mut start = 0;
    for end in module_starts.iter().copied().chain([entries.len()]) {
        sort_and_size(&mut entries[start..end]);
        start = end;
    }
    entries.sort_by_key(|entry| entry.start);
    // Modules interleave, since each has code and data in separate areas.
    for at in 1..entries.len() {
        let gap = entries[at].start - entries[at - 1].start;
        entries[at - 1].size = entries[at - 1].size.min(gap);
    }
}

/// The name of the symbol that begins the running kernel's code, and that code's addresses. `None` if
/// they are hidden.
pub fn kernel_text_range() -> Option<(&'static str, Range<u64>)> {
    // The kernel formats the list as it is read, at about 60 ms for all of it, so stop early.
    let lines = BufReader::new(File::open("/proc/kallsyms").ok()?).split(b'\n');
    let mut start = None;
    for text in lines.map_while(Result::ok) {
        let Some(line) = Line::parse(&text) else { continue };
        match &text[line.name] {
            b"_text" | b"_stext" if line.address == 0 => return None,
            b"_text" => {
                if let Some(len) = kernel_code_len() {
                    return Some(("_text", line.address..line.address.checked_add(len)?));
                }
                start = Some(("_text", line.address));
            }
            b"_stext" => start = start.or(Some(("_stext", line.address))),
            b"_etext" => return start.map(|(name, start)| (name, start..line.address)),
            _ => {}
        }
    }
    None
}

/// On x86 the "Kernel code" resource runs from `_text` to `_etext`. Only root sees its bounds.
fn kernel_code_len() -> Option<u64> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "x86")) {
        return None;
    }
    let resources = fs::read_to_string("/proc/iomem").ok()?;
    let bounds = resources.lines().find_map(|line| line.trim().strip_suffix(" : Kernel code"))?;
    let (first, last) = bounds.split_once('-')?;
    let len = parse_hex(last.as_bytes())?.checked_sub(parse_hex(first.as_bytes())?)?;
    (len > 0).then(|| len + 1)
}
