//! Print formats with known answers.

use dwell_tracepoint::{FieldValue, Format, TableKind};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{OneFunction, format_text, printed};

const FIELDS: &[(&str, usize, bool)] = &[
    ("int error", 4, true),
    ("short small", 2, true),
    ("unsigned short state", 2, false),
    ("unsigned long ip", 8, false),
    ("char comm[8]", 8, false),
    ("u8 bytes[16]", 16, false),
    ("__data_loc char[] path", 4, false),
    ("__rel_loc u16[] ports", 4, false),
];

fn sample(print: &str) -> (Format, Vec<u8>) {
    let raw = [
        &(-2i32).to_le_bytes()[..],
        &(-3i16).to_le_bytes(),
        &0x15u16.to_le_bytes(),
        &0x1010u64.to_le_bytes(),
        b"a b\0junk",
        &[0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x0b],
        &(5u32 << 16 | 48).to_le_bytes(),
        &(4u32 << 16 | 5).to_le_bytes(),
        b"/etc\0",
        &[80, 0, 0xbb, 1],
    ];
    (Format::parse("demo", &format_text(FIELDS, print)).unwrap(), raw.concat())
}

#[track_caller]
fn check(print: &str, expected: &str) {
    let (format, raw) = sample(print);
    assert_eq!(format.print_problem(), None);
    assert_eq!(printed(&format, &raw), expected);
}

