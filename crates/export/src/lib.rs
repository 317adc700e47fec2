//! Writes profiles as flame graphs, web pages, and the formats of other tools.
//!
//! ```
//! # let _directory = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../format/tests/examples/setup.rs"));
//! use dwell_analysis::profile::{Choice, Collector, Settings};
//! use dwell_format::Reader;
//! use dwell_replay::Replay;
//!
//! let mut replay = Replay::new(Reader::open("perf.data".as_ref())?, Collector::replay_options())?;
//! let mut collector = Collector::new(Settings::default());
//! while let Some(batch) = replay.next_batch()? {
//!     collector.add(&batch, replay.tables());
//! }
//! dwell_export::folded::write(&mut std::io::stdout(), &collector.finish(&Choice::First, &replay)?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! In every format, a name's control characters and bytes that are not UTF-8 become `\xNN`.

pub mod firefox;
pub mod folded;
pub mod html;
pub mod jsonl;
mod origin;
pub mod parquet;
pub mod perf_json;
pub mod perfetto;
pub mod pprof;
mod row;
pub mod speedscope;
pub mod svg;
mod text;

pub use origin::Origin;
pub use row::Rows;
