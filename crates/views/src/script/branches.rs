//! Branch stacks.

use dwell_format::{Branch, Branches, CpuMode};
use dwell_replay::{Batch, Hit, Tables};

use super::fields::Fields;
use super::put::Put;
use super::spot::Spot;
use crate::hardware::{branch_kind, speculation};

/// Appends a sample's branches in the first of the three forms that `fields` has.
pub(super) fn write(
    branches: Branches,
    fields: Fields,
    hit: &Hit,
    batch: &Batch,
    tables: &Tables,
    out: &mut Vec<u8>,
) {
    let by_address = fields.contains(Fields::BRSTACK);
    let by_symbol = !by_address && fields.contains(Fields::BRSTACKSYM);
    let write_end = |address: u64, out: &mut Vec<u8>| {
        if by_address && !fields.contains(Fields::DSO) {
            out.text("0x").hex(address);
            return;
        }
        let frame = batch.locate(tables, hit, address);
        let spot = Spot::new(tables, frame);
        if by_symbol {
            spot.write_symbol(true, out);
        } else if by_address {
            out.text("0x").hex(address);
        } else {
            let in_kernel =
                batch.mapping_at(hit, CpuMode::Kernel, address).filter(|_| frame.mode == CpuMode::Kernel);
            out.text("0x").hex(in_kernel.map_or(frame.offset, |mapping| address - mapping.start));
        }
        spot.write_dso(fields, out);
    };
    for branch in branches.iter() {
        write_end(branch.from, out.text(if by_symbol { "" } else { " " }));
        write_end(branch.to, out.text("/"));
        write_flags(&branch, out);
    }
}

fn write_flags(branch: &Branch, out: &mut Vec<u8>) {
    let outcome = match (branch.mispredicted, branch.predicted) {
        (_, true) => "/P",
        (true, _) => "/M",
        _ => "/-",
    };
    out.text(outcome).text(if branch.in_transaction { "/X" } else { "/-" });
    out.text(if branch.aborted { "/A/" } else { "/-/" }).decimal(0, branch.cycles);
    out.text("/").text(branch_kind(branch)).text("/").text(speculation(branch).unwrap_or("-")).text(" ");
}
