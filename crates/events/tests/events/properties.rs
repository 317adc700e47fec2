//! Seeded properties of the parser.

use dwell_events::name_of;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::machines::{Machine, event};

fn runner() -> TestRunner {
    let cases = std::env::var("DWELL_FUZZ_CASES").map_or(500, |count| count.parse().unwrap());
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

#[test]
fn any_text_gives_events_or_a_place() {
    const PIECES: &[&str] = &[
        "cs",
        "cycles",
        "cpu_core",
        "imc",
        "mem",
        "sched",
        "event",
        "name",
        "cpu",
        "r1",
        "L1-dcache",
        "-",
        "0x",
        "7",
        ":",
        ":",
        "/",
        "/",
        ",",
        "=",
        "{",
        "}",
        "'",
        "*",
        "[",
        "?",
        "u",
        "p",
        " ",
        "é",
        "@",
        "\0",
    ];
    let machine = Machine::intel_hybrid();
    let pmus = machine.pmus();
    let check = |pieces: Vec<&str>| {
        let text = pieces.concat();
        match pmus.parse(&text) {
            Ok(groups) => {
                prop_assert!(!groups.is_empty() && groups.iter().all(|group| !group.events.is_empty()))
            }
            Err(error) => {
                prop_assert!(error.column <= text.chars().count() && error.to_string().ends_with('^'))
            }
        }
        Ok(())
    };
    runner().run(&prop::collection::vec(select(PIECES), 0..9), check).unwrap();
}

#[test]
fn terms_land_on_their_bits() {
    let machine = Machine::amd();
    let pmus = machine.pmus();
    let check = |(code, umask, invert): (u64, u64, u64)| {
        let config = event(&pmus, &format!("cpu/umask={umask},instructions,inv={invert},event={code:#x}/"))
            .attr
            .config;
        prop_assert_eq!(config, code & 0xff | umask << 8 | invert << 23 | code >> 8 << 32);
        Ok(())
    };
    runner().run(&(0..0x1000u64, 0..0x100u64, 0..2u64), check).unwrap();
}

#[test]
fn the_name_of_an_attr_parses_back_to_it() {
    let machine = Machine::bare();
    let pmus = machine.pmus();
    let names: Vec<String> = ["software", "default_core"]
        .into_iter()
        .flat_map(|pmu| pmus.find(pmu).unwrap().unwrap().aliases().unwrap())
        .map(|alias| alias.name)
        .collect();
    let check = |(name, letters): (String, Vec<&str>)| {
        let attr = event(&pmus, &format!("{name}:{}", letters.concat())).attr;
        prop_assert_eq!(event(&pmus, &name_of(&attr)).attr, attr);
        Ok(())
    };
    runner()
        .run(&(select(names), subsequence(vec!["u", "k", "h", "G", "H", "p", "pp"], 0..7)), check)
        .unwrap();
}
