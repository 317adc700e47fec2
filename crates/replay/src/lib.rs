//! Turns a recording's records into samples in the order of time, each with its thread's name and
//! an interned stack.
//!
//! ```
//! # let _directory = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../format/tests/examples/setup.rs"));
//! use dwell_format::Reader;
//! use dwell_replay::{Options, Replay};
//!
//! let mut replay = Replay::new(Reader::open("perf.data".as_ref())?, Options::default())?;
//! while let Some(batch) = replay.next_batch()? {
//!     let tables = replay.tables();
//!     for hit in batch.hits() {
//!         for function in tables.stack(hit.stack).iter().filter_map(|&frame| tables.function_of(frame)) {
//!             println!("{}", String::from_utf8_lossy(&tables.name_of(&function)));
//!         }
//!     }
//! }
//! # Ok::<(), dwell_replay::Error>(())
//! ```
//!
//! Each piece of work is done once. A frame is a place in a binary, so processes share frames and
//! stacks whatever their addresses. Nothing is named until someone asks.

mod batch;
mod brief;
mod census;
mod decode;
mod dso;
mod filter;
mod foresight;
mod intern;
mod machine;
mod quality;
mod recall;
mod replay;
mod resolve;
pub mod rounds;
mod space;
mod spans;
mod switches;
mod tables;
mod times;
mod unwinding;
mod walk;

pub use batch::{Batch, Hit, Item, Sideband};
pub use census::{Census, EventCensus};
pub use decode::{DESCRIPTOR_BIT, OFF_CPU_EVENT, STRINGS_EVENT, decode, is_off_cpu};
pub use dso::{Dso, DsoId, DsoKind, Dsos};
pub use filter::Filter;
pub use foresight::Foresight;
pub use intern::{Slices, hash_numbers};
pub use machine::{CommId, Machine, Thread};
pub use quality::{Quality, Throttled, Unnamed};
pub use replay::{Error, Options, Replay};
pub use space::{Mapping, Space};
pub use switches::{Absence, Switches};
pub use tables::{Frame, FrameId, Function, FunctionId, StackId, Tables};
pub use times::{TimeError, TimeRanges, Windows};
pub use unwinding::{Unwinding, join_chain};
