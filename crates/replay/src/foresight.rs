//! Loading symbols on other threads while the replay goes on.

use hashbrown::{HashMap, HashSet};

use crate::{DsoId, Frame, FrameId, Tables};

/// Debug information is parsed a unit at a time. One lookup in this many bytes of code reaches most units.
const STRETCH: u64 = 16 << 10;

/// For a reader that names all of a replay's frames, but only at the end.
#[derive(Clone, Debug, Default)]
pub struct Foresight {
    frames: u32,
    stretches: HashSet<(DsoId, u64)>,
}

impl Foresight {
    /// Begins to load the binaries of the frames that are new since the last call.
    pub fn look(&mut self, tables: &Tables, with_source: bool) {
        let count = tables.frame_count() as u32;
        let new = std::mem::replace(&mut self.frames, count)..count;
        let mut offsets = HashMap::<_, Vec<_>>::new();
        for Frame { dso, offset, .. } in new.map(|frame| tables.frame(FrameId(frame))) {
            let stretch = if with_source { offset / STRETCH } else { 0 };
            if let Some(dso) = dso.filter(|&dso| self.stretches.insert((dso, stretch))) {
                offsets.entry(dso).or_default().extend(with_source.then_some(offset));
            }
        }
        offsets.into_iter().for_each(|(dso, offsets)| tables.machine().dsos().load_early(dso, offsets));
    }
}
