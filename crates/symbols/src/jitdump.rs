//! The jitdump format: a header, then records of `kind, length, time` and a body.

use hashbrown::HashMap;
use object::{Endian, Endianness};

use crate::bytes::until_nul;
use crate::generated::Announced;

const HEADER_LEN: usize = 40;
const PREFIX_LEN: usize = 16;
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

pub(crate) fn parse(dump: &[u8]) -> Result<Vec<Announced<'_>>, JitdumpError> {
    let fault = |offset, expected| JitdumpError { offset, expected };
    let endian = match dump.first_chunk() {
        Some(b"DTiJ") => Endianness::Little,
        Some(b"JiTD") => Endianness::Big,
        _ => return Err(fault(0, "the magic number")),
    };
    let header = Fields(dump, endian);
    let whole = |&len: &usize| (HEADER_LEN..=dump.len()).contains(&len);
    let mut at = header.u32(8).map(|len| len as usize).filter(whole).ok_or(fault(8, "a whole header"))?;
    let timed = header.u64(32).is_some_and(|flags| flags & ARCH_TIMESTAMP == 0);

    let (mut announced, mut names) = (Vec::new(), HashMap::new());
    loop {
        let rest = Fields(&dump[at..], endian);
        let (Some(kind), Some(len), Some(time)) = (rest.u32(0), rest.u32(4), rest.u64(8)) else { break };
        if (len as usize) < PREFIX_LEN {
            return Err(fault(at, "a record of at least 16 bytes"));
        }
        let Some(body) = rest.0.get(PREFIX_LEN..len as usize) else { break };
        let (body, time) = (Fields(body, endian), if timed { time } else { 0 });
        let place = |at| Some((body.u64(at)?, body.u64(at + 8)?, body.u64(at + 16)?));
        match kind {
            CODE_LOAD => {
                let (start, size, id) = place(16).ok_or(fault(at, "a whole code-load record"))?;
                let name = until_nul(&body.0[40..]);
                names.insert(id, name);
                announced.push(Announced { start, size, name, time });
            }
            CODE_MOVE => {
                let (start, size, id) = place(24).ok_or(fault(at, "a whole code-move record"))?;
                announced.extend(names.get(&id).map(|&name| Announced { start, size, name, time }));
            }
            _ => {}
        }
        at += len as usize;
    }
    Ok(announced)
}
