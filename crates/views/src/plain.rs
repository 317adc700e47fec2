//! Pieces of plain text.

use std::fmt::{self, Display, Formatter, Write};

/// Appends formatted text to a `Vec<u8>`, which can't fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        let _ = std::io::Write::write_fmt(&mut *$out, format_args!($($format)*));
    }};
}
pub(crate) use put;

/// A name from a recording. Control characters and bytes that aren't UTF-8 show as `\xNN`, so that
/// it can neither drive a terminal nor begin a line.
#[derive(Clone, Copy, Debug)]
pub struct Plain<T>(pub T);

impl<T: AsRef<[u8]>> Display for Plain<T> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let bytes = self.0.as_ref();
        if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control)) {
            return formatter.pad(text);
        }
        let mut text = String::new();
        let escape =
            |text: &mut String, bytes: &[u8]| bytes.iter().try_for_each(|it| write!(text, "\\x{it:02x}"));
        for chunk in bytes.utf8_chunks() {
            for letter in chunk.valid().chars() {
                if letter.is_control() {
                    escape(&mut text, letter.encode_utf8(&mut [0; 4]).as_bytes())?;
                } else {
                    text.push(letter);
                }
            }
            escape(&mut text, chunk.invalid())?;
        }
        formatter.pad(&text)
    }
}

/// A number as C's `%#x` has it: zero has no prefix.
#[derive(Clone, Copy, Debug)]
pub struct Hex(pub u64);

impl Display for Hex {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        if self.0 == 0 { formatter.write_char('0') } else { write!(formatter, "{:#x}", self.0) }
    }
}

/// Bytes as pairs of hexadecimal digits, as a build id is written.
#[derive(Clone, Copy, Debug)]
pub struct Digits<'a>(pub &'a [u8]);

impl Display for Digits<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }
}

/// Items with a separator between them.
pub fn joined(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Ascending numbers as a list such as `0-3,8`.
pub fn ranges(numbers: impl IntoIterator<Item = i64>) -> String {
    let mut runs: Vec<(i64, i64)> = Vec::new();
    for number in numbers {
        match runs.last_mut() {
            Some((_, last)) if *last + 1 == number => *last = number,
            _ => runs.push((number, number)),
        }
    }
    let text = |(first, last)| if first == last { format!("{first}") } else { format!("{first}-{last}") };
    joined(runs.into_iter().map(text), ",")
}

/// A size, rounded down to its largest unit, such as `2M`.
pub fn rough_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(3);
    format!("{}{}", bytes >> (10 * power), ['B', 'K', 'M', 'G'][power as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_on_its_line_and_keeps_its_letters() {
        assert_eq!(Plain(b"a\n\x1b[2J\xff\xc2\x9b\xc3\xa9").to_string(), r"a\x0a\x1b[2J\xff\xc2\x9bé");
        assert_eq!(format!("{:>3}", Plain("é")), "  é");
    }

    #[test]
    fn runs_of_numbers_are_joined() {
        assert_eq!(ranges([0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
        assert_eq!([0, 1023, 4096, 1 << 40].map(rough_size), ["0B", "1023B", "4K", "1024G"]);
    }
}
