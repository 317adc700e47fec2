//! From frames to functions and lines, each frame once.

use std::ops::Range;
use std::sync::Arc;

use dwell_format::CpuMode;
use dwell_replay::{DsoId, DsoKind, FrameId, Tables};
use hashbrown::HashMap;

/// What stands for the binary of generated code, whose own name has a pid in it.
pub(crate) const GENERATED: &[u8] = b"[JIT]";

/// How finely stacks are told apart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// Inlined functions are frames.
    pub inline: bool,
    /// Frames have source lines.
    pub lines: bool,
}

/// A function's number in [`Names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

/// A location's number in [`Names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocationId(pub u32);

/// A function, wherever it is inlined. All the code in a binary that has no name is one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its name, or else its binary's in brackets.
    pub name: Vec<u8>,
    /// Its binary's short name, which is empty if nothing was mapped.
    pub binary: Vec<u8>,
    /// Whether it is the kernel's.
    pub is_kernel: bool,
}

/// A place in a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Location {
    pub function: FunctionId,
    /// The path of the source file, and the line.
    pub source: Option<(Arc<str>, u32)>,
}

/// The functions and locations so far. Both only grow.
#[derive(Default)]
pub struct Names {
    detail: Detail,
    functions: Vec<Function>,
    /// By function: a binary that has it.
    dsos: Vec<Option<DsoId>>,
    function_ids: HashMap<Function, FunctionId>,
    by_symbol: HashMap<dwell_replay::FunctionId, FunctionId>,
    locations: Vec<Location>,
    location_ids: HashMap<Location, LocationId>,
    /// By frame, its range of `expanded`, which is empty until it is known.
    expansions: Vec<Range<u32>>,
    /// Each frame's own function, and then those that are inlined in it.
    expanded: Vec<LocationId>,
}

impl Names {
    /// No names yet.
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// All functions, in the order of their numbers.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// All locations, in the order of their numbers.
    pub fn locations(&self) -> &[Location] {
        &self.locations
    }

    /// A function.
    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    /// A location.
    #[inline]
    pub fn location(&self, id: LocationId) -> &Location {
        &self.locations[id.0 as usize]
    }

    /// The binary that a function was first met in.
    pub fn dso(&self, id: FunctionId) -> Option<DsoId> {
        self.dsos[id.0 as usize]
    }

    /// Replaces `out` with a sample's stack, the outermost caller first. It ends in the function that was
    /// sampled even if the call chain doesn't, as `report` has it.
    #[inline]
    pub fn stack(
        &mut self,
        sampled: FrameId,
        frames: &[FrameId],
        tables: &Tables,
        out: &mut Vec<LocationId>,
    ) {
        self.chain(frames, tables, out);
        let mut outermost = |frame| {
            let first = self.expansion(frame, tables).start;
            self.location(self.expanded[first]).function
        };
        if frames.first().is_none_or(|&leaf| leaf != sampled && outermost(leaf) != outermost(sampled)) {
            self.append(sampled, tables, out);
        }
    }

    /// Replaces `out` with the locations of `frames`, the outermost first.
    #[inline]
    pub(super) fn chain(&mut self, frames: &[FrameId], tables: &Tables, out: &mut Vec<LocationId>) {
        out.clear();
        frames.iter().rev().for_each(|&frame| self.append(frame, tables, out));
    }

    #[inline]
    fn append(&mut self, frame: FrameId, tables: &Tables, out: &mut Vec<LocationId>) {
        let expansion = self.expansion(frame, tables);
        match &self.expanded[expansion] {
            &[only] => out.push(only),
            several => out.extend_from_slice(several),
        }
    }

    #[inline]
    fn expansion(&mut self, frame: FrameId, tables: &Tables) -> Range<usize> {
        let known = self.expansions.get(frame.0 as usize).filter(|range| !range.is_empty()).cloned();
        let Range { start, end } = known.unwrap_or_else(|| self.expand(frame, tables));
        start as usize..end as usize
    }

    #[inline(never)]
    fn expand(&mut self, frame: FrameId, tables: &Tables) -> Range<u32> {
        let (symbol, start) = (tables.function_of(frame), self.expanded.len() as u32);
        let own = match symbol {
            Some(symbol) => self.by_symbol.get(&symbol.id).copied().unwrap_or_else(|| {
                let function = self.add_function(Some(&tables.name_of(&symbol)), frame, tables);
                self.by_symbol.insert(symbol.id, function);
                function
            }),
            None => self.add_function(None, frame, tables),
        };
        let needs_dwarf = symbol.is_some() && (self.detail.inline || self.detail.lines);
        let mut sources = if needs_dwarf { tables.source_of(frame) } else { Vec::new() };
        let outermost = sources.pop().unwrap_or_default();
        self.add_location(own, outermost.file, outermost.line);
        for (inlined, symbol) in
            sources.into_iter().rev().zip(symbol.filter(|_| self.detail.inline).iter().cycle())
        {
            let name = tables.shown(symbol.id.dso, inlined.function.as_deref().unwrap_or("??").as_bytes());
            let function = self.add_function(Some(&name), frame, tables);
            self.add_location(function, inlined.file, inlined.line);
        }
        self.expansions.resize(tables.frame_count(), 0..0);
        self.expansions[frame.0 as usize] = start..self.expanded.len() as u32;
        start..self.expanded.len() as u32
    }

    fn add_function(&mut self, name: Option<&[u8]>, frame: FrameId, tables: &Tables) -> FunctionId {
        let frame = tables.frame(frame);
        let binary = match frame.dso.map(|dso| tables.dso(dso)) {
            Some(dso) if matches!(dso.kind, DsoKind::Generated(_) | DsoKind::Jitdump) => GENERATED,
            Some(dso) => &dso.name,
            None => b"",
        };
        let name = match (name, binary) {
            (Some(name), _) => name.to_vec(),
            (None, []) => b"[unknown]".to_vec(),
            (None, [b'[', ..]) => binary.to_vec(),
            (None, _) => [b"[", binary, b"]"].concat(),
        };
        let function = Function { name, binary: binary.to_vec(), is_kernel: frame.mode == CpuMode::Kernel };
        *self.function_ids.entry(function).or_insert_with_key(|function| {
            self.functions.push(function.clone());
            self.dsos.push(frame.dso);
            FunctionId(self.functions.len() as u32 - 1)
        })
    }

    fn add_location(&mut self, function: FunctionId, file: Option<String>, line: Option<u32>) {
        let source = file.filter(|_| self.detail.lines).map(|file| (file.into(), line.unwrap_or(0)));
        let id = *self.location_ids.entry(Location { function, source }).or_insert_with_key(|location| {
            self.locations.push(location.clone());
            LocationId(self.locations.len() as u32 - 1)
        });
        self.expanded.push(id);
    }
}
