//! Reading a recording of any form as chunks of whole records.

mod chunk;
mod file_header;
mod framer;
mod part;

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub use chunk::Chunk;
use chunk::Storage;
use dwell_sys::MappedFile;
pub(crate) use file_header::{FILE_HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE};
use part::Part;

use crate::checkpoint::{self, Recovered};
use crate::features::DirectoryVersion;
use crate::{ByteOrder, Error, Feature, Header, Kind};

/// How a recording is laid out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    /// A header that points to the attrs, the records and the features.
    File {
        /// Which of the two magic numbers it has: 1 or 2.
        version: u32,
        /// Where the records begin.
        data_offset: u64,
        /// How many bytes they take.
        data_size: u64,
    },
    /// Nothing but records, the first of which stand for the header.
    Pipe,
}

/// What a reader passed on or over without understanding it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Skipped {
    /// How many records there were of each unknown type.
    pub records: BTreeMap<Kind, u64>,
    /// Unknown sections.
    pub features: Vec<Feature>,
    /// Events whose attrs set fields that are not known here.
    pub attrs: usize,
    /// Bytes of hardware trace, which is carried but not decoded.
    pub trace_bytes: u64,
}

/// A recording being read.
///
/// One that was cut or never finished yields all its whole records before the error.
pub struct Reader {
    state: State,
    form: Form,
    modified: Option<SystemTime>,
    size: Option<u64>,
    parts: VecDeque<Part>,
    /// Chunks that were read while looking for the end of a pipe's header.
    ahead: VecDeque<Chunk>,
    has_rounds: bool,
    /// A fault that did not stop the records from being read.
    fault: Option<Error>,
}

/// What reading records can change.
struct State {
    header: Arc<Header>,
    order: ByteOrder,
    skipped: Skipped,
    /// Whether a record has come that is not part of a pipe's header.
    past_header: bool,
}

