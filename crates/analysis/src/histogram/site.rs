//! One place in the code, and what the keys of a report say of it.

use std::cmp::Reverse;
use std::sync::Arc;

use dwell_format::CpuMode;
use dwell_replay::{DsoId, FrameId, Tables};

use super::sites::Naming;
use super::{Key, Place, Spot, Value};

pub(super) type Name = Arc<[u8]>;

/// A frame, or one of the functions that are inlined at a frame. Unless a report shows lines, the
/// first frame that was met in a function stands for the others, so that more stacks are alike.
#[derive(Clone)]
pub(super) struct Site {
    pub frame: FrameId,
    pub place: Place,
    /// Its binary's short name.
    pub dso_name: Option<Name>,
    /// Which of the frame's source lines is its own, counting from the innermost.
    pub line_index: usize,
    /// Whether it passes the filters on binaries and symbols.
    pub is_wanted: bool,
    /// For a branch's end that has no name, its address in the process.
    pub branch_address: Option<i64>,
}

impl Site {
    pub fn name(&self) -> Option<&Arc<[u8]>> {
        if let Place::Function { name, .. } = &self.place { Some(name) } else { None }
    }

    pub fn passes(&self, Naming { tables, settings }: Naming) -> bool {
        let (dsos, symbols) = (&settings.filter.dsos, &settings.filter.symbols);
        let dso = tables.frame(self.frame).dso.map(|dso| tables.dso(dso));
        let has = |part: &[u8], name: &[u8]| part.is_empty() || name.windows(part.len()).any(|it| it == part);
        let is_it = |wanted: &Vec<u8>| match &self.place {
            Place::Function { name, .. } => **wanted == **name,
            Place::Address(address) => *wanted == format!("{address:#018x}").as_bytes(),
        };
        (dsos.is_empty() || dso.is_some_and(|dso| dsos.contains(&dso.name) || dsos.contains(&dso.path)))
            && !settings.hidden_modes.contains(&tables.frame(self.frame).mode)
            && (symbols.is_empty() || symbols.iter().any(is_it))
            && settings
                .symbol_part
                .as_ref()
                .is_none_or(|part| self.name().is_some_and(|name| has(part, name)))
    }

    pub fn dso(&self, tables: &Tables) -> Option<DsoId> {
        tables.frame(self.frame).dso
    }

    /// Its source file and line.
    pub fn source(&self, Naming { tables, settings }: Naming) -> Option<(String, u32)> {
        let line = tables.source_of(self.frame).into_iter().nth(self.line_index)?;
        let path = line.file?;
        let file = if settings.full_paths { &path } else { path.rsplit('/').next()? };
        Some((file.to_owned(), line.line.unwrap_or(0)))
    }

    /// What a key that depends on the frame says of it.
    pub fn value(&self, key: &Key, naming: Naming) -> Value {
        let frame = naming.tables.frame(self.frame);
        let dso = || self.dso_name.clone();
        match key {
            Key::Dso(Spot::Sampled) => dso().map_or(Value::Unknown, Value::Name),
            Key::Dso(_) => Value::BranchDso(Reverse(dso())),
            Key::SourceLine(_) => Value::name(&self.line_text(naming)),
            Key::SourceFile => Value::name(self.source(naming).unwrap_or_default().0.as_bytes()),
            Key::Symbol(Spot::Sampled) => Value::Code {
                is_unmapped: frame.dso.is_none(),
                dso: dso(),
                place: self.branch_address.map_or_else(|| self.place.clone(), Place::Address),
            },
            _ => Value::BranchEnd {
                unnamed: self.branch_address,
                dso: dso(),
                start: if let Place::Function { start, .. } = self.place { start } else { 0 },
                place: self.place.clone(),
                // A branch does not say whose code it is in. Only a mapping does.
                mode: frame.dso.map_or(CpuMode::Unknown, |_| frame.mode),
            },
        }
    }

    /// `FILE:LINE`, or the nearest that can be said.
    fn line_text(&self, naming: Naming) -> Vec<u8> {
        let tables = naming.tables;
        match (self.source(naming), tables.function_of(self.frame), self.dso(tables)) {
            (Some((file, line)), ..) => format!("{file}:{line}").into_bytes(),
            (None, Some(function), _) => {
                [&tables.name_of(&function)[..], format!("+{}", function.offset).as_bytes()].concat()
            }
            (None, None, Some(dso)) => {
                let offset = tables.frame(self.frame).offset;
                let address = tables.machine().dsos().code_at(dso, offset).map_or(offset, |code| code.1);
                [&tables.dso(dso).name[..], format!("[{address:x}]").as_bytes()].concat()
            }
            (None, None, None) => b"??:0".to_vec(),
        }
    }
}
