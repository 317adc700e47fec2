//! Perf maps and jitdump files.

use std::fs;

use dwell_symbols::{Finder, GeneratedSymbols, Missing, Search};

use crate::support::{Dir, Random, have, hex, jitdump, shown};

#[test]
fn a_perf_map_survives_repeats_crlf_and_a_torn_last_line() {
    let map = b"1000 100 old\r\n0x2000 0x10 LazyCompile:*f a.js:1\r\nnot a line\n\n1040 20 new\n2000 0 empty\n1000 200 to";
    let symbols = GeneratedSymbols::from_perf_map(map);
    let names = [0xfff, 0x1000, 0x1040, 0x1060, 0x1100, 0x2000, 0x2010]
        .map(|at| shown(symbols.symbol_at(at, Some(0))));
    assert_eq!(names, ["[unknown]", "old", "new", "old", "to", "LazyCompile:*f a.js:1", "[unknown]"]);
}

#[test]
fn a_perf_map_reads_the_same_however_its_lines_end() {
    for end in ["\n", "\r\n", "\r"] {
        let map = ["\u{feff}1000 10 one", "2000 10 old", "2000 10 two words", ""].join(end);
        let symbols = GeneratedSymbols::from_perf_map(map.as_bytes());
        assert_eq!([0x1000, 0x2000].map(|at| shown(symbols.symbol_at(at, None))), ["one", "two words"]);
    }
}

#[test]
fn the_last_entry_that_covers_an_address_wins() {
    let mut random = Random(3);
    for _ in 0..100 {
        let mut entry = |_| {
            let most = 2 << random.below(9);
            (random.below(500) as u64, random.below(most) as u64)
        };
        let entries: Vec<_> = (0..30).map(&mut entry).collect();
        let map: String = entries
            .iter()
            .enumerate()
            .map(|(n, (start, size))| format!("{start:x} {size:x} {n}\n"))
            .collect();
        let symbols = GeneratedSymbols::from_perf_map(map.as_bytes());
        for address in 0..1100 {
            let last = entries.iter().rposition(|&(start, size)| (start..start + size).contains(&address));
            assert_eq!(
                shown(symbols.symbol_at(address, None)),
                last.map_or("[unknown]".into(), |n| n.to_string())
            );
        }
    }
}

#[test]
fn a_jitdump_names_code_as_it_was_at_each_time() {
    for encode in [u64::to_le_bytes, u64::to_be_bytes] {
        let dump = jitdump(encode);
        let symbols = GeneratedSymbols::from_jitdump(&dump).unwrap();
        let at = |address| {
            [Some(5), Some(10), Some(25), Some(30), None].map(|time| shown(symbols.symbol_at(address, time)))
        };
        assert_eq!(at(0x1008), ["[unknown]", "first", "first", "second", "second"]);
        assert_eq!(at(0x5008), ["[unknown]", "[unknown]", "first", "first", "first"]);
        let torn = GeneratedSymbols::from_jitdump(&dump[..dump.len() - 1]).unwrap();
        assert_eq!(shown(torn.symbol_at(0x1008, None)), "first");
        let endless = GeneratedSymbols::from_jitdump(&[&dump[..], &[0; 16]].concat());
        assert_eq!(endless.err().unwrap().offset, dump.len());
        let later = GeneratedSymbols::from_jitdump(&[&dump[..4], &[9; 4], &dump[8..]].concat());
        assert_eq!(later.err().unwrap().expected, "version 1 or 2");
    }
    assert_eq!(GeneratedSymbols::from_jitdump(b"1000 10 f\n").err().unwrap().offset, 0);
}

#[test]
fn both_of_nodes_files_name_a_compiled_function() {
    if !have(&["node"]) {
        return;
    }
    let dir = Dir::new();
    let pid = dir.run(
        "pid=$(node --perf-prof --perf-basic-prof --allow-natives-syntax -p 'function hot(n) { return n * 3 }
           %PrepareFunctionForOptimization(hot); hot(1); %OptimizeFunctionOnNextCall(hot); hot(2); `${process.pid}`')
         mkdir tmp; mv /tmp/perf-$pid.map tmp; printf $pid",
    );
    let map = fs::read(dir.path(&format!("tmp/perf-{pid}.map"))).unwrap();
    let map = String::from_utf8_lossy(&map);
    let address = hex(map
        .lines()
        .rfind(|line| line.contains("*hot"))
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .trim_start_matches("0x"));
    let finder = Finder::new(Search { symfs: Some(dir.path("")), ..Search::default() });
    for symbols in [
        finder.perf_map(pid.parse().unwrap()),
        finder.jitdump(&dwell_symbols::Wanted {
            path: format!("/jit-{pid}.dump").as_bytes(),
            ..Default::default()
        }),
    ] {
        assert!(shown(symbols.unwrap().symbol_at(address + 1, None)).contains("*hot"));
    }
}

#[test]
fn root_does_not_follow_a_link_to_a_perf_map() {
    let dir = Dir::new();
    let is_root =
        dir.run("mkdir tmp; echo 1 1 secret > private; ln -s ../private tmp/perf-1.map; id -u") == "0\n";
    let found = Finder::new(Search { symfs: Some(dir.path("")), ..Search::default() }).perf_map(1);
    assert_eq!(found.err(), is_root.then_some(Missing::Untrusted));
}
