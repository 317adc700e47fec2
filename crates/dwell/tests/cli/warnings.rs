//! What ends every report: the reasons not to trust it.

use dwell_format::{Body, Kind, Misc, Mmap, Nanos, Task, Throttling};

use crate::support::{MadeUp, Sandbox};

const READERS: [&str; 2] = ["dwell report --stdio", "dwell script"];

/// The one line that each reader puts on stderr for a recording.
#[track_caller]
fn warning_about(recording: &MadeUp) -> String {
    let sandbox = Sandbox::new();
    recording.save(&sandbox.path("perf.data"));
    let [report, script] = READERS.map(|reader| sandbox.run(reader).err);
    assert_eq!(report, script);
    assert_eq!(report.lines().count(), 1, "{report}");
    report.strip_prefix("Warning: ").unwrap().trim_end().to_owned()
}

fn task() -> Task {
    Task::new(7, 7)
}

fn three_samples() -> MadeUp {
    let mut recording = MadeUp::new();
    recording.sample(task(), 0x1000).sample(task(), 0x1010).sample(task(), 0x1010);
    recording
}

#[test]
fn a_sound_recording_has_none() {
    let sandbox = Sandbox::new();
    three_samples().save(&sandbox.path("perf.data"));
    for reader in READERS {
        assert_eq!(sandbox.run(reader).err, "");
    }
}

#[test]
fn a_loss_that_is_recorded_twice_counts_once() {
    let mut recording = three_samples();
    recording.record(task(), Misc::NONE, Body::Lost { id: 1, count: 9 });
    recording.record(task(), Misc::NONE, Body::LostSamples { count: 9 });
    assert_eq!(
        warning_about(&recording),
        "9 samples were lost (75.0%). Record with a larger -m, or a lower -F."
    );
}

#[test]
fn pauses_are_counted_and_timed() {
    let mut recording = three_samples();
    let at = |micros: u64| Throttling { time: Nanos(micros * 1000), id: 1, stream_id: 1 };
    for (from, to) in [(1000, 1500), (4000, 6000)] {
        recording.record(task(), Misc::NONE, Body::Throttle(at(from)));
        recording.record(task(), Misc::NONE, Body::Unthrottle(at(to)));
    }
    assert!(warning_about(&recording).starts_with("sampling was throttled 2 times, for 2.500 ms."));
}

#[test]
fn a_missing_binary_is_named_with_its_remedy() {
    let mut recording = MadeUp::new();
    let mmap = Mmap { task: task(), start: 0x1000, length: 0x1000, path: b"/gone\x1b[2J", ..Mmap::default() };
    recording.record(task(), Misc::USER, Body::Mmap(mmap)).sample(task(), 0x1000).sample(task(), 0x1010);
    let warning = warning_about(&recording);
    assert!(warning.starts_with(r"2 of 2 frames in /gone\u{1b}[2J have no name"), "{warning}");
    assert!(warning.contains("--symfs"), "{warning}");
}

#[test]
fn unknown_records_are_counted() {
    let mut recording = three_samples();
    recording.record(task(), Misc::NONE, Body::Other { kind: Kind(200), payload: &[0; 16] });
    assert!(warning_about(&recording).starts_with("1 records of unknown types were skipped"));
}

#[test]
fn a_cut_file_shows_what_it_has_and_fails_with_the_offset() {
    let sandbox = Sandbox::new();
    three_samples().save(&sandbox.path("whole.data"));
    // The header holds the data's offset and size at bytes 40 and 48.
    let bytes = std::fs::read(sandbox.path("whole.data")).unwrap();
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    std::fs::write(sandbox.path("perf.data"), &bytes[..word(40) + word(48) - 5]).unwrap();
    for reader in READERS {
        let finished = sandbox.try_run(reader);
        finished.assert_refused("only 2 samples of perf.data could be read");
        finished.assert_refused("byte ");
    }
    assert_eq!(sandbox.try_run("dwell script").out.lines().count(), 2);
}
