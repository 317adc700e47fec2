//! Notes that no kernel would write: waits that overlap, wake each other in circles, or lie outside any life.

use dwell_analysis::why::Collector;
use dwell_format::attr::{kind, software};
use dwell_format::wait_notes::{self, Account, Call, Note, Sampled, SiteNumber, Subject, Wait, WaitFlags};
use dwell_format::{Attr, Nanos, Pid, Reader, Sample, SampleType, Task, Tid};
use dwell_replay::Replay;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::MadeUp;

const SITES: [(&str, Subject); 6] = [
    ("futex", Subject::Mutex),
    ("futex", Subject::Thread),
    ("futex", Subject::Futex),
    ("read", Subject::Pipe),
    ("fsync", Subject::File),
    ("nanosleep", Subject::Nothing),
];

fn time() -> impl Strategy<Value = Nanos> {
    prop_oneof![20 => 0..1000u64, 1 => any::<u64>(), 1 => Just(u64::MAX - 1)].prop_map(Nanos)
}

fn note() -> impl Strategy<Value = Note> {
    let thread = || prop::option::of((1..6).prop_map(Tid));
    let sampled = prop::option::weighted(
        0.3,
        (0..100u32, 1..u32::MAX).prop_map(|(offset, weight)| Sampled { offset, weight }),
    );
    let wait = ([time(), time(), time()], 0..32u16, 0..8u32, thread(), thread(), sampled).prop_map(
        |([start, blocked, queued], flags, site, waker, holder, sampled)| {
            let (flags, site) = (WaitFlags::from_bits_truncate(flags), SiteNumber(site));
            Note::Wait(Wait {
                start,
                blocked,
                queued: Nanos(queued.0 / 8),
                flags,
                site,
                waker,
                holder,
                sampled,
                ..Wait::default()
            })
        },
    );
    let account = ([time(), time(), time()], prop::option::of(time()), 1..6).prop_map(
        |([start, end, off], queued, tid)| {
            Note::Account(Account { start: Nanos(start.0 / 8), end, off, queued, inner_tid: Tid(tid) })
        },
    );
    let run = (any::<bool>(), any::<bool>()).prop_map(|(has_command, sees_wakeups)| Note::Run {
        command: has_command.then_some(Pid(1)),
        sees_wakeups,
    });
    prop_oneof![12 => wait, 4 => account, 1 => run]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_notes_survive_the_file_and_give_accounts_that_add_up(notes in prop::collection::vec((1..6, note()), 1..60)) {
        let sample_type = SampleType::TID | SampleType::TIME | SampleType::RAW;
        let attr = Attr { sample_type, ..Attr::new(kind::SOFTWARE, software::BPF_OUTPUT) };
        let mut recording = MadeUp::of_event(wait_notes::EVENT, attr);
        let sites = (1..).zip(SITES).map(|(number, (name, subject))| {
            let call = Call { name: name.into(), subject, ..Call::default() };
            (1, Note::Site { number: SiteNumber(number), is_cut: false, call })
        });
        for (tid, note) in sites.chain(notes) {
            let mut raw = Vec::new();
            note.write(&mut raw);
            prop_assert_eq!(Note::parse(&raw).unwrap(), Some(note));
            prop_assert!(Note::parse(&raw[..raw.len() - 1]).is_err());
            recording.add(Sample { task: Task::new(1, tid), raw: &raw, ..Sample::default() });
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        recording.save(file.path());

        let mut replay = Replay::new(Reader::open(file.path()).unwrap(), Collector::replay_options()).unwrap();
        let mut collector = Collector::default();
        while let Some(batch) = replay.next_batch().unwrap() {
            collector.add(&batch, &replay).unwrap();
        }
        if let Ok(answer) = collector.finish(&replay) {
            for times in answer.threads.iter().map(|thread| thread.times) {
                let parts = [times.running, times.runnable.unwrap_or_default(), times.blocked, times.unknown];
                prop_assert_eq!(parts.iter().map(|part| part.0).sum::<u64>(), times.observed.0);
            }
            prop_assert!(answer.bottleneck.as_ref().is_none_or(|it| (0.0..=1.0).contains(&it.share)));
            prop_assert!(dwell_views::why::text(&answer, true).contains("Recording: "));
            prop_assert!(serde_json::from_str::<serde_json::Value>(&dwell_views::why::json(&answer)).is_ok());
        }
    }
}
