//! A damaged recording gives what comes before the damage, and then says where that is.

use std::io::Write;

use dwell_format::features::CommandLine;
use dwell_format::{Attr, Error, Event, Feature, Form, Header, Kind, Misc, Put, Reader, Record, SampleType};

use crate::made_up::Recording;
use crate::support::{Dice, Storage, compressed_record, contents, fault_of, read_whole};

fn data_offset(bytes: &[u8]) -> usize {
    match Reader::from_bytes(bytes.to_vec()).unwrap().form() {
        Form::File { data_offset, .. } => *data_offset as usize,
        Form::Pipe => panic!("a pipe has no such offset"),
    }
}

#[test]
fn a_file_cut_anywhere_is_refused_after_its_whole_records() {
    let Recording { header, records } = Recording::new(&mut Dice(1), 8);
    for storage in Storage::all().into_iter().filter(|storage| !storage.is_pipe) {
        let whole = storage.store(&header, &records);
        let start = data_offset(&whole);
        for length in 0..whole.len() {
            let Ok(reader) = Reader::from_bytes(whole[..length].to_vec()) else {
                assert!(length < start, "{storage:?} did not open with {length} bytes");
                continue;
            };
            let read = contents(reader);
            assert!(
                matches!(read.fault, Some(Error::Cut { offset, .. }) if offset == length as u64),
                "{length}: {read:?}"
            );
            assert!(records.starts_with(&read.records));
            if storage.options.compression.is_none() {
                let kept = &records[..records.len().min(length - start)];
                assert_eq!(Record::each(&read.records).count(), Record::each(kept).count());
            }
        }
    }
}

#[test]
fn a_pipe_cut_inside_a_record_is_refused_at_that_record() {
    let Recording { header, records } = Recording::new(&mut Dice(2), 8);
    let whole = Storage::PIPE.store(&header, &records);
    let mut start = 16;
    for record in Record::each(&whole[16..]) {
        for length in start + 1..start + record.size() {
            let fault = fault_of(whole[..length].to_vec());
            assert!(
                matches!(fault, Error::Cut { offset, .. } if offset == start as u64),
                "{length}: {fault}"
            );
        }
        start += record.size();
    }
    assert_eq!(start, whole.len());
}

#[test]
fn a_record_too_small_to_be_one_is_located() {
    let Recording { header, records } = Recording::new(&mut Dice(3), 8);
    let before: usize = Record::each(&records).take(5).map(Record::size).sum();
    for storage in Storage::all().into_iter().filter(|it| !it.is_pipe && it.options.compression.is_none()) {
        let mut bytes = storage.store(&header, &records);
        let size_field = data_offset(&bytes) + before + 6;
        bytes[size_field..][..2].fill(0);
        let read = contents(Reader::from_bytes(bytes).unwrap());
        assert_eq!(read.records, records[..before]);
        let expected = format!("damaged at byte {size_field}: expected a record size of at least 8");
        assert_eq!(read.fault.unwrap().to_string(), expected);
    }
}

#[test]
fn a_count_that_outruns_its_record_is_located() {
    let attr = Attr { sample_type: SampleType::IP | SampleType::CALLCHAIN, ..Attr::default() };
    let header = Header::new([Event::new("ticks", attr, vec![1])]);
    let mut records = Vec::new();
    Record::write(Kind::SAMPLE, Misc::USER, &mut records, |out| {
        [1, u64::MAX, 2].into_iter().for_each(|it| out.put_u64(it))
    });
    let bytes = Storage::FILE.store(&header, &records);
    let chain = data_offset(&bytes) + 24;
    let chunk = Reader::from_bytes(bytes).unwrap().next_chunk().unwrap().unwrap();
    let fault = chunk.locate(0, header.events[0].sample(chunk.record_at(0)).unwrap_err());
    assert_eq!(
        fault.to_string(),
        format!("damaged at byte {chain}: expected a call chain that fits its record")
    );
}

#[test]
fn a_count_that_outruns_its_section_is_located() {
    let mut header = Header::default();
    header.features.set_bytes(Feature::CMDLINE, b"\xff\xff\xff\xff".to_vec());
    let bytes = Storage::FILE.store(&header, &[]);
    let end = bytes.windows(4).position(|it| it == [0xff; 4]).unwrap() + 4;
    let fault = read_whole(bytes).header.features.get::<CommandLine>().unwrap_err();
    assert_eq!(fault.to_string(), format!("damaged at byte {end}: expected an argument"));
}

#[test]
fn what_is_no_recording_is_told_from_a_damaged_one() {
    assert!(matches!(fault_of(Vec::new()), Error::Empty));
    assert!(matches!(fault_of(b"\x7fELF and so on and so on".to_vec()), Error::NotPerfData));
    let Recording { header, records } = Recording::new(&mut Dice(4), 3);
    for field in [8, 16, 40] {
        let mut bytes = Storage::FILE.store(&header, &records);
        bytes[field..][..8].copy_from_slice(&3_u64.to_le_bytes());
        assert!(matches!(fault_of(bytes), Error::Damaged { offset, .. } if offset == field as u64));
    }
}

#[test]
fn compressed_data_that_is_garbage_cut_or_nested_is_located() {
    let Recording { header, records } = Recording::new(&mut Dice(5), 3);
    let packed = |plain: &[u8]| compressed_record(Kind::COMPRESSED, &zstd::encode_all(plain, 1).unwrap());
    let start = data_offset(&Storage::FILE.store(&header, &records));
    let fault = |stored: &[u8]| fault_of(Storage::FILE.store(&header, stored)).to_string();
    let garbage = fault(&compressed_record(Kind::COMPRESSED2, b"not zstd at all"));
    assert!(garbage.starts_with(&format!("damaged at byte {start}: expected zstd data")), "{garbage}");
    let nested = fault(&packed(&packed(&records)));
    assert!(nested.ends_with(&format!("at byte {start}: expected no further compression")), "{nested}");
    assert!(fault(&packed(&records[..records.len() - 1])).starts_with("cut short"));
}

/// A zstd stream of `mebibytes` MiB of large records.
fn bomb(mebibytes: usize) -> Vec<u8> {
    // A record of one repeated byte, which zstd stores best: its size is 0xf8f8.
    let (mut encoder, record) = (zstd::Encoder::new(Vec::new(), 1).unwrap(), [0xf8; 0xf8f8]);
    (0..(mebibytes << 20) / record.len()).for_each(|_| encoder.write_all(&record).unwrap());
    encoder.finish().unwrap()
}

#[test]
fn a_compression_bomb_is_refused_whether_in_one_record_or_many() {
    let one = compressed_record(Kind::COMPRESSED2, &bomb(300));
    let many = compressed_record(Kind::COMPRESSED2, &bomb(50)).repeat(1000);
    for stored in [one, many] {
        let mut reader = Reader::from_bytes(Storage::FILE.store(&Header::default(), &stored)).unwrap();
        let mut given = 0;
        let fault = loop {
            match reader.next_chunk() {
                Ok(chunk) => given += chunk.expect("the bomb was read to its end").bytes().len(),
                Err(fault) => break fault,
            }
        };
        assert!(matches!(fault, Error::TooLarge { .. }) && given < 512 << 20, "after {given} bytes: {fault}");
    }
}
