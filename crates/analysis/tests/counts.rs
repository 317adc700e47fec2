//! Rows from made-up readouts: hardware that multiplexes, and machines larger than any test runs on.

use dwell_analysis::counts::{
    Aggregation, Derived, Gap, Merging, Settings, Sheet, Spread, Tally, TimeSplit, Topology, Value,
};
use dwell_events::Pmus;
use dwell_events::metrics::Run;
use dwell_format::counts::{Count, Counted, Counting, Place, Readout};
use dwell_format::features::{Cache, Caches, CpuCounts, CpuPlace, CpuTopology, NumaNode, NumaNodes};
use dwell_format::{Features, Nanos, Tid};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const CPUS: u32 = 128;
const CPU_AGGREGATIONS: [Aggregation; 9] = [
    Aggregation::Global,
    Aggregation::Cpu,
    Aggregation::Core,
    Aggregation::Cluster,
    Aggregation::Cache(Some(2)),
    Aggregation::Cache(None),
    Aggregation::Die,
    Aggregation::Socket,
    Aggregation::Node,
];

/// Two sockets of two dies of 16 cores. Core `n` of the machine has CPUs `n` and `n + 64`.
fn big_machine() -> Topology {
    let sharing = |cores: u32| {
        let list =
            move |first| format!("{first}-{},{}-{}", first + cores - 1, first + 64, first + cores + 63);
        (0..64).step_by(cores as usize).map(list)
    };
    let caches = |level, cores| sharing(cores).map(move |cpus| Cache { level, cpus, ..Cache::default() });
    let node = |(id, cpus)| NumaNode { id, cpus, total: 0, free: 0 };
    let place = |cpu: i32| CpuPlace { socket: cpu % 64 / 32, die: cpu % 32 / 16, core: cpu % 16 };
    let mut features = Features::default();
    features.set(&CpuCounts { available: CPUS, online: CPUS });
    features.set(&Caches(caches(2, 1).chain(caches(3, 8)).collect()));
    features.set(&NumaNodes((0..).zip(sharing(16)).map(node).collect()));
    CpuTopology {
        sockets: sharing(32).collect(),
        threads: sharing(1).collect(),
        dies: sharing(16).collect(),
        cpus: (0..CPUS as i32).map(place).collect(),
    }
    .add_to(&mut features);
    let mut topology = Topology::of(&features).unwrap();
    topology.clusters = (0..CPUS).map(|cpu| (cpu, cpu as i32 % 64 / 4)).collect();
    topology
}

fn event(pmu: &str, name: &str) -> Counted {
    Counted { name: name.into(), unique_name: format!("{pmu}/{name}/"), scale: 1.0, ..Counted::default() }
}

fn on_cpus(events: Vec<Counted>, cpus: u32) -> Counting {
    Counting { events, cpus: (0..cpus).collect(), threads: Vec::new() }
}

/// A counter that ran for `running` of 100 ns.
fn count(event: usize, cpu: u32, value: u64, running: u64) -> Count {
    let place = Place { cpu: Some(cpu), tid: None };
    Count { event, place, value, enabled: Nanos(100), running: Nanos(running) }
}

fn readout(counts: &[Count]) -> Readout {
    Readout { elapsed: Nanos(100), counts: counts.to_vec() }
}

fn by(aggregation: Aggregation) -> Settings {
    Settings { aggregation, ..Settings::default() }
}

fn summary(counting: &Counting, settings: Settings, counts: &[Count]) -> Sheet {
    let mut tally = Tally::new(counting, &big_machine(), settings).unwrap();
    tally.end_run(&readout(counts));
    tally.summary()
}

fn total(sheet: &Sheet) -> f64 {
    sheet.rows.iter().map(|row| if let Value::Counted(value) = row.value { value } else { 0.0 }).sum()
}

fn texts(sheet: &Sheet) -> Vec<String> {
    let value = |value| if let Value::Counted(it) = value { it.to_string() } else { format!("{value:?}") };
    let rows = sheet.rows.iter().map(|row| format!("{} {} {}", row.scope, row.label.name, value(row.value)));
    rows.map(|text| text.trim().into()).collect()
}

#[test]
fn each_counter_is_scaled_by_its_own_share() {
    let counting = on_cpus(vec![event("cpu", "cycles")], 2);
    let counts = [count(0, 0, 1000, 25), count(0, 1, 10, 100)];
    let sheet = summary(&counting, Settings::default(), &counts);
    assert_eq!((total(&sheet), sheet.rows[0].coverage()), (4010.0, 62.5));
    assert_eq!(
        total(&summary(&counting, Settings { is_unscaled: true, ..Settings::default() }, &counts)),
        1010.0
    );
}

