//! Recordings that are sound, but that a simple reader gets wrong.

use std::fs::{self, File};

use dwell_format::{
    Attr, ByteOrder, Counter, Error, Event, Feature, Header, Kind, Misc, Put, ReadFormat, Reader, Reading,
    Record, Sample, SampleType, Words, WriteOptions, Writer,
};

use crate::made_up::Recording;
use crate::support::{Dice, Storage, contents, read_whole};

#[test]
fn a_longer_attr_an_unknown_record_and_an_unknown_feature_are_counted() {
    let attr = Attr { sample_type: SampleType::IP, unknown: vec![1; 16], ..Attr::default() };
    let mut header = Header::new([Event::new("later", attr, vec![1])]);
    header.features.set_bytes(Feature(200), b"from the future".to_vec());
    let mut records = Vec::new();
    for kind in [50, 9999, 50] {
        Record::write(Kind(kind), Misc::NONE, &mut records, |out| out.extend([0xff; 40]));
        header.events[0].write_sample(&Sample { ip: 7, ..Sample::default() }, &mut records);
    }
    let read = read_whole(Storage::FILE.store(&header, &records));
    assert_eq!(read.records, records);
    assert_eq!(read.skipped.records, [(Kind(50), 2), (Kind(9999), 1)].into());
    assert_eq!((read.skipped.features, read.skipped.attrs), (vec![Feature(200)], 1));
    assert_eq!(read.header.features.bytes(Feature(200)), Some(&b"from the future"[..]));
}

#[test]
fn data_that_trails_a_record_is_not_taken_for_records() {
    let Recording { mut header, mut records } = Recording::new(&mut Dice(3), 10);
    // Both look like damaged records, and the first is longer than a record can be.
    let (tracing, trace) = (vec![0; 70_000], [0; 64]);
    header.features.set_bytes(Feature::TRACING_DATA, tracing.clone());
    let after = records.clone();
    Record::write(Kind::AUXTRACE, Misc::NONE, &mut records, |out| {
        [trace.len() as u64, 0, 0, 0, 0].into_iter().for_each(|word| out.put_u64(word));
    });
    records.extend(trace.iter().chain(&after));
    for storage in Storage::all() {
        let read = read_whole(storage.store(&header, &records));
        assert_eq!(read.header.features.bytes(Feature::TRACING_DATA), Some(&tracing[..]), "{storage:?}");
        assert_eq!((read.skipped.trace_bytes, &read.records), (64, &records), "{storage:?}");
    }
}

#[test]
fn a_group_read_has_each_members_losses() {
    let format = ReadFormat::GROUP | ReadFormat::ID | ReadFormat::LOST | ReadFormat::TOTAL_TIME_RUNNING;
    let sample_type = SampleType::READ | SampleType::CALLCHAIN;
    let event = Event::new("leader", Attr { sample_type, read_format: format, ..Attr::default() }, vec![11]);
    let mut bytes = Vec::new();
    let words = Words::pack([2, 500, 10, 11, 1, 20, 12, 2, 1, 0xabc]);
    Record::write(Kind::SAMPLE, Misc::USER, &mut bytes, |out| out.extend(words.as_flattened()));

    let Sample { reading, callchain, .. } = event.sample(Record::first(&bytes).unwrap().unwrap()).unwrap();
    let counter = |value, id, lost| Counter { value, id: Some(id), lost: Some(lost) };
    assert_eq!(Vec::from_iter(reading.counters()), [counter(10, 11, 1), counter(20, 12, 2)]);
    assert_eq!((reading.time_enabled(), reading.time_running()), (None, Some(500)));
    assert_eq!(Vec::from_iter(callchain.iter()), [0xabc]);
}

#[test]
fn a_lone_counter_has_its_times_between_its_value_and_its_id() {
    let format = ReadFormat::from_bits_retain(0b1_0111);
    let words = Words::pack([5, 100, 90, 11, 3]);
    let reading = Reading { format, words: Words(&words) };
    assert_eq!(Vec::from_iter(reading.counters()), [Counter { value: 5, id: Some(11), lost: Some(3) }]);
    assert_eq!((reading.time_enabled(), reading.time_running()), (Some(100), Some(90)));
}

