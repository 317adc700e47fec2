//! Where a memory access was served.

use dwell_analysis::histogram::SourcePart;

use crate::script::put::Put;

const LEVEL_BITS: [&str; 11] = [
    "L1",
    "LFB/MAB",
    "L2",
    "L3",
    "Local RAM",
    "Remote RAM (1 hop)",
    "Remote RAM (2 hops)",
    "Remote Cache (1 hop)",
    "Remote Cache (2 hops)",
    "I/O",
    "Uncached",
];

/// Levels 1 to 14. Levels 0 and 15 leave it to the older bits.
const LEVEL_NUMBERS: [&str; 14] = [
    "L1",
    "L2",
    "L3",
    "L4",
    "L2 MHB",
    "Memory-side Cache",
    "Unknown level 7",
    "Uncached",
    "CXL",
    "I/O",
    "Any cache",
    "LFB/MAB",
    "RAM",
    "PMEM",
];

const HOPS: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];

/// Appends a `perf_mem_data_src` and its meaning.
pub fn data_source(source: u64, out: &mut Vec<u8>) {
    use SourcePart::{Blocked, Level, Locked, Snoop, Tlb};
    let operation = named(source, &["N/A", "LOAD", "STORE", "PFETCH", "EXEC"]).next().unwrap_or("No");
    out.address(source).text(" |OP ").text(operation);
    for (title, part) in
        [("|LVL ", Level), ("|SNP ", Snoop), ("|TLB ", Tlb), ("|LCK ", Locked), ("|BLK ", Blocked)]
    {
        source_part(source, part, out.text(title));
    }
}

/// Appends the meaning of one part of a `perf_mem_data_src`.
pub(crate) fn source_part(source: u64, part: SourcePart, out: &mut Vec<u8>) {
    let bits = |shift: u32, width: u32| (source >> shift) & ((1 << width) - 1);
    let first = |set, names: &[&'static str], none| named(set, names).next().unwrap_or(none);
    match part {
        SourcePart::Level => {
            let outcome = first(bits(6, 2), &["hit", "miss"], "");
            if let Some(level) = LEVEL_NUMBERS.get((bits(33, 4) as usize).wrapping_sub(1)) {
                out.text(if bits(37, 1) == 0 { "" } else { "Remote " });
                out.text(HOPS.get(bits(43, 3) as usize).unwrap_or(&"")).text(level).text(" ").text(outcome);
            } else if alternatives(bits(8, 11), &LEVEL_BITS, out) {
                out.text(" ").text(outcome);
            }
        }
        SourcePart::Snoop => {
            let names = ["N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"];
            alternatives(bits(19, 5) | bits(38, 2) << 5, &names, out);
        }
        SourcePart::Tlb => {
            alternatives(bits(26, 1) | bits(29, 4) << 1, &["N/A", "L1", "L2", "Walker", "Fault"], out);
            out.extend(named(bits(27, 2), &[" hit", " miss"]).flat_map(str::bytes));
        }
        SourcePart::Locked => _ = out.text(first(bits(24, 2), &["N/A", "Yes"], "No")),
        SourcePart::Blocked => match bits(40, 3) {
            blocked @ (2 | 4 | 6) => {
                out.extend(named(blocked >> 1, &[" Data", " Addr"]).flat_map(str::bytes))
            }
            _ => out.extend(b" N/A"),
        },
    }
}

/// The names of the bits that are set.
fn named<'a>(set: u64, names: &[&'a str]) -> impl Iterator<Item = &'a str> {
    names.iter().enumerate().filter(move |(bit, _)| set >> bit & 1 != 0).map(|(_, name)| *name)
}

/// Appends the names of the bits that are set, and tells whether there were any.
fn alternatives(set: u64, names: &[&str], out: &mut Vec<u8>) -> bool {
    for (position, name) in named(set, names).enumerate() {
        out.text(if position == 0 { "" } else { " or " }).text(name);
    }
    out.text(if set == 0 { "N/A" } else { "" });
    set != 0
}
