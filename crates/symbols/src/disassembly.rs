//! A function's instructions as text, by the built-in decoders or by an `objdump`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use iced_x86::{DecoderOptions, Formatter, GasFormatter, IntelFormatter, MemorySizeOptions, OpKind};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::{Binary, Machine, demangle};

/// No compiler makes a larger function.
const LARGEST: u64 = 16 << 20;
/// Where operands begin, as in objdump's text.
const OPERAND_COLUMN: usize = 7;

/// How x86 instructions are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// How to disassemble.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disassembler {
    /// The program to run, in place of the built-in decoders.
    pub objdump: Option<PathBuf>,
    /// For x86.
    pub syntax: Syntax,
    /// Whether the symbols that instructions refer to stay mangled.
    pub keeps_mangled: bool,
}

/// One instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disassembled {
    /// Where it was linked.
    pub address: u64,
    /// Its encoding.
    pub bytes: Vec<u8>,
    /// Its text, with the symbols that it refers to.
    pub text: Vec<u8>,
    /// Where it branches to, if it says so itself.
    pub target: Option<u64>,
}

/// Why there are no instructions to show.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum DisassemblyError {
    #[error("its file has no code there")]
    NoCode,
    #[error("it is larger than {} MB", LARGEST >> 20)]
    TooLarge,
    #[error("only x86 and arm64 are built in: name a disassembler with --objdump")]
    Machine,
    #[error("{}: {cause}", .program.display())]
    Objdump { program: PathBuf, cause: io::Error },
}

impl Disassembler {
    /// The instructions at `addresses`. Bytes that are no instruction show as `(bad)`.
    pub fn disassemble(
        &self,
        binary: &Binary,
        addresses: Range<u64>,
    ) -> Result<Vec<Disassembled>, DisassemblyError> {
        let (start, size) = (addresses.start, addresses.end.saturating_sub(addresses.start));
        if size > LARGEST {
            return Err(DisassemblyError::TooLarge);
        }
        let code = binary.file_offset_of(start).and_then(|offset| binary.bytes_at(offset, size as usize));
        let code = code.filter(|code| !code.is_empty()).ok_or(DisassemblyError::NoCode)?;
        let label = |address: u64| {
            let Some(symbol) = binary.symbol_at(address) else { return format!("{address:x}").into_bytes() };
            let name = if self.keeps_mangled { symbol.name.into() } else { demangle(symbol.name) };
            let offset =
                Some(address.wrapping_sub(symbol.start)).filter(|&it| it > 0).map(|it| format!("+{it:#x}"));
            [format!("{address:x} <").as_bytes(), &name, offset.unwrap_or_default().as_bytes(), b">"].concat()
        };
        match (&self.objdump, binary.machine()) {
            (Some(program), _) => self
                .run(program, binary, code, start)
                .map_err(|cause| DisassemblyError::Objdump { program: program.clone(), cause }),
            (None, Machine::X86_64) => Ok(x86(64, code, start, self.syntax, &label)),
            (None, Machine::X86) => Ok(x86(32, code, start, self.syntax, &label)),
            (None, Machine::Arm64) => Ok(arm64(code, start, &label)),
            (None, Machine::Arm | Machine::Other(_)) => Err(DisassemblyError::Machine),
        }
    }

    /// The file goes by way of standard input, since it may have no path that another process can open.
    fn run(&self, program: &Path, binary: &Binary, code: &[u8], start: u64) -> io::Result<Vec<Disassembled>> {
        let end = start + code.len() as u64;
        let output = Command::new(program)
            .args([
                "-d",
                "-z",
                "--no-show-raw-insn",
                &format!("--start-address={start:#x}"),
                &format!("--stop-address={end:#x}"),
            ])
            .args((!self.keeps_mangled).then_some("-C"))
            .args((self.syntax == Syntax::Intel).then_some("-Mintel"))
            .arg("/dev/stdin")
            .stdin(File::open(binary.path())?)
            .output()?;
        let mut lines = Vec::from_iter(output.stdout.split(|&byte| byte == b'\n').filter_map(parsed));
        lines.retain(|line| (start..end).contains(&line.address));
        // An object file has the same addresses in each section, of which the first is `.text`.
        lines.truncate(
            lines.chunk_by(|before, after| before.address < after.address).next().map_or(0, <[_]>::len),
        );
        if !output.status.success() || lines.is_empty() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(
                said.lines().next().unwrap_or("it printed no instructions").to_owned(),
            ));
        }
        let mut next = code.len();
        for line in lines.iter_mut().rev() {
            let offset = (line.address - start) as usize;
            line.bytes = code[offset..std::mem::replace(&mut next, offset)].to_vec();
        }
        Ok(lines)
    }
}

