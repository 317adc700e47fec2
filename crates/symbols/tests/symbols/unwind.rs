//! Unwinds at every instruction of programs that step themselves, so nothing depends on timing.
#![cfg(target_arch = "x86_64")]

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;

use dwell_symbols::Binary;
use dwell_symbols::unwind::{Arch, Code, End, Located, Registers, Unwinder};

use crate::support::{Dir, have, have_multilib, hex, shown};

const ALL_REGISTERS: u64 = (1 << 24) - 1;
const IP_AND_SP: u64 = 0b11 << 7;

struct Sample {
    registers: Vec<u64>,
    chain: Vec<u64>,
    stack: Vec<u8>,
}

struct Process {
    arch: Arch,
    maps: Vec<(Range<u64>, u64, Option<Binary>)>,
    samples: Vec<Sample>,
}

impl Code for Process {
    fn locate(&self, ip: u64) -> Option<Located<'_>> {
        let key = self.maps.iter().position(|map| map.0.contains(&ip))?;
        let (range, offset, binary) = &self.maps[key];
        Some(Located { key: key as u32, binary: binary.as_ref(), file_offset: ip - range.start + offset })
    }
}

impl Process {
    fn run(flags: &str, mode: &str) -> Self {
        let dir = Dir::new();
        dir.run(&format!("gcc -O2 {flags} stepped.c -o stepped; ./stepped {mode}"));
        let map = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let (start, end) = fields[0].split_once('-').unwrap();
            let path = fields.get(5).map(|name| dir.path(name.trim_matches(['[', ']'])));
            (hex(start)..hex(end), hex(fields[2]), path.and_then(|path| Binary::open(&path).ok()))
        };
        let sample = |bytes: &[u8]| {
            let (head, stack) = bytes.split_at(41 * 8);
            let words: Vec<_> = head.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
            let chain = words[24..40].iter().copied().take_while(|&address| address != 0).collect();
            Sample { registers: words[..24].to_vec(), chain, stack: stack[..words[40] as usize].to_vec() }
        };
        let samples: Vec<_> =
            fs::read(dir.path("samples")).unwrap().chunks(41 * 8 + 16384).map(sample).collect();
        assert!(samples.len() > 3);
        Self {
            arch: if flags.contains("-m32") { Arch::X86 } else { Arch::X86_64 },
            maps: dir.run("grep ' r-x' maps").lines().map(map).collect(),
            samples,
        }
    }

    fn unwind(&self, unwinder: &mut Unwinder, sample: &Sample, mask: u64, chain: &[u64]) -> (Vec<u64>, End) {
        let values = (0..24).filter(|bit| mask >> bit & 1 == 1).map(|bit| sample.registers[bit]);
        let mut out = Vec::new();
        let registers = Registers::from_perf(self.arch, mask, values);
        let end = unwinder.unwind(&registers, &sample.stack, self, chain, 127, &mut out);
        (out, end)
    }

    fn names(&self, chain: &[u64]) -> Vec<String> {
        let name = |(depth, &ip): (usize, &u64)| {
            let located = self.locate(ip - u64::from(depth > 0)).unwrap();
            let binary = located.binary.unwrap();
            shown(binary.symbol_at(binary.address_of(located.file_offset).unwrap()))
        };
        chain.iter().enumerate().map(name).collect()
    }

    /// The true callers at each step, innermost first, from watching calls happen and return.
    fn calls_under_way(&self) -> Vec<Vec<u64>> {
        let word = if self.arch == Arch::X86 { 4 } else { 8 };
        let (mut open, mut all) = (Vec::<(u64, u64)>::new(), vec![Vec::new()]);
        for pair in self.samples.windows(2) {
            let (before, after) = (&pair[0].registers, &pair[1].registers);
            let top = pair[1].stack[..word].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            open.retain(|&(slot, _)| slot >= after[7]);
            if after[7] + word as u64 == before[7]
                && (2..=7).contains(&top.wrapping_sub(before[8]))
                && after[8] != top
            {
                open.push((after[7], top));
            }
            all.push(open.iter().rev().map(|call| call.1).collect());
        }
        all
    }

    /// Checks the chain at each step for which `wanted` holds, and returns the functions stepped through.
    fn check_every_step(&self, wanted: impl Fn(&[String]) -> bool) -> BTreeSet<String> {
        let mut unwinder = Unwinder::default();
        let (first, _) = self.unwind(&mut unwinder, &self.samples[0], ALL_REGISTERS, &[]);
        let names = self.names(&first);
        assert_eq!(names[..3], ["calls", "outer", "main"]);
        assert_eq!(names.last().unwrap(), "_start");
        let mut seen = BTreeSet::new();
        for (sample, callers) in self.samples.iter().zip(self.calls_under_way()) {
            let expected = [&sample.registers[8..9], &callers, &first[1..]].concat();
            let names = self.names(&expected);
            if wanted(&names) {
                let found = self.unwind(&mut unwinder, sample, ALL_REGISTERS, &[]);
                assert_eq!(
                    found,
                    (expected, End::Complete),
                    "in {names:?} at {:x?}",
                    self.locate(sample.registers[8])
                );
                seen.insert(names[0].clone());
            }
        }
        seen
    }
}

#[test]
fn every_instruction_unwinds_through_stubs_lazy_binding_and_the_vdso() {
    if !have(&["gcc", "ld.lld", "mold"]) {
        return;
    }
    for flags in ["-fuse-ld=bfd", "-fuse-ld=lld", "-fuse-ld=mold -no-pie", "-fcf-protection -Wl,-z,ibtplt"] {
        let seen = Process::run(&format!("{flags} -Wl,-z,lazy"), "calls").check_every_step(|_| true);
        for name in ["leaf", "variable_frame", "strlen@plt", ".plt", "__vdso_clock_getres"] {
            assert!(seen.contains(name), "{flags}: no {name} in {seen:?}");
        }
    }
}

