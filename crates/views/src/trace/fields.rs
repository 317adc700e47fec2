//! A tracepoint's fields, written like a call's arguments.

use dwell_replay::Tables;
use dwell_tracepoint::{Field, FieldValue, Format};

use crate::plain::{Digits, Plain, put};

/// Appends the fields. As with arguments, those that are zero are left out.
pub(super) fn write(format: &Format, raw: &[u8], tables: &Tables, out: &mut Vec<u8>) {
    let mut separator = "";
    // The kernel's own additions to a `syscalls` event begin so.
    for field in format.own_fields().filter(|field| !field.name.starts_with("__")) {
        let Some(value) = copied_string(format, field, raw).or_else(|| field.value(raw)) else { continue };
        let is_zero = matches!(value, FieldValue::Signed(0) | FieldValue::Unsigned(0));
        if is_zero && field.name != "ret" {
            continue;
        }
        put!(out, "{}{}: ", std::mem::replace(&mut separator, ", "), Plain(&field.name));
        match (value, format.value_table(&field.name).zip(field.number(raw))) {
            (FieldValue::Text(text), _) => put!(out, "\"{}\"", Plain(text)),
            (FieldValue::Bytes(_), _) if field.element_size > 1 => {
                let elements: Vec<_> = field.elements(raw).map(|element| format!("{element:#x}")).collect();
                put!(out, "[{}]", elements.join(", "));
            }
            (FieldValue::Bytes(bytes), _) => put!(out, "{}", Digits(bytes)),
            (_, Some((table, number))) => {
                let mut names = Vec::new();
                table.print(number, &mut names);
                put!(out, "{}", Plain(names));
            }
            (FieldValue::Unsigned(address), _) if field.is_pointer() => pointer(address, tables, out),
            (FieldValue::Unsigned(number), _) => put!(out, "{number}"),
            (FieldValue::Signed(number), _) => put!(out, "{number}"),
        }
    }
}

/// Recent kernels copy the string behind a call's argument into its event. Of a buffer they copy only the start.
fn copied_string<'a>(format: &Format, field: &Field, raw: &'a [u8]) -> Option<FieldValue<'a>> {
    let copy = field.is_pointer().then(|| format.field(&format!("__{}_val", field.name)))??;
    copy.string(raw).filter(|_| field.name != "buf").map(FieldValue::Text)
}

fn pointer(address: u64, tables: &Tables, out: &mut Vec<u8>) {
    match tables.machine().dsos().kernel_symbol_at(address) {
        Some((symbol, place)) if place == symbol.start => put!(out, "{}", Plain(symbol.name)),
        _ => put!(out, "{address:#x}"),
    }
}
