//! Reads and writes perf.data: the file, pipe and directory forms, compressed or not, in either
//! byte order. This crate knows bytes, not the machine.
//!
//! ```
//! use dwell_format::{Attr, Event, Header, Reader, Sample, SampleType, WriteOptions, Writer};
//!
//! let event = Event::new("ticks", Attr { sample_type: SampleType::IP, ..Attr::default() }, vec![1]);
//! let mut records = Vec::new();
//! event.write_sample(&Sample { ip: 0x4000, ..Sample::default() }, &mut records);
//!
//! let header = Header::new([event]);
//! let file = tempfile::NamedTempFile::new()?;
//! let mut writer = Writer::file(file.reopen()?, &header, WriteOptions::default())?;
//! writer.write(&records)?;
//! writer.finish(&header)?;
//!
//! let mut reader = Reader::open(file.path())?;
//! let chunk = reader.next_chunk()?.expect("one record was written");
//! let (_, record) = chunk.records().next().expect("chunks are never empty");
//! assert_eq!(reader.header().events[0].sample(record)?.ip, 0x4000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Records are borrowed views of little-endian bytes. A big-endian recording is turned round as it
//! is read, so nothing above [`Reader`] knows of byte order.

pub mod attr;
mod body;
pub mod checkpoint;
pub mod counts;
mod cursor;
mod error;
mod event;
pub mod features;
mod header;
pub mod note;
mod ordered;
mod read;
pub mod record;
mod sample;
pub mod stat_file;
mod swap;
mod units;
pub mod wait_notes;
mod write;

pub use attr::{Attr, AttrFlags, BranchSampleType, ReadFormat, SampleType};
pub use body::{Body, FileIdentity, Ksymbol, Lineage, Mmap, Throttling};
pub use cursor::{Cursor, Put, Words};
pub use error::{Error, Malformed};
pub use event::{Event, Events, SampleId};
pub use features::{Feature, Features};
pub use header::Header;
pub use ordered::{Ordered, Round};
pub use read::{Chunk, Form, Reader, Skipped};
pub use record::{CpuMode, Kind, Misc, Record};
pub use sample::{Branch, Branches, Counter, Reading, Registers, Sample, context};
pub use swap::ByteOrder;
pub use units::{Nanos, Pid, Task, Tid};
pub use write::{WriteOptions, Writer, Written};
