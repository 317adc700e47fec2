//! Expressions whose value is a string.

use std::sync::Arc;

use super::number::Number;
use super::spec::{write_decimal, write_hex, write_hex_bytes};
use super::{Env, ValueTable};
use crate::field::{Place, read_unsigned, until_nul};

#[derive(Clone, Debug)]
pub(super) enum Text {
    Literal(Vec<u8>),
    /// An array, up to its first NUL.
    Chars(Place),
    /// The address of one of the kernel's constant strings.
    Address(Number),
    Choice(Number, Box<[Text; 2]>),
    Table(Number, Arc<ValueTable>),
    Hex {
        array: Place,
        length: Number,
        separator: &'static [u8],
    },
    Array {
        array: Place,
        count: Number,
        element_size: Number,
    },
    /// A bitmap in hexadecimal.
    Bitmask(Place),
    /// A bitmap as ranges.
    BitList(Place),
}

impl Text {
    pub fn write(&self, env: &Env<'_>, out: &mut Vec<u8>) -> Option<()> {
        let raw = env.raw;
        match self {
            Self::Literal(text) => out.extend_from_slice(text),
            Self::Chars(array) => out.extend_from_slice(until_nul(array.bytes(raw)?)),
            Self::Address(address) => {
                let address = address.eval(raw)?;
                match env.origin.strings.get(&address) {
                    Some(text) => out.extend_from_slice(text.as_bytes()),
                    None => write_hex(address, out),
                }
            }
            Self::Choice(test, arms) => arms[usize::from(test.eval(raw)? == 0)].write(env, out)?,
            Self::Table(value, table) => table.print(value.eval(raw)?, out),
            Self::Hex { array, length, separator } => {
                let bytes = array.bytes(raw)?;
                write_hex_bytes(&bytes[..bytes.len().min(count_of(length, raw)?)], separator, out);
            }
            Self::Array { array, count, element_size } => {
                let size = element_size.eval(raw).filter(|size| matches!(size, 1 | 2 | 4 | 8))?;
                let elements = array.bytes(raw)?.chunks_exact(size as usize).take(count_of(count, raw)?);
                for (index, element) in elements.enumerate() {
                    if index > 0 {
                        out.push(b' ');
                    }
                    write_decimal(read_unsigned(element, array.big_endian)?, out);
                }
            }
            Self::Bitmask(array) => Bitmap::new(array.bytes(raw)?, usize::MAX, env).write_mask(out),
            Self::BitList(array) => Bitmap::new(array.bytes(raw)?, usize::MAX, env).write_list(out),
        }
        Some(())
    }
}

/// A count is an `int`, and a negative one means none.
fn count_of(count: &Number, raw: &[u8]) -> Option<usize> {
    Some((count.eval(raw)? as i32).max(0) as usize)
}

/// The kernel's bitmap: an array of longs.
pub(super) struct Bitmap<'a> {
    bytes: &'a [u8],
    bits: usize,
    /// Turns a byte's rank into its index.
    flip: usize,
}

impl<'a> Bitmap<'a> {
    pub fn new(bytes: &'a [u8], bits: usize, env: &Env<'_>) -> Self {
        let flip = if env.origin.big_endian { usize::from(env.origin.long_size) - 1 } else { 0 };
        Self { bytes, bits: bits.min(bytes.len() * 8), flip }
    }

    fn has(&self, bit: usize) -> bool {
        bit < self.bits
            && self.bytes.get((bit / 8) ^ self.flip).is_some_and(|byte| byte >> (bit % 8) & 1 != 0)
    }

    /// As in `00000000,0000000b`.
    pub fn write_mask(&self, out: &mut Vec<u8>) {
        for nibble in (0..self.bits.div_ceil(4)).rev() {
            write_hex((0..4).map(|bit| u64::from(self.has(4 * nibble + bit)) << bit).sum(), out);
            if nibble > 0 && nibble % 8 == 0 {
                out.push(b',');
            }
        }
    }

    /// As in `0-1,3`.
    pub fn write_list(&self, out: &mut Vec<u8>) {
        let mut from = 0;
        while let Some(first) = (from..self.bits).find(|&bit| self.has(bit)) {
            if from > 0 {
                out.push(b',');
            }
            from = (first..self.bits).find(|&bit| !self.has(bit)).unwrap_or(self.bits);
            write_decimal(first as u64, out);
            if from - 1 > first {
                out.push(b'-');
                write_decimal(from as u64 - 1, out);
            }
        }
    }
}
