//! Histograms of random recordings, against sums made sample by sample.

use std::collections::{BTreeMap, BTreeSet};

use dwell_analysis::call_tree::Threshold;
use dwell_analysis::histogram::{
    Collector, Direction, Grain, Measure, Place, Report, Row, Settings, Value, Wishes,
};
use dwell_format::attr::{kind, software};
use dwell_format::features::CpuCounts;
use dwell_format::{
    Attr, AttrFlags, Body, Event, Header, Misc, Reader, Sample, SampleId, SampleType, Task, Words,
    WriteOptions, Writer,
};
use dwell_replay::{Options, Replay};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// More distinct stacks than a report without graphs keeps.
const TOO_MANY: u64 = 160_000;

/// A thread, a period, and addresses from the leaf up.
type Taken = (i32, u64, Vec<u64>);

fn samples() -> impl Strategy<Value = Vec<Taken>> {
    vec((1..4, 1..100_u64, vec(1..6_u64, 1..7)), 1..60)
}

fn report(samples: &[Taken], settings: Settings) -> Report {
    let sample_type = SampleType::IP | SampleType::TID | SampleType::PERIOD | SampleType::CALLCHAIN;
    let event = Event::new(
        "clock",
        Attr {
            sample_type,
            flags: AttrFlags::EXCLUDE_KERNEL,
            ..Attr::new(kind::SOFTWARE, software::CPU_CLOCK)
        },
        vec![1],
    );
    let mut records = Vec::new();
    for &(tid, period, ref stack) in samples {
        let (chain, task) = (Words::pack(stack.iter().copied()), Task::new(1, tid));
        let sample = Sample {
            misc: Misc::USER,
            ip: stack[0],
            task,
            period,
            callchain: Words(&chain),
            ..Sample::default()
        };
        event.write_sample(&sample, &mut records);
    }
    replayed(&Header::new([event]), &records, settings)
}

fn replayed(header: &Header, records: &[u8], settings: Settings) -> Report {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::file(file.reopen().unwrap(), header, WriteOptions::default()).unwrap();
    writer.write(records).unwrap();
    writer.finish(header).unwrap();

    let mut replay = Replay::new(Reader::open(file.path()).unwrap(), Options::default()).unwrap();
    let mut collector = Collector::new(settings, &replay).unwrap();
    collector.economize(&mut replay);
    let mut next = replay.next_batch().unwrap();
    while let Some(batch) = next {
        next = replay.next_batch_beside(|replay| collector.add_samples(&batch, replay)).0.unwrap();
    }
    assert_eq!(replay.interns_stacks(), replay.quality().samples < TOO_MANY);
    collector.finish(&replay)
}

fn by_thread_and_address(hierarchy: bool) -> Settings {
    Settings {
        wishes: Wishes { sort: Some("pid,sym".into()), hierarchy, ..Wishes::default() },
        ..Settings::default()
    }
}

fn number(value: &Value) -> u64 {
    match value {
        Value::Task { id, .. } => *id as u64,
        Value::Code { place: Place::Address(address), .. } => *address as u64,
        _ => panic!("{value:?} was not asked for"),
    }
}

fn sums(row: &Row) -> (u64, u64) {
    (row.sums[0].children, row.sums[0].own.period)
}

/// The children total and the own sum of each thread and address.
fn expected_sums(samples: &[Taken]) -> BTreeMap<(u64, u64), (u64, u64)> {
    let mut expected: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for (tid, period, stack) in samples {
        expected.entry((*tid as u64, stack[0])).or_default().1 += period;
        for &address in BTreeSet::from_iter(stack) {
            expected.entry((*tid as u64, address)).or_default().0 += period;
        }
    }
    expected
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_row_sums_each_of_its_samples_once(samples in samples(), has_graphs: bool) {
        let settings = Settings { graphs: has_graphs.then_some(Grain::Function), ..by_thread_and_address(false) };
        let rows = &report(&samples, settings).histograms[0].rows;
        let found = Vec::from_iter(rows.iter().map(|row| ((number(&row.values[0]), number(&row.values[1])), sums(row))));
        prop_assert!(found.is_sorted_by(|above, below| above.1.0 >= below.1.0));
        prop_assert_eq!(found.len(), expected_sums(&samples).len());
        prop_assert_eq!(BTreeMap::from_iter(found), expected_sums(&samples));
    }

    #[test]
    fn a_hierarchy_has_the_same_rows_under_their_sums(samples in samples()) {
        let mut found = BTreeMap::new();
        for thread in &report(&samples, by_thread_and_address(true)).histograms[0].rows {
            let own = thread.rows.iter().map(|row| sums(row).1).sum();
            prop_assert_eq!(sums(thread), (own, own));
            found.extend(thread.rows.iter().map(|row| ((number(&thread.values[0]), number(&row.values[0])), sums(row))));
        }
        prop_assert_eq!(found, expected_sums(&samples));
    }

    #[test]
    fn a_rows_tree_holds_its_children_total(samples in samples(), from_caller: bool) {
        let direction = if from_caller { Direction::FromCaller } else { Direction::FromCallee };
        let report = report(&samples, Settings { direction, ..by_thread_and_address(false) });
        for row in &report.histograms[0].rows {
            let tree = report.graphs.tree(row, Threshold::Period(0));
            let paths = tree.paths(0);
            prop_assert_eq!(paths.iter().map(|(_, node)| node.own.period).sum::<u64>(), sums(row).0);
            let own = Place::Address(number(&row.values[1]) as i64);
            prop_assert!(paths.iter().all(|(path, _)| path.iter().any(|&id| report.graphs.label(id).place == own)));
        }
    }
}

#[test]
fn sums_hold_when_stacks_prove_too_many_to_keep() {
    let stack = |number: u64| Vec::from_iter((0..6).map(|digit| 1 + number / 9_u64.pow(digit) % 9));
    let samples =
        Vec::from_iter((0..TOO_MANY).map(|number| (1 + number as i32 % 3, 1 + number % 7, stack(number))));
    let report = report(&samples, Settings { graphs: None, ..by_thread_and_address(false) });
    let rows = report.histograms[0].rows.iter();
    let found = rows.map(|row| ((number(&row.values[0]), number(&row.values[1])), sums(row)));
    assert_eq!(BTreeMap::from_iter(found), expected_sums(&samples));
}

#[test]
fn latency_shares_even_a_period_of_one_among_running_threads() {
    let sample_type = SampleType::IP | SampleType::TID | SampleType::PERIOD;
    let plain = Attr::new(kind::SOFTWARE, software::PAGE_FAULTS);
    let event =
        Event::new("faults", Attr { sample_type, flags: AttrFlags::CONTEXT_SWITCH, ..plain }, vec![1]);
    let sample = |ip| Sample { misc: Misc::USER, ip, task: Task::new(1, 1), period: 1, ..Sample::default() };
    let mut records = Vec::new();
    event.write_sample(&sample(1), &mut records);
    event.write_record(&Body::Switch, Misc::NONE, &SampleId::default(), &mut records);
    event.write_sample(&sample(2), &mut records);
    let mut header = Header::new([event]);
    header.features.set(&CpuCounts { available: 2, online: 2 });

    let histogram = &replayed(&header, &records, Settings::default()).histograms[0];
    let shares = histogram.rows.iter().map(|row| histogram.percent(row, 0, Measure::Latency).round());
    assert_eq!(Vec::from_iter(shares), [67.0, 33.0]);
}
