//! The text that says where an address is.

use dwell_replay::{DsoKind, Frame, Function, Tables};
use dwell_symbols::{Instruction, SourceFrame};

use super::Options;
use super::fields::Fields;
use super::put::Put;

const NEXT_LINE: &str = "\n  ";

/// All that a frame's text depends on, of what differs among events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Style {
    fields: Fields,
    pub in_chain: bool,
}

impl Style {
    pub fn new(fields: Fields, in_chain: bool) -> Self {
        Self { fields: fields & (Fields::LOCATION | Fields::DSOFF | Fields::SRCLINE), in_chain }
    }
}

/// Ends the text of an inlined function. No name holds it, since control characters are escaped.
pub(super) const END_OF_INLINED: u8 = 0;

/// A frame that is being described.
pub(super) struct Spot<'a> {
    tables: &'a Tables,
    frame: Frame,
}

impl<'a> Spot<'a> {
    pub fn new(tables: &'a Tables, frame: Frame) -> Self {
        Self { tables, frame }
    }

    pub fn function(&self) -> Option<Function<'a>> {
        self.tables.function_at(self.frame)
    }

    pub fn source(&self) -> Vec<SourceFrame> {
        self.tables.source_at(self.frame)
    }

    /// Appends `function+0x1f`.
    pub fn write_symbol(&self, with_offset: bool, out: &mut Vec<u8>) {
        match self.function() {
            Some(function) => write_function(&self.tables.name_of(&function), &function, with_offset, out),
            None => _ = out.text("[unknown]"),
        }
    }

    /// Appends ` (/path/of/binary+0x1f)`, or as much of it as `fields` asks for.
    pub fn write_dso(&self, fields: Fields, out: &mut Vec<u8>) {
        if !fields.contains(Fields::DSO) {
            return;
        }
        let Some(id) = self.frame.dso else {
            out.text(" ([unknown])");
            return;
        };
        let (dso, dsos) = (self.tables.dso(id), self.tables.machine().dsos());
        // What kallsyms names has no file to have an offset in.
        let has_file = || {
            !dso.is_kernel()
                || dsos.kernel_symbol_at(self.frame.offset).is_none()
                || dsos.code_at(id, self.frame.offset).is_some()
        };
        if fields.contains(Fields::DSOFF) && has_file() {
            out.text(" (").name(&dso.path).text("+0x").hex(self.file_offset()).text(")");
        } else {
            let is_short = dso.kind == DsoKind::Module && !dsos.is_listed(id);
            out.text(" (").name(if is_short { &dso.name } else { &dso.path }).text(")");
        }
    }

    /// The instruction there, if its binary is at hand.
    pub fn instruction(&self) -> Option<Instruction<'a>> {
        let (binary, address) = self.tables.machine().dsos().code_at(self.frame.dso?, self.frame.offset)?;
        binary.instruction_at(binary.file_offset_of(address)?)
    }

    /// The frame's offset, which for a module counts from where that was loaded.
    fn file_offset(&self) -> u64 {
        let Frame { dso, offset, .. } = self.frame;
        let module = self.tables.machine().kernel_space().find(offset).filter(|mapping| {
            Some(mapping.dso) == dso && self.tables.dso(mapping.dso).kind == DsoKind::Module
        });
        offset - module.map_or(0, |mapping| mapping.start)
    }

    /// The text that follows the address, and whether the frame's callers are left out.
    pub fn describe(&self, Style { fields, in_chain }: Style, options: &Options) -> (Vec<u8>, bool) {
        let may_inline = in_chain && !options.hide_inlined;
        let is_named = fields.contains(Fields::SYM) || may_inline || !options.last_frames.is_empty();
        let function = is_named.then(|| self.function()).flatten();
        let inlining = function.filter(|_| may_inline);
        let needs_source = inlining.is_some() || fields.contains(Fields::SRCLINE);
        let source = if needs_source { self.source() } else { Vec::new() };
        let is_last = |name: &[u8]| options.last_frames.iter().any(|last| last == name);

        let (mut text, mut own_source) = (Vec::new(), source.first());
        if let (Some(function), Some((outermost, inner))) = (inlining, source.split_last()) {
            own_source = Some(outermost);
            for call in inner {
                let name =
                    self.tables.shown(function.id.dso, call.function.as_deref().unwrap_or("??").as_bytes());
                if fields.contains(Fields::SYM) {
                    write_function(&name, &function, fields.contains(Fields::SYMOFF), text.text(" "));
                }
                if fields.contains(Fields::SRCLINE) {
                    self.write_source(NEXT_LINE, Some(call), options, &mut text);
                }
                text.text(" (inlined)\n");
                if is_last(&name) {
                    return (text, true);
                }
                text.push(END_OF_INLINED);
            }
        }

        if fields.contains(Fields::SYM) {
            self.write_symbol(fields.contains(Fields::SYMOFF), text.text(" "));
        }
        self.write_dso(fields, &mut text);
        if fields.contains(Fields::SRCLINE) {
            self.write_source(NEXT_LINE, own_source, options, &mut text);
        }
        text.text(if in_chain { "\n" } else { "" });
        let is_last = function.is_some_and(|function| is_last(&self.tables.name_of(&function)));
        (text, is_last)
    }

    /// Appends `before` and `file.c:12`, or `binary[address]` if that isn't known.
    pub fn write_source(
        &self,
        before: &str,
        source: Option<&SourceFrame>,
        options: &Options,
        out: &mut Vec<u8>,
    ) {
        let Some(dso) = self.frame.dso else { return };
        out.text(before);
        if let Some(SourceFrame { file: Some(path), line, .. }) = source {
            let name = path.rsplit_once('/').filter(|_| !options.full_source_path).map_or(&**path, |it| it.1);
            out.name(name).text(":").decimal(0, line.unwrap_or(0));
        } else {
            let code = self.tables.machine().dsos().code_at(dso, self.frame.offset);
            let address = code.map_or_else(|| self.file_offset(), |(_, address)| address);
            out.name(&self.tables.dso(dso).name).text("[").hex(address).text("]");
        }
    }
}

fn write_function(name: &[u8], function: &Function, with_offset: bool, out: &mut Vec<u8>) {
    out.name(name);
    if with_offset {
        out.text("+0x").hex(function.offset);
    }
}
