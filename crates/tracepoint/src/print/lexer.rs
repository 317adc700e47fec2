//! C tokens.

use super::Compiled;
use super::ctype::CType;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    Number(u64, CType),
    /// Adjacent literals are joined.
    String(Vec<u8>),
    Mark(&'a str),
}

const PAIRS: [&str; 9] = ["->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

pub(super) fn tokens(source: &str, long_size: u8) -> Compiled<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = if first == '"' || first == '\'' {
            let (text, length) = quoted(rest.as_bytes()).ok_or("a quotation has no end")?;
            match (first, tokens.last_mut(), text.as_slice()) {
                ('"', Some(Token::String(before)), _) => before.extend(text),
                ('"', ..) => tokens.push(Token::String(text)),
                (_, _, &[byte]) => tokens.push(Token::Number(byte.into(), CType::INT)),
                _ => return Err("a character constant is not one character".into()),
            }
            length
        } else if is_word_part(first) {
            let word = &rest[..rest.find(|c| !is_word_part(c)).unwrap_or(rest.len())];
            tokens.push(match first {
                '0'..='9' => number(word, long_size).ok_or_else(|| format!("{word} is not a number"))?,
                _ => Token::Word(word),
            });
            word.len()
        } else {
            let length = if PAIRS.iter().any(|pair| rest.starts_with(pair)) { 2 } else { first.len_utf8() };
            tokens.push(Token::Mark(&rest[..length]));
            length
        };
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The text of the literal that starts `source`, and its length with the quotes.
fn quoted(source: &[u8]) -> Option<(Vec<u8>, usize)> {
    let mut text = Vec::new();
    let mut at = 1;
    loop {
        let byte = *source.get(at)?;
        at += 1;
        if byte == source[0] {
            return Some((text, at));
        }
        if byte != b'\\' {
            text.push(byte);
            continue;
        }
        let (radix, skip, most) = if *source.get(at)? == b'x' { (16, 1, 2) } else { (8, 0, 3) };
        let digits =
            source[at + skip..].iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
        let (count, value) = digits.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
        text.push(match source[at] {
            _ if count > 0 => value as u8,
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            other @ ..0x80 => other,
            _ => return None,
        });
        at += (skip + count).max(1);
    }
}

/// An integer constant has the first type that holds it, among those that its base and suffix allow.
fn number(word: &str, long_size: u8) -> Option<Token<'_>> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    let suffix = word[digits.len()..].to_ascii_lowercase();
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let unsigned = suffix.contains('u');
    let least = [4, long_size, 8][suffix.matches('l').count().min(2)];
    let allowed =
        |ctype: &CType| ctype.size >= least && if ctype.signed { !unsigned } else { unsigned || radix != 10 };
    let holds = |ctype: &CType| value >> (8 * ctype.size - 1) >> u8::from(!ctype.signed) == 0;
    let ctype = [CType::INT, CType::unsigned(4), CType::signed(8)].into_iter().filter(allowed).find(holds);
    Some(Token::Number(value, ctype.unwrap_or(CType::unsigned(8))))
}
