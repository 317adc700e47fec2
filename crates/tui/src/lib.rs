//! Browses a profile in a terminal: its table with callers and callees, its flame graph, and its code.
//!
//! ```no_run
//! use dwell_analysis::annotation::Spots;
//! use dwell_analysis::histogram::{Collector, Settings};
//! use dwell_format::Reader;
//! use dwell_replay::{Filter, Options, Replay};
//! use dwell_tui::{Browser, Screen, Styles, Subject};
//!
//! let mut replay = Replay::new(Reader::open("perf.data".as_ref())?, Options::default())?;
//! let mut collector = Collector::new(Settings { is_browsed: true, ..Settings::default() }, &replay)?;
//! let mut spots = Spots::default();
//! while let Some(batch) = replay.next_batch()? {
//!     collector.add(&batch, &mut replay);
//!     spots.add(&batch, &Filter::default(), replay.tables());
//! }
//! let subject = Subject { collector: &collector, spots: &spots, replay: &replay };
//! Browser::new(Styles::default(), subject).run(&mut Screen::open()?, subject)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod browser;
mod code;
mod flame;
mod help;
mod list;
mod screen;
mod table;

pub use browser::{Browser, Outcome, Styles, Subject};
pub use screen::Screen;
