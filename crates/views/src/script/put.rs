//! Numbers and padding appended to bytes, without the cost of `fmt`.

use crate::plain::Plain;

const SPACES: [u8; 32] = [b' '; 32];
const EACH_BYTE: u64 = u64::from_ne_bytes([1; 8]);
/// The first number that has more.
const EIGHT_DIGITS: u32 = 100_000_000;

/// The conversions that a line is made of. Each returns the buffer, for chaining.
pub(crate) trait Put {
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self;

    /// The first `length` of `bytes`. Copying all and dropping the rest has no branch to mispredict.
    fn first<const N: usize>(&mut self, bytes: &[u8; N], length: usize) -> &mut Self;

    /// A name from the recording, as [`Plain`] shows it.
    #[inline]
    fn name(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        if is_printable(name.as_ref()) { self.text(name) } else { self.text(Plain(name).to_string()) }
    }

    /// As [`Self::name`], but for the control characters that are `kept`.
    fn name_keeping(&mut self, kept: &[u8], text: &[u8]) -> &mut Self {
        for part in text.split_inclusive(|byte| kept.contains(byte)) {
            let (name, last) = part.split_at(part.len() - usize::from(kept.contains(&part[part.len() - 1])));
            self.name(name).text(last);
        }
        self
    }

    #[inline]
    fn spaces(&mut self, mut count: usize) -> &mut Self {
        while count > SPACES.len() {
            self.text(SPACES);
            count -= SPACES.len();
        }
        self.first(&SPACES, count)
    }

    /// `%*s`
    #[inline]
    fn right(&mut self, width: usize, text: impl AsRef<[u8]>) -> &mut Self {
        self.spaces(width.saturating_sub(text.as_ref().len())).text(text)
    }

    /// `%-*s`
    #[inline]
    fn left(&mut self, width: usize, text: impl AsRef<[u8]>) -> &mut Self {
        self.text(&text).spaces(width.saturating_sub(text.as_ref().len()))
    }

    /// `%*d`
    #[inline]
    fn decimal(&mut self, width: usize, value: impl itoa::Integer) -> &mut Self {
        self.right(width, itoa::Buffer::new().format(value))
    }

    /// As [`Self::decimal`], and faster for the numbers that most lines have.
    #[inline(always)]
    fn number(&mut self, width: usize, value: impl itoa::Integer + TryInto<u32> + Copy) -> &mut Self {
        match value.try_into() {
            Ok(small @ ..EIGHT_DIGITS) if width <= 16 => self.padded(b' ', width, small),
            _ => self.decimal(width, value),
        }
    }

    /// `%0*u`, for a width of at most 9.
    #[inline(always)]
    fn zero_padded(&mut self, width: usize, value: u64) -> &mut Self {
        match u32::try_from(value) {
            Ok(small @ ..EIGHT_DIGITS) => self.padded(b'0', width, small),
            _ => self.decimal(0, value),
        }
    }

    /// For a value of at most 8 digits, and a width of at most 16.
    #[inline(always)]
    fn padded(&mut self, fill: u8, width: usize, value: u32) -> &mut Self {
        let digits = decimal_digits(value);
        let unused = (digits | 1 << 56).trailing_zeros() / 8;
        let (fills, is_fill) = (u64::from(fill) * EACH_BYTE, (1 << (8 * unused)) - 1);
        let text = (digits + u64::from(b'0') * EACH_BYTE) & !is_fill | fills & is_fill;
        let length = width.max(8 - unused as usize);
        self.first(
            &((u128::from(text) << 64 | u128::from(fills)) >> (8 * (16 - length))).to_le_bytes(),
            length,
        )
    }

    /// `%x`
    #[inline]
    fn hex(&mut self, value: u64) -> &mut Self {
        self.text(&hex_digits(value)[leading_zeros(value)..])
    }

    /// `%16x`
    #[inline]
    fn address(&mut self, value: u64) -> &mut Self {
        let blank = !(u128::MAX >> (8 * leading_zeros(value)));
        // A space is the digit 0 less one bit.
        let digits = u128::from_be_bytes(hex_digits(value)) ^ (blank & u128::from_be_bytes([0x10; 16]));
        self.text(digits.to_be_bytes())
    }

    /// `%02x`
    fn hex_byte(&mut self, byte: u8) -> &mut Self {
        self.text(&hex_digits(byte.into())[14..])
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(text.as_ref());
        self
    }

    #[inline(always)]
    fn first<const N: usize>(&mut self, bytes: &[u8; N], length: usize) -> &mut Self {
        let end = self.len() + length;
        self.extend_from_slice(bytes);
        self.truncate(end);
        self
    }
}

/// Whether `text` is ASCII without control characters. Not stopping early lets it be vectorized.
#[inline]
pub(crate) fn is_printable(text: &[u8]) -> bool {
    text.iter().fold(true, |all, byte| all & (b' '..=b'~').contains(byte))
}

/// A byte for each of eight digits, the first in the lowest. Each step halves all parts at once.
#[inline(always)]
fn decimal_digits(value: u32) -> u64 {
    let fours = u64::from(value / 10_000) | u64::from(value % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (twos - 10 * tens) << 8
}

/// How many of the 16 digits need not be shown.
#[inline]
fn leading_zeros(value: u64) -> usize {
    (value | 1).leading_zeros() as usize / 4
}

#[inline]
fn hex_digits(value: u64) -> [u8; 16] {
    let eight = |half: u64| u128::from(u64::from_be_bytes(dwell_tracepoint::hex_digits(half as u32)));
    (eight(value >> 32) << 64 | eight(value)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn numbers_are_written_as_fmt_writes_them(bits: u64, shift in 0..=64u32, width in 0..80usize) {
            let value = bits.checked_shr(shift).unwrap_or(0);
            let (signed, byte, zeros) = (value as i32, value as u8, width % 10);
            let mut out = Vec::new();
            out.hex(value).address(value).number(width, signed).zero_padded(zeros, value).hex_byte(byte);
            let expected = format!("{value:x}{value:16x}{signed:width$}{value:0zeros$}{byte:02x}");
            prop_assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