/// A line of objdump's, such as `  11e3:\tjmp    11b3 <tuned+0x35>`.
fn parsed(line: &[u8]) -> Option<Disassembled> {
    let hex = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let line = String::from_utf8_lossy(line);
    let (address, text) = line.strip_prefix(' ').unwrap_or(&line).trim_start().split_once(':')?;
    let text = text.strip_prefix(['\t', ' '])?.trim().replace('\t', " ");
    let before_symbol =
        text.split_once(" <").map(|(before, _)| before).filter(|before| !before.contains('#'));
    let target = before_symbol.and_then(|before| hex(before.rsplit(' ').next()?));
    Some(Disassembled { address: hex(address)?, bytes: Vec::new(), text: text.into_bytes(), target })
}

fn x86(
    bits: u32,
    code: &[u8],
    start: u64,
    syntax: Syntax,
    label: &dyn Fn(u64) -> Vec<u8>,
) -> Vec<Disassembled> {
    let mut formatter: Box<dyn Formatter> = match syntax {
        Syntax::Att => Box::new(GasFormatter::new()),
        Syntax::Intel => Box::new(IntelFormatter::new()),
    };
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_rip_relative_addresses(true);
    options.set_first_operand_char_index(OPERAND_COLUMN as u32);
    if syntax == Syntax::Intel {
        options.set_memory_size_options(MemorySizeOptions::Always);
    }
    let described = |decoded: iced_x86::Instruction| {
        let is_branch = matches!(decoded.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        let (target, mut text) = (is_branch.then(|| decoded.near_branch_target()), String::new());
        let symbol = if let Some(target) = target {
            formatter.format_mnemonic(&decoded, &mut text);
            text = format!("{text:0$} ", OPERAND_COLUMN - 1);
            label(target)
        } else {
            formatter.format(&decoded, &mut text);
            let referred = decoded.is_ip_rel_memory_operand().then(|| label(decoded.ip_rel_memory_address()));
            referred.map_or(Vec::new(), |label| [b"        # ", &label[..]].concat())
        };
        let bytes = code[decoded.ip().wrapping_sub(start) as usize..][..decoded.len()].to_vec();
        Disassembled { address: decoded.ip(), bytes, text: [text.into_bytes(), symbol].concat(), target }
    };
    iced_x86::Decoder::with_ip(bits, code, start, DecoderOptions::NONE).into_iter().map(described).collect()
}

fn arm64(code: &[u8], start: u64, label: &dyn Fn(u64) -> Vec<u8>) -> Vec<Disassembled> {
    const PAGE: u64 = 1 << 12;
    let described = |(index, bytes): (usize, &[u8])| {
        let address = start.wrapping_add(4 * index as u64);
        let plain = |text: Vec<u8>| Disassembled { address, bytes: bytes.to_vec(), text, target: None };
        let Ok(decoded) = InstDecoder::default().decode(&mut U8Reader::new(bytes)) else {
            return plain(b"(bad)".into());
        };
        let text = decoded.to_string();
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
        let text = format!("{mnemonic:0$} {operands}", OPERAND_COLUMN - 1);
        let relative = decoded
            .operands
            .iter()
            .find_map(|it| if let Operand::PCOffset(offset) = it { Some(*offset) } else { None });
        // The decoder writes such an operand last, as in `$+0x10`.
        let Some((offset, (before, _))) = relative.zip(text.split_once('$')) else {
            return plain(text.trim_end().into());
        };
        let referred = if decoded.opcode == Opcode::ADRP { address & !(PAGE - 1) } else { address }
            .wrapping_add_signed(offset);
        let is_branch = !mnemonic.starts_with("adr") && !mnemonic.starts_with("ldr") && mnemonic != "prfm";
        Disassembled {
            target: is_branch.then_some(referred),
            ..plain([before.as_bytes(), &label(referred)].concat())
        }
    };
    code.chunks(4).enumerate().map(described).collect()
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn label(address: u64) -> Vec<u8> {
        format!("{address:x}").into()
    }

    #[test]
    fn objdumps_lines_are_told_from_its_headings() {
        let line = parsed(b"    11a8:\tjmp    11b3 <a::b+0x35>").unwrap();
        assert_eq!(
            (line.address, &line.text[..], line.target),
            (0x11a8, &b"jmp    11b3 <a::b+0x35>"[..], Some(0x11b3))
        );
        assert_eq!(parsed(b"    11b3:\tmov    0x2e76(%rip),%rax        # 4030 <sink>").unwrap().target, None);
        for heading in [
            "/dev/stdin:     file format elf64-x86-64",
            "000000000000117e <a::b>:",
            "Disassembly of section .text:",
        ] {
            assert_eq!(parsed(heading.as_bytes()), None);
        }
    }

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_bytes_are_covered_once(code: Vec<u8>, start: u64) {
            for lines in [x86(64, &code, start, Syntax::Att, &label), x86(64, &code, start, Syntax::Intel, &label), arm64(&code, start, &label)] {
                assert_eq!(Vec::from_iter(lines.into_iter().flat_map(|line| line.bytes)), code);
            }
        }
    }
}
