//! The exact text of made-up recordings.

use std::fs;

use dwell_format::attr::{kind, software};
use dwell_format::{Attr, Body, Misc, Sample, SampleType, Throttling};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{RngSeed, TestRunner};

use super::assert_same;
use super::scene::{FIELDS, PARENT, WORKER, add_chain, begin, sandbox_with, two_processes};
use crate::support::{MadeUp, Sandbox};

fn script(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.run(&format!("dwell script {flags}")).out
}

fn runner(cases: u32) -> TestRunner {
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    TestRunner::new(config)
}

fn long_recording() -> MadeUp {
    let mut recording = two_processes();
    for index in 0..20_000 {
        add_chain(&mut recording, PARENT, 0, &[0x5000 + index % 4096, 0x5020, index][..=index as usize % 3]);
    }
    recording
}

#[test]
fn a_shared_frame_has_the_address_of_each_process() {
    let expected = "\
parent      10 [000]     2.500001:       1000 cpu-clock: \n\
\t            5010 [unknown] (/none/lib.so)\n\t            5020 [unknown] (/none/lib.so)\n\n\
worker      21 [001]     2.500002:       1000 cpu-clock: \n\
\t            9010 [unknown] (/none/lib.so)\n\t            9020 [unknown] (/none/lib.so)\n\n";
    assert_eq!(script(&sandbox_with(&two_processes()), ""), expected);
}

#[test]
fn times_count_from_the_clock_the_start_or_the_line_before() {
    let mut recording = two_processes();
    add_chain(&mut recording, PARENT, 0, &[0x5010]);
    let sandbox = sandbox_with(&recording);
    let times = |flags| script(&sandbox, &format!("-F time {flags}")).replace([' ', '\n'], "");
    assert_eq!(times("--ns"), "2.500001123:2.500002123:2.500003123:");
    assert_eq!(times("--reltime"), "0.000000:0.000001:0.000002:");
    assert_eq!(times("--deltatime"), "0.000000:0.000001:0.000001:");
    assert_eq!(times("--deltatime --tid 10"), "0.000000:0.000002:");
}

#[test]
fn each_filter_keeps_its_own_samples() {
    let sandbox = sandbox_with(&two_processes());
    for filter in ["-c worker", "--pid 20", "--tid 21", "-C 1", "--time 2.500002,", "--dsos lib.so -C 1-3"] {
        assert_eq!(script(&sandbox, &format!("-F tid {filter}")), "     21 \n", "{filter}");
    }
    assert_eq!(script(&sandbox, "--dsos other.so") + &script(&sandbox, "-S main"), "");
}

#[test]
fn a_throttle_is_shown_with_its_event_and_a_round_in_its_place() {
    let (mut recording, throttling) = (two_processes(), Throttling { id: 1, ..Throttling::default() });
    recording.record(WORKER, Misc::NONE, Body::Throttle(throttling));
    recording.record(WORKER, Misc::NONE, Body::FinishedRound).record(WORKER, Misc::NONE, Body::FinishedRound);
    recording.record(WORKER, Misc::NONE, Body::Unthrottle(throttling));
    let sandbox = sandbox_with(&recording);
    let throttles = "     10 \n     21 \n     21 PERF_RECORD_THROTTLE cpu-clock\n     21 PERF_RECORD_UNTHROTTLE cpu-clock\n";
    assert_eq!(script(&sandbox, "-F tid --show-throttle-events"), throttles);
    let rounds = "PERF_RECORD_FINISHED_ROUND\nPERF_RECORD_FINISHED_ROUND\n     10 \n     21 \n";
    assert_eq!(script(&sandbox, "-F tid --show-round-events"), rounds);
}

#[test]
fn names_can_neither_start_a_line_nor_drive_a_terminal() {
    let mut recording = MadeUp::with_fields(FIELDS);
    begin(&mut recording, PARENT, b"a\nb\x1b[2J\xff", b"/none/\r.so", 0x5000);
    add_chain(&mut recording, PARENT, 0, &[0x5010]);
    let expected = "a\\x0ab\\x1b[2J\\xff \n\t            5010 (/none/\\x0d.so)\n\n";
    assert_eq!(script(&sandbox_with(&recording), "-F comm,ip,dso"), expected);
}

#[test]
fn a_traced_string_stays_on_its_line() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.run(r"dwell record -q -e task:task_rename -- bash -c 'printf a\\nb\\033c > /proc/self/comm'");
    let text = script(&sandbox, "-F trace");
    assert!(text.contains(r"newcomm=a\x0a") && text.contains(r"\x1bc"), "{text}");
    assert!(text.lines().all(|line| line.contains("oldcomm=")), "{text}");
}

#[test]
fn the_text_is_the_same_on_any_number_of_threads() {
    let sandbox = sandbox_with(&long_recording());
    let text = |threads| sandbox.run(&format!("RAYON_NUM_THREADS={threads} dwell script --deltatime")).out;
    let alone = text(1);
    assert_eq!(alone.matches("cpu-clock").count(), 20_002);
    assert!(text(2) == alone && text(7) == alone);
}

