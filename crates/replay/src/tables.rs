//! The distinct frames and stacks of a recording, and their names.

use std::borrow::Cow;
use std::collections::BTreeSet;

use dwell_format::CpuMode;
use dwell_symbols::{Binding, SourceFrame, demangle};
use dwell_tracepoint::KernelNames;
use hashbrown::HashMap;

use crate::intern::Slices;
use crate::spans::Spot;
use crate::{CommId, Dso, DsoId, Machine, Mapping, Space};

/// A frame's number in [`Tables`], counting from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FrameId(pub u32);

impl std::hash::Hash for FrameId {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u32(self.0);
    }

    #[inline]
    fn hash_slice<H: std::hash::Hasher>(frames: &[Self], state: &mut H) {
        crate::hash_numbers(frames, |frame| frame.0, state);
    }
}

/// A stack's number in [`Tables`], counting from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub u32);

impl StackId {
    /// The stack of a sample that has no call chain.
    pub const EMPTY: Self = Self(0);
}

/// A place in a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The binary, if anything was mapped there.
    pub dso: Option<DsoId>,
    /// The offset in the file. In the kernel, in generated code and where nothing was mapped, the
    /// address.
    pub offset: u64,
    /// Whose code it is.
    pub mode: CpuMode,
    /// For code that a jitdump describes, a time at which this very function had the address.
    pub(crate) time: Option<u64>,
}

/// Tells one function from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct FunctionId {
    pub dso: DsoId,
    pub index: u32,
}

/// The function that a frame is in.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    /// The same for all its frames.
    pub id: FunctionId,
    /// The symbol, still mangled. See [`Tables::name_of`].
    pub symbol: &'a [u8],
    /// Where it begins, in the terms of [`Frame::offset`].
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    /// How far into it the frame is.
    pub offset: u64,
    /// How widely its symbol is seen.
    pub binding: Binding,
}

/// All that the numbers in a sample stand for. Tables only grow.
pub struct Tables {
    pub(crate) machine: Machine,
    frames: Vec<Frame>,
    /// The address at which each was first met.
    addresses: Vec<u64>,
    /// Most frames are in the first of these, and the rest in the second.
    spot_ids: HashMap<Spot, FrameId>,
    frame_ids: HashMap<Frame, FrameId>,
    stacks: Slices<FrameId>,
    demangles_user: bool,
    demangles_kernel: bool,
}

impl KernelNames for Tables {
    fn write_name(&self, address: u64, out: &mut Vec<u8>) -> Option<u64> {
        let (symbol, address) = self.machine.dsos().kernel_symbol_at(address)?;
        out.extend_from_slice(symbol.name);
        Some(address.wrapping_sub(symbol.start))
    }
}

impl Tables {
    pub(crate) fn new(machine: Machine, demangles_user: bool, demangles_kernel: bool) -> Self {
        let mut stacks = Slices::default();
        stacks.intern(&[]);
        Self {
            machine,
            frames: Vec::new(),
            addresses: Vec::new(),
            spot_ids: HashMap::new(),
            frame_ids: HashMap::new(),
            stacks,
            demangles_user,
            demangles_kernel,
        }
    }

    /// The machine, as it is after the latest batch.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// A thread name.
    pub fn comm(&self, id: CommId) -> &[u8] {
        self.machine.comm(id)
    }

    /// A binary.
    pub fn dso(&self, id: DsoId) -> &Dso {
        &self.machine.dsos()[id]
    }

    /// The binaries that any frame so far is in.
    pub fn sampled_dsos(&self) -> BTreeSet<DsoId> {
        (0..self.frame_count() as u32).filter_map(|frame| self.frame(FrameId(frame)).dso).collect()
    }

    /// How many frames there are.
    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    /// How many stacks there are.
    pub fn stack_count(&self) -> usize {
        self.stacks.len()
    }

    /// A frame.
    #[inline]
    pub fn frame(&self, id: FrameId) -> Frame {
        self.frames[id.0 as usize]
    }

    /// The address that a frame has in an address space: the one where it was first met, or else the lowest.
    pub fn address_in(&self, id: FrameId, space: &Space) -> u64 {
        let (frame, first) = (self.frame(id), self.addresses[id.0 as usize]);
        let is_there = |it: &Mapping| Some(it.dso) == frame.dso && it.offset_of(first) == frame.offset;
        if space.find(first).is_some_and(is_there) { first } else { space.address_of(frame) }
    }

    /// A stack's frames, leaf first.
    #[inline]
    pub fn stack(&self, id: StackId) -> &[FrameId] {
        self.stacks.get(id.0)
    }

    /// The function that a frame is in. The first call for a binary loads its symbols.
    pub fn function_of(&self, id: FrameId) -> Option<Function<'_>> {
        self.function_at(self.frame(id))
    }

    /// As [`Self::function_of`], for a frame that need not be in the tables.
    pub fn function_at(&self, frame: Frame) -> Option<Function<'_>> {
        let dso = frame.dso?;
        let (symbol, address) = self.machine.dsos().symbol_at(dso, frame.offset, frame.time)?;
        let offset = address.wrapping_sub(symbol.start);
        Some(Function {
            id: FunctionId { dso, index: symbol.index },
            symbol: symbol.name,
            start: frame.offset.wrapping_sub(offset),
            size: symbol.size,
            offset,
            binding: symbol.binding,
        })
    }

    /// A function's name, as it is to be shown.
    pub fn name_of<'a>(&self, function: &Function<'a>) -> Cow<'a, [u8]> {
        self.shown(function.id.dso, function.symbol)
    }

    /// A symbol of a binary, such as an inlined function's, as it is to be shown.
    pub fn shown<'a>(&self, dso: DsoId, symbol: &'a [u8]) -> Cow<'a, [u8]> {
        let demangles = if self.dso(dso).is_kernel() { self.demangles_kernel } else { self.demangles_user };
        if demangles { demangle(symbol) } else { Cow::Borrowed(symbol) }
    }

    /// A frame's source lines, the innermost inlined function first. The first call for a binary
    /// loads its DWARF.
    pub fn source_of(&self, id: FrameId) -> Vec<SourceFrame> {
        self.source_at(self.frame(id))
    }

    /// As [`Self::source_of`], for a frame that need not be in the tables.
    pub fn source_at(&self, frame: Frame) -> Vec<SourceFrame> {
        let code = frame.dso.and_then(|dso| self.machine.dsos().code_at(dso, frame.offset));
        code.map(|(binary, address)| binary.source_at(address)).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn frame_in(&self, spot: Spot) -> Option<FrameId> {
        self.spot_ids.get(&spot).copied()
    }

    pub(crate) fn intern_frame(&mut self, frame: Frame, address: u64) -> FrameId {
        let add = || {
            self.frames.push(frame);
            self.addresses.push(address);
            FrameId(self.frames.len() as u32 - 1)
        };
        match Spot::of(frame) {
            Some(spot) => *self.spot_ids.entry(spot).or_insert_with(add),
            None => *self.frame_ids.entry(frame).or_insert_with(add),
        }
    }

    pub(crate) fn intern_stack(&mut self, frames: &[FrameId]) -> StackId {
        StackId(self.stacks.intern(frames))
    }
}
