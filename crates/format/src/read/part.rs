//! One file's or stream's records, decompressed.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use zstd::stream::raw::{DParameter, Decoder, InBuffer, Operation, OutBuffer};

use super::State;
use super::chunk::{Chunk, Origin, Storage};
use super::framer::{CHUNK_SIZE, Gathered};
use crate::{ByteOrder, Error, Kind};

/// The most that one compressed record, of 64 KiB at most, may expand to.
const MAX_EXPANDED: usize = 256 << 20;
/// Beyond that much, how many times its size a whole file may expand to. Full stack copies of an
/// empty loop reach a third of this.
const MAX_RATIO: usize = 8192;
/// The window of zstd's highest level.
const MAX_WINDOW_LOG: u32 = 27;

pub(super) struct Part {
    input: Input,
    /// Where the next record begins.
    offset: u64,
    /// Unless the input is read in place, what has come from it.
    gathered: Gathered,
    expander: Expander,
    /// Its name, if it is one of a directory's files.
    pub(super) path: Option<Arc<Path>>,
}

enum Input {
    Stored { storage: Arc<Storage>, rest: Range<usize> },
    Stream(Box<dyn Read + Send>),
}

impl Part {
    pub(super) fn range(storage: Storage, range: Range<usize>) -> Self {
        Self::new(range.start as u64, Input::Stored { storage: Arc::new(storage), rest: range })
    }

    pub(super) fn whole(storage: Storage, path: &Path) -> Self {
        let size = storage.len();
        Self { path: Some(path.into()), ..Self::range(storage, 0..size) }
    }

    pub(super) fn stream(stream: Box<dyn Read + Send>, offset: u64) -> Self {
        Self::new(offset, Input::Stream(stream))
    }

    fn new(offset: u64, input: Input) -> Self {
        Self { input, offset, gathered: Gathered::default(), expander: Expander::default(), path: None }
    }

    /// Leaves out what a stored part has from byte `offset` of its file on.
    pub(super) fn end_at(&mut self, offset: u64) {
        if let Input::Stored { rest, .. } = &mut self.input {
            rest.end = usize::try_from(offset).unwrap_or(usize::MAX).clamp(rest.start, rest.end);
        }
    }

    pub(super) fn next_chunk(&mut self, state: &mut State) -> Result<Option<Chunk>, Error> {
        let mut chunk = self.expanded_or_plain(state).map_err(|cause| cause.in_part(self.path.as_deref()))?;
        chunk.iter_mut().for_each(|chunk| chunk.file.clone_from(&self.path));
        Ok(chunk)
    }

    fn expanded_or_plain(&mut self, state: &mut State) -> Result<Option<Chunk>, Error> {
        if let Some(chunk) = self.expander.next_chunk(state)? {
            return Ok(Some(chunk));
        }
        let Some((chunk, compressed)) = self.plain(state)? else {
            return if self.expander.is_at_rest() { Ok(None) } else { Err(self.cut()) };
        };
        if let Some(position) = compressed {
            self.expander.feed(&chunk, position)?;
        }
        self.offset += chunk.bytes().len() as u64;
        Ok(Some(chunk))
    }

    fn plain(&mut self, state: &mut State) -> Result<Option<(Chunk, Option<usize>)>, Error> {
        let origin = Origin::Plain(self.offset);
        if let (Input::Stored { storage, rest }, ByteOrder::Little) = (&mut self.input, state.order) {
            let framed = state.frame(&storage[rest.clone()], origin)?;
            let range = rest.start..rest.start + framed.size;
            rest.start = range.end;
            return match framed.size {
                0 if rest.start == rest.end => Ok(None),
                0 => Err(self.cut()),
                _ => Ok(Some((
                    Chunk { storage: Arc::clone(storage), range, origin, file: None },
                    framed.compressed,
                ))),
            };
        }
        loop {
            if let Some(taken) = self.gathered.take(state, origin)? {
                return Ok(Some(taken));
            }
            if self.input.append_to(self.gathered.room(self.offset)?)? == 0 {
                return if self.gathered.is_empty() { Ok(None) } else { Err(self.cut()) };
            }
        }
    }

