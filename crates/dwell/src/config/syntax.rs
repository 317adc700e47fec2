//! The syntax of a configuration file, which is git's.
//!
//! ```text
//! [section]            # a comment
//!     name = a value   ; another
//!     quoted = " # and \" and blanks are kept "
//!     bare
//! ```

use anyhow::{Context, Result, bail, ensure};

/// The number of a line, its `section.name` in lower case, and its value. A bare name's is `true`.
type Line = (usize, String, Vec<u8>);

pub fn parse(text: &[u8]) -> Result<Vec<Line>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut lines =
        (1..).zip(text.split(|&byte| byte == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it)));
    let (mut section, mut entries) = (None, Vec::new());
    while let Some((number, line)) = lines.next() {
        let entry = parse_line(line, &mut section, || lines.next().map(|(_, line)| line));
        entries.extend(
            entry.with_context(|| format!("line {number}"))?.map(|(key, value)| (number, key, value)),
        );
    }
    Ok(entries)
}

fn parse_line<'a>(
    line: &'a [u8],
    section: &mut Option<String>,
    next_line: impl FnMut() -> Option<&'a [u8]>,
) -> Result<Option<(String, Vec<u8>)>> {
    let mut rest = line.trim_ascii_start();
    if let Some(heading) = rest.strip_prefix(b"[") {
        let end = heading.iter().position(|&byte| byte == b']').context("a section's name needs its ]")?;
        let (name, part) = take_name(&heading[..end]);
        let part = String::from_utf8_lossy(part.trim_ascii());
        ensure!(!name.is_empty() && (part.is_empty() || part.starts_with('"')), "expected [section]");
        let part = part.trim_matches('"').escape_debug().to_string();
        *section = Some(if part.is_empty() { name } else { format!("{name}.{part}") });
        rest = heading[end + 1..].trim_ascii_start();
    }
    if matches!(rest, [] | [b'#' | b';', ..]) {
        return Ok(None);
    }
    let (name, rest) = take_name(rest);
    let value = match rest.trim_ascii_start() {
        [] | [b'#' | b';', ..] if !name.is_empty() => b"true".into(),
        [b'=', value @ ..] if !name.is_empty() => parse_value(value, next_line)?,
        _ => bail!("expected name = value"),
    };
    Ok(Some((section.as_ref().map_or(name.clone(), |section| format!("{section}.{name}")), value)))
}

fn take_name(text: &[u8]) -> (String, &[u8]) {
    let length = text.iter().take_while(|it| it.is_ascii_alphanumeric() || b"-_.".contains(it)).count();
    (String::from_utf8_lossy(&text[..length]).to_ascii_lowercase(), &text[length..])
}

fn parse_value<'a>(mut rest: &'a [u8], mut next_line: impl FnMut() -> Option<&'a [u8]>) -> Result<Vec<u8>> {
    // `kept` is the length without the blanks that may prove to end it.
    let (mut value, mut kept, mut is_quoted) = (Vec::new(), 0, false);
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b'#' | b';' if !is_quoted => break,
            b' ' | b'\t' if !is_quoted => {
                value.extend((!value.is_empty()).then_some(byte));
                continue;
            }
            b'"' => is_quoted = !is_quoted,
            b'\\' => match rest.split_off_first() {
                None => rest = next_line().unwrap_or_default(),
                Some(b'n') => value.push(b'\n'),
                Some(b't') => value.push(b'\t'),
                Some(b'b') => value.push(8),
                Some(&itself @ (b'\\' | b'"')) => value.push(itself),
                Some(other) => bail!("\\{} is no escape", other.escape_ascii()),
            },
            _ => value.push(byte),
        }
        kept = value.len();
    }
    ensure!(!is_quoted, "a quotation needs its end");
    value.truncate(kept);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_form_is_read() {
        let text = "\u{feff}# top\r\n[Report]\r\n\tSort_Order = sym, dso  ; why\n  children\n\n[a \"B c\"] x = \" #\\\"\"\ny = 1\\\n2\nz =";
        let found = parse(text.as_bytes()).unwrap();
        let found = found
            .iter()
            .map(|(line, key, value)| format!("{line} {key}=<{}>", str::from_utf8(value).unwrap()));
        let expected = "3 report.sort_order=<sym, dso>|4 report.children=<true>|6 a.B c.x=< #\">|7 a.B c.y=<12>|9 a.B c.z=<>";
        assert_eq!(Vec::from_iter(found).join("|"), expected);
    }

    #[test]
    fn a_mistake_has_its_line() {
        for text in ["\n[report", "\n[]", "\n= 1", "\na b", "\na = \"b", "\na = \\q"] {
            assert_eq!(parse(text.as_bytes()).unwrap_err().to_string(), "line 2", "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_quoted_value_comes_back_whole(value in "[ab #;=\"\\\\\n\t\\[\\]é]{0,12}") {
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let found = parse(format!("[a]\nb = \"{quoted}\" # more").as_bytes()).unwrap();
            prop_assert_eq!(found, [(2, "a.b".to_owned(), value.into_bytes())]);
        }
    }
}
