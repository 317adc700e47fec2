//! The text of the source line that a sample is on.

use std::fs::{self, File};
use std::io::Read;
use std::sync::Arc;

use dwell_format::Tid;
use dwell_replay::{FrameId, Hit, Tables};
use hashbrown::HashMap;

use super::put::Put;

/// No more than this is read of a source file.
const MAX_FILE_SIZE: u64 = 64 << 20;

/// Lines are shared, so two frames are on the same line if they have the same pointer.
#[derive(Default)]
pub(super) struct SourceCode {
    files: HashMap<String, Vec<Arc<[u8]>>>,
    of_frame: HashMap<FrameId, Option<Arc<[u8]>>>,
    last_shown: HashMap<Tid, Arc<[u8]>>,
}

impl SourceCode {
    /// A sample's line, with its number, unless its thread was on that line before.
    pub fn new_line(&mut self, hit: &Hit, tables: &Tables) -> Option<Arc<[u8]>> {
        let find = || {
            let innermost = tables.source_of(hit.frame).into_iter().next()?;
            let lines = self.files.entry(innermost.file?).or_insert_with_key(|path| lines_of(path));
            lines.get((innermost.line? as usize).checked_sub(1)?).cloned()
        };
        let line = self.of_frame.entry(hit.frame).or_insert_with(find).clone()?;
        let last = self.last_shown.insert(hit.task.tid, line.clone());
        last.is_none_or(|last| !Arc::ptr_eq(&last, &line)).then_some(line)
    }
}

fn lines_of(path: &str) -> Vec<Arc<[u8]>> {
    let mut text = Vec::new();
    // The path is the binary's word, and opening a FIFO would block.
    let is_file = fs::metadata(path).is_ok_and(|it| it.is_file());
    if !is_file || File::open(path).and_then(|file| file.take(MAX_FILE_SIZE).read_to_end(&mut text)).is_err()
    {
        return Vec::new();
    }
    let numbered = |(line, number): (&[u8], u32)| {
        let mut shown = format!("|{number:<8} ").into_bytes();
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        shown.name_keeping(b"\t", line.strip_suffix(b"\r").unwrap_or(line)).text("\n");
        shown.into()
    };
    text.split_inclusive(|&byte| byte == b'\n').zip(1..).map(numbered).collect()
}
