//! A tracepoint's `format` file.

use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;

use crate::print::{self, Env, KernelNames, Program, ValueTable};
use crate::{Error, Field};

/// The kernel's largest tracepoints have under a hundred fields.
const MAX_FIELDS: usize = 1024;

/// The kernel that a format came from.
#[derive(Debug)]
pub(crate) struct Origin {
    pub big_endian: bool,
    pub long_size: u8,
    /// Constant strings by address, for fields that point to one.
    pub strings: HashMap<u64, Box<str>>,
}

/// The layout of a tracepoint's payload, and how to print it.
#[derive(Clone, Debug)]
pub struct Format {
    /// The `config` of the tracepoint's attr.
    pub id: u64,
    /// Such as `sched`.
    pub system: String,
    /// Such as `sched_switch`.
    pub name: String,
    /// All fields, the `common_` ones first.
    pub fields: Vec<Field>,
    print_source: String,
    origin: Arc<Origin>,
    /// Compiled on first use: a recording of `*:*` has thousands of formats and samples of few.
    program: OnceLock<Result<Program, String>>,
}

impl Format {
    /// Parses a format from this machine's kernel.
    pub fn parse(system: &str, text: &str) -> Result<Self, Error> {
        let (big_endian, long_size) = (cfg!(target_endian = "big"), size_of::<usize>() as u8);
        Self::parse_from(system, text, Arc::new(Origin { big_endian, long_size, strings: HashMap::new() }))
    }

    pub(crate) fn parse_from(system: &str, text: &str, origin: Arc<Origin>) -> Result<Self, Error> {
        let bad =
            |line: usize, expected: &'static str| Error::Format { system: system.into(), line, expected };
        let (head, print_source) = text.split_once("\nprint fmt:").unwrap_or((text, ""));
        let mut lines = head.lines().map(str::trim);
        let mut header = |key: &str| Some(lines.next()?.strip_prefix(key)?.trim());
        let name = header("name:").ok_or_else(|| bad(1, "`name:`"))?.to_owned();
        let id = header("ID:").and_then(|id| id.parse().ok()).ok_or_else(|| bad(2, "`ID:` and a number"))?;
        header("format:").ok_or_else(|| bad(3, "`format:`"))?;

        let mut fields = Vec::new();
        for (line, number) in lines.zip(4..).filter(|(line, _)| !line.is_empty()) {
            if fields.len() == MAX_FIELDS {
                return Err(bad(number, "at most 1024 fields"));
            }
            let declaration = line.strip_prefix("field:").or_else(|| line.strip_prefix("field special:"));
            let field = declaration.and_then(|rest| Field::parse(rest, origin.big_endian, origin.long_size));
            fields.push(field.ok_or_else(|| bad(number, "a field with its offset and size"))?);
        }
        let print_source = print_source.trim().to_owned();
        Ok(Self { id, system: system.into(), name, fields, print_source, origin, program: OnceLock::new() })
    }

    /// The field with this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The fields after the common ones.
    pub fn own_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().skip_while(|field| field.is_common())
    }

    /// Appends a payload's text, as in the last column of `script`. Strings are copied as they are,
    /// control characters included. If the print format can't be evaluated, or not on this payload,
    /// the text is that of [`Self::print_fields`].
    pub fn print(&self, raw: &[u8], names: &dyn KernelNames, out: &mut Vec<u8>) {
        let start = out.len();
        if self.program().ok().and_then(|program| program.run(&self.env(raw, names), out)).is_none() {
            out.truncate(start);
            self.print_fields(raw, out);
        }
    }

    /// Appends `name=value` for each field after the common ones.
    pub fn print_fields(&self, raw: &[u8], out: &mut Vec<u8>) {
        for (index, field) in self.own_fields().enumerate() {
            if index > 0 {
                out.push(b' ');
            }
            out.extend_from_slice(field.name.as_bytes());
            out.push(b'=');
            field.print_raw(raw, out);
        }
    }

    /// Appends one field as `report --sort FIELD` shows it: as the print format does, if that shows it.
    pub fn print_field(&self, field: &Field, raw: &[u8], names: &dyn KernelNames, out: &mut Vec<u8>) {
        let start = out.len();
        let env = self.env(raw, names);
        if self.program().ok().and_then(|program| program.run_field(field, &env, out)).is_none() {
            out.truncate(start);
            field.print_raw(raw, out);
        }
    }

    /// Appends one field with no table or expression applied, as `report --raw-trace` shows it.
    pub fn print_raw_field(&self, field: &Field, raw: &[u8], names: &dyn KernelNames, out: &mut Vec<u8>) {
        let start = out.len();
        let env = self.env(raw, names);
        if self.program().ok().and_then(|program| program.run_conversion(field, &env, out)).is_none() {
            out.truncate(start);
            field.print_raw(raw, out);
        }
    }

    /// The tables of `__print_flags` and `__print_symbolic`, in the order of the print format.
    pub fn value_tables(&self) -> &[Arc<ValueTable>] {
        self.program().map_or(&[], |program| &program.tables)
    }

    /// The first table that names this field's values.
    pub fn value_table(&self, field: &str) -> Option<&ValueTable> {
        self.value_tables().iter().find(|table| table.field.as_deref() == Some(field)).map(Arc::as_ref)
    }

    /// Why [`Self::print`] gives `name=value` for every payload, if it does.
    pub fn print_problem(&self) -> Option<&str> {
        self.program().err()
    }

    fn program(&self) -> Result<&Program, &str> {
        let compile = || print::compile(&self.print_source, &self.fields, self.origin.long_size);
        self.program.get_or_init(compile).as_ref().map_err(String::as_str)
    }

    fn env<'a>(&'a self, raw: &'a [u8], names: &'a dyn KernelNames) -> Env<'a> {
        Env { raw, names, origin: &self.origin }
    }
}
