//! What a key says of a row.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use dwell_format::{CpuMode, Nanos};

/// The value of a key. Values order as rows of equal weight do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Value {
    Name(Arc<[u8]>),
    /// A thread or a process, with the last name that it had.
    Task {
        id: i32,
        name: Arc<[u8]>,
    },
    Number(i64),
    Time(Nanos),
    Cycles(Reverse<u16>),
    Flag(bool),
    /// A place in a binary. What is in none comes last.
    Code {
        is_unmapped: bool,
        dso: Option<Arc<[u8]>>,
        place: Place,
    },
    /// The binary at one end of a branch, or at a data address.
    BranchDso(Reverse<Option<Arc<[u8]>>>),
    /// One end of a branch. With no symbol, it goes by its address in the process.
    BranchEnd {
        unnamed: Option<i64>,
        start: u64,
        dso: Option<Arc<[u8]>>,
        place: Place,
        mode: CpuMode,
    },
    /// A tracepoint's field as it is stored, and as it is shown.
    Field {
        stored: Reverse<Arc<[u8]>>,
        text: Arc<[u8]>,
    },
    /// The cost of one access.
    Cost(Reverse<u64>),
    /// A key's bits of a data source. Those that it has always had come first, as in perf.
    DataSource {
        first_bits: u64,
        bits: u64,
    },
    /// A data address, with the variable there and the offset in it.
    Data {
        /// Signed, because perf orders the kernel's addresses first.
        address: i64,
        variable: Option<(Arc<[u8]>, u64)>,
        mode: CpuMode,
    },
    PageSize(u64),
    /// The recording does not say.
    Unknown,
}

/// A function or, for want of one, an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Place {
    /// `start` is that of the symbol, which for an inlined function is the one it was inlined into.
    Function { start: u64, name: Arc<[u8]>, is_inlined: bool },
    /// Signed, because perf orders the kernel's addresses first.
    Address(i64),
}

impl Value {
    pub(super) fn name(name: &[u8]) -> Self {
        Self::Name(name.into())
    }

    /// As `cmp`, but without reading the name of a binary that both share.
    pub(super) fn cmp_exact(&self, other: &Self) -> Ordering {
        match (self, other) {
            (
                Self::Code { dso: Some(our_dso), place: ours, .. },
                Self::Code { dso: Some(dso), place: theirs, .. },
            ) if Arc::ptr_eq(our_dso, dso) => ours.cmp(theirs),
            _ => self.cmp(other),
        }
    }

    /// The order in which values are shown. It goes by the names of functions, and leaves bare
    /// addresses to the next key.
    pub(super) fn cmp_shown(&self, other: &Self) -> Ordering {
        let (Self::Code { place: ours, .. }, Self::Code { place: theirs, .. }) = (self, other) else {
            return self.cmp(other);
        };
        match (ours, theirs) {
            (Place::Function { name: ours, .. }, Place::Function { name: theirs, .. }) => ours.cmp(theirs),
            (Place::Address(_), Place::Address(_)) => Ordering::Equal,
            _ => ours.cmp(theirs),
        }
    }
}
