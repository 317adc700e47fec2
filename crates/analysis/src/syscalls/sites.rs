//! Calls summed by name, file and the function that made them.

use std::cmp::Reverse;

use dwell_format::CpuMode;
use dwell_replay::{DsoId, FrameId, StackId, Tables};
use hashbrown::HashMap;

use super::{Call, Name, Sum};
use crate::c_library;

/// The code that wanted a call made.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct Site {
    pub function: Option<Vec<u8>>,
    pub dso: Option<DsoId>,
}

impl Site {
    /// The innermost function outside the C library that has a name, or failing that the innermost frame
    /// outside it, or failing that the innermost of all.
    pub fn of(stack: StackId, tables: &Tables) -> Self {
        let frames =
            || tables.stack(stack).iter().copied().filter(|&id| tables.frame(id).mode == CpuMode::User);
        let is_own =
            |id: &FrameId| tables.frame(*id).dso.is_some_and(|dso| !c_library::holds(tables.dso(dso)));
        let named = frames().filter(is_own).find(|&id| tables.function_of(id).is_some());
        named.or_else(|| frames().find(is_own)).or_else(|| frames().next()).map_or_else(Self::default, |id| {
            Self {
                function: tables.function_of(id).map(|function| tables.name_of(&function).into_owned()),
                dso: tables.frame(id).dso,
            }
        })
    }
}

/// What the calls of a row share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct Cause<S = Site> {
    pub name: Name,
    /// Empty if they have none, or it was not captured.
    pub file: Vec<u8>,
    pub site: S,
}

/// The calls of each cause.
#[derive(Debug, Default)]
pub struct Sites {
    sums: HashMap<Cause<StackId>, Sum>,
}

impl Sites {
    /// Adds a call, if both of its ends were seen.
    pub fn add(&mut self, call: &Call) {
        let Some(duration) = call.duration() else { return };
        // A server would have a row for each connection.
        let file = match call.file().unwrap_or_default() {
            file if file.starts_with(b"socket:[") => &b"socket"[..],
            file if file.starts_with(b"pipe:[") => b"pipe",
            file => file,
        };
        let cause = Cause { name: call.name(), file: file.to_vec(), site: call.stack };
        self.sums.entry(cause).or_default().add(duration.into(), call.errno());
    }

    /// The causes, those with the most time first.
    pub fn rows(self, tables: &Tables) -> Vec<(Cause, Sum)> {
        let mut sums = HashMap::<Cause, Sum>::new();
        for (Cause { name, file, site }, sum) in self.sums {
            sums.entry(Cause { name, file, site: Site::of(site, tables) }).or_default().merge(&sum);
        }
        let mut rows = Vec::from_iter(sums);
        rows.sort_by_cached_key(|(cause, sum)| (Reverse(sum.whole().total), cause.clone()));
        rows
    }
}