#[test]
fn the_old_magic_number_is_read_in_both_byte_orders() {
    let Recording { header, records } = Recording::new(&mut Dice(4), 10);
    for storage in Storage::all() {
        let mut bytes = storage.store(&header, &records);
        bytes[..8].copy_from_slice(b"PERFFILE");
        assert_eq!(read_whole(bytes).records, records, "{storage:?}");
    }
}

#[test]
fn a_directory_gives_its_files_in_order_and_names_the_damaged_one() {
    let Recording { header, records } = Recording::new(&mut Dice(5), 4);
    let each: Vec<_> = Record::each(&records).map(Record::bytes).collect();
    let directory = tempfile::tempdir().unwrap();
    let write = |name, bytes: &[u8]| fs::write(directory.path().join(name), bytes).unwrap();
    write("data", &Storage::FILE.store(&header, each[0]));
    for (name, bytes) in [("data.0", each[1]), ("data.1", &[]), ("data.2", each[2]), ("data.10", each[3])] {
        write(name, bytes);
    }
    let read = contents(Reader::open(directory.path()).unwrap());
    assert!(read.fault.is_none() && read.records == records, "{:?}", read.fault);

    write("data.10", &each[3][..5]);
    let fault = contents(Reader::open(directory.path()).unwrap()).fault.unwrap().to_string();
    assert!(fault.ends_with("data.10: cut short at byte 0: expected a whole record"), "{fault}");
}

#[test]
fn a_damaged_length_of_the_last_compressed_block_is_not_taken_for_the_end() {
    let Recording { header, .. } = Recording::new(&mut Dice(7), 0);
    // A frame's header, a raw block with one whole record, and the start of a compressed block of 64 bytes.
    let stream = [0x28, 0xb5, 0x2f, 0xfd, 0, 0, 8 << 3, 0, 0, 68, 0, 0, 0, 0, 0, 8, 0, 4, 2, 0, 0, 0, 0, 0];
    let fault = |stream: &[u8]| {
        let mut records = Vec::new();
        Record::write(Kind::COMPRESSED, Misc::NONE, &mut records, |out| out.extend_from_slice(stream));
        contents(Reader::from_bytes(Storage::FILE.store(&header, &records)).unwrap()).fault
    };
    assert!(matches!(fault(&stream), Some(Error::Cut { .. })));
}

#[test]
fn a_big_endian_attr_has_the_high_bit_of_its_precision_first() {
    let header = Header::new([Event::new("e", Attr { precise_ip: 2, ..Attr::default() }, vec![1])]);
    let bytes = Storage::new(true, None, ByteOrder::Big).store(&header, &[]);
    // After the pipe's header, the record's header and five words.
    assert_eq!(bytes[16 + 8 + 40..][..3], [0, 1, 0]);
    assert_eq!(read_whole(bytes).header.events[0].attr.precise_ip, 2);
}

#[test]
fn a_killed_recorder_leaves_its_records_readable() {
    let Recording { header, records } = Recording::new(&mut Dice(6), 30);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::file(File::create(&file).unwrap(), &header, WriteOptions::default()).unwrap();
    writer.write(&records).and_then(|()| writer.flush()).unwrap();
    let read = contents(Reader::open(file.path()).unwrap());
    assert!(matches!(read.fault, Some(Error::Unfinished { .. })), "{:?}", read.fault);
    assert_eq!(read.records, records);
}

#[test]
fn events_added_while_recording_reach_the_header() {
    let event = |id| Event::new(format!("e{id}"), Attr { size: 128, ..Attr::new(1, id) }, vec![id]);
    let (early, late) = (Header::new([event(1)]), Header::new([event(1), event(2)]));
    let file = tempfile::NamedTempFile::new().unwrap();
    Writer::file(File::create(&file).unwrap(), &early, WriteOptions::default())
        .unwrap()
        .finish(&late)
        .unwrap();
    assert_eq!(read_whole(fs::read(file).unwrap()).header.events, late.events);
}
