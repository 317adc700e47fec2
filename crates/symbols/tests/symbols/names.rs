//! Names, against binutils, the C++ runtime and perf.

use std::fs;
use std::path::Path;

use dwell_symbols::{Binary, Finder, KernelSymbols, Missing, Search, demangle, kernel_text_range};

use crate::support::{Dir, Random, available, have, have_multilib, hex, reference_perf, shown};

const LINKERS: [&str; 3] = ["bfd", "lld", "mold"];

#[test]
fn every_linker_gives_the_names_that_nm_does() {
    if !have(&["gcc", "ld.lld", "mold"]) {
        return;
    }
    let dir = Dir::new();
    for (linker, pie) in LINKERS.into_iter().flat_map(|linker| [(linker, "-pie"), (linker, "-no-pie")]) {
        dir.run(&format!(
            "gcc -O2 program.c -o a -fuse-ld={linker} {pie} -Wl,--section-start=far_text=0x900000"
        ));
        let (binary, functions) = (dir.open("a"), dir.functions("a"));
        let mut shifts = Vec::new();
        for name in ["main", "work", "private_helper", "far_away", "preferred"] {
            let (start, size) = functions[name];
            let listing =
                dir.run(&format!("objdump -F -d --start-address={start} --stop-address={} a", start + 1));
            let offset = hex(listing.split_once("File Offset: 0x").unwrap().1.split_once(')').unwrap().0);
            for within in [0, size - 1] {
                let symbol = binary.symbol_at(binary.address_of(offset + within).unwrap()).unwrap();
                assert_eq!(
                    (symbol.name, symbol.start, symbol.size),
                    (name.as_bytes(), start, size),
                    "{linker} {pie}"
                );
            }
            shifts.push(start - offset);
        }
        assert_ne!(
            shifts[0], shifts[3],
            "{linker} {pie}: the two code segments should have different offsets"
        );
    }
}

/// Follows the calls in `main`, whose order the source gives.
fn names_called_by_main(dir: &Dir, flags: &str) -> Vec<String> {
    dir.run(&format!("gcc -O0 program.c -o a {flags}"));
    let binary = dir.open("a");
    let targets =
        dir.run("objdump --disassemble=main --no-show-raw-insn a | awk '$2 == \"call\" { print $3 }'");
    let name = |target| {
        let symbol = binary.symbol_at(hex(target));
        assert_eq!(symbol.map(|symbol| symbol.start), Some(hex(target)), "{flags}: {}", shown(symbol));
        shown(symbol)
    };
    targets.lines().map(name).filter(|name| !name.contains("get_pc_thunk")).collect()
}

