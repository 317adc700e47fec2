//! Reads and writes perf.data.

pub mod attr;

pub use attr::{Attr, AttrFlags, BranchSampleType, ReadFormat, SampleType};
