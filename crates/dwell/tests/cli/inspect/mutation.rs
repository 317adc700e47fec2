//! The binary on recordings damaged at random. `DWELL_FUZZ_CASES` sets twenty times the number.

use std::fs;

use dwell_format::{BranchSampleType, ByteOrder, WriteOptions};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::showcase::Showcase;
use crate::support::Sandbox;

const COMMANDS: [&str; 7] = [
    "report --stdio --no-branch-stack",
    "report --stdio",
    "report -D --mmaps",
    "report --header-only -I",
    "script -F +brstack,+iregs,+addr,+data_src --show-mmap-events --show-task-events",
    "script -D",
    "buildid-list",
];

/// Writes `value` over the field of `width` bytes at some place.
fn damage() -> impl Strategy<Value = (Index, usize, u64)> {
    let edges = select(&[0, 0xffff, 0xffff_ffff, 1 << 63, u64::MAX - 1, u64::MAX][..]);
    (any::<Index>(), select(&[1, 2, 4, 8][..]), prop_oneof![edges, 0..90_u64, any::<u64>()])
}

#[test]
fn no_mutation_makes_a_command_panic_or_hang() {
    let sandbox = Sandbox::new();
    let (showcase, path) = (Showcase::new("x86_64", BranchSampleType::ANY), sandbox.path("perf.data"));
    let (little, big) = (ByteOrder::Little, ByteOrder::Big);
    let forms = [(false, None, little), (true, None, little), (false, Some(1), little), (true, None, big)];
    let originals = forms.map(|(is_pipe, compression, order)| {
        showcase.save(&path, is_pipe, WriteOptions { compression, order, early_features: true });
        COMMANDS.iter().for_each(|command| drop(sandbox.run(&format!("dwell {command}"))));
        fs::read(&path).unwrap()
    });
    let cases = std::env::var("DWELL_FUZZ_CASES").map_or(60, |count| count.parse::<u32>().unwrap() / 20);
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let inputs = (0..forms.len(), select(&[1500, usize::MAX][..]), proptest::collection::vec(damage(), 1..6));
    let outcome = TestRunner::new(config).run(&inputs, |(form, span, damages)| {
        let mut bytes = originals[form].clone();
        for (place, width, value) in damages {
            let at = place.index(bytes.len().min(span) / width) * width;
            bytes[at..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
        }
        fs::write(&path, bytes).unwrap();
        for command in COMMANDS {
            // The sandbox gives up on a hang, and the limit makes a huge allocation abort.
            let finished = sandbox.try_run(&format!("ulimit -d 2000000; exec dwell {command}"));
            let is_orderly = finished.status.success()
                || finished.status.code() == Some(1) && finished.err.contains("dwell: ");
            prop_assert!(
                is_orderly && !finished.err.contains("panicked"),
                "{}: {}\n{}",
                command,
                finished.status,
                finished.err
            );
        }
        Ok(())
    });
    outcome.unwrap();
}
