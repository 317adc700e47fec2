//! Damaged formats, tracing data and payloads. `DWELL_FUZZ_CASES` sets the number of cases.

use dwell_tracepoint::{Format, TracingData};

use crate::support::{self, OneFunction, Random, foreign_data, format_text};

const PIECES: [&str; 24] = [
    "(",
    ")",
    "{",
    "}",
    "[",
    "]",
    ",",
    "?",
    ":",
    "\"",
    "\\",
    "%",
    "%*",
    ".*",
    "%pI6c",
    "%*pb",
    "-",
    "/ 0",
    "<< 99",
    "REC->",
    "0",
    "65535",
    "18446744073709551615",
    "é",
];

fn cases() -> usize {
    std::env::var("DWELL_FUZZ_CASES").map_or(2000, |count| count.parse().unwrap())
}

fn mutate(original: &[u8], random: &mut Random) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..1 + random.below(3) {
        let at = random.below(bytes.len());
        let end = bytes.len().min(at + random.below(8));
        match random.below(4) {
            0 => bytes[at] = random.below(256) as u8,
            1 => bytes[at] = b'0' + random.below(10) as u8,
            2 => drop(bytes.splice(at..end, PIECES[random.below(PIECES.len())].bytes())),
            _ => {
                drop(bytes.splice(at..at, original[random.below(original.len())..].iter().take(12).copied()))
            }
        }
    }
    bytes
}

/// Printing only appends, and the size of what it appends is bounded.
fn exercise(format: &Format, random: &mut Random) {
    let limit = [2, 256][random.below(2)];
    let raw: Vec<u8> = (0..random.below(300)).map(|_| random.below(limit) as u8).collect();
    let mut out = b"before".to_vec();
    format.print(&raw, &OneFunction, &mut out);
    for field in &format.fields {
        format.print_field(field, &raw, &OneFunction, &mut out);
        assert!(field.elements(&raw).count() <= raw.len());
    }
    assert!(out.starts_with(b"before") && out.len() < 1 << 20);
}

#[test]
fn damaged_formats_of_this_kernel() {
    let Some(tracefs) = support::tracefs() else { return };
    let tracepoints = support::built_in_tracepoints(&tracefs);
    let texts: Vec<String> =
        tracepoints.iter().map(|it| tracefs.format_text(&it.system, &it.name).unwrap()).collect();
    let (mut random, mut parsed) = (Random(2), 0);
    for _ in 0..cases() {
        let damaged = mutate(texts[random.below(texts.len())].as_bytes(), &mut random);
        if let Ok(format) = Format::parse("damaged", &String::from_utf8_lossy(&damaged)) {
            exercise(&format, &mut random);
            parsed += 1;
        }
    }
    assert!(parsed > cases() / 10, "only {parsed} cases reached the printer");
}

#[test]
fn damaged_tracing_data() {
    let fields = [("long a", 8, true), ("u8 b[28]", 28, false), ("__rel_loc long[] c", 4, false)];
    let print = r#""%*s %pISpc %*pbl %s %s", REC->a, REC->a, REC->b, REC->a, REC->b, __get_bitmask(c),
        __print_array(REC->b, REC->a / REC->b[REC->a], ({ int x = REC->b[1]; x << x; }))"#;
    let originals =
        [false, true].map(|big| foreign_data("0.6", big, 8, &format_text(&fields, print), "0x1 : \"a\"\n"));
    let (mut random, mut parsed) = (Random(3), 0);
    for case in 0..cases() {
        if let Ok(data) = TracingData::parse(&mutate(&originals[case % 2], &mut random)) {
            data.formats().iter().for_each(|format| exercise(format, &mut random));
            parsed += 1;
        }
    }
    assert!(parsed > cases() / 50, "only {parsed} cases reached the printer");
}
