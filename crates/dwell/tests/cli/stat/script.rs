//! `script` on stat files.

use std::fs::File;

use dwell_format::counts::{Count, Counted, Counting, Place, Readout};
use dwell_format::stat_file::{Setup, StatEncoder};
use dwell_format::{Features, Nanos, WriteOptions, Writer};

use crate::support::Sandbox;

#[test]
fn script_shows_each_interval_as_perf_does() {
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let event =
        |name: &str| Counted { name: name.into(), unit: "u".into(), scale: 0.5, ..Counted::default() };
    let events = vec![
        Counted { cgroup: Some("jobs".into()), ..event("one") },
        Counted { is_shared: true, ..event("two") },
    ];
    let counting = Counting { events, cpus: vec![0, 1], ..Counting::default() };
    for (name, begin) in [("file", Writer::file as fn(_, &_, _) -> _), ("pipe", Writer::pipe)] {
        let mut encoder = StatEncoder::new(counting.clone(), Setup { interval_ms: 1, ..Setup::default() });
        let header = encoder.header(Features::default());
        let mut writer =
            begin(File::create(sandbox.path(name)).unwrap(), &header, WriteOptions::default()).unwrap();
        for time in [Nanos(100), Nanos(300)] {
            let count = |(event, cpu)| {
                let place = Place { cpu: Some(cpu), tid: None };
                Count { event, place, value: 7 * time.0, enabled: time, running: time }
            };
            let counts = [(0, 0), (0, 1), (1, 0), (1, 1)].map(count).into();
            writer.write(&encoder.records(&Readout { elapsed: time, counts }).unwrap()).unwrap();
        }
        writer.finish(&header).unwrap();
        let [ours, theirs] =
            ["dwell", "perf"].map(|tool| sandbox.run(&format!("{tool} script -i {name}")).out);
        assert_eq!(ours, theirs, "{name}");
        assert_eq!(ours.matches(" 1400 ").count(), 3, "{ours}");
    }
}
