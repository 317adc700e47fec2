//! Names for a field's values.

use super::spec::write_prefixed_hex;

/// How a [`ValueTable`] is applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableKind {
    /// `__print_flags`: each entry is a mask.
    Flags {
        /// What goes between two names.
        delimiter: String,
    },
    /// `__print_symbolic`: each entry is a whole value.
    Symbols,
}

/// The table of one `__print_flags` or `__print_symbolic`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueTable {
    /// The field that the value is computed from.
    pub field: Option<String>,
    /// Flags or symbols.
    pub kind: TableKind,
    /// Values, sign-extended, and their names.
    pub entries: Vec<(u64, String)>,
    /// The bits that the value's type has.
    pub(super) mask: u64,
}

impl ValueTable {
    /// Appends the names for a value. What has no name is written in hexadecimal.
    pub fn print(&self, value: u64, out: &mut Vec<u8>) {
        let mut left = value & self.mask;
        let mut entries = self.entries.iter().map(|(value, name)| (value & self.mask, name.as_bytes()));
        let TableKind::Flags { delimiter } = &self.kind else {
            return match entries.find(|&(value, _)| value == left) {
                Some((_, name)) => out.extend_from_slice(name),
                None => write_prefixed_hex(left, out),
            };
        };
        let mut separator: &[u8] = b"";
        for (bits, name) in entries {
            if left == 0 {
                return;
            }
            if bits != 0 && left & bits == bits {
                out.extend_from_slice(separator);
                out.extend_from_slice(name);
                separator = delimiter.as_bytes();
                left &= !bits;
            }
        }
        if left != 0 {
            out.extend_from_slice(separator);
            write_prefixed_hex(left, out);
        }
    }
}
