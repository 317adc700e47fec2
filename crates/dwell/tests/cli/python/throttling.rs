//! `throttle`, `unthrottle` and `lost`.

use dwell_format::{Nanos, Reader, SampleType, Throttling};

use super::*;

/// The calls that `file` should cause, from the bytes of its records as `perf report -D` shows them.
fn dumped(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let fields = Reader::open(&sandbox.path(file)).unwrap().header().events[0].attr.sample_type;
    let dump =
        sandbox.run(&format!("perf report -f -D -i {file} | grep -aE -B8 'PERF_RECORD_(UN)?THROTTLE'")).out;
    let (mut bytes, mut calls) = (Vec::new(), Vec::new());
    for line in dump.lines() {
        if let Some(row) = line.strip_prefix(".  00") {
            bytes.truncate(usize::from_str_radix(&row[..2], 16).unwrap());
            let digits = row[4..].chars().take(49).collect::<String>();
            bytes.extend(digits.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()));
        } else if let Some(kind) = line.split("PERF_RECORD_").nth(1).filter(|kind| kind.contains("THROTTLE"))
        {
            let long = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
            let int = |at: usize| i32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
            // With a CPU, the line has three numbers before its bracket.
            let words: Vec<_> = line.split(" [").next().unwrap().split(' ').collect();
            let cpu = if fields.contains(SampleType::CPU) { words[0] } else { "-1" };
            let kind = kind.split(':').next().unwrap();
            calls.push(format!("{kind} {} {} {} {cpu} {} {}", long(8), long(16), long(24), int(32), int(36)));
        }
    }
    calls
}

fn called(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let out = sandbox.run(&format!("dwell script -f -i {file} -s {}", script("throttles"))).out;
    out.lines().filter(|line| line.contains("THROTTLE")).map(String::from).collect()
}

#[test]
fn each_call_agrees_with_perfs_dump_of_the_corpus() {
    need!(reference_perf);
    let (corpus, sandbox) = (need!(corpus), Sandbox::new());
    let manifest = std::fs::read_to_string(corpus.join("manifest.tsv")).unwrap();
    let throttled = manifest.lines().filter(|row| row.contains(",throttle"));
    let files: Vec<_> = throttled.map(|row| corpus.join(row.split('\t').next().unwrap())).collect();
    assert!(files.len() >= 3);
    for file in files.iter().map(|file| file.to_str().unwrap()) {
        let expected = dumped(&sandbox, file);
        assert!(!expected.is_empty(), "{file}");
        assert_eq!(called(&sandbox, file), expected, "{file}");
    }
}

#[test]
fn the_manuals_example_measures_a_live_pause() {
    need!(root);
    need!(reference_perf);
    let (sandbox, manual) = (Sandbox::new(), include_str!("../../../../../docs/python.md"));
    let mut blocks = manual.split("## Throttling").nth(1).unwrap().split("```").skip(1).step_by(2);
    let [code, commands] = [(); 2].map(|()| blocks.next().unwrap().split_once('\n').unwrap().1);
    std::fs::write(sandbox.path("pauses.py"), code).unwrap();
    let summary = sandbox.run(commands).out;

    let calls = dumped(&sandbox, "perf.data");
    assert_eq!(called(&sandbox, "perf.data"), calls);
    assert!(calls.iter().any(|call| call.starts_with("THROTTLE")));
    let ended = calls.iter().filter(|call| call.starts_with("UNTHROTTLE")).count();
    assert!(summary.starts_with(&format!("{ended} pauses took ")), "{summary}");
}

#[test]
fn a_records_own_fields_are_right_whatever_the_sample_type_and_come_in_order() {
    let least = SampleType::IP | SampleType::TID | SampleType::TIME;
    for (fields, ids) in [(least, "20 21"), (least - SampleType::TID, "-1 -1")] {
        let (sandbox, mut recording) = (Sandbox::new(), MadeUp::with_fields(fields));
        let at = |time| Throttling { time: Nanos(time), id: u64::MAX, stream_id: 77 };
        recording.sample(WORKER, 1).record(WORKER, Misc::NONE, Body::Throttle(at(1999)));
        recording.record(WORKER, Misc::NONE, Body::Lost { id: 1, count: 5 });
        recording.record(WORKER, Misc::NONE, Body::Unthrottle(at(3999))).sample(WORKER, 2);
        recording.save(&sandbox.path("perf.data"));
        let rest = format!("{} 77 -1 {ids}", u64::MAX);
        assert_eq!(
            sandbox.run(&format!("dwell script -s {}", script("throttles"))).out,
            format!(
                "SAMPLE 1000\nTHROTTLE 1999 {rest}\nLOST 3000 5 -1\nUNTHROTTLE 3999 {rest}\nSAMPLE 5000\n"
            )
        );
        for (only, time) in [("throttle", "1999\n"), ("unthrottle", "3999\n")] {
            let run = format!("echo 'def {only}(time, *_): print(time)' >one.py; dwell script -s one.py");
            assert_eq!(sandbox.run(&run).out, time);
        }
    }
}
