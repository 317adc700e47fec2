//! The calls for a tracepoint's samples: `subsystem__event`, or else `trace_unhandled`.

use dwell_tracepoint::{Field, FieldValue, Format, TableKind};

use crate::Link;
use crate::dictionary::{Dictionaries, Subject};
use crate::pickle::Pickle;

const UNHANDLED: &str = "trace_unhandled";
/// What each handler takes before the tracepoint's own fields, but for its name and the context.
const COMMON: [&str; 6] =
    ["common_cpu", "common_s", "common_ns", "common_pid", "common_comm", "common_callchain"];

/// The name of a tracepoint's handler.
pub(crate) fn handler_name(format: &Format) -> String {
    format!("{}__{}", format.system, format.name)
}

/// How one tracepoint reaches the script.
pub(crate) struct Handler {
    name: String,
    /// The script's function for it alone, which takes the fields one by one.
    own: Option<String>,
    /// Whether the function has a last parameter for the sample's dictionary.
    takes_sample: bool,
    fields: Vec<Field>,
    pid: Option<Field>,
    /// The flags and the preempt count.
    state: [Option<Field>; 2],
}

impl Handler {
    /// Finds the function, if any, and first tells the script the names of the tracepoint's values.
    pub fn find(format: &Format, link: &mut Link) -> Option<Self> {
        let (name, fields) = (handler_name(format), Vec::from_iter(format.own_fields().cloned()));
        let own = [name.clone(), crate::identifier(&name)].into_iter().find(|name| link.has(name));
        let takes_sample = match &own {
            Some(own) => link.parameters(own)? == 2 + COMMON.len() + fields.len() + 1,
            None => link.parameters(UNHANDLED)? == 4,
        };
        define_values(format, &name, link);
        let field = |name| format.field(name).cloned();
        let (pid, state) = (field("common_pid"), [field("common_flags"), field("common_preempt_count")]);
        Some(Self { name, own, takes_sample, fields, pid, state })
    }

    pub fn call(&self, link: &mut Link, dictionaries: &mut Dictionaries, subject: Subject) {
        let Subject { hit, sample, tables, .. } = subject;
        let number = |field: &Option<Field>| field.as_ref()?.number(sample.raw);
        let state = self
            .state
            .iter()
            .fold(hit.frame.0.into(), |state: u64, it| state << 8 | number(it).unwrap_or(0) & 0xff);
        link.call(self.own.as_deref().unwrap_or(UNHANDLED), Some(state), |pickle| {
            pickle.name(&self.name).context();
            if self.own.is_none() {
                pickle.begin();
            }
            let [cpu, seconds, nanoseconds, pid, comm, chain] = COMMON;
            self.label(pickle, cpu).integer(hit.cpu.map_or(-1, u32::cast_signed));
            self.label(pickle, seconds).integer(hit.time.split().0);
            self.label(pickle, nanoseconds).integer(hit.time.split().1);
            self.label(pickle, pid).integer(number(&self.pid).map_or(hit.task.tid.0, |pid| pid as i32));
            self.label(pickle, comm).name(tables.comm(hit.comm));
            dictionaries.put_chain(self.label(pickle, chain), subject);
            for field in &self.fields {
                put_field(
                    if self.own.is_some() { &mut *pickle } else { pickle.name(&field.name) },
                    field,
                    sample.raw,
                );
            }
            if self.own.is_none() {
                pickle.dictionary();
            }
            if self.takes_sample {
                dictionaries.put(pickle, subject);
            }
        });
    }

    /// `trace_unhandled` takes the values in a dictionary.
    #[inline]
    fn label<'a>(&self, pickle: &'a mut Pickle, key: &'static str) -> &'a mut Pickle {
        if self.own.is_some() { pickle } else { pickle.key(key) }
    }
}

fn put_field(pickle: &mut Pickle, field: &Field, raw: &[u8]) {
    match field.value(raw) {
        Some(FieldValue::Signed(value)) => pickle.integer(value),
        Some(FieldValue::Unsigned(value)) => pickle.integer(value),
        // An array of `char` that holds control bytes is data, as an address is.
        Some(FieldValue::Text(text))
            if text.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) =>
        {
            pickle.byte_array(field.bytes(raw).unwrap_or_default())
        }
        Some(FieldValue::Text(text)) => pickle.text(text),
        Some(FieldValue::Bytes(bytes)) => pickle.byte_array(bytes),
        None => pickle.none(),
    };
}

/// Makes the calls from which `Core` learns what `flag_str` and `symbol_str` are to say.
fn define_values(format: &Format, event: &str, link: &mut Link) {
    for table in format.value_tables() {
        let Some(field) = &table.field else { continue };
        let (of_field, of_value, delimiter) = match &table.kind {
            TableKind::Flags { delimiter } => ("define_flag_field", "define_flag_value", Some(delimiter)),
            TableKind::Symbols => ("define_symbolic_field", "define_symbolic_value", None),
        };
        if link.has(of_field) {
            link.call(of_field, None, |pickle| {
                delimiter
                    .iter()
                    .fold(pickle.name(event).name(field), |pickle, delimiter| pickle.text(delimiter));
            });
        }
        let is_signed = format.field(field).is_some_and(|field| field.signed);
        for (value, name) in table.entries.iter().filter(|_| link.has(of_value)).collect::<Vec<_>>() {
            let value = if is_signed { i128::from(value.cast_signed()) } else { (*value).into() };
            link.call(of_value, None, |pickle| _ = pickle.name(event).name(field).integer(value).text(name));
        }
    }
}
