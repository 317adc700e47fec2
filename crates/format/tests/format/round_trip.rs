//! What is written is what is read.

use std::io::Cursor;

use dwell_format::{Attr, Kind, Reader};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::made_up::{Recording, decoded};
use crate::support::{Dice, Storage, Trickle, compressed_record, contents, read_whole};

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_form_and_byte_order_gives_back_the_recording(seed: u64, length in 0..60_usize) {
        let Recording { header, records } = Recording::new(&mut Dice(seed), length);
        for storage in Storage::all() {
            let read = read_whole(storage.store(&header, &records));
            prop_assert_eq!(&read.header.events, &header.events, "{:?}", storage);
            prop_assert_eq!(decoded(&read.header.features), decoded(&header.features), "{:?}", storage);
            prop_assert!(read.records == records, "{:?}", storage);
        }
    }

    #[test]
    fn writing_what_was_read_gives_the_same_file(seed: u64, storage in 0..8_usize) {
        let (Recording { header, records }, storage) = (Recording::new(&mut Dice(seed), 20), Storage::all()[storage]);
        let first = storage.store(&header, &records);
        let read = read_whole(first.clone());
        prop_assert!(storage.store(&read.header, &read.records) == first);
    }

    #[test]
    fn a_stream_may_arrive_in_any_pieces(seed: u64, storage in 0..8_usize) {
        let Recording { header, records } = Recording::new(&mut Dice(seed), 40);
        let stream = Trickle(Cursor::new(Storage::all()[storage].store(&header, &records)), Dice(seed));
        let read = contents(Reader::from_stream(stream).unwrap());
        prop_assert!(read.fault.is_none() && read.records == records && read.header.events == header.events);
    }

    #[test]
    fn records_may_straddle_compressed_records_of_either_type(seed: u64, piece in 1..300_usize, is_pipe: bool) {
        let Recording { header, records } = Recording::new(&mut Dice(seed), 40);
        for kind in [Kind::COMPRESSED, Kind::COMPRESSED2] {
            // Flushing after each piece makes every compressed record end inside a plain one.
            let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
            let mut stored = Vec::new();
            for plain in records.chunks(piece) {
                std::io::Write::write_all(&mut encoder, plain).and_then(|()| std::io::Write::flush(&mut encoder)).unwrap();
                stored.extend(compressed_record(kind, &std::mem::take(encoder.get_mut())));
            }
            let storage = if is_pipe { Storage::PIPE } else { Storage::FILE };
            prop_assert!(read_whole(storage.store(&header, &stored)).records == records);
        }
    }

    #[test]
    fn an_attr_of_any_size_keeps_its_bytes(seed: u64, words in 8..64_usize) {
        let mut bytes = Dice(seed).words(words).concat();
        bytes[4..8].copy_from_slice(&(8 * words as u32).to_le_bytes());
        // The kernel keeps these two at zero.
        bytes.iter_mut().skip(110).take(2).for_each(|byte| *byte = 0);
        prop_assert_eq!(Attr::from_bytes(&bytes).to_bytes(), bytes);
    }
}

#[test]
fn a_recording_of_many_chunks_comes_back_whole() {
    let Recording { header, records } = Recording::new(&mut Dice(7), 3000);
    let records = records.repeat(1 + (3 << 20) / records.len());
    for storage in Storage::all() {
        assert!(read_whole(storage.store(&header, &records)).records == records, "{storage:?}");
    }
}
