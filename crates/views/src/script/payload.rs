//! A sample's raw data: a tracepoint's fields, or the bytes that a BPF program wrote.

use dwell_replay::Tables;
use dwell_tracepoint::{Format, KernelNames, NoNames};

use super::put::{Put, is_printable};

const ROW: usize = 8;

/// Prints the payloads of one tracepoint.
pub(super) struct Trace {
    format: Format,
    /// The control characters of the print format itself. Any other comes from a traced string.
    own_controls: Vec<u8>,
}

impl Trace {
    pub fn new(format: &Format) -> Self {
        let mut blank = Vec::new();
        format.print(&[0; 1 << 12], &NoNames, &mut blank);
        let own_controls = b"\n\t".iter().copied().filter(|control| blank.contains(control)).collect();
        Self { format: format.clone(), own_controls }
    }

    pub fn write(&self, raw: &[u8], tables: &Tables, out: &mut Vec<u8>) {
        let start = out.len();
        self.format.print(raw, &Kernel(tables), out);
        if !is_printable(&out[start..]) {
            let text = out.split_off(start);
            out.name_keeping(&self.own_controls, &text);
        }
    }
}

struct Kernel<'a>(&'a Tables);

impl KernelNames for Kernel<'_> {
    fn write_name(&self, address: u64, out: &mut Vec<u8>) -> Option<u64> {
        let (symbol, address) = self.0.machine().dsos().kernel_symbol_at(address)?;
        out.text(symbol.name);
        Some(address.wrapping_sub(symbol.start))
    }
}

/// Appends `raw` in hexadecimal, and again as a string if it is one.
pub(super) fn bpf_output(raw: &[u8], out: &mut Vec<u8>) {
    let is_printable = |byte: &u8| is_printable(&[*byte]);
    out.text("\n");
    for (index, row) in raw.chunks(ROW).enumerate() {
        let [high, low] = ((index * ROW) as u16).to_be_bytes();
        out.right(17, if index == 0 { "BPF output:" } else { "" })
            .text(" ")
            .hex_byte(high)
            .hex_byte(low)
            .text(":");
        for &byte in row {
            out.text(" ").hex_byte(byte);
        }
        out.spaces(3 * (ROW - row.len()) + 2);
        out.extend(row.iter().map(|byte| if is_printable(byte) { *byte } else { b'.' }));
        out.spaces(ROW - row.len()).text("\n");
    }
    let (string, rest) = raw.split_at(raw.iter().take_while(|byte| is_printable(byte)).count());
    if !rest.is_empty() && rest.iter().all(|&byte| byte == 0) {
        out.right(17, "BPF string:").text(" \"").text(string).text("\"\n");
    }
}
