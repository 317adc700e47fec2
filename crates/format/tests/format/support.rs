//! Seeded choices, and whole recordings in memory.

use std::fs::File;
use std::io::{self, Read};

use dwell_format::{ByteOrder, Error, Header, Kind, Put, Reader, Skipped, WriteOptions, Writer};

/// A seeded source of choices (splitmix64).
pub struct Dice(pub u64);

impl Dice {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.word() % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn words(&mut self, count: usize) -> Vec<[u8; 8]> {
        (0..count).map(|_| self.word().to_le_bytes()).collect()
    }

    /// Up to `most` bytes, none of them NUL.
    pub fn name(&mut self, most: usize) -> Vec<u8> {
        (0..self.below(most + 1)).map(|_| 1 + self.below(255) as u8).collect()
    }
}

/// One way to store a recording.
#[derive(Clone, Copy, Debug)]
pub struct Storage {
    pub is_pipe: bool,
    pub options: WriteOptions,
}

impl Storage {
    pub const FILE: Self = Self::new(false, None, ByteOrder::Little);
    pub const PIPE: Self = Self::new(true, None, ByteOrder::Little);

    pub const fn new(is_pipe: bool, compression: Option<u32>, order: ByteOrder) -> Self {
        Self { is_pipe, options: WriteOptions { compression, order, early_features: false } }
    }

    pub fn all() -> [Self; 8] {
        let order = |is_big| if is_big { ByteOrder::Big } else { ByteOrder::Little };
        std::array::from_fn(|bits| {
            Self::new(bits & 1 != 0, (bits & 2 != 0).then_some(1), order(bits & 4 != 0))
        })
    }

    pub fn store(self, header: &Header, records: &[u8]) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let start = if self.is_pipe { Writer::pipe as Start } else { Writer::file };
        let mut writer = start(file.reopen().unwrap(), header, self.options).unwrap();
        writer.write(records).unwrap();
        writer.finish(header).unwrap();
        std::fs::read(file).unwrap()
    }
}

type Start = fn(File, &Header, WriteOptions) -> io::Result<Writer>;

/// All that a reader gave.
#[derive(Debug)]
pub struct Contents {
    pub header: Header,
    /// Without those that compress others or stand for the header.
    pub records: Vec<u8>,
    pub skipped: Skipped,
    pub fault: Option<Error>,
}

pub fn contents(mut reader: Reader) -> Contents {
    let mut records = Vec::new();
    let fault = loop {
        let chunk = match reader.next_chunk() {
            Ok(Some(chunk)) => chunk,
            end => break end.err(),
        };
        let is_content =
            |kind: Kind| !kind.is_header() && !kind.is_compressed() && kind != Kind::EVENT_UPDATE;
        records.extend(chunk.records().filter(|it| is_content(it.1.kind())).flat_map(|it| it.1.bytes()));
    };
    Contents { header: Header::clone(reader.header()), records, skipped: reader.skipped(), fault }
}

#[track_caller]
pub fn read_whole(bytes: Vec<u8>) -> Contents {
    let contents = contents(Reader::from_bytes(bytes).unwrap());
    assert!(contents.fault.is_none(), "{:?}", contents.fault);
    contents
}

/// The error of opening, or else of reading.
#[track_caller]
pub fn fault_of(bytes: Vec<u8>) -> Error {
    Reader::from_bytes(bytes).map_or_else(Some, |reader| contents(reader).fault).expect("it was read whole")
}

/// A stream that gives a few bytes at a time.
pub struct Trickle(pub io::Cursor<Vec<u8>>, pub Dice);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(1 + self.1.below(200));
        self.0.read(&mut buffer[..most])
    }
}

/// A record of either compressed type that holds a piece of a zstd stream.
pub fn compressed_record(kind: Kind, piece: &[u8]) -> Vec<u8> {
    let mut payload = piece.to_vec();
    if kind == Kind::COMPRESSED2 {
        payload.splice(..0, (piece.len() as u64).to_le_bytes());
        payload.resize(payload.len().next_multiple_of(8), 0);
    }
    let mut record = Vec::new();
    record.put_u32(kind.0);
    record.put_u16(0);
    record.put_u16((8 + payload.len()).try_into().unwrap());
    [record, payload].concat()
}