    fn cut(&self) -> Error {
        Error::Cut { offset: self.offset, expected: "a whole record" }
    }
}

impl Input {
    /// Appends what is ready, waiting only if nothing is. Returns 0 at the end.
    fn append_to(&mut self, bytes: &mut Vec<u8>) -> io::Result<usize> {
        match self {
            Self::Stored { storage, rest } => {
                let count = rest.len().min(CHUNK_SIZE);
                bytes.extend_from_slice(&storage[rest.start..][..count]);
                rest.start += count;
                Ok(count)
            }
            Self::Stream(stream) => {
                let mut piece = [0; 64 << 10];
                let count = loop {
                    match stream.read(&mut piece) {
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                        result => break result?,
                    }
                };
                bytes.extend_from_slice(&piece[..count]);
                Ok(count)
            }
        }
    }
}

/// All compressed records of a file are one zstd stream, which records may straddle.
#[derive(Default)]
struct Expander {
    decoder: Option<Decoder<'static>>,
    /// The present record's data, and how much of it has been used.
    input: Vec<u8>,
    used: usize,
    /// Whether the decoder may have more to give.
    busy: bool,
    /// How many more bytes the decoder last asked for.
    wanted: usize,
    offset: u64,
    expanded: usize,
    /// The compressed bytes so far, and what they gave.
    total_used: usize,
    total_expanded: usize,
    gathered: Gathered,
}

impl Expander {
    /// Whether the stream may end here: between blocks, and between records.
    fn is_at_rest(&self) -> bool {
        const BLOCK_HEADER: usize = 3;
        self.wanted <= BLOCK_HEADER && self.gathered.is_empty()
    }

    fn feed(&mut self, chunk: &Chunk, position: usize) -> Result<(), Error> {
        let record = chunk.record_at(position);
        let mut cursor = record.cursor();
        let data = match record.kind() {
            Kind::COMPRESSED2 => cursor
                .u64("the size of compressed data")
                .and_then(|size| cursor.bytes(size, "compressed data that fits its record"))
                .map_err(|fault| chunk.locate(position, fault))?,
            _ => record.payload(),
        };
        if self.decoder.is_none() {
            self.decoder.insert(Decoder::new()?).set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG))?;
        }
        data.clone_into(&mut self.input);
        (self.used, self.expanded, self.busy, self.offset) = (0, 0, true, chunk.offset_of(position));
        Ok(())
    }

    fn next_chunk(&mut self, state: &mut State) -> Result<Option<Chunk>, Error> {
        let Some(decoder) = &mut self.decoder else { return Ok(None) };
        let offset = self.offset;
        loop {
            match self.gathered.take(state, Origin::Compressed(offset))? {
                Some((chunk, None)) => return Ok(Some(chunk)),
                Some(_) => return Err(Error::DamagedInside { offset, expected: "no further compression" }),
                None if !self.busy => return Ok(None),
                None => {}
            }
            let bytes = self.gathered.room(offset)?;
            bytes.reserve(CHUNK_SIZE);
            let before = bytes.len();
            let mut input = InBuffer::around(&self.input[self.used..]);
            self.wanted =
                decoder.run(&mut input, &mut OutBuffer::around_pos(bytes, before)).map_err(|_| {
                    Error::Damaged { offset, expected: "zstd data with a window of at most 128 MiB" }
                })?;
            self.used += input.pos();
            self.expanded += bytes.len() - before;
            self.busy = self.used < self.input.len() || bytes.len() == bytes.capacity();
            self.total_used += input.pos();
            self.total_expanded += bytes.len() - before;
            let too_large = |what, limit| Err(Error::TooLarge { offset, what, limit });
            if self.expanded > MAX_EXPANDED {
                return too_large("the content of the compressed record", MAX_EXPANDED);
            }
            let limit = MAX_EXPANDED.saturating_add(self.total_used.saturating_mul(MAX_RATIO));
            if self.total_expanded > limit {
                return too_large("the content of the compressed records that end", limit);
            }
        }
    }
}
