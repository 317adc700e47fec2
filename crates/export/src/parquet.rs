//! A Parquet file with a row for each sample. Only one row group is ever in memory.

use std::io::{self, Write};
use std::sync::Arc;

use dwell_analysis::profile::Sample;
use hashbrown::HashMap;
use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use crate::row::Encoded;
use crate::text::text;
use crate::{Origin, Rows};

const SCHEMA: &str = "message sample {
    optional binary host (STRING);
    optional int64 time;
    optional int64 timestamp (TIMESTAMP(NANOS, true));
    required int32 pid;
    required int32 tid;
    required binary thread (STRING);
    optional int32 cpu;
    required binary event (STRING);
    required int64 period (INTEGER(64, false));
    required binary unit (STRING);
    required binary state (STRING);
    required binary function (STRING);
    required binary binary (STRING);
    required group stack (LIST) { repeated group list { required binary element (STRING); } }
}";

/// A row group ends when it has this many rows and frames together.
const GROUP_SIZE: usize = 1 << 20;
/// What a row counts for, beside its frames.
const ROW_SIZE: usize = 8;

/// Writes the file.
pub struct Table<W: Write + Send> {
    file: SerializedFileWriter<W>,
    functions: Encoded<ByteArray>,
    /// The other texts of this row group, which its rows share.
    texts: HashMap<Vec<u8>, ByteArray>,
    group: Group,
}

#[derive(Default)]
struct Group {
    host: Column<ByteArrayType>,
    time: Column<Int64Type>,
    timestamp: Column<Int64Type>,
    pid: Column<Int32Type>,
    tid: Column<Int32Type>,
    thread: Column<ByteArrayType>,
    cpu: Column<Int32Type>,
    event: Column<ByteArrayType>,
    period: Column<Int64Type>,
    unit: Column<ByteArrayType>,
    state: Column<ByteArrayType>,
    function: Column<ByteArrayType>,
    binary: Column<ByteArrayType>,
    stack: Column<ByteArrayType>,
}

struct Column<T: DataType> {
    values: Vec<T::T>,
    /// For each value or null, 1 if it is there. Empty in a column that has no nulls.
    defined: Vec<i16>,
    /// For each value, 1 if it goes on with a list. Empty in a column that has no lists.
    repeated: Vec<i16>,
}

impl<T: DataType> Default for Column<T> {
    fn default() -> Self {
        Self { values: Vec::new(), defined: Vec::new(), repeated: Vec::new() }
    }
}

impl<T: DataType> Column<T> {
    fn push(&mut self, value: T::T) {
        self.values.push(value);
    }

    fn push_optional(&mut self, value: Option<T::T>) {
        self.defined.push(value.is_some().into());
        self.values.extend(value);
    }

    fn write<W: Write + Send>(self, group: &mut SerializedRowGroupWriter<W>) -> Result<(), ParquetError> {
        let mut column = group.next_column()?.expect("the schema has a column for each field of a group");
        let [defined, repeated] =
            [&self.defined, &self.repeated].map(|levels| (!levels.is_empty()).then_some(&levels[..]));
        column.typed::<T>().write_batch(&self.values, defined, repeated)?;
        column.close()
    }
}

fn encoded(name: &[u8]) -> ByteArray {
    text(name).into_bytes().into()
}

/// Gives back the error of a failed write as it was.
fn unwrapped(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        error => io::Error::other(error),
    }
}

impl<W: Write + Send> Table<W> {
    /// Begins the file.
    pub fn new(out: W) -> io::Result<Self> {
        let schema = parse_message_type(SCHEMA).expect("the schema is valid");
        let properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
        let file =
            SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties)).map_err(unwrapped)?;
        Ok(Self { file, functions: Encoded::new(), texts: HashMap::new(), group: Group::default() })
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let (columns, mut group) = (std::mem::take(&mut self.group), self.file.next_row_group()?);
        self.texts.clear();
        columns.host.write(&mut group)?;
        columns.time.write(&mut group)?;
        columns.timestamp.write(&mut group)?;
        columns.pid.write(&mut group)?;
        columns.tid.write(&mut group)?;
        columns.thread.write(&mut group)?;
        columns.cpu.write(&mut group)?;
        columns.event.write(&mut group)?;
        columns.period.write(&mut group)?;
        [columns.unit, columns.state, columns.function, columns.binary, columns.stack]
            .into_iter()
            .try_for_each(|column| column.write(&mut group))?;
        group.close().map(drop)
    }
}

impl<W: Write + Send> Rows for Table<W> {
    fn add(&mut self, sample: &Sample, origin: &Origin) -> io::Result<()> {
        let (group, mut shared) = (&mut self.group, |name: &[u8]| {
            self.texts.entry_ref(name).or_insert_with(|| encoded(name)).clone()
        });
        group.host.push_optional(origin.host.as_ref().map(|host| shared(host.as_bytes())));
        group.time.push_optional(sample.time.and_then(|time| time.0.try_into().ok()));
        group.timestamp.push_optional(sample.time.and_then(|time| origin.since_1970(time)));
        group.pid.push(sample.task.pid.0);
        group.tid.push(sample.task.tid.0);
        group.thread.push(shared(sample.comm));
        group.cpu.push_optional(sample.cpu.map(u32::cast_signed));
        group.event.push(shared(sample.event.name.as_bytes()));
        group.period.push(sample.period.cast_signed());
        group.unit.push(shared(sample.unit.name().as_bytes()));
        group.state.push(shared(sample.state.name().as_bytes()));
        let (stack, [function, binary]) = self.functions.of(sample, encoded);
        group.function.push(function.clone());
        group.binary.push(binary.clone());
        for (index, name) in stack.enumerate() {
            group.stack.push_optional(Some(name.clone()));
            group.stack.repeated.push((index > 0).into());
        }
        if group.stack.values.len() + ROW_SIZE * group.pid.values.len() >= GROUP_SIZE {
            self.write_group().map_err(unwrapped)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if !self.group.pid.values.is_empty() {
            self.write_group().map_err(unwrapped)?;
        }
        self.file.into_inner().map_err(unwrapped)?.flush()
    }
}