impl Reader {
    /// Opens a file, a directory or a FIFO.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !path.is_dir() {
            let mut reader = Self::from_file(File::open(path)?)?;
            reader.recover_sums(path);
            return reader.with_its_parts(0);
        }
        let main = path.join("data");
        let opened = File::open(&main).map_err(Error::from).and_then(Self::from_file);
        let mut reader = opened.map_err(|cause| cause.in_part(Some(&main)))?;
        reader.parts.iter_mut().for_each(|part| part.path = Some(main.as_path().into()));
        let files = numbered_files(path)?;
        for path in &files {
            let storage = map(path).map_err(|cause| cause.in_part(Some(path)))?;
            reader.size = reader.size.map(|size| size + storage.len() as u64);
            reader.parts.push_back(Part::whole(storage, path));
            reader.has_rounds = false;
        }
        reader.with_its_parts(files.len())
    }

    /// Checks that a header whose records are in other files has come with some.
    fn with_its_parts(mut self, count: usize) -> Result<Self, Error> {
        match self.header().features.get().ok().flatten() {
            Some(DirectoryVersion(version @ 2..)) => return Err(Error::DirectoryVersion(version)),
            Some(_) if count == 0 => _ = self.fault.get_or_insert(Error::PartsMissing),
            _ => {}
        }
        Ok(self)
    }

    /// Adds to a recording that is not whole the summed samples that its recorder kept beside it.
    fn recover_sums(&mut self, path: &Path) {
        let path = checkpoint::path_beside(path);
        let bytes = (self.fault.is_some() && path.is_file()).then(|| map(&path).ok()).flatten();
        let Some(Recovered { records, limit }) =
            bytes.and_then(|bytes| checkpoint::recover(&bytes, self.header()))
        else {
            return;
        };
        self.parts.iter_mut().zip(limit).for_each(|(part, limit)| part.end_at(limit));
        self.parts.push_back(Part::whole(Storage::Owned(records), &path));
    }

    /// Reads an open file, in place if it is a regular one.
    pub fn from_file(file: File) -> Result<Self, Error> {
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() == 0 {
            return Self::from_stream(file);
        }
        let reader = Self::from_storage(Storage::Mapped(MappedFile::new(&file)?))?;
        Ok(Self { modified: metadata.modified().ok(), ..reader })
    }

    /// Reads a recording that is in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Self::from_storage(Storage::Owned(bytes))
    }

    /// Reads the pipe form as it arrives. The file form has to be read to its end first.
    pub fn from_stream(mut stream: impl Read + Send + 'static) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        stream.by_ref().take(PIPE_HEADER_SIZE as u64).read_to_end(&mut bytes)?;
        let start = file_header::Start::parse(&bytes)?;
        if start.is_pipe() {
            return Self::piped(start.order, Part::stream(Box::new(stream), PIPE_HEADER_SIZE as u64), None);
        }
        stream.read_to_end(&mut bytes)?;
        Self::from_bytes(bytes)
    }

    fn from_storage(storage: Storage) -> Result<Self, Error> {
        let (start, size) = (file_header::Start::parse(&storage)?, storage.len());
        if start.is_pipe() {
            return Self::piped(start.order, Part::range(storage, PIPE_HEADER_SIZE..size), Some(size as u64));
        }
        let parsed = file_header::parse(&storage, start)?;
        let part = Part::range(storage, parsed.data);
        let mut reader = Self::new(parsed.header, start.order, parsed.form, part, Some(size as u64));
        reader.state.skipped.features = parsed.dropped;
        reader.fault = parsed.fault;
        Ok(reader)
    }

    fn piped(order: ByteOrder, part: Part, size: Option<u64>) -> Result<Self, Error> {
        let mut reader = Self::new(Header::default(), order, Form::Pipe, part, size);
        while !reader.state.past_header {
            let Some(chunk) = reader.read_chunk()? else { break };
            reader.ahead.push_back(chunk);
        }
        Ok(reader)
    }

    fn new(header: Header, order: ByteOrder, form: Form, part: Part, size: Option<u64>) -> Self {
        Self {
            state: State { header: Arc::new(header), order, skipped: Skipped::default(), past_header: false },
            form,
            modified: None,
            size,
            parts: VecDeque::from([part]),
            ahead: VecDeque::new(),
            has_rounds: true,
            fault: None,
        }
    }

    /// The header, as far as the records read so far have made it. Events are only ever added.
    pub fn header(&self) -> &Arc<Header> {
        &self.state.header
    }

    /// How the recording is laid out.
    pub fn form(&self) -> &Form {
        &self.form
    }

    /// When the file was last written, if it is one.
    pub fn modified(&self) -> Option<SystemTime> {
        self.modified
    }

    /// Its size in bytes, unless it is still arriving.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Whether `FINISHED_ROUND` records speak for the whole recording. In a directory they don't.
    pub fn has_rounds(&self) -> bool {
        self.has_rounds
    }

    /// For a caller that wanted only the header: fails if opening found the file not to be whole.
    /// A stream is read to its end, so that its writer does not die of a closed pipe.
    pub fn close(&mut self) -> Result<(), Error> {
        while self.size.is_none() && self.next_chunk()?.is_some() {}
        self.fault.take().map_or(Ok(()), Err)
    }

    /// What has not been understood so far.
    pub fn skipped(&self) -> Skipped {
        let Header { events, features } = &*self.state.header;
        let mut skipped = self.state.skipped.clone();
        skipped.features.extend(features.iter().map(|(feature, _)| feature).filter(|it| it.name().is_none()));
        skipped.attrs = events.iter().filter(|event| !event.attr.unknown.is_empty()).count();
        skipped
    }

    /// The next records, in the order of the file. A compressed record is followed by those that it
    /// held. After an error there are no more.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>, Error> {
        if let Some(chunk) = self.ahead.pop_front() {
            return Ok(Some(chunk));
        }
        match self.read_chunk() {
            Ok(Some(chunk)) => Ok(Some(chunk)),
            Ok(None) => self.fault.take().map_or(Ok(None), Err),
            Err(error) => {
                (self.parts, self.fault) = Default::default();
                Err(error)
            }
        }
    }

    fn read_chunk(&mut self) -> Result<Option<Chunk>, Error> {
        while let Some(part) = self.parts.front_mut() {
            match part.next_chunk(&mut self.state) {
                // The half record at the end of a file that is known to be cut.
                Err(Error::Cut { .. }) if self.fault.is_some() => {}
                Ok(None) => {}
                next => return next,
            }
            self.parts.pop_front();
        }
        Ok(None)
    }
}

/// The files `data.0`, `data.1`, ... of a directory, in order.
fn numbered_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = BTreeMap::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let number =
            entry.file_name().to_str().and_then(|name| name.strip_prefix("data.")?.parse::<u64>().ok());
        if let Some(number) = number.filter(|_| entry.path().is_file()) {
            files.insert(number, entry.path());
        }
    }
    Ok(files.into_values().collect())
}

fn map(path: &Path) -> Result<Storage, Error> {
    Ok(Storage::Mapped(MappedFile::new(&File::open(path)?)?))
}
