//! Stat files.

use dwell_format::counts::{Count, Counted, Counting, Place, Readout};
use dwell_format::stat_file::{Aggregation, Setup, StatEncoder, StatError, StatReader};
use dwell_format::{Features, Nanos, Reader, Tid, WriteOptions, Writer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Run = (Counting, Setup, Vec<Readout>);

fn events() -> impl Strategy<Value = Counted> {
    let text = || "[a-z/é\" ]{1,9}";
    let maybe = || prop::option::of(text());
    (text(), text(), "[a-z]{0,3}", 1..3u8, maybe(), maybe(), any::<[bool; 3]>()).prop_map(
        |(name, unique_name, unit, scale, cgroup, unsupported, [is_level, is_shared, is_led])| {
            let (scale, leader, attr) = (1.0 / f64::from(scale), is_led.then_some(0), Default::default());
            Counted { name, unique_name, attr, unit, scale, leader, cgroup, is_level, is_shared, unsupported }
        },
    )
}

fn runs() -> impl Strategy<Value = Run> {
    use Aggregation::{Cache, Cluster, Core, Cpu, Die, Global, Node, Socket, Thread};
    let summings = vec![Global, Cpu, Thread, Core, Cluster, Cache(None), Cache(Some(2)), Die, Socket, Node];
    let setup = (prop::sample::select(summings), 0..3u64, any::<bool>())
        .prop_map(|(aggregation, interval_ms, is_unscaled)| Setup { aggregation, interval_ms, is_unscaled });
    let rounds = prop::collection::vec(any::<[u64; 3]>(), 1..4);
    (prop::collection::vec(events(), 1..4), 0..3u32, 0..3i32, setup, rounds).prop_map(
        |(events, cpus, threads, setup, rounds)| {
            let threads = (0..threads).map(|index| (Tid(70 - index), b"a) \xff".to_vec())).collect();
            let counting = Counting { events, threads, cpus: (0..cpus).map(|index| 3 + 2 * index).collect() };
            let readouts = rounds.into_iter().map(|numbers| readout(&counting, numbers)).collect();
            (counting, setup, readouts)
        },
    )
}

fn readout(counting: &Counting, [seed, enabled, running]: [u64; 3]) -> Readout {
    let mut counts = Vec::new();
    for (event, counted) in counting.events.iter().enumerate().filter(|(_, it)| it.unsupported.is_none()) {
        for cpu in 0..counting.cpus.len().max(1) {
            for thread in 0..counting.threads.len().max(1) {
                let place = Place {
                    cpu: counting.cpus.get(cpu).copied(),
                    tid: counting.threads.get(thread).map(|it| it.0),
                };
                let value = if counted.is_shared { seed } else { seed ^ counts.len() as u64 };
                counts.push(Count { event, place, value, enabled: Nanos(enabled), running: Nanos(running) });
            }
        }
    }
    Readout { elapsed: Nanos(enabled), counts }
}

fn write((counting, setup, readouts): &Run, is_pipe: bool) -> Vec<u8> {
    let mut encoder = StatEncoder::new(counting.clone(), *setup);
    let (file, header) = (tempfile::NamedTempFile::new().unwrap(), encoder.header(Features::default()));
    let begin = if is_pipe { Writer::pipe } else { Writer::file };
    let mut writer = begin(file.reopen().unwrap(), &header, WriteOptions::default()).unwrap();
    readouts.iter().for_each(|readout| writer.write(&encoder.records(readout).unwrap()).unwrap());
    writer.finish(&header).unwrap();
    std::fs::read(file.path()).unwrap()
}

fn read(bytes: Vec<u8>) -> Result<Run, StatError> {
    let mut file = StatReader::new(Reader::from_bytes(bytes)?)?;
    let readouts = std::iter::from_fn(|| file.next_readout().transpose()).collect::<Result<_, _>>()?;
    let mut counting = file.counting().clone();
    counting.events.iter_mut().for_each(|event| event.attr = Default::default());
    Ok((counting, file.setup(), readouts))
}

#[test]
fn too_many_threads_are_refused() {
    let threads = (1..3000).map(|tid| (Tid(tid), Vec::new())).collect();
    let mut encoder = StatEncoder::new(Counting { threads, ..Counting::default() }, Setup::default());
    assert!(encoder.records(&Readout::default()).unwrap_err().to_string().contains("not 2999"));
}

fn config() -> ProptestConfig {
    let cases = std::env::var("DWELL_FUZZ_CASES").map_or(256, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_run_is_read_as_it_was_written(run in runs(), is_pipe: bool) {
        prop_assert_eq!(read(write(&run, is_pipe)).unwrap(), run);
    }

    #[test]
    fn a_mutated_file_is_refused_or_consistent(run in runs(), is_pipe: bool, changes: [(usize, u8); 3]) {
        let mut bytes = write(&run, is_pipe);
        let size = bytes.len();
        changes.into_iter().for_each(|(at, byte)| bytes[at % size] = byte);
        if let Ok((counting, _, readouts)) = read(bytes) {
            prop_assert!(readouts.iter().flat_map(|it| &it.counts).all(|it| it.event < counting.events.len()));
            prop_assert!(counting.events.iter().all(|event| event.scale.is_finite()));
        }
    }
}
