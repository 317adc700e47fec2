//! The text of source files.

use std::fs::{self, File};
use std::io::Read;
use std::time::SystemTime;

use hashbrown::HashMap;

/// No more than this is read of a file.
const MAX_FILE_SIZE: u64 = 64 << 20;

/// Source files, each read once.
#[derive(Debug, Default)]
pub struct SourceTexts(HashMap<String, Vec<Box<[u8]>>>);

impl SourceTexts {
    /// A line without its end, counting from 1.
    pub fn line(&mut self, path: &str, number: u32) -> Option<&[u8]> {
        let lines = self.0.entry_ref(path).or_insert_with(|| lines_of(path).unwrap_or_default());
        lines.get((number as usize).checked_sub(1)?).map(|line| &line[..])
    }

    /// Those of the files read so far that were written after `time`.
    pub fn edited_since(&self, time: SystemTime) -> impl Iterator<Item = &str> {
        let is_edited =
            move |path: &&str| fs::metadata(path).and_then(|it| it.modified()).is_ok_and(|it| it > time);
        self.0.keys().map(String::as_str).filter(is_edited)
    }
}

fn lines_of(path: &str) -> Option<Vec<Box<[u8]>>> {
    // The path is a binary's word. Opening a FIFO would block, and the files of /proc have no size.
    fs::metadata(path).ok().filter(|about| about.is_file() && about.len() > 0)?;
    let mut text = Vec::new();
    File::open(path).ok()?.take(MAX_FILE_SIZE).read_to_end(&mut text).ok()?;
    let bare = |line: &[u8]| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        line.strip_suffix(b"\r").unwrap_or(line).into()
    };
    Some(text.split_inclusive(|&byte| byte == b'\n').map(bare).collect())
}
