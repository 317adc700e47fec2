//! The text of the source line that a sample is on.

use std::sync::Arc;

use dwell_format::Tid;
use dwell_replay::{FrameId, Hit, Tables};
use dwell_symbols::SourceTexts;
use hashbrown::HashMap;

use super::put::Put;

#[derive(Default)]
pub(super) struct SourceCode {
    texts: SourceTexts,
    /// By file and number. Two frames are on the same line if they have the same pointer.
    lines: HashMap<(String, u32), Option<Arc<[u8]>>>,
    of_frame: HashMap<FrameId, Option<Arc<[u8]>>>,
    last_shown: HashMap<Tid, Arc<[u8]>>,
}

impl SourceCode {
    /// A sample's line, with its number, unless its thread was on that line before.
    pub fn new_line(&mut self, hit: &Hit, tables: &Tables) -> Option<Arc<[u8]>> {
        let numbered = |(path, number): &(String, u32)| {
            let mut shown = format!("|{number:<8} ").into_bytes();
            shown.name_keeping(b"\t", self.texts.line(path, *number)?).text("\n");
            Some(shown.into())
        };
        let find = || {
            let innermost = tables.source_of(hit.frame).into_iter().next()?;
            self.lines.entry((innermost.file?, innermost.line?)).or_insert_with_key(numbered).clone()
        };
        let line = self.of_frame.entry(hit.frame).or_insert_with(find).clone()?;
        let last = self.last_shown.insert(hit.task.tid, line.clone());
        last.is_none_or(|last| !Arc::ptr_eq(&last, &line)).then_some(line)
    }
}
