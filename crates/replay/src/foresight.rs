//! Loading symbols on other threads while the replay goes on.

use hashbrown::HashSet;

use crate::{DsoId, FrameId, Tables};

/// For a reader that names all of a replay's frames, but only at the end.
#[derive(Clone, Debug, Default)]
pub struct Foresight {
    frames: u32,
    dsos: HashSet<DsoId>,
}

impl Foresight {
    /// Begins to load the binaries of the frames that are new since the last call.
    pub fn look(&mut self, tables: &Tables, with_source: bool) {
        let count = tables.frame_count() as u32;
        let new = std::mem::replace(&mut self.frames, count)..count;
        let dsos = new.filter_map(|frame| tables.frame(FrameId(frame)).dso);
        for dso in dsos.filter(|&dso| self.dsos.insert(dso)) {
            tables.machine().dsos().load_early(dso, with_source);
        }
    }
}