#[test]
fn a_reader_that_leaves_ends_it_quietly_and_a_full_disk_does_not() {
    let sandbox = sandbox_with(&long_recording());
    let finished = sandbox.run("dwell script | head -n 1");
    assert_eq!((finished.out.lines().count(), &*finished.err), (1, ""));
    sandbox.try_run("dwell script > /dev/full").assert_refused("No space left on device");
}

#[test]
fn the_header_comes_first_or_alone() {
    let sandbox = sandbox_with(&two_processes());
    let header = script(&sandbox, "--header-only");
    assert!(
        header.contains("# event : name = cpu-clock") && header.lines().all(|line| line.starts_with('#'))
    );
    assert_eq!(script(&sandbox, "--header"), header + &script(&sandbox, ""));
}

#[test]
fn each_event_can_have_a_file_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox
        .build("script/nested.c", "")
        .run("dwell record -q -e cpu-clock:u -e page-faults/period=1/u ./nested");
    let (all, finished) =
        (script(&sandbox, "-F event,time"), sandbox.run("dwell script -F event,time --per-event-dump"));
    assert_eq!(finished.out, "");
    for (event, file) in [("cpu-clock", "cpu-clock:u"), ("page-faults", "page-faults_period=1_u")] {
        let (own, file): (Vec<_>, _) =
            (all.lines().filter(|line| line.contains(event)).collect(), format!("perf.data.{file}.dump"));
        assert_eq!(Vec::from_iter(fs::read_to_string(sandbox.path(&file)).unwrap().lines()), own);
        assert!(!own.is_empty() && finished.err.contains(&format!("{file} ({} samples)", own.len())));
    }
}

#[test]
fn any_set_of_fields_is_laid_out_as_perf_does_it() {
    need!(reference_perf);
    let sandbox = sandbox_with(&two_processes());
    let fields = vec![
        "comm", "pid", "tid", "cpu", "time", "period", "event", "misc", "sym", "dso", "dsoff", "srcline",
        "insnlen",
    ];
    let flags = vec!["--ns", "-G", "-L", "--reltime", "--max-stack 1"];
    let check = |(fields, flags): (Vec<_>, Vec<_>)| {
        assert_same(&sandbox, &format!("-F ip,{} {}", fields.join(","), flags.join(" ")));
        Ok(())
    };
    runner(24).run(&(subsequence(fields, 1..13), subsequence(flags, 0..3)), check).unwrap();
}

#[test]
fn data_sources_and_page_sizes_are_spelled_as_perf_does() {
    need!(reference_perf);
    let mut recording = MadeUp::with_fields(
        SampleType::TID | SampleType::TIME | SampleType::DATA_SRC | SampleType::DATA_PAGE_SIZE,
    );
    // A level as one of the older bits or as a number, with one bit of each other part.
    let level = prop_oneof![(3..14u64).prop_map(|bit| 32 << bit), (1..5u64).prop_map(|number| number << 33)];
    let parts = (0..5u32, level, 6..8u32, 19..24u32, 24..26u32, 27..29u32, 29..33u32, 12..31u32);
    let samples = std::cell::RefCell::new(&mut recording);
    let add =
        |(operation, level, outcome, snoop, lock, tlb_outcome, tlb, page): (u32, u64, _, _, _, _, _, u32)| {
            let data_source = [operation, outcome, snoop, lock, tlb_outcome, tlb]
                .iter()
                .fold(level, |all, bit| all | 1 << bit);
            samples.borrow_mut().add(Sample {
                task: PARENT,
                data_source,
                data_page_size: 1 << page,
                ..Sample::default()
            });
            Ok(())
        };
    runner(300).run(&parts, add).unwrap();
    assert_same(&sandbox_with(&recording), "-F data_src,data_page_size");
}

#[test]
fn the_output_of_a_bpf_program_is_shown_as_perf_does_it() {
    need!(reference_perf);
    let attr = Attr {
        sample_type: SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::RAW,
        ..Attr::new(kind::SOFTWARE, software::BPF_OUTPUT)
    };
    let mut recording = MadeUp::of_event("bpf-output", attr);
    for raw in [&b"hello, world\0"[..], &[1, 2, 0x7f, b'a']] {
        recording.add(Sample { task: PARENT, raw, ..Sample::default() });
    }
    assert_same(&sandbox_with(&recording), "");
}

#[test]
fn mutated_recordings_never_crash_it() {
    let sandbox = sandbox_with(&two_processes());
    let whole = fs::read(sandbox.path("perf.data")).unwrap();
    let check = |changes: Vec<(usize, u8)>| {
        let mut bytes = whole.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        fs::write(sandbox.path("damaged.data"), bytes).unwrap();
        let flags = format!("{} --deltatime -F +srcline,+dsoff,+insn,+misc,+brstacksym", super::RECORDS);
        let finished = sandbox.try_run(&format!("dwell script -i damaged.data {flags}"));
        prop_assert!(matches!(finished.status.code(), Some(0 | 1)), "{finished:?}");
        Ok(())
    };
    let cases = std::env::var("DWELL_FUZZ_CASES").map_or(100, |count| count.parse().unwrap());
    runner(cases).run(&prop::collection::vec((0..whole.len(), any::<u8>()), 1..6), check).unwrap();
}