#[test]
fn frame_tables_of_every_kind_are_read() {
    if !have(&["gcc"]) {
        return;
    }
    for flags in ["-Wl,--no-eh-frame-hdr", "-g -gz -fno-asynchronous-unwind-tables"] {
        assert!(Process::run(flags, "calls").check_every_step(|_| true).contains("saves_registers"));
    }
}

#[test]
fn a_32_bit_program_unwinds_through_its_stubs() {
    if !have(&["ld.lld"]) || !have_multilib() {
        return;
    }
    for flags in ["-m32", "-m32 -fuse-ld=lld"] {
        // The 32-bit C library's hand-written assembly is not exact at every instruction.
        let in_program = |names: &[String]| {
            names[0].ends_with("plt") || !names[1..].iter().any(|name| name == "through_libraries")
        };
        let seen = Process::run(flags, "calls").check_every_step(in_program);
        assert!(
            seen.contains("strlen@plt") && seen.iter().any(|name| name.contains("get_pc_thunk")),
            "{seen:?}"
        );
    }
}

#[test]
fn code_without_tables_is_unwound_by_its_frame_pointers() {
    if !have(&["gcc"]) {
        return;
    }
    let process = Process::run("-O0 -fno-asynchronous-unwind-tables", "calls");
    assert!(process.check_every_step(|_| true).contains("saves_registers"));
}

#[test]
fn a_signal_handler_unwinds_to_main() {
    if !have_multilib() {
        return;
    }
    for flags in ["", "-m32"] {
        let process = Process::run(flags, "signal");
        let mut leaves = BTreeSet::new();
        for sample in &process.samples {
            let (chain, end) = process.unwind(&mut Unwinder::default(), sample, ALL_REGISTERS, &[]);
            let names = process.names(&chain);
            assert!(
                names.windows(3).any(|run| run == ["interrupted", "outer", "main"]),
                "{flags}: {names:?}"
            );
            assert_eq!(end, End::Complete);
            leaves.insert(names[0].clone());

            // The sampled place, the handler's return code and the interrupted place follow no call.
            let (sites, _) = process.unwind(&mut Unwinder::of_call_sites(), sample, ALL_REGISTERS, &[]);
            let trampoline = names.iter().position(|name| name == "handler").map_or(0, |depth| depth + 1);
            let follows_call = |depth| ![0, trampoline, trampoline + 1].contains(&depth);
            let expected = chain.iter().enumerate().map(|(depth, ip)| ip - u64::from(follows_call(depth)));
            assert_eq!(sites, Vec::from_iter(expected), "{flags}: {names:?}");
        }
        // The third is the code that returns from the handler.
        assert!(leaves.contains("leaf") && leaves.contains("handler") && leaves.len() >= 3, "{leaves:?}");
    }
}

#[test]
fn a_frame_larger_than_the_copy_is_continued_or_known_to_be_cut() {
    if !have(&["gcc"]) {
        return;
    }
    let unwound = |flags, mode, mask, with_chain: bool| {
        let process = Process::run(flags, mode);
        let sample = process.samples.last().unwrap();
        let chain = if with_chain { &sample.chain[..] } else { &[] };
        let (chain, end) = process.unwind(&mut Unwinder::default(), sample, mask, chain);
        (process.names(&chain[..chain.len().min(4)]).join(" "), end)
    };
    let whole = ("inner big_frame outer main".to_owned(), End::FramePointers);
    let cut = ("inner big_frame".to_owned(), End::StackEnded);
    let pointers = "-fno-omit-frame-pointer";
    assert_eq!(unwound(pointers, "big", ALL_REGISTERS, true), whole);
    assert_eq!(unwound(pointers, "big", ALL_REGISTERS, false), cut);
    assert_eq!(unwound("-fomit-frame-pointer", "big", ALL_REGISTERS, false), cut);
    assert_eq!(unwound("-O0", "big", IP_AND_SP, true), whole);
    assert_eq!(unwound("-O0", "big", IP_AND_SP, false), ("inner".to_owned(), End::RegisterUnknown));
    let (names, end) = unwound(pointers, "gap", ALL_REGISTERS, true);
    assert!(names.starts_with("inner big_frame_without_pointer main") && end == End::Gap, "{names} {end:?}");
}

#[test]
fn any_length_of_copy_gives_the_same_chain_given_frame_pointers() {
    if !have(&["gcc"]) {
        return;
    }
    let process = Process::run("-O0", "calls");
    let mut unwinder = Unwinder::default();
    let in_body =
        process.samples.iter().filter(|sample| process.names(&sample.chain[..1]) == ["leaf"]).nth(3);
    let sample = in_body.unwrap();
    let (whole, _) = process.unwind(&mut unwinder, sample, ALL_REGISTERS, &[]);
    let through_main = process.names(&whole).iter().position(|name| name == "main").unwrap() + 1;
    for len in (0..600).step_by(4) {
        let stack = sample.stack[..len].to_vec();
        let short = Sample { registers: sample.registers.clone(), chain: Vec::new(), stack };
        let (chain, _) = process.unwind(&mut unwinder, &short, ALL_REGISTERS, &sample.chain);
        assert_eq!(chain.get(..through_main), Some(&whole[..through_main]), "{len} bytes");
    }

    let registers = Registers::from_perf(Arch::X86_64, ALL_REGISTERS, sample.registers.iter().copied());
    let mut out = vec![7];
    assert_eq!(unwinder.unwind(&registers, &sample.stack, &process, &[], 2, &mut out), End::Limit);
    assert_eq!(out, [7, whole[0], whole[1]]);
}