#[test]
fn what_was_not_measured_has_a_reason_and_only_true_zeros_are_hidden() {
    let missing = Counted { unsupported: Some("no PMU".into()), ..event("cpu", "missing") };
    let counting = on_cpus(vec![event("cpu", "crowded"), missing, event("cpu", "zero")], 1);
    let counts = [count(0, 0, 0, 0), count(2, 0, 0, 100)];
    let sheet = summary(&counting, Settings::default(), &counts);
    assert_eq!(texts(&sheet), ["crowded NotCounted", "missing NotSupported", "zero 0"]);
    let unsupported = (Gap::Unsupported("no PMU".into()), vec!["missing".into()]);
    assert_eq!(sheet.gaps, [unsupported, (Gap::Crowded, vec!["crowded".into()])]);
    let sheet = summary(&counting, Settings { hides_zeros: true, ..Settings::default() }, &counts);
    assert_eq!(texts(&sheet), ["crowded NotCounted", "missing NotSupported"]);
}

#[test]
fn a_big_machine_is_split_along_its_topology() {
    let counting = on_cpus(vec![event("cpu", "e")], CPUS);
    let counts: Vec<_> = (0..CPUS).map(|cpu| count(0, cpu, cpu.into(), 100)).collect();
    let last_rows = [
        (1, "e 8128"),
        (128, "CPU127 e 127"),
        (64, "S1-D1-C15 e 190"),
        (16, "S1-D1-CLS15 e 748"),
        (64, "S1-D1-L2-ID63 e 190"),
        (8, "S1-D1-L3-ID56 e 1464"),
        (4, "S1-D1 e 2800"),
        (2, "S1 e 5088"),
        (4, "N3 e 2800"),
    ];
    for (aggregation, (rows, last)) in CPU_AGGREGATIONS.into_iter().zip(last_rows) {
        let sheet = summary(&counting, by(aggregation), &counts);
        assert_eq!((sheet.rows.len(), texts(&sheet)[rows - 1].as_str()), (rows, last));
        assert!(sheet.rows.iter().all(|row| row.counters == 128 / rows));
    }
}

#[test]
fn a_split_that_the_topology_cannot_give_is_refused() {
    let error = |cpus, aggregation| {
        Tally::new(&on_cpus(Vec::new(), cpus), &big_machine(), by(aggregation)).unwrap_err().to_string()
    };
    assert_eq!(error(CPUS + 1, Aggregation::Core), "the socket of CPU 128 is not known");
    assert_eq!(error(1, Aggregation::Cache(Some(4))), "the L4 cache of CPU 0 is not known");
    assert!(error(0, Aggregation::Socket).contains("only if CPUs are counted"));
    assert!(error(1, Aggregation::Thread).contains("only if threads are counted"));
}

#[test]
fn events_merge_across_pmus_but_not_with_themselves() {
    let hybrid = |pmu| Counted { name: format!("{pmu}/cycles/"), ..event(pmu, "cycles") };
    let [first, second] = ["imc_0", "imc_1"].map(|pmu| event(pmu, "reads"));
    let events = vec![first.clone(), second, first, hybrid("cpu_atom"), hybrid("cpu_core")];
    let counts: Vec<_> = (0..5).map(|event| count(event, 0, 1 << event, 100)).collect();
    let rows = |merging| {
        texts(&summary(&on_cpus(events.clone(), 1), Settings { merging, ..Settings::default() }, &counts))
    };
    assert_eq!(rows(Merging::Hybrid), ["reads 3", "reads 4", "cycles 24"]);
    assert_eq!(rows(Merging::Uncore), ["reads 3", "reads 4", "cpu_atom/cycles/ 8", "cpu_core/cycles/ 16"]);
    assert_eq!(rows(Merging::Nothing)[..3], ["imc_0/reads/ 1", "imc_1/reads/ 2", "imc_0/reads/ 4"]);
}

#[test]
fn the_clock_counts_once_and_a_level_is_not_a_difference() {
    let clock = Counted { is_shared: true, ..event("tool", "clock") };
    let heat = Counted { is_level: true, scale: 0.5, ..event("hwmon", "heat") };
    let mut tally =
        Tally::new(&on_cpus(vec![clock, heat], 2), &Topology::default(), Settings::default()).unwrap();
    let at = |time, heat: i64| {
        let counts = [count(0, 0, time, time), count(0, 1, time, time), count(1, 0, heat as u64, time)];
        readout(&counts.map(|count| Count { enabled: Nanos(time), ..count }))
    };
    assert_eq!(texts(&tally.interval(&at(10, 80))), ["clock 10", "heat 40"]);
    assert_eq!(texts(&tally.interval(&at(25, -6))), ["clock 15", "heat -3"]);
}

