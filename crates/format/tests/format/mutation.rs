//! Recordings damaged at random. `DWELL_FUZZ_CASES` sets the number of cases.

use dwell_format::features::{
    BpfPrograms, BpfTypeSets, Caches, CpuDomains, Descriptions, MemoryTopology, TraceIndex,
};
use dwell_format::note::Note;
use dwell_format::{Error, Feature, Features, Header, Kind, Ordered, Reader, Record};

use crate::made_up::{Recording, decoded};
use crate::support::{Dice, Storage};

fn cases() -> u64 {
    std::env::var("DWELL_FUZZ_CASES").map_or(3000, |count| count.parse().unwrap())
}

fn mutate(bytes: &mut Vec<u8>, dice: &mut Dice) {
    const NUMBERS: [u64; 10] = [0, 1, 7, 8, 66, 71, 0xffff, 0xffff_ffff, 1 << 63, u64::MAX];
    for _ in 0..1 + dice.below(4) {
        // The header is small, and everything hangs on it.
        let span = dice.pick(&[bytes.len().min(400), bytes.len(), bytes.len()]);
        let (at, width) = (dice.below(span), dice.pick(&[1, 2, 4, 8]));
        let field = at / width * width..bytes.len().min(at / width * width + width);
        match dice.below(8) {
            0 if bytes.len() > 64 => drop(bytes.drain(field)),
            1 | 2 => bytes[at] ^= 1 << dice.below(8),
            3 => bytes[at] = dice.below(90) as u8,
            _ => bytes[field.clone()].copy_from_slice(&dice.pick(&NUMBERS).to_le_bytes()[..field.len()]),
        }
    }
}

/// Decodes every section, and tells how many of those that a made-up recording lacks were sound.
fn decode_sections(features: &Features) -> usize {
    decoded(features);
    let sets = features.get::<BpfTypeSets>().ok().flatten().unwrap_or_default().0;
    let functions =
        |programs: BpfPrograms| programs.0.iter().flat_map(|it| it.functions(sets.first())).count();
    let blocks = |memory: MemoryTopology| memory.nodes.iter().flat_map(|node| node.blocks()).count();
    let sound = [
        features.get::<BpfPrograms>().map(|programs| programs.map(functions)).is_ok(),
        features.get::<MemoryTopology>().map(|memory| memory.map(blocks)).is_ok(),
        features.get::<Caches>().is_ok(),
        features.get::<CpuDomains>().is_ok(),
        features.get::<TraceIndex>().is_ok(),
        features.get::<Descriptions>().is_ok(),
    ];
    sound.into_iter().filter(|&is_sound| is_sound).count()
}

/// Tells whether the record was sound.
fn decode_record(record: Record, header: &Header) -> bool {
    match header.events.of(record) {
        Some(event) if record.kind() == Kind::SAMPLE => event.sample(record).is_ok_and(|sample| {
            sample.reading.counters().count() + sample.branches.iter().count() <= record.size() / 8
        }),
        _ => Note::parse(record).is_ok() && header.events.body(record).is_ok(),
    }
}

/// Reads and decodes all that can be, and tells whether every record was sound.
fn read(bytes: Vec<u8>) -> Result<bool, Error> {
    let mut reader = Reader::from_bytes(bytes)?;
    decode_sections(&reader.header().features);
    let (mut ordered, mut pushed) = (Ordered::new(true), 0);
    let end = loop {
        match reader.next_chunk() {
            Ok(Some(chunk)) => {
                pushed += chunk.records().count();
                ordered.push(chunk, reader.header());
            }
            end => break end,
        }
    };
    ordered.finish();
    let mut verdicts = Vec::new();
    while let Some(round) = ordered.pop() {
        verdicts.extend(round.records().map(|record| decode_record(record, reader.header())));
    }
    assert_eq!(verdicts.len(), pushed, "ordering lost a record");
    end.map(|_| !verdicts.contains(&false))
}

#[test]
fn a_mutated_recording_is_read_or_refused_at_a_place_within_it() {
    let recordings = (0..8).map(|seed| Recording::new(&mut Dice(seed), 25));
    let originals: Vec<_> = recordings
        .flat_map(|it| Storage::all().map(|storage| storage.store(&it.header, &it.records)))
        .collect();
    let (mut sound, mut refused) = (0, 0);
    for seed in 0..cases() {
        let mut bytes = originals[seed as usize % originals.len()].clone();
        mutate(&mut bytes, &mut Dice(seed));
        let size = bytes.len() as u64;
        match std::panic::catch_unwind(|| read(bytes)).unwrap_or_else(|_| panic!("with the seed {seed}")) {
            Ok(true) => sound += 1,
            Err(
                Error::Damaged { offset, .. }
                | Error::DamagedInside { offset, .. }
                | Error::Cut { offset, .. },
            ) => {
                assert!(offset <= size, "seed {seed}: byte {offset} of {size}");
                refused += 1;
            }
            _ => refused += 1,
        }
    }
    assert!(sound > cases() / 10 && refused > cases() / 10, "{sound} were sound and {refused} refused");
}

#[test]
fn a_mutated_section_is_decoded_or_refused_as_any_feature() {
    let mut sound = 0;
    for seed in 0..cases() {
        // Small numbers serve as counts and sizes, and so lead deep into each decoder.
        let dice = &mut Dice(seed);
        let mut bytes: Vec<u8> =
            (0..80).flat_map(|_| dice.pick(&[0_u32, 0, 0, 1, 1, 2, 4, 8, 200]).to_le_bytes()).collect();
        mutate(&mut bytes, dice);
        let mut features = Features::default();
        Feature::ALL.iter().for_each(|&feature| features.set_bytes(feature, bytes.clone()));
        sound += decode_sections(&features) as u64;
    }
    assert!((cases()..5 * cases()).contains(&sound), "{sound} sections were sound");
}
