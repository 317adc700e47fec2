//! A field's text when no print format applies.

use super::spec::{write_decimal, write_hex_bytes, write_prefixed_hex};
use crate::{Field, FieldValue};

impl Field {
    /// Appends the value by its type alone, as `report --raw-trace` shows it, or `?` if the payload
    /// is too short.
    pub fn print_raw(&self, raw: &[u8], out: &mut Vec<u8>) {
        let is_printable = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        // Addresses are usually kept in longs.
        let is_address = || self.is_pointer() || self.type_name.split(' ').any(|word| word == "long");
        match self.value(raw) {
            None => out.push(b'?'),
            Some(FieldValue::Unsigned(value)) if is_address() => write_prefixed_hex(value, out),
            Some(FieldValue::Unsigned(value)) => write_decimal(value, out),
            Some(FieldValue::Signed(value)) => write_decimal(value, out),
            Some(FieldValue::Text(text)) if text.iter().all(is_printable) => out.extend_from_slice(text),
            Some(FieldValue::Text(_) | FieldValue::Bytes(_)) => {
                out.extend_from_slice(b"ARRAY[");
                write_hex_bytes(self.bytes(raw).unwrap_or_default(), b", ", out);
                out.push(b']');
            }
        }
    }
}
