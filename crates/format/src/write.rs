//! Writing the file and pipe forms.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use zstd::stream::raw::{Encoder, InBuffer, Operation, OutBuffer};

use crate::features::{Compression, CpuCounts};
use crate::header::{attr_of_size, common_attr_size};
use crate::read::{FILE_HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE};
use crate::record::HEADER_SIZE;
use crate::swap::Swapper;
use crate::{ByteOrder, Events, Feature, Features, Header, Kind, Put, Record};

/// How much goes into one compressed record. Data that doesn't compress must still fit.
const PIECE_SIZE: usize = 60_000;
/// What perf is told to allocate for one compressed record's content, which must be at least that.
const EXPANDED_SIZE: u32 = 132 << 12;

/// How to write a recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// The zstd level, from 1 to 22.
    pub compression: Option<u32>,
    /// The byte order.
    pub order: ByteOrder,
    /// Whether a little-endian file also has its features before its records, in case it is never finished.
    pub early_features: bool,
}

/// How much a writer has written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// The bytes of records, as stored.
    pub data: u64,
    /// The bytes that went into the compressor.
    pub before_compression: u64,
    /// The bytes that came out.
    pub after_compression: u64,
}

/// A recording being written.
pub struct Writer {
    out: BufWriter<Box<dyn Write + Send>>,
    /// For the file form, what [`Self::finish`] needs to rewrite the header.
    file: Option<FileLayout>,
    options: WriteOptions,
    events: Events,
    cpus: u32,
    encoder: Option<Encoder<'static>>,
    /// Records on their way to the encoder.
    plain: Vec<u8>,
    written: Written,
}

struct FileLayout {
    file: File,
    attrs: AttrTable,
    data_offset: u64,
}

#[derive(Clone, Copy)]
struct AttrTable {
    entry_size: u64,
    offset: u64,
    size: u64,
}

impl Writer {
    /// Starts the file form in an empty regular file. Features are written by [`Self::finish`].
    pub fn file(file: File, header: &Header, options: WriteOptions) -> io::Result<Self> {
        let mut writer = Self::new(Box::new(file.try_clone()?), header, options)?;
        let (mut table, attrs) = writer.attr_table(FILE_HEADER_SIZE as u64);
        if options.early_features && options.order == ByteOrder::Little {
            table.extend(writer.features(header).to_early_copy());
        }
        let layout = FileLayout { file, attrs, data_offset: (FILE_HEADER_SIZE + table.len()) as u64 };
        writer.out.write_all(&writer.file_header(&layout, &Features::default()))?;
        writer.out.write_all(&table)?;
        writer.out.flush()?;
        Ok(Self { file: Some(layout), ..writer })
    }

    /// Starts the pipe form, which has its whole header first.
    pub fn pipe(
        out: impl Write + Send + 'static,
        header: &Header,
        options: WriteOptions,
    ) -> io::Result<Self> {
        let mut writer = Self::new(Box::new(out), header, options)?;
        writer.out.write_all(&writer.words(&[u64::from_le_bytes(*MAGIC), PIPE_HEADER_SIZE as u64]))?;
        let mut records = Vec::new();
        if header.write_records(&writer.features(header), &mut records) > 0 {
            return Err(io::Error::other(
                "an event is open on more CPUs and threads than a pipe can describe",
            ));
        }
        writer.write(&records)?;
        writer.written = Written::default();
        writer.flush()?;
        Ok(writer)
    }

    fn new(out: Box<dyn Write + Send>, header: &Header, options: WriteOptions) -> io::Result<Self> {
        Ok(Self {
            out: BufWriter::with_capacity(256 << 10, out),
            file: None,
            options,
            events: header.events.clone(),
            cpus: header.features.get::<CpuCounts>().ok().flatten().unwrap_or_default().available,
            encoder: options.compression.map(|level| Encoder::new(level as i32)).transpose()?,
            plain: Vec::new(),
            written: Written::default(),
        })
    }

