//! Records come out in the order of their times.

use dwell_format::{
    Attr, AttrFlags, Body, Chunk, Event, Header, Kind, Misc, Nanos, Ordered, Sample, SampleId, SampleType,
};

use crate::support::Dice;

#[test]
fn rounds_of_rings_are_merged_stably_as_they_arrive() {
    let sample_type = SampleType::IP | SampleType::TIME;
    let event = Event::new(
        "ticks",
        Attr { sample_type, flags: AttrFlags::SAMPLE_ID_ALL, ..Attr::default() },
        vec![1],
    );
    let header = Header::new([event.clone()]);
    for seed in 0..50 {
        let (mut dice, mut ordered) = (Dice(seed), Ordered::new(true));
        let (mut written, mut given) = (Vec::new(), Vec::new());
        let mut drain = |ordered: &mut Ordered| {
            while let Some(round) = ordered.pop() {
                let samples = round.records().filter(|record| record.kind() == Kind::SAMPLE);
                given.extend(samples.map(|record| event.sample(record).unwrap()).map(|it| (it.time, it.ip)));
            }
            given.len()
        };
        for round in 0..10 {
            let mut records = Vec::new();
            for _ in 0..1 + dice.below(20) {
                // A round overlaps the one before it, and no other.
                let (time, ip) = (Nanos(1 + 10 * round + dice.below(20) as u64), written.len() as u64);
                event.write_sample(&Sample { time, ip, ..Sample::default() }, &mut records);
                written.push((time, ip));
            }
            event.write_record(&Body::FinishedRound, Misc::NONE, &SampleId::default(), &mut records);
            ordered.push(Chunk::new(records, 0), &header);
            assert_eq!(drain(&mut ordered) > 0, round > 0);
        }
        ordered.finish();
        drain(&mut ordered);
        written.sort();
        assert_eq!((given, ordered.late()), (written, 0));
    }
}
