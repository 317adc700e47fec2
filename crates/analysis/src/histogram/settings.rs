//! What to sum, and how.

use dwell_format::{CpuMode, Nanos, Tid};
use dwell_replay::{DsoId, Filter};
use regex_lite::Regex;

use super::{KeyError, Wishes};

/// How to make a report.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The columns.
    pub wishes: Wishes,
    /// Which samples to keep. Binaries and symbols choose among a stack's frames too.
    pub filter: Filter,
    /// Keep only the functions whose name has this in it.
    pub symbol_part: Option<Vec<u8>>,
    /// Leave out the samples and frames that have no symbol.
    pub hide_unresolved: bool,
    /// Take percentages of what passes the filters, and not of everything.
    pub relative: bool,
    /// Add each sample to its callers' rows too. By default, unless the recording is a pipe.
    pub children: Option<bool>,
    /// What a line of a call graph stands for, if call graphs are wanted.
    pub graphs: Option<Grain>,
    /// Refuse a recording that has no stacks.
    pub demands_graphs: bool,
    /// Which way stacks are read.
    pub direction: Direction,
    /// Make frames of inlined functions.
    pub inline: bool,
    /// Keep the directories of source files.
    pub full_paths: bool,
    /// Count taken branches and not samples. By default, if the recording has them.
    pub branches: Option<bool>,
    /// Show events side by side. By default, those that were recorded as groups.
    pub group: Option<bool>,
    /// The member of a group that orders the rows.
    pub group_sort_index: usize,
    /// Leave out events that have no samples.
    pub skip_empty: bool,
    /// The functions that the parent key looks for.
    pub parent: Regex,
    /// Keep only the samples that have a parent.
    pub needs_parent: bool,
    /// The functions that are charged with all that they call.
    pub ignore_callees: Option<Regex>,
    /// The length of the intervals of the time key.
    pub time_quantum: Nanos,
    /// Keep only the samples during which so many threads were running. Empty keeps all.
    pub parallelism: Vec<u32>,
    /// Leave out the code of these modes.
    pub hidden_modes: Vec<CpuMode>,
    /// Keep what a browser needs: threads apart, for a [`Zoom`], and labels even without graphs.
    pub is_browsed: bool,
}

/// A part of what was collected. Its percentages are still of the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Zoom {
    pub thread: Option<Tid>,
    pub dso: Option<DsoId>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            wishes: Wishes::default(),
            filter: Filter::default(),
            symbol_part: None,
            hide_unresolved: false,
            relative: false,
            children: None,
            graphs: Some(Grain::Function),
            demands_graphs: false,
            direction: Direction::FromCaller,
            inline: true,
            full_paths: false,
            branches: None,
            group: None,
            group_sort_index: 0,
            skip_empty: true,
            parent: Regex::new("^sys_|^do_page_fault").expect("the pattern is valid"),
            needs_parent: false,
            ignore_callees: None,
            time_quantum: Nanos(100_000_000),
            parallelism: Vec::new(),
            hidden_modes: Vec::new(),
            is_browsed: false,
        }
    }
}

/// What a line of a call graph stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Grain {
    Function,
    Address,
    SourceLine,
}

/// Which end of a stack comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    FromCaller,
    FromCallee,
}

/// Why a recording can't give the report that was asked for.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Format(#[from] dwell_format::Error),
    #[error("the recording has no branch stacks; perf record -b makes them")]
    NoBranches,
    #[error("--mem-mode needs a recording of memory accesses; record with -d")]
    NoAccesses,
    #[error("--exclude-other needs a parent to look for: give -p, or sort by parent")]
    NoParent,
    #[error("the recording has no call chains; record with -g")]
    NoCallChains,
    #[error("--group-sort-idx needs events that are shown as a group; --group makes one")]
    NoGroups,
}

impl Settings {
    /// Whether rows have children totals.
    pub fn has_children(&self) -> bool {
        self.children != Some(false)
    }

    pub(super) fn needs_stacks(&self) -> bool {
        self.has_children() || self.graphs.is_some() || self.ignore_callees.is_some()
    }
}
