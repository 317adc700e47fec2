//! The block of tracefs files that a recording carries, so that it can be read on any machine.
//!
//! ```text
//! magic, version\0, big-endian u8, size of long u8, page size u32
//! "header_page\0" u64-sized text      "header_event\0" u64-sized text
//! u32 count of ftrace's own formats, each u64-sized
//! u32 count of systems, each: name\0, u32 count of formats, each u64-sized
//! u32-sized kallsyms      u32-sized printk formats      since 0.6, u64-sized saved command lines
//! ```

use std::sync::Arc;

use hashbrown::HashMap;

use crate::field::read_unsigned;
use crate::format::Origin;
use crate::{Error, Format, Tracefs, Tracepoint};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// The payload of `HEADER_TRACING_DATA` for the tracepoints with the given ids.
pub fn tracing_data(tracefs: &Tracefs, ids: impl IntoIterator<Item = u64>) -> Result<Vec<u8>, Error> {
    fn put_count(out: &mut Vec<u8>, count: usize) {
        out.extend_from_slice(&(count as u32).to_ne_bytes());
    }
    fn put_file(out: &mut Vec<u8>, text: &[u8]) {
        out.extend_from_slice(&(text.len() as u64).to_ne_bytes());
        out.extend_from_slice(text);
    }
    let put_formats = |out: &mut Vec<u8>, tracepoints: &[Tracepoint]| {
        put_count(out, tracepoints.len());
        tracepoints.iter().try_for_each(|tracepoint| {
            put_file(out, tracefs.format_text(&tracepoint.system, &tracepoint.name)?.as_bytes());
            Ok::<(), Error>(())
        })
    };

    let mut out = [MAGIC, b"0.6\0", &[cfg!(target_endian = "big").into(), size_of::<usize>() as u8]].concat();
    put_count(&mut out, rustix::param::page_size());
    for header in ["header_page", "header_event"] {
        out.extend_from_slice(header.as_bytes());
        out.push(0);
        put_file(&mut out, &tracefs.read(&format!("events/{header}"))?);
    }
    let (ftrace, others): (Vec<_>, Vec<_>) =
        tracefs.with_ids(ids)?.into_iter().partition(|tracepoint| tracepoint.system == "ftrace");
    put_formats(&mut out, &ftrace)?;
    let systems: Vec<&[Tracepoint]> = others.chunk_by(|a, b| a.system == b.system).collect();
    put_count(&mut out, systems.len());
    for tracepoints in systems {
        out.extend_from_slice(tracepoints[0].system.as_bytes());
        out.push(0);
        put_formats(&mut out, tracepoints)?;
    }
    // Readers find kernel symbols by build id, and thread names in the records.
    put_count(&mut out, 0);
    // Without this file, which may be root's alone, a constant string prints as its address.
    let strings = tracefs.read("printk_formats").unwrap_or_default();
    put_count(&mut out, strings.len());
    out.extend_from_slice(&strings);
    put_file(&mut out, b"");
    Ok(out)
}

/// The formats of a recording's tracepoints.
#[derive(Clone, Debug, Default)]
pub struct TracingData {
    formats: Vec<Format>,
    by_id: HashMap<u64, usize>,
}

impl TracingData {
    /// Parses tracing data from any machine. Padding after its end is ignored.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let mut input = Input { bytes, offset: 0, big_endian: false };
        input.literal(MAGIC, "the tracing magic")?;
        let version = input.string("a version")?;
        let has_command_lines = str::from_utf8(version).ok().and_then(|text| text.parse().ok()) >= Some(0.6);
        input.big_endian = input.one_of([0, 1], "a byte order of 0 or 1")? == 1;
        let recorder_long = input.one_of([4, 8], "a long of 4 or 8 bytes")?;
        input.number(4, "the page size")?;
        input.literal(b"header_page\0", "header_page")?;
        let long_size = kernel_long_size(input.sized(8, "the page header")?).unwrap_or(recorder_long);
        input.literal(b"header_event\0", "header_event")?;
        input.sized(8, "the event header")?;

        let mut texts = Vec::new();
        input.formats(b"ftrace", &mut texts)?;
        for _ in 0..input.number(4, "the number of systems")? {
            let system = input.string("a system's name")?;
            input.formats(system, &mut texts)?;
        }
        input.sized(4, "the kernel's symbols")?;
        let strings = constant_strings(input.sized(4, "the printk formats")?);
        if has_command_lines {
            input.sized(8, "the saved command lines")?;
        }

