//! Seeded damage to every kind of input. `DWELL_FUZZ_CASES` sets how many cases each test tries.

use std::{env, fs};

use dwell_symbols::unwind::{Arch, Code, Located, Registers, Unwinder};
use dwell_symbols::{Binary, GeneratedSymbols, KernelSymbols, Symbol, demangle};

use crate::support::{Dir, Random, have, jitdump};

/// Damaged copies of `original`. `in_place` keeps every offset, as a binary format needs to get far.
fn mutants(original: &[u8], in_place: bool) -> impl Iterator<Item = Vec<u8>> {
    let usual = if original.len() < 1000 { 2000 } else { 300 };
    let cases = env::var("DWELL_FUZZ_CASES").map_or(usual, |cases| cases.parse().expect("DWELL_FUZZ_CASES"));
    (0..cases).map(move |seed| {
        let (mut random, mut bytes) = (Random(seed), original.to_vec());
        for _ in 0..=random.below(3 + original.len() / 1000) {
            let (at, from) = (random.below(bytes.len()), random.below(original.len()));
            let (end, piece) =
                (bytes.len().min(at + 1 + random.below(8)), &original[from..original.len().min(from + 6)]);
            match random.below(if in_place { 3 } else { 6 }) {
                0 => bytes[at] = random.below(256) as u8,
                1 => bytes[at..end].fill([0, 0xff, b'f'][random.below(3)]),
                2 => bytes[at] = original[from],
                3 => bytes.truncate(at + 1),
                4 => drop(bytes.splice(at..end, piece.iter().copied())),
                _ => drop(bytes.splice(at..at, piece.iter().copied())),
            }
        }
        bytes
    })
}

/// Counts the addresses that have a symbol, each of which must cover its address.
fn named<'a>(addresses: &[u64], symbol_at: impl Fn(u64) -> Option<Symbol<'a>>) -> usize {
    let found = addresses.iter().filter_map(|&address| Some((address, symbol_at(address)?)));
    found
        .inspect(|(address, it)| assert!(it.start <= *address && address - it.start < it.size, "{it:?}"))
        .count()
}

const ADDRESSES: [u64; 5] = [0, 0x1008, 0x2000, 0x5008, u64::MAX];

#[test]
fn mutated_perf_maps() {
    let map = b"1000 100 one\r\n0x2000 0x10 two words\nffffffffffffff00 ffffffffffffffff last\n1000 10 again";
    let names = |map: Vec<u8>| {
        let symbols = GeneratedSymbols::from_perf_map(&map);
        named(&ADDRESSES, |address| symbols.symbol_at(address, None))
    };
    assert!(mutants(map, false).map(names).sum::<usize>() > 0);
}

#[test]
fn mutated_jitdumps() {
    let names = |dump: Vec<u8>| match GeneratedSymbols::from_jitdump(&dump) {
        Ok(symbols) => named(&ADDRESSES, |address| symbols.symbol_at(address, Some(25))),
        Err(error) => {
            assert!(error.offset <= dump.len().max(8));
            0
        }
    };
    assert!(mutants(&jitdump(u64::to_le_bytes), false).map(names).sum::<usize>() > 0);
}

#[test]
fn mutated_kernel_lists() {
    let list = b"1000 T _text\n1000 t alias\n2000 W weak\r\nfffffffffffffff0 t last\t[module]\n5000 d data\t[other]\n";
    let names = |kernel: KernelSymbols| {
        kernel.address_of_name(b"_text");
        named(&ADDRESSES, |address| kernel.symbol_at(address))
    };
    assert!(
        mutants(list, false)
            .filter_map(|list| KernelSymbols::from_kallsyms(list).ok())
            .map(names)
            .sum::<usize>()
            > 0
    );
}

#[test]
fn mutated_mangled_names() {
    for name in [
        "_ZZNSt9once_flag18_Prepare_executionC4IZSt9call_onceIRFvvEJEEvRS_OT_DpOT0_EUlvE_EERS6_ENUlvE_4_FUNEv",
        "_ZN1AcvT_IRA3_KM1BFivEEEDTquclsr1CIT_E1fspfp_ELi1EadL_ZN1D1gEvEE.cold.1",
        "_RNvMNtCs1234_5names6shapesINtB2_4GridhE6digestB4_",
    ] {
        let lengths = mutants(name.as_bytes(), false).map(|name| demangle(&name).len());
        assert!(lengths.max().unwrap() <= 65 << 10);
    }
}

struct Everywhere(Binary);

impl Code for Everywhere {
    fn locate(&self, ip: u64) -> Option<Located<'_>> {
        Some(Located { key: 0, binary: Some(&self.0), file_offset: ip })
    }
}

#[test]
fn mutated_binaries() {
    if !have(&["gcc"]) {
        return;
    }
    let dir = Dir::new();
    // A fixed build directory keeps the input, and so the cases, the same in each run.
    dir.run("gcc -O2 -g -fdebug-prefix-map=$PWD=. -Wl,-z,noseparate-code,-z,norelro program.c -o a");
    let addresses: Vec<_> = dir.open("a").symbols().map(|symbol| symbol.start + symbol.size / 2).collect();
    let stack: Vec<_> = addresses.iter().flat_map(|address| address.to_le_bytes()).collect();
    let mut names = 0;
    for image in mutants(&fs::read(dir.path("a")).unwrap(), true) {
        fs::remove_file(dir.path("a")).and_then(|()| fs::write(dir.path("a"), image)).unwrap();
        let Ok(code) = Binary::open(&dir.path("a")).map(Everywhere) else { continue };
        names += named(&addresses, |address| code.0.symbol_at(address));
        let mut unwinder = Unwinder::default();
        for &address in &addresses {
            code.0.source_at(address);
            let (registers, mut out) = (Registers::new(Arch::X86_64, address, 4096, Some(4112)), Vec::new());
            unwinder.unwind(&registers, &stack, &code, &addresses, 16, &mut out);
            assert!(out[0] == address && out.len() <= 16);
        }
    }
    assert!(names > 0);
}
