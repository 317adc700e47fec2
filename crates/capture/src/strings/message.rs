//! What `bpf/strings.bpf.c` sends.

use dwell_format::{Nanos, Task};

/// `enum form` of `bpf/file_name.h`.
const STRING: u32 = 0;
const PATH: u32 = 1;
const CUT_PATH: u32 = 2;

/// One string.
pub struct Message {
    pub time: Nanos,
    pub address: u64,
    pub task: Task,
    /// With its NUL.
    pub text: Vec<u8>,
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (time, rest) = bytes.split_first_chunk()?;
        let (address, rest) = rest.split_first_chunk()?;
        let (pid, rest) = rest.split_first_chunk()?;
        let (tid, rest) = rest.split_first_chunk()?;
        let (inode, rest) = rest.split_first_chunk()?;
        let (form, rest) = rest.split_first_chunk()?;
        let bytes = rest.get(size_of::<u32>()..)?;
        let names = || bytes.split(|&byte| byte == 0).rev().skip(1).collect::<Vec<_>>();
        let text = match u32::from_ne_bytes(*form) {
            STRING => bytes.to_vec(),
            PATH => [&b"/"[..], &names().join(&b'/'), b"\0"].concat(),
            CUT_PATH => [&b".../"[..], &names().join(&b'/'), b"\0"].concat(),
            _ => pathless(names().try_into().ok()?, u64::from_ne_bytes(*inode)),
        };
        Some(Self {
            time: Nanos(u64::from_ne_bytes(*time)),
            address: u64::from_ne_bytes(*address),
            task: Task::new(i32::from_ne_bytes(*pid), i32::from_ne_bytes(*tid)),
            text,
        })
    }
}

/// A file that is in no directory, named much as /proc names it.
fn pathless([system, name]: [&[u8]; 2], inode: u64) -> Vec<u8> {
    let numbered = |kind: &[u8]| [kind, format!(":[{inode}]\0").as_bytes()].concat();
    match (system, name) {
        (b"pipefs", _) => numbered(b"pipe"),
        (b"sockfs", _) => numbered(b"socket"),
        (b"anon_inodefs", _) => [b"anon_inode:", name, b"\0"].concat(),
        (_, b"" | b"/") => numbered(system),
        _ => [name, b"\0"].concat(),
    }
}
