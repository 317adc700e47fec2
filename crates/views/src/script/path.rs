//! The instructions that ran between the branches of a branch stack, up to the sample.

use dwell_format::{Branch, Branches};
use dwell_replay::{Batch, FunctionId, Hit, Tables};
use dwell_symbols::Instruction;

use super::Options;
use super::fields::Fields;
use super::put::Put;
use super::spot::Spot;
use crate::plain::put;

/// More code than this without a taken branch means that branches are missing.
const LONGEST_BLOCK: u64 = 16 << 10;
/// What the bytes of a branch are padded to, so that the remarks line up.
const BYTES_WIDTH: usize = 30;

/// The walk along one sample's path.
pub(super) struct Path<'a> {
    fields: Fields,
    options: &'a Options,
    hit: &'a Hit,
    batch: &'a Batch,
    tables: &'a Tables,
    /// The function of the last label.
    function: Option<FunctionId>,
    cycles: u64,
}

impl<'a> Path<'a> {
    pub fn new(
        fields: Fields,
        options: &'a Options,
        hit: &'a Hit,
        batch: &'a Batch,
        tables: &'a Tables,
    ) -> Self {
        Self { fields, options, hit, batch, tables, function: None, cycles: 0 }
    }

    /// Appends a line for each instruction whose binary is at hand, the oldest first.
    pub fn write(mut self, branches: Branches, out: &mut Vec<u8>) {
        let count = self.options.max_blocks.map_or(usize::MAX, |blocks| blocks.saturating_add(1));
        let mut branches = branches.iter().take(count).rev();
        let Some(mut last) = branches.next() else { return };
        out.text("\n");
        if let Some(instruction) = self.enter(last.from, last.from, out) {
            self.write_branch(&last, instruction, 0, out);
        }
        for branch in branches {
            self.write_block(last.to, &branch, out);
            last = branch;
        }
        // An aborted transaction went on elsewhere, and a precise sample may be the branch itself.
        if !last.aborted && last.from != self.hit.ip {
            self.write_last_block(last.to, out);
        }
    }

    fn write_block(&mut self, start: u64, branch: &Branch, out: &mut Vec<u8>) {
        let (mut address, mut count, mut next) = (start, 1, self.enter(start, branch.from, out));
        while let Some(instruction) = next {
            if address == branch.from {
                return self.write_branch(branch, instruction, count, out);
            }
            self.write_plain(address, instruction, out);
            (address, count) = (address.saturating_add(instruction.bytes.len() as u64), count + 1);
            next = self.spot(address).instruction().filter(|_| address <= branch.from);
            if next.is_none() {
                out.text("\tmismatch of LBR data and executable\n");
            }
        }
    }

    fn write_last_block(&mut self, start: u64, out: &mut Vec<u8>) {
        let end = self.hit.ip;
        let (mut address, mut next) = match self.enter(start, end, out) {
            None => (end, self.enter(end, end, out)),
            first => (start, first),
        };
        while let Some(instruction) = next {
            self.write_plain(address, instruction, out);
            if instruction.always_branches && address != end {
                out.text("\t... not reaching sample ...\n");
                return;
            }
            let after = address.checked_add(instruction.bytes.len() as u64).filter(|&after| after <= end);
            (address, next) = (after.unwrap_or(end), after.and_then(|after| self.spot(after).instruction()));
        }
    }

    /// The first instruction of a block that can be followed. Appends a label if it is in a new function.
    fn enter(&mut self, start: u64, end: u64, out: &mut Vec<u8>) -> Option<Instruction<'a>> {
        end.checked_sub(start).filter(|&length| length < LONGEST_BLOCK)?;
        let spot = self.spot(start);
        let instruction = spot.instruction()?;
        if let Some(function) = spot.function().filter(|function| Some(function.id) != self.function) {
            self.function = Some(function.id);
            out.text("\t").name(self.tables.name_of(&function));
            if function.offset != 0 {
                out.text("+").decimal(0, function.offset);
            }
            self.write_line_number(start, "\t", out.text(":"));
            out.text("\n");
        }
        Some(instruction)
    }

    fn write_plain(&self, address: u64, instruction: Instruction, out: &mut Vec<u8>) {
        write_bytes(address, instruction, 0, out);
        if self.fields.contains(Fields::BRSTACKINSNLEN) {
            out.text("\tilen: ").decimal(0, instruction.bytes.len());
        }
        out.text("\n");
    }

    /// `count` is the number of instructions in the block that the branch ends, if that is known.
    fn write_branch(&mut self, branch: &Branch, instruction: Instruction, count: u32, out: &mut Vec<u8>) {
        write_bytes(branch.from, instruction, BYTES_WIDTH, out);
        if self.fields.contains(Fields::BRSTACKINSNLEN) {
            out.text("\tilen: ").decimal(0, instruction.bytes.len());
        }
        self.write_line_number(branch.from, "\t srcline: ", out);
        let remarks = [
            (branch.predicted, " PRED"),
            (branch.mispredicted, " MISPRED"),
            (branch.in_transaction, " INTX"),
            (branch.aborted, " ABORT"),
        ];
        remarks
            .iter()
            .filter(|(applies, _)| *applies)
            .fold(out.text("\t#"), |out, (_, remark)| out.text(remark));
        if branch.cycles != 0 {
            self.cycles += u64::from(branch.cycles);
            put!(out, " {} cycles [{}]", branch.cycles, self.cycles);
            if count != 0 {
                put!(out, " {:.2} IPC", count as f32 / f32::from(branch.cycles));
            }
        }
        out.text("\n");
    }

    fn write_line_number(&self, address: u64, before: &str, out: &mut Vec<u8>) {
        if self.fields.contains(Fields::SRCLINE) {
            let spot = self.spot(address);
            spot.write_source(before, spot.source().first(), self.options, out);
        }
    }

    fn spot(&self, address: u64) -> Spot<'a> {
        Spot::new(self.tables, self.batch.locate(self.tables, self.hit, address))
    }
}

fn write_bytes(address: u64, instruction: Instruction, width: usize, out: &mut Vec<u8>) {
    put!(out, "\t{address:016x}\t");
    let start = out.len();
    instruction.bytes.iter().fold(out.text("insn: "), |out, &byte| out.hex_byte(byte).text(" "));
    out.resize(out.len().max(start + width), b' ');
}
