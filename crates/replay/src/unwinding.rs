//! Unwinding a copy of a stack in a process's address space.

use std::cell::Cell;

use dwell_format::{Attr, Put, Sample, context};
use dwell_symbols::Binary;
use dwell_symbols::unwind::{Arch, Code, End, Located, Registers, Unwinder};

use crate::{DsoKind, Dsos, Machine, Mapping, Space};

/// One thread's unwinder, with the rules that it has learned. It serves one [`Machine`].
///
/// It gives each caller at the last byte of its call, as perf shows unwound ones. A return address can
/// be in the next line, and after a call that never returns, in the next function.
pub struct Unwinding {
    unwinder: Unwinder,
    frame_pointer_chain: Vec<u64>,
}

struct SpaceCode<'a> {
    space: &'a Space,
    dsos: &'a Dsos,
    /// The mapping of the last frame, which most callers share.
    last: Cell<Option<(&'a Mapping, Option<&'a Binary>)>>,
}

impl<'a> SpaceCode<'a> {
    fn new(machine: &'a Machine, space: &'a Space) -> Self {
        Self { space, dsos: machine.dsos(), last: Cell::default() }
    }

    #[inline(never)]
    fn find(&self, ip: u64) -> Option<(&'a Mapping, Option<&'a Binary>)> {
        let mapping = self.space.find(ip).filter(|mapping| self.dsos[mapping.dso].kind != DsoKind::Memory)?;
        self.last.set(Some((mapping, self.dsos.binary(mapping.dso))));
        self.last.get()
    }
}

impl Code for SpaceCode<'_> {
    #[inline]
    fn locate(&self, ip: u64) -> Option<Located<'_>> {
        let last = self.last.get().filter(|(mapping, _)| (mapping.start..mapping.end).contains(&ip));
        let (mapping, binary) = last.or_else(|| self.find(ip))?;
        Some(Located { key: mapping.dso.0, binary, file_offset: mapping.offset_of(ip) })
    }
}

/// Replaces `out` with a call chain that has the kernel's part of a sample's, and then `unwound`.
pub fn join_chain(sample: &Sample, unwound: &[u64], out: &mut Vec<u8>) {
    let kernel =
        sample.callchain.iter().take_while(|&it| !matches!(it, context::USER | context::USER_DEFERRED));
    out.clear();
    kernel.chain([context::USER]).chain(unwound.iter().copied()).for_each(|address| out.put_u64(address));
}

impl Default for Unwinding {
    fn default() -> Self {
        Self { unwinder: Unwinder::of_call_sites(), frame_pointer_chain: Vec::new() }
    }
}

impl Unwinding {
    /// Appends the ip and then the callers of a stack whose copy begins at its sp.
    pub fn stack(
        &mut self,
        machine: &Machine,
        space: &Space,
        registers: &Registers,
        stack: &[u8],
        max_depth: usize,
        out: &mut Vec<u64>,
    ) -> End {
        self.unwinder.unwind(registers, stack, &SpaceCode::new(machine, space), &[], max_depth, out)
    }

    /// As [`Self::stack`] for the copy in a sample, continuing by the user part of its call chain.
    /// Returns `None` if it has no copy, or the registers of an unknown architecture.
    #[inline]
    pub fn sample(
        &mut self,
        machine: &Machine,
        space: &Space,
        attr: &Attr,
        sample: &Sample,
        max_depth: usize,
        out: &mut Vec<u64>,
    ) -> Option<End> {
        let (mask, sampled) = (attr.sample_regs_user, sample.user_registers);
        if sampled.values.is_empty() || sample.user_stack.is_empty() {
            return None;
        }
        let arch = match machine.arch() {
            Some(name) => Arch::from_perf(name, sampled.abi),
            None => Arch::from_register_mask(mask, sampled.abi),
        };
        let registers = Registers::from_perf(arch?, mask, sampled.values.iter());
        self.frame_pointer_chain.clear();
        self.frame_pointer_chain
            .extend(sample.callchain.iter().skip_while(|&ip| ip != context::USER).skip(1));
        let code = SpaceCode::new(machine, space);
        Some(self.unwinder.unwind(
            &registers,
            sample.user_stack,
            &code,
            &self.frame_pointer_chain,
            max_depth,
            out,
        ))
    }
}