        let origin = Arc::new(Origin { big_endian: input.big_endian, long_size, strings });
        let parse = |(system, text): (&[u8], &[u8])| {
            Format::parse_from(
                &String::from_utf8_lossy(system),
                &String::from_utf8_lossy(text),
                origin.clone(),
            )
        };
        let formats: Vec<Format> = texts.into_iter().map(parse).collect::<Result<_, _>>()?;
        let by_id = formats.iter().enumerate().map(|(index, format)| (format.id, index)).collect();
        Ok(Self { formats, by_id })
    }

    /// The format of the tracepoint whose attr has this `config`.
    pub fn format(&self, id: u64) -> Option<&Format> {
        self.by_id.get(&id).map(|&index| &self.formats[index])
    }

    /// The format with this name.
    pub fn find(&self, system: &str, name: &str) -> Option<&Format> {
        self.formats.iter().find(|format| format.system == system && format.name == name)
    }

    /// All formats, in the file's order.
    pub fn formats(&self) -> &[Format] {
        &self.formats
    }
}

/// A 32-bit recorder may run on a 64-bit kernel, whose page header has a `long` named `commit`.
fn kernel_long_size(page_header: &[u8]) -> Option<u8> {
    let line = str::from_utf8(page_header).ok()?.lines().find(|line| line.contains(" commit;"))?;
    let size = line.split_once("size:")?.1.split_once(';')?.0.parse().ok()?;
    matches!(size, 4 | 8).then_some(size)
}

/// Reads lines such as `0xffffffff82825f24 : "thaw_processes"`.
fn constant_strings(text: &[u8]) -> HashMap<u64, Box<str>> {
    let entry = |line: &str| {
        let (address, quoted) = line.split_once(" : ")?;
        let address = u64::from_str_radix(address.trim_start_matches("0x"), 16).ok()?;
        let text = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(quoted);
        Some((address, text.strip_suffix("\\n").unwrap_or(text).into()))
    };
    String::from_utf8_lossy(text).lines().filter_map(entry).collect()
}

struct Input<'a> {
    bytes: &'a [u8],
    offset: usize,
    big_endian: bool,
}

impl<'a> Input<'a> {
    /// Each format keeps a copy of its system's name, which is a file name.
    const MAX_NAME: usize = 255;

    fn take_if(
        &mut self,
        size: u64,
        expected: &'static str,
        valid: impl Fn(&[u8]) -> bool,
    ) -> Result<&'a [u8], Error> {
        let taken = usize::try_from(size).ok().and_then(|size| self.bytes[self.offset..].get(..size));
        let taken =
            taken.filter(|taken| valid(taken)).ok_or(Error::Damaged { offset: self.offset, expected })?;
        self.offset += taken.len();
        Ok(taken)
    }

    fn literal(&mut self, text: &[u8], expected: &'static str) -> Result<(), Error> {
        self.take_if(text.len() as u64, expected, |taken| taken == text).map(drop)
    }

    fn one_of(&mut self, values: [u8; 2], expected: &'static str) -> Result<u8, Error> {
        Ok(self.take_if(1, expected, |taken| values.contains(&taken[0]))?[0])
    }

    fn number(&mut self, size: u64, expected: &'static str) -> Result<u64, Error> {
        let bytes = self.take_if(size, expected, |_| true)?;
        Ok(read_unsigned(bytes, self.big_endian).unwrap_or_default())
    }

    fn sized(&mut self, size_of_size: u64, expected: &'static str) -> Result<&'a [u8], Error> {
        let size = self.number(size_of_size, expected)?;
        self.take_if(size, expected, |_| true)
    }

    fn string(&mut self, expected: &'static str) -> Result<&'a [u8], Error> {
        let length = memchr::memchr(0, &self.bytes[self.offset..]).unwrap_or(usize::MAX).min(Self::MAX_NAME);
        Ok(&self.take_if(length as u64 + 1, expected, |taken| taken[length] == 0)?[..length])
    }

    fn formats(&mut self, system: &'a [u8], texts: &mut Vec<(&'a [u8], &'a [u8])>) -> Result<(), Error> {
        for _ in 0..self.number(4, "the number of formats")? {
            texts.push((system, self.sized(8, "a tracepoint's format")?));
        }
        Ok(())
    }
}
