//! The jitdump format: a header, then records of `kind, length, time` and a body.

use hashbrown::HashMap;
use object::{Endian, Endianness};

use crate::bytes::until_nul;

const HEADER_LEN: usize = 40;
const PREFIX_LEN: usize = 16;
/// Writers give 1 or 2 for the one layout that there is.
const LAST_VERSION: u32 = 2;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// The flag for times taken from the processor's own counter, which samples don't carry.
const ARCH_TIMESTAMP: u64 = 1;

/// What is wrong with a jitdump file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("at byte {offset} of a jitdump file: expected {expected}")]
pub struct JitdumpError {
    /// Where the faulty header or record begins.
    pub offset: usize,
    /// What should have been there.
    pub expected: &'static str,
}

/// What a jitdump file says.
#[derive(Debug)]
pub struct Jitdump<'a> {
    /// The ELF number of the code's architecture.
    pub machine: u16,
    /// The byte order of the machine that wrote it.
    pub is_big_endian: bool,
    /// Whether its times are readings of the processor's counter, and not nanoseconds.
    pub counts_cycles: bool,
    /// Each load and move, in order.
    pub placements: Vec<Placement<'a>>,
}

/// A generated function's arrival at an address.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Placement<'a> {
    /// Where its record begins in the file.
    pub offset: usize,
    pub time: u64,
    pub start: u64,
    pub size: u64,
    /// The function's number, which it keeps when it moves.
    pub id: u64,
    pub is_move: bool,
    pub name: &'a [u8],
    /// The instructions, if the function's load record holds them all.
    pub code: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8], Endianness);

impl Fields<'_> {
    fn u32(self, at: usize) -> Option<u32> {
        Some(self.1.read_u32(*self.0.get(at..)?.first_chunk()?))
    }

    fn u64(self, at: usize) -> Option<u64> {
        Some(self.1.read_u64(*self.0.get(at..)?.first_chunk()?))
    }
}

/// Parses a jitdump file. A last record that is still being written is left out.
pub fn parse_jitdump(dump: &[u8]) -> Result<Jitdump<'_>, JitdumpError> {
    let fault = |offset, expected| JitdumpError { offset, expected };
    let endian = match dump.first_chunk() {
        Some(b"DTiJ") => Endianness::Little,
        Some(b"JiTD") => Endianness::Big,
        _ => return Err(fault(0, "the magic number")),
    };
    let header = Fields(dump, endian);
    let whole = |&len: &usize| (HEADER_LEN..=dump.len()).contains(&len);
    let mut at = header.u32(8).map(|len| len as usize).filter(whole).ok_or(fault(8, "a whole header"))?;
    header.u32(4).filter(|&it| it <= LAST_VERSION).ok_or(fault(4, "version 1 or 2"))?;
    let counts_cycles = header.u64(32).is_some_and(|flags| flags & ARCH_TIMESTAMP != 0);
    let machine = header.u32(12).unwrap_or(0) as u16;

    let (mut placements, mut loaded) = (Vec::new(), HashMap::new());
    loop {
        let rest = Fields(&dump[at..], endian);
        let (Some(kind), Some(len), Some(time)) = (rest.u32(0), rest.u32(4), rest.u64(8)) else { break };
        if (len as usize) < PREFIX_LEN {
            return Err(fault(at, "a record of at least 16 bytes"));
        }
        let Some(body) = rest.0.get(PREFIX_LEN..len as usize) else { break };
        let body = Fields(body, endian);
        let place = |at| Some((body.u64(at)?, body.u64(at + 8)?, body.u64(at + 16)?));
        match kind {
            CODE_LOAD => {
                let (start, size, id) = place(16).ok_or(fault(at, "a whole code-load record"))?;
                let name = until_nul(&body.0[40..]);
                let code = body.0.get(41 + name.len()..).and_then(|rest| rest.get(..size.try_into().ok()?));
                let load = Placement { offset: at, time, start, size, id, is_move: false, name, code };
                loaded.insert(id, load);
                placements.push(load);
            }
            CODE_MOVE => {
                let (start, size, id) = place(24).ok_or(fault(at, "a whole code-move record"))?;
                let moved = |&load| Placement { offset: at, time, start, size, is_move: true, ..load };
                placements.extend(loaded.get(&id).map(moved));
            }
            _ => {}
        }
        at += len as usize;
    }
    Ok(Jitdump { machine, is_big_endian: endian.is_big_endian(), counts_cycles, placements })
}
