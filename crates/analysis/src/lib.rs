//! Sums up the samples of a recording. It prints nothing.
//!
//! ```
//! # let _directory = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../format/tests/examples/setup.rs"));
//! use dwell_analysis::histogram::{Collector, Settings};
//! use dwell_format::Reader;
//! use dwell_replay::{Options, Replay};
//!
//! let mut replay = Replay::new(Reader::open("perf.data".as_ref())?, Options::default())?;
//! let mut collector = Collector::new(Settings::default(), &replay)?;
//! while let Some(batch) = replay.next_batch()? {
//!     collector.add(&batch, &mut replay);
//! }
//! for histogram in collector.finish(&replay).histograms {
//!     println!("{} has {} rows", histogram.events[0].name, histogram.rows.len());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod annotation;
mod c_library;
pub mod call_tree;
pub mod counts;
pub mod diff;
pub mod histogram;
pub mod profile;
pub mod syscalls;
pub mod thread_counts;
pub mod why;