    /// Writes whole records.
    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        if self.encoder.is_none() && self.options.order == ByteOrder::Little {
            return self.store(records);
        }
        let mut turned = Vec::new();
        for record in Record::each(records) {
            let mut bytes = record.bytes();
            if self.options.order == ByteOrder::Big {
                bytes.clone_into(&mut turned);
                Swapper::new(&mut turned, ByteOrder::Little).record(&self.events, self.cpus);
                bytes = &turned;
            }
            // perf looks for its own records outside the compressed ones.
            if self.encoder.is_none() || !record.kind().is_from_kernel() {
                self.compress()?;
                self.store(bytes)?;
                continue;
            }
            if self.plain.len() + bytes.len() > PIECE_SIZE {
                self.compress()?;
            }
            self.plain.extend_from_slice(bytes);
        }
        Ok(())
    }

    /// Hands all that has been written to the kernel.
    pub fn flush(&mut self) -> io::Result<()> {
        self.compress()?;
        self.out.flush()
    }

    /// Whether it writes the pipe form.
    pub fn is_pipe(&self) -> bool {
        self.file.is_none()
    }

    /// For the file form, the offset at which the next record goes, once all before it have been flushed.
    pub fn offset(&self) -> Option<u64> {
        self.file.as_ref().map(|layout| layout.data_offset + self.written.data)
    }

    /// How much has been written so far.
    pub fn written(&self) -> Written {
        self.written
    }

    /// Ends the recording. A file takes its features from `header`, and any events added since.
    pub fn finish(mut self, header: &Header) -> io::Result<Written> {
        self.flush()?;
        let Some(mut layout) = self.file.take() else { return Ok(self.written) };
        let mut sections = Vec::new();
        let mut features = self.features(header);
        for (feature, bytes) in features.clone().iter() {
            let mut bytes = bytes.to_vec();
            let is_little = self.options.order == ByteOrder::Little;
            if is_little || Swapper::new(&mut bytes, ByteOrder::Little).feature(feature, self.cpus) {
                sections.push(bytes);
            } else {
                features.remove(feature);
            }
        }
        let mut end = layout.data_offset + self.written.data + 16 * sections.len() as u64;
        for section in &sections {
            self.out.write_all(&self.words(&[end, section.len() as u64]))?;
            end += section.len() as u64;
        }
        sections.iter().try_for_each(|section| self.out.write_all(section))?;
        if header.events.len() != self.events.len() {
            self.events = header.events.clone();
            let table;
            (table, layout.attrs) = self.attr_table(end);
            self.out.write_all(&table)?;
        }
        self.out.flush()?;
        // Last, so that a header never points to what isn't there.
        layout.file.write_all_at(&self.file_header(&layout, &features), 0)?;
        Ok(self.written)
    }

    fn features(&self, header: &Header) -> Features {
        let mut features = header.written_features();
        features.remove(Feature::DIR_FORMAT);
        features.remove(Feature::COMPRESSED);
        if let Some(level) = self.options.compression {
            let Written { before_compression: before, after_compression: after, .. } = self.written;
            let ratio = (before + after / 2).checked_div(after).unwrap_or(0) as u32;
            features.set(&Compression { version: 0, method: 1, level, ratio, buffer_size: EXPANDED_SIZE });
        }
        features
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written.data += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    /// Writes the waiting records in the first type of compressed record, which every perf knows.
    fn compress(&mut self) -> io::Result<()> {
        let mut plain = std::mem::take(&mut self.plain);
        for piece in plain.chunks(PIECE_SIZE) {
            let Some(encoder) = &mut self.encoder else { break };
            let mut record = Vec::with_capacity(u16::MAX.into());
            record.put_u64(Kind::COMPRESSED.0.into());
            let (mut input, mut output) =
                (InBuffer::around(piece), OutBuffer::around_pos(&mut record, HEADER_SIZE));
            while input.pos() < piece.len() {
                encoder.run(&mut input, &mut output)?;
            }
            if encoder.flush(&mut output)? != 0 {
                return Err(io::Error::other("compressed data outgrew its record"));
            }
            let size = record.len() as u16;
            record[6..HEADER_SIZE].copy_from_slice(&size.to_le_bytes());
            if self.options.order == ByteOrder::Big {
                Swapper::new(&mut record, ByteOrder::Little).shape("422", 0);
            }
            self.written.before_compression += piece.len() as u64;
            self.written.after_compression += u64::from(size);
            self.store(&record)?;
        }
        plain.clear();
        self.plain = plain;
        Ok(())
    }

    fn words(&self, values: &[u64]) -> Vec<u8> {
        let encode = match self.options.order {
            ByteOrder::Little => u64::to_le_bytes,
            ByteOrder::Big => u64::to_be_bytes,
        };
        values.iter().copied().flat_map(encode).collect()
    }

    /// Every event's ids and then the attrs that point to them, to stand at `offset`.
    fn attr_table(&self, offset: u64) -> (Vec<u8>, AttrTable) {
        let attr_size = common_attr_size(&self.events);
        let (mut ids, mut entries) = (Vec::new(), Vec::new());
        for event in self.events.iter() {
            let mut attr = attr_of_size(&event.attr, attr_size);
            if self.options.order == ByteOrder::Big {
                Swapper::new(&mut attr, ByteOrder::Little).attr();
            }
            entries.extend(attr);
            entries.extend(self.words(&[offset + ids.len() as u64, 8 * event.ids.len() as u64]));
            ids.extend(self.words(&event.ids));
        }
        let entry_size = attr_size as u64 + 16;
        let table = AttrTable { entry_size, offset: offset + ids.len() as u64, size: entries.len() as u64 };
        ([ids, entries].concat(), table)
    }

    fn file_header(&self, layout: &FileLayout, features: &Features) -> Vec<u8> {
        let AttrTable { entry_size, offset, size } = layout.attrs;
        let mut bits = [0; 4];
        for (feature, _) in features.iter() {
            bits[usize::from(feature.0 / 64)] |= 1 << (feature.0 % 64);
        }
        let start = [u64::from_le_bytes(*MAGIC), FILE_HEADER_SIZE as u64, entry_size, offset, size];
        self.words(&[&start[..], &[layout.data_offset, self.written.data, 0, 0], &bits].concat())
    }
}
