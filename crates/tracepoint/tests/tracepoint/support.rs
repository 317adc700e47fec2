//! What the tests need from the machine, and formats and tracing data made to order.

use std::env;
use std::io::Write;
use std::path::PathBuf;

use dwell_tracepoint::{Format, KernelNames, Tracefs, Tracepoint};

fn skip<T>(reason: &str) -> Option<T> {
    assert!(env::var("CI").as_deref() != Ok("true"), "CI must not skip this test: {reason}");
    // Written past the harness, which hides what passing tests print.
    let line = format!("skipped {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

pub fn tracefs() -> Option<Tracefs> {
    Tracefs::find().map_or_else(|error| skip(&error.to_string()), Some)
}

pub fn reference_perf() -> Option<PathBuf> {
    env::var_os("REFERENCE_PERF").map(PathBuf::from).or_else(|| skip("REFERENCE_PERF is not set"))
}

/// All but probes, which other processes add and remove.
pub fn built_in_tracepoints(tracefs: &Tracefs) -> Vec<Tracepoint> {
    let is_probe = |system: &String| system.contains("probe") || system.starts_with("sdt_");
    let systems = tracefs.systems().unwrap().into_iter().filter(|system| !is_probe(system));
    systems.flat_map(|system| tracefs.glob(&system, "*").unwrap()).collect()
}

/// A seeded xorshift generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 11) as usize % limit
    }
}

/// A kernel with one function, `work`, at 0x1000..0x1100.
pub struct OneFunction;

impl KernelNames for OneFunction {
    fn write_name(&self, address: u64, out: &mut Vec<u8>) -> Option<u64> {
        let offset = address.checked_sub(0x1000).filter(|offset| *offset < 0x100)?;
        out.extend_from_slice(b"work");
        Some(offset)
    }
}

pub fn printed(format: &Format, raw: &[u8]) -> String {
    let mut out = Vec::new();
    format.print(raw, &OneFunction, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// A format file whose fields, each a declaration, a size and a sign, lie end to end.
pub fn format_text(fields: &[(&str, usize, bool)], print: &str) -> String {
    let mut text = String::from("name: sample\nID: 9\nformat:\n");
    let mut offset = 0;
    for &(declaration, size, signed) in fields {
        text += &format!(
            "\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{};\n",
            u8::from(signed)
        );
        offset += size;
    }
    text + "\nprint fmt: " + print + "\n"
}

/// Tracing data with one format, of the system `demo`, as another machine would write it.
pub fn foreign_data(version: &str, big_endian: bool, long_size: u8, format: &str, strings: &str) -> Vec<u8> {
    let number = |size: usize, value: usize| {
        let mut bytes = (value as u64).to_le_bytes()[..size].to_vec();
        if big_endian {
            bytes.reverse();
        }
        bytes
    };
    let sized = |size: usize, text: &str| [number(size, text.len()), text.into()].concat();
    let page_header = format!("\tfield: local_t commit;\toffset:8;\tsize:{long_size};\tsigned:1;\n");
    [
        format!("\x17\x08\x44tracing{version}\0").into(),
        vec![big_endian.into(), long_size],
        number(4, 4096),
        [b"header_page\0".to_vec(), sized(8, &page_header), b"header_event\0".to_vec(), sized(8, "")]
            .concat(),
        [number(4, 0), number(4, 1), b"demo\0".to_vec(), number(4, 1), sized(8, format)].concat(),
        [sized(4, ""), sized(4, strings)].concat(),
        if version == "0.6" { sized(8, "1 init\n") } else { Vec::new() },
    ]
    .concat()
}
