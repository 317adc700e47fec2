//! Shows recordings and their analyses. Text that programs parse has perf's layout.
//!
//! ```
//! # let _directory = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../format/tests/examples/setup.rs"));
//! use dwell_format::Reader;
//! use dwell_replay::{Filter, Options, Replay};
//! use dwell_views::script::Script;
//!
//! let options = Options { intern_stacks: false, ..Options::default() };
//! let mut replay = Replay::new(Reader::open("perf.data".as_ref())?, options)?;
//! let mut script = Script::new(Default::default(), Filter::default(), &replay)?;
//! while let Some(batch) = replay.next_batch()? {
//!     script.write(&batch, &replay, std::io::stdout())?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod annotate;
pub mod attr_text;
pub mod census;
pub mod diff;
pub mod dump;
pub mod event_list;
pub mod hardware;
pub mod header;
pub mod list;
pub mod memory;
pub mod plain;
pub mod readouts;
pub mod record_text;
pub mod report;
pub mod script;
pub mod stat;
pub mod top;
pub mod trace;
pub mod why;
