//! Samples by instruction and by source line.

use std::cmp::Reverse;
use std::sync::Arc;

use dwell_replay::{Batch, DsoKind, Filter, FrameId, FunctionId, Tables};
use dwell_symbols::{Disassembled, Disassembler, DisassemblyError, SourceTexts};
use hashbrown::HashMap;

use crate::call_tree::Weight;

/// Why a function can't be shown.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("it has no symbol, so its extent is unknown")]
    Unnamed,
    #[error("the kernel's code is not at hand: name its image with --vmlinux")]
    NoKernel,
    #[error("its code was generated, and is in no file")]
    Generated,
    #[error("its binary is not at hand")]
    NoBinary,
    #[error(transparent)]
    Disassembly(#[from] DisassemblyError),
}

/// The samples of each event at each address.
#[derive(Clone, Debug, Default)]
pub struct Spots {
    /// By event.
    events: Vec<HashMap<FrameId, Weight>>,
    /// By event, with what the filter left out for its thread or its place.
    totals: Vec<Weight>,
}

/// A function with its instructions.
#[derive(Debug)]
pub struct Listing {
    /// The function's name.
    pub name: Vec<u8>,
    /// Its binary's short name.
    pub binary: Vec<u8>,
    /// The function's samples.
    pub weight: Weight,
    /// All of the event's samples.
    pub total: Weight,
    /// In the order of their addresses. There is at least one.
    pub instructions: Vec<Instruction>,
    /// In the order of their first instructions.
    pub lines: Vec<SourceLine>,
}

/// One instruction of a [`Listing`].
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Instruction {
    pub code: Disassembled,
    pub weight: Weight,
    /// An index in [`Listing::lines`].
    pub line: Option<usize>,
}

/// A line that instructions were compiled from. For inlined code, it is in the inlined function.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct SourceLine {
    pub path: Arc<str>,
    pub number: u32,
    /// If the file is at hand.
    pub text: Option<Vec<u8>>,
    /// Whether its file is newer than the binary, so that the text may be another line's.
    pub is_edited: bool,
    /// That of all its instructions in the function.
    pub weight: Weight,
}

impl Spots {
    /// Adds the samples of a batch.
    pub fn add(&mut self, batch: &Batch, filter: &Filter, tables: &Tables) {
        let count = batch.header().events.len();
        self.events.resize_with(count, HashMap::new);
        self.totals.resize(count, Weight::default());
        for hit in batch.hits().filter(|hit| filter.admits_moment(hit)) {
            let weight = Weight { period: hit.period, samples: 1 };
            self.totals[hit.event] += weight;
            if filter.admits(hit, tables) {
                *self.events[hit.event].entry(hit.frame).or_default() += weight;
            }
        }
    }

    /// Scales all that has been added by a number of eighths.
    pub fn fade(&mut self, eighths: u8) {
        self.totals.iter_mut().for_each(|total| total.fade(eighths));
        for frames in &mut self.events {
            frames.values_mut().for_each(|weight| weight.fade(eighths));
            frames.retain(|_, weight| weight.period > 0);
        }
    }

    /// All of an event's samples.
    pub fn total(&self, event: usize) -> Weight {
        self.totals.get(event).copied().unwrap_or_default()
    }

    /// A frame of each function that an event sampled, with the function's weight. The heaviest come first.
    pub fn functions(&self, event: usize, tables: &Tables) -> Vec<(FrameId, Weight)> {
        let mut functions = HashMap::<FunctionId, (FrameId, Weight)>::new();
        for (&frame, &weight) in self.events.get(event).into_iter().flatten() {
            let Some(function) = tables.function_of(frame) else { continue };
            let (first, sum) = functions.entry(function.id).or_insert((frame, Weight::default()));
            *first = frame.min(*first);
            *sum += weight;
        }
        let mut functions = Vec::from_iter(functions.into_values());
        functions.sort_by_key(|&(frame, weight)| (Reverse(weight.period), frame));
        functions
    }

    /// The function that `frame` is in, with the samples of `event`.
    pub fn listing(
        &self,
        event: usize,
        frame: FrameId,
        tables: &Tables,
        disassembler: &Disassembler,
        texts: &mut SourceTexts,
    ) -> Result<Listing, Error> {
        let function = tables.function_of(frame).ok_or(Error::Unnamed)?;
        let dso = tables.dso(function.id.dso);
        let (binary, start) =
            tables.machine().dsos().code_at(function.id.dso, function.start).ok_or(match dso.kind {
                DsoKind::Kernel => Error::NoKernel,
                DsoKind::Generated(_) | DsoKind::Jitdump | DsoKind::KernelCode { .. } => Error::Generated,
                _ => Error::NoBinary,
            })?;
        let code = disassembler.disassemble(binary, start..start.saturating_add(function.size))?;
        let (mut lines, mut places) = (Vec::new(), HashMap::new());
        let mut line_at = |address| {
            let innermost = binary.source_at(address).into_iter().next()?;
            let place: (Arc<str>, u32) = (innermost.file?.into(), innermost.line.filter(|&line| line > 0)?);
            Some(*places.entry(place).or_insert_with_key(|(path, number)| {
                let text = texts.line(path, *number).map(<[u8]>::to_vec);
                lines.push(SourceLine {
                    path: path.clone(),
                    number: *number,
                    text,
                    is_edited: false,
                    weight: Weight::default(),
                });
                lines.len() - 1
            }))
        };
        let instruction =
            |code: Disassembled| Instruction { line: line_at(code.address), code, weight: Weight::default() };
        let (mut instructions, mut sum) =
            (Vec::from_iter(code.into_iter().map(instruction)), Weight::default());
        let built = binary.path().metadata().and_then(|about| about.modified());
        for edited in built.into_iter().flat_map(|time| texts.edited_since(time)) {
            lines.iter_mut().for_each(|line| line.is_edited |= *line.path == *edited);
        }
        let nearby = self
            .events
            .get(event)
            .into_iter()
            .flatten()
            .filter(|(frame, _)| tables.frame(**frame).dso == Some(function.id.dso));
        for (&frame, &weight) in nearby {
            let Some(sampled) = tables.function_of(frame).filter(|it| it.id == function.id) else { continue };
            let after =
                instructions.partition_point(|it| it.code.address <= start.wrapping_add(sampled.offset));
            let instruction = &mut instructions[after.saturating_sub(1)];
            instruction.weight += weight;
            instruction.line.inspect(|&line| lines[line].weight += weight);
            sum += weight;
        }
        let (name, total) = (tables.name_of(&function).into_owned(), self.total(event));
        Ok(Listing { name, binary: dso.name.clone(), weight: sum, total, instructions, lines })
    }
}