#[test]
fn the_busiest_thread_comes_first() {
    let threads = vec![(Tid(1), b"idle".to_vec()), (Tid(2), b"busy".to_vec())];
    let counting = Counting { events: vec![event("cpu", "e")], threads, cpus: Vec::new() };
    let of =
        |tid, value| Count { place: Place { cpu: None, tid: Some(Tid(tid)) }, ..count(0, 0, value, 100) };
    let sheet = summary(&counting, by(Aggregation::Thread), &[of(1, 5), of(2, 9)]);
    assert_eq!(texts(&sheet), ["busy-2 e 9", "idle-1 e 5"]);
}

#[test]
fn a_run_that_missed_the_hardware_does_not_drag_the_mean_down() {
    let counting = on_cpus(vec![event("cpu", "e")], 1);
    let mut tally = Tally::new(&counting, &Topology::default(), Settings::default()).unwrap();
    for (value, running) in [(90, 100), (0, 0), (110, 100)] {
        tally.end_run(&readout(&[count(0, 0, value, running)]));
    }
    let row = &tally.summary().rows[0];
    assert_eq!((row.value, row.deviation, row.running), (Value::Counted(100.0), 10.0, Nanos(67)));
}

#[test]
fn a_metric_is_worked_out_from_the_scaled_counts_of_its_own_scope() {
    let pmus = Pmus::new("/nonexistent");
    let metrics = dwell_events::metrics::Metrics::new(&pmus, &[]).unwrap();
    let run = Run { literal: &|_| Some(1.0), thresholds: false };
    let formula = metrics.formula(metrics.find("insn_per_cycle").unwrap()[0], &run).unwrap();
    let inputs = vec![vec!["cpu/instructions/".into()], vec!["cpu/cycles/".into()]];
    let counting = on_cpus(vec![event("cpu", "instructions"), event("cpu", "cycles")], 3);
    let mut tally = Tally::new(&counting, &Topology::default(), by(Aggregation::Cpu)).unwrap();
    tally.derive(&[Derived { name: "ipc".into(), formula, inputs }], |_| false);
    let instructions = [0, 1, 2].map(|cpu| count(0, cpu, 300, 50));
    tally.end_run(&readout(
        &[instructions, [count(1, 0, 100, 25), count(1, 1, 0, 100), count(1, 2, 0, 0)]].concat(),
    ));
    let sheet = tally.summary();
    let values: Vec<_> = sheet.rows.iter().flat_map(|row| &row.measures).map(|it| it.value).collect();
    assert_eq!(values, [Some(1.5), None, None]);
    assert!(sheet.gaps.contains(&(Gap::Undefined, vec!["ipc".into()])));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_aggregation_has_the_same_total(counters in prop::collection::vec((0..1_u64 << 32, 0..=100_u64), 128)) {
        let counting = on_cpus(vec![event("cpu", "e")], CPUS);
        let counts: Vec<_> = (0..).zip(counters).map(|(cpu, (value, running))| count(0, cpu, value, running)).collect();
        let totals = CPU_AGGREGATIONS.map(|aggregation| total(&summary(&counting, by(aggregation), &counts)));
        prop_assert_eq!(totals, [totals[0]; 9]);
    }

    #[test]
    fn intervals_add_up_to_the_summary(steps in prop::collection::vec([0..1_u64 << 40, 0..1_u64 << 40], 1..20)) {
        let counting = on_cpus(vec![event("cpu", "e")], 2);
        let mut tally = Tally::new(&counting, &Topology::default(), Settings::default()).unwrap();
        let mut now = readout(&[count(0, 0, 0, 100), count(0, 1, 0, 100)]);
        let mut sum = 0.0;
        for step in steps {
            for (count, more) in now.counts.iter_mut().zip(step) {
                let time = Nanos(count.enabled.0 + 100);
                *count = Count { value: count.value + more, enabled: time, running: time, ..*count };
            }
            let interval = total(&tally.interval(&now));
            prop_assert_eq!(interval, (step[0] + step[1]) as f64);
            sum += interval;
        }
        tally.end_run(&now);
        prop_assert_eq!(total(&tally.summary()), sum);
    }

    #[test]
    fn the_error_is_the_textbooks_however_large_the_counts(values in prop::collection::vec(0.0..1e6, 2..30)) {
        let runs = values.len() as f64;
        let mean = values.iter().sum::<f64>() / runs;
        let error = (values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (runs - 1.0) / runs).sqrt();
        let spread: Spread = values.iter().map(|it| it + 1e13).collect();
        prop_assert!((spread.error() - error).abs() < 0.1);
    }

    #[test]
    fn the_parts_of_elapsed_time_add_up(elapsed in 0..1000_u64, running in 0..2000_u64, queued in 0..2000_u64) {
        let split = TimeSplit::new(Nanos(elapsed), Nanos(running), Nanos(queued));
        prop_assert_eq!(split.running.0 + split.queued.0 + split.blocked.0, elapsed);
    }
}
