//! printf's flags, widths and integer conversions.

/// The widest field, and the largest precision of a number.
pub(super) const MAX_WIDTH: usize = 4096;

const DIGITS: &[u8; 16] = b"0123456789abcdef";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Radix {
    Signed,
    Unsigned,
    Octal,
    Hex,
    UpperHex,
}

/// What stands between `%` and the conversion's letter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Spec {
    pub left: bool,
    pub zero: bool,
    pub alternate: bool,
    /// What to write before a signed number that isn't negative.
    pub plus: Option<u8>,
    pub width: usize,
    pub precision: Option<usize>,
}

impl Spec {
    /// Widens what was written since `start`.
    #[inline]
    pub fn pad(&self, start: usize, out: &mut Vec<u8>) {
        let missing = self.width.saturating_sub(out.len() - start);
        if missing > 0 {
            insert(if self.left { out.len() } else { start }, b' ', missing, out);
        }
    }

    pub fn write_integer(&self, value: u64, radix: Radix, out: &mut Vec<u8>) {
        let start = out.len();
        let negative = radix == Radix::Signed && (value as i64) < 0;
        match radix {
            _ if negative => out.push(b'-'),
            Radix::Signed => out.extend(self.plus),
            Radix::Hex | Radix::UpperHex if self.alternate && value != 0 => out.extend_from_slice(b"0x"),
            _ => {}
        }
        let digits = out.len();
        match radix {
            _ if value == 0 && self.precision == Some(0) => {}
            Radix::Signed => write_decimal((value as i64).unsigned_abs(), out),
            Radix::Unsigned => write_decimal(value, out),
            Radix::Hex | Radix::UpperHex => write_hex(value, out),
            Radix::Octal => {
                let count = value.max(1).ilog2() / 3 + 1;
                out.extend((0..count).rev().map(|place| b'0' + (value >> (3 * place) & 7) as u8));
            }
        }
        if radix == Radix::UpperHex {
            out[start..].make_ascii_uppercase();
        }
        let mut zeros = match self.precision {
            Some(precision) => precision.min(MAX_WIDTH).saturating_sub(out.len() - digits),
            None if self.zero && !self.left => self.width.saturating_sub(out.len() - start),
            None => 0,
        };
        if radix == Radix::Octal && self.alternate && out.get(digits) != Some(&b'0') {
            zeros = zeros.max(1);
        }
        if zeros > 0 {
            insert(digits, b'0', zeros, out);
        }
        self.pad(start, out);
    }
}

fn insert(at: usize, fill: u8, count: usize, out: &mut Vec<u8>) {
    let end = out.len();
    out.resize(end + count, fill);
    out.copy_within(at..end, at + count);
    out[at..at + count].fill(fill);
}

#[inline]
pub(super) fn write_decimal(value: impl itoa::Integer + TryInto<u8> + Copy, out: &mut Vec<u8>) {
    match value.try_into() {
        Ok(digit @ ..10) => out.push(b'0' + digit),
        _ => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
    }
}

/// All eight hexadecimal digits of a number, with no loop or branch.
#[inline]
pub fn hex_digits(value: u32) -> [u8; 8] {
    const EACH_BYTE: u64 = u64::from_ne_bytes([1; 8]);
    let spread = (u64::from(value) | u64::from(value) << 16) & 0x0000_ffff_0000_ffff;
    let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
    let nibbles = (spread | spread << 4) & (0x0f * EACH_BYTE);
    let letters = ((nibbles + 6 * EACH_BYTE) >> 4) & EACH_BYTE;
    (nibbles + u64::from(b'0') * EACH_BYTE + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

#[inline]
pub(super) fn write_hex(value: u64, out: &mut Vec<u8>) {
    if value < 16 {
        return out.push(DIGITS[value as usize]);
    }
    // Eight digits are worked out and copied at once, then the spare ones dropped: a fixed
    // amount of work with no branch is faster than a loop of unpredictable length.
    let count = value.ilog2() / 4 + 1;
    let (first, end) = (value << (64 - 4 * count), out.len() + count as usize);
    out.extend_from_slice(&hex_digits((first >> 32) as u32));
    if count > 8 {
        out.extend_from_slice(&hex_digits(first as u32));
    }
    out.truncate(end);
}

pub(super) fn write_prefixed_hex(value: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(b"0x");
    write_hex(value, out);
}

/// Two digits for each byte.
pub(super) fn write_hex_bytes<'a>(
    bytes: impl IntoIterator<Item = &'a u8>,
    separator: &[u8],
    out: &mut Vec<u8>,
) {
    for (index, &byte) in bytes.into_iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(separator);
        }
        out.extend_from_slice(&[DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]);
    }
}