#[test]
fn integers_follow_c() {
    check(
        r#""%d %u %lx %hhd", REC->small, REC->small, (long)REC->error, 255"#,
        "-3 4294967293 fffffffffffffffe -1",
    );
    check(r#""%d %d %d", REC->error < 0, REC->error < 0U, REC->error >> 1"#, "1 0 -1");
    check(r#""%d %d %d", 10 - 3 - 2, 2 + 3 * 4 << 1, 7 / REC->error"#, "5 28 -3");
    check(r#""%d %d", (u8)REC->error, (bool)REC->state + (own_t)(REC)->state"#, "254 22");
    check(r#""%zu %zu %zu", sizeof(u64), sizeof(REC->comm), sizeof(REC->small)"#, "8 8 2");
    check(r#""%x %d", __builtin_bswap16(REC->state), REC->error ? REC->small ? 1 : 2 : 3"#, "1500 1");
    check(r#""%d", ({ int x = (REC->state); int y = (9); ((x) < (y) ? (x) : (y)); })"#, "9");
    check(r#""%d", REC->state == 0 && 1 / (REC->state - 0x15)"#, "0");
}

#[test]
fn flags_widths_and_precisions() {
    check(r#""[%5d][%-5d][%05d][%+d][%.3d]", -4, -4, -4, 4, 4"#, "[   -4][-4   ][-0004][+4][004]");
    check(r#""%#x %#x %#06X %#o %o 100%%", 0, 26, 26, 8, 0"#, "0 0x1a 0X001A 010 0 100%");
    check(
        r#""[%*d][%*d][%.*s][%-5s]%c", 3, 1, -3, 1, 2, __get_str(path), REC->comm, '\x21'"#,
        "[  1][1  ][/e][a b  ]!",
    );
    check(r#""a\t" "\"b\"%s", __get_str(path)[0] == '/' ? "!" : NULL"#, "a\t\"b\"!");
}

#[test]
fn tables_name_values() {
    check(
        r#""%s", __print_flags(REC->state, "|", { 1, "A" }, { 2, "B" }, { 1 << 2, "C" }, { })"#,
        "A|C|0x10",
    );
    check(r#""<%s>", __print_flags(REC->state & 2, "|", { 0, "NONE" }, { 2, "B" })"#, "<>");
    check(
        r#""%s", __print_symbolic(REC->error, { -1, "EPERM" }, { -2, "ENOENT" }, { 0, ((void *)0) })"#,
        "ENOENT",
    );
    check(r#""%s", __print_symbolic(REC->state, { KERNEL_ONLY, "X" })"#, "0x15");

    let (format, _) = sample(r#""%s", REC->error ? __print_flags(REC->state & 7, ",", { 4, "C" }) : "R""#);
    let table = format.value_table("state").unwrap();
    assert_eq!(table.kind, TableKind::Flags { delimiter: ",".into() });
    assert_eq!(table.entries, [(4, "C".into())]);
    assert!(format.value_table("error").is_none());
}

#[test]
fn arrays_and_pointers() {
    check(
        r#""%s/%s", __print_hex(REC->bytes, 3), __print_hex_str(__get_rel_dynamic_array(ports), 99)"#,
        "20 01 0d/5000bb01",
    );
    check(r#""%s/%s", __print_array(REC->bytes, 2, 1), __print_dynamic_array(ports, 2)"#, "32 1/80 443");
    check(r#""%s %s", __get_rel_bitmask(ports), __get_rel_cpumask(ports)"#, "01bb0050 4,6,16-17,19-21,23-24");
    check(r#""%*pbl %*pb %*phC", 9, REC->bytes, 12, REC->bytes, 2, REC->bytes"#, "5,8 120 20:01");
    check(
        r#""%pS %ps %pS %p %p", REC->ip, (void *)REC->ip, 1, REC->ip, 0"#,
        "work+0x10 work 0x1 0x1010 (nil)",
    );
    check(
        r#""%pI4 %pi4 %pI4", REC->bytes, REC->bytes, &REC->error"#,
        "32.1.13.184 032.001.013.184 254.255.255.255",
    );
    check(r#""%pI6c %pM", REC->bytes, REC->bytes"#, "2001:db8::b 20:01:0d:b8:00:00");
    check(r#""%pI6", REC->bytes"#, "2001:0db8:0000:0000:0000:0000:0000:000b");
    check(r#""%pUL", REC->bytes"#, "B80D0120-0000-0000-0000-00000000000B");
}

#[test]
fn ent_holds_the_common_fields() {
    let text = format_text(&[("int common_pid", 4, true)], r#""pid %d", REC->ent.pid"#);
    assert_eq!(printed(&Format::parse("demo", &text).unwrap(), &7i32.to_ne_bytes()), "pid 7");
}

#[test]
fn fields_have_typed_values() {
    let (format, raw) = sample(r#""""#);
    let field = |name: &str| format.field(name).unwrap();
    assert_eq!(field("small").value(&raw), Some(FieldValue::Signed(-3)));
    assert_eq!(field("ip").value(&raw), Some(FieldValue::Unsigned(0x1010)));
    assert_eq!(field("comm").value(&raw), Some(FieldValue::Text(b"a b")));
    assert_eq!(field("path").string(&raw), Some(&b"/etc"[..]));
    assert_eq!(field("ports").elements(&raw).collect::<Vec<_>>(), [80, 443]);
    assert_eq!(field("ports").value(&raw[..raw.len() - 1]), None);
}

#[test]
fn one_field_shows_as_the_format_shows_it() {
    let (format, raw) = sample(
        r#""comm=%s old_state=1 state=%s%s at 0x%08lx", REC->comm, __print_flags(REC->state & 1, "", { 1, "S" }), "+", REC->ip"#,
    );
    let shown = ["comm", "state", "ip", "error"].map(|name| {
        let mut out = Vec::new();
        format.print_field(format.field(name).unwrap(), &raw, &OneFunction, &mut out);
        String::from_utf8(out).unwrap()
    });
    assert_eq!(shown, ["a b", "S+", "0x00001010", "-2"]);
}

#[test]
fn what_cannot_be_evaluated_prints_its_fields() {
    let deep = format!(r#""%d", {}1{}"#, "(".repeat(100_000), ")".repeat(100_000));
    let long = format!(r#""%d", REC->state{}"#, " + 1".repeat(100_000));
    let doubling = format!(r#""%d", ({{ int a = REC->state; {} a; }})"#, "int a = a + a;".repeat(100));
    for (print, problem) in [
        (r#""%lu", jiffies - REC->ip"#, "jiffies"),
        (r#""%s", decode(REC->ip)"#, "decode()"),
        (r#""%d %d", REC->ip"#, "expected `,`"),
        (r#""%99999999d", 1"#, "width"),
        (&deep, "nested"),
        (&long, "operations"),
        (&doubling, "operations"),
    ] {
        let (format, raw) = sample(print);
        assert!(format.print_problem().unwrap().contains(problem), "{:?}", format.print_problem());
        assert!(
            printed(&format, &raw)
                .starts_with("error=-2 small=-3 state=21 ip=0x1010 comm=a b bytes=ARRAY[20, 01, ")
        );
    }
    let (format, raw) = sample(r#""error %d at %lx", REC->error, REC->ip"#);
    assert_eq!(printed(&format, &raw[..7]), "error=-2 small=-3 state=? ip=? comm=? bytes=? path=? ports=?");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn conversions_agree_with_rust(bits: u64, shift in 0..64u32, width in 1..30usize) {
        let value = bits >> shift;
        let print = format!(r#""%llx %{width}llu %0{width}d %-{width}llo|", REC->a, REC->a, REC->a, REC->a"#);
        let format = Format::parse("demo", &format_text(&[("u64 a", 8, false)], &print)).unwrap();
        let expected = format!("{value:x} {value:width$} {:0width$} {value:<width$o}|", value as i32);
        prop_assert_eq!(printed(&format, &value.to_ne_bytes()), expected);
    }
}