#[test]
#[cfg(target_arch = "x86_64")]
fn stubs_are_named_after_what_they_call() {
    if !have(&["ld.lld", "mold"]) || !have_multilib() {
        return;
    }
    let dir = Dir::new();
    let expected = "strlen@plt work private_helper far_away preferred indirect@plt getenv@plt puts@plt";
    for linker in LINKERS {
        for flags in
            ["", "-no-pie", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt", "-m32", "-m32 -fno-pie -no-pie"]
        {
            let flags = format!("-fuse-ld={linker} {flags}");
            assert_eq!(names_called_by_main(&dir, &flags).join(" "), expected, "{flags}");
        }
    }
}

#[test]
fn cpp_names_are_spelled_as_the_gnu_runtime_spells_them() {
    if !have(&["g++"]) {
        return;
    }
    let dir = Dir::new();
    let mangled = dir.run(
        "g++ -std=c++17 -c names.cc; g++ gnu_demangle.cc -o gnu
         nm -j --defined-only names.o $(g++ -print-file-name=libstdc++.a) | grep ^_Z | sort -u | tee mangled",
    );
    let (full, mut compared) = (dir.run("./gnu < mangled"), 0);
    for (name, full) in mangled.lines().zip(full.lines()) {
        // The runtime leaves some names mangled.
        if full != name {
            assert_eq!(String::from_utf8_lossy(&demangle(name.as_bytes())), full, "{name}");
            compared += 1;
        }
    }
    assert!(compared > 5000, "{compared}");
}

#[test]
fn suffixes_survive_and_other_names_are_left_alone() {
    let text = |name: &str| String::from_utf8_lossy(&demangle(name.as_bytes())).into_owned();
    assert_eq!(text("_ZNSt6localeC1Ev@plt"), "std::locale::locale()@plt");
    assert_eq!(text("_Z1fi.constprop.0.cold"), "f(int) [clone .constprop.0] [clone .cold]");
    assert_eq!(text("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123"), "core::fmt::write");
    let too_deep = format!("_Z1f{}i", "P".repeat(100_000));
    // Each parameter is a pair of the one before.
    let pairs: String =
        "123456789ABCDEFGHIJKLMNOPQRSTUV".chars().map(|n| format!("S0_IS{n}_S{n}_E")).collect();
    for name in [
        "main",
        "_Z",
        "_Rain",
        "_ZN3foo",
        "clock_gettime@@GLIBC_2.17",
        &too_deep,
        &format!("_Z1f1a1pIiE{pairs}"),
    ] {
        assert!(text(name) == name, "{name:.40}");
    }
}

#[test]
fn no_rust_name_is_left_mangled_even_when_inlined() {
    if !have(&["rustc"]) {
        return;
    }
    let dir = Dir::new();
    let schemes = [
        ("-Zunstable-options -Csymbol-mangling-version=legacy", "_ZN"),
        ("-Csymbol-mangling-version=v0", "_R"),
    ];
    for (flags, prefix) in schemes {
        dir.run(&format!("RUSTC_BOOTSTRAP=1 rustc -O -g {flags} names.rs -o a"));
        let binary = dir.open("a");
        for name in binary.symbols().map(|symbol| shown(Some(symbol))) {
            assert!(
                !["_ZN", "_R"].iter().any(|prefix| name.starts_with(prefix)) && !name.contains("$LT$"),
                "{name}"
            );
        }
        let digest = binary.symbols().find(|&symbol| shown(Some(symbol)).ends_with(">::digest")).unwrap();
        assert!(digest.name.starts_with(prefix.as_bytes()));
        let frames = (digest.start..digest.start + digest.size).flat_map(|address| binary.source_at(address));
        let inlined: Vec<_> =
            frames.map(|frame| demangle(frame.function.unwrap().as_bytes()).into_owned()).collect();
        assert!(inlined.iter().any(|name| name == b"names::shapes::inlined_step"));
        assert!(inlined.iter().all(|name| !name.starts_with(b"_")));
    }
}

/// What perf calls each of `ips` when `name` is mapped at `start`: one line of `symbol+0xoffset` each.
fn named_by_perf(perf: &Path, name: &str, [start, len, offset]: [u64; 3], ips: &[u64]) -> Vec<String> {
    let in_kernel = name.starts_with('[');
    let mut stream = [*b"PERFILE2", 16_u64.to_le_bytes()].concat();
    let mut record = |kind: u64, words: &[u64], text: &str| {
        let len = 8 + words.len() * 8 + text.len().next_multiple_of(8);
        let header = kind | if in_kernel { 1 } else { 2 } << 32 | (len as u64) << 48;
        stream.extend([header].iter().chain(words).flat_map(|word| word.to_le_bytes()).chain(text.bytes()));
        stream.resize(stream.len().next_multiple_of(8), 0);
    };
    // A software event that samples the address and the thread.
    record(64, &[1 | 64 << 32, 0, 1, 3, 0, 0, 0, 0], "");
    record(
        1,
        &[if in_kernel { u32::MAX.into() } else { 1 | 1 << 32 }, start, len, offset],
        &format!("{name}\0"),
    );
    ips.iter().for_each(|&ip| record(9, &[ip, 1 | 1 << 32], ""));
    let dir = Dir::new();
    fs::write(dir.path("stream"), stream).unwrap();
    let kallsyms = if in_kernel { "--kallsyms /proc/kallsyms" } else { "" };
    let text =
        dir.run(&format!("HOME=$PWD {} script {kallsyms} -i - -F ip,sym,symoff < stream", perf.display()));
    assert_eq!(text.lines().count(), ips.len());
    text.lines().map(|line| line.trim().split_once(' ').unwrap().1.to_owned()).collect()
}

#[test]
fn aliases_are_chosen_as_perf_chooses_them() {
    let Some(perf) = reference_perf().filter(|_| have(&["g++", "mold"])) else { return };
    let dir = Dir::new();
    // mold makes every name local, so its binary has another best alias.
    dir.run("gcc -O2 -DALIASES program.c -o a; gcc -O2 -DALIASES -fuse-ld=mold program.c -o b");
    let libraries = dir.run(
        "for name in libc.so.6 libm.so.6 libstdc++.so.6; do realpath $(g++ -print-file-name=$name); done",
    );
    for path in libraries.lines().chain(dir.path("a").to_str()).chain(dir.path("b").to_str()) {
        let binary = Binary::open(path.as_ref()).unwrap();
        let text = dir.run(&format!("objdump -h {path} | awk '$2 == \".text\" {{ print $3, $4, $6 }}'"));
        let [len, address, offset] = text.split_whitespace().map(hex).collect::<Vec<_>>()[..] else {
            panic!("{text}")
        };
        let symbols: Vec<_> =
            binary.symbols().filter(|symbol| (address..address + len).contains(&symbol.start)).collect();
        let ips: Vec<_> = symbols.iter().map(|symbol| symbol.start + 0x1000_0000).collect();
        assert!(ips.len() > 5);
        for (symbol, theirs) in
            symbols.iter().zip(named_by_perf(&perf, path, [address + 0x1000_0000, len, offset], &ips))
        {
            assert_eq!(shown(Some(*symbol)) + "+0x0", theirs, "{path}");
        }
    }
}

#[test]
fn the_running_kernel_is_named_as_perf_names_it() {
    let Some(perf) = reference_perf() else { return };
    if !available("visible kernel addresses", kernel_text_range().is_some()) {
        return;
    }
    let (anchor, text) = kernel_text_range().unwrap();
    let kernel = Finder::new(Search::default()).kernel(None).unwrap();
    assert_eq!(kernel.address_of_name(anchor.as_bytes()), Some(text.start));
    assert_eq!(kernel.address_of_name(b"_etext"), Some(text.end));
    let (mut random, len) = (Random(1), text.end - text.start);
    let ips: Vec<_> = (0..20_000).map(|_| text.start + random.below(len as usize) as u64).collect();
    let name = format!("[kernel.kallsyms]{anchor}");
    for (&ip, theirs) in ips.iter().zip(named_by_perf(&perf, &name, [text.start, len, text.start], &ips)) {
        let symbol = kernel.symbol_at(ip).unwrap();
        assert_eq!(format!("{}+{:#x}", shown(Some(symbol)), ip - symbol.start), theirs);
    }
}

#[test]
fn a_kernel_list_survives_editors_and_terminals() {
    for end in ["\n", "\r\n", "\r", " \n", "\n\n"] {
        let list = ["\u{feff}1000 T _text", "1100 t last", "900000 t first    [module]"].join(end);
        let kernel = KernelSymbols::from_kallsyms(list.into()).unwrap();
        let names = [0x1000, 0x1100, 0x80_0000, 0x90_0000].map(|address| shown(kernel.symbol_at(address)));
        assert_eq!(names, ["_text", "last", "[unknown]", "first"], "{end:?}");
        let addresses = ["_text", "last"].map(|name| kernel.address_of_name(name.as_bytes()));
        assert_eq!(addresses, [Some(0x1000), Some(0x1100)], "{end:?}");
    }
}

#[test]
fn a_kernel_list_names_modules_but_not_the_gaps_between_them() {
    let list = "ffffffff81000000 T _text\nffffffff81000000 T startup\nffffffff81000100 t last\nnonsense\n\
                ffffffff81000200 R constant\nffffffffc0900000 t late\t[b]\nffffffffc0000040 t second\t[a]\n\
                ffffffffc0000000 T first\t[a]";
    let kernel = KernelSymbols::from_kallsyms(list.into()).unwrap();
    let name = |low: u64| shown(kernel.symbol_at(0xffff_ffff << 32 | low));
    let lows = [
        0x8000_0000,
        0x8100_0010,
        0x8100_0300,
        0x9000_0000,
        0xc000_003f,
        0xc000_0040,
        0xc050_0000,
        0xc090_0001,
    ];
    assert_eq!(lows.map(name).join(" "), "[unknown] startup last [unknown] first second [unknown] late");
    assert_eq!(kernel.address_of_name(b"_text"), Some(0xffff_ffff_8100_0000));
    assert_eq!(kernel.address_of_name(b"first"), Some(0xffff_ffff_c000_0000));
    assert_eq!(kernel.address_of_name(b"text"), None);

    let hidden = KernelSymbols::from_kallsyms(b"0000000000000000 T _text\n".into()).err().unwrap();
    assert!(hidden == Missing::KernelAddressesHidden && hidden.to_string().contains("kptr_restrict"));
}
