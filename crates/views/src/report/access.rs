//! The columns that describe memory accesses.

use dwell_analysis::histogram::{Access, Cost, SourcePart};

/// A column's title, and its least width.
pub(super) fn heading(access: Access) -> (&'static str, usize) {
    match access {
        Access::Each(Cost::Weight) => ("Local Weight", 0),
        Access::Total(Cost::Weight) => ("Weight", 12),
        Access::Each(Cost::InstructionLatency) => ("Local INSTR Latency", 0),
        Access::Total(Cost::InstructionLatency) => ("INSTR Latency", 0),
        Access::Each(Cost::RetireLatency) => ("Local Retire Latency", 0),
        Access::Total(Cost::RetireLatency) => ("Retire Latency", 0),
        Access::Source(SourcePart::Level) => ("Memory access", 39),
        Access::Source(SourcePart::Snoop) => ("Snoop", 12),
        Access::Source(SourcePart::Tlb) => ("TLB access", 22),
        Access::Source(SourcePart::Locked) => ("Locked", 0),
        Access::Source(SourcePart::Blocked) => ("Blocked", 10),
        Access::Symbol => ("Data Symbol", 0),
        Access::Object => ("Data Object", 0),
        Access::DataPageSize => ("Data Page Size", 22),
        Access::CodePageSize => ("Code Page Size", 0),
    }
}
