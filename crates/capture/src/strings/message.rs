//! What `bpf/strings.bpf.c` sends.

use dwell_format::{Nanos, Task};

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
        let text = crate::kernel_text::parse(rest)?;
        Some(Self {
            time: Nanos(u64::from_ne_bytes(*time)),
            address: u64::from_ne_bytes(*address),
            task: Task::new(i32::from_ne_bytes(*pid), i32::from_ne_bytes(*tid)),
            text,
        })
    }
}
