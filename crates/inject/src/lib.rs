//! Rewrites a recording through stages, each of which turns records into records.
//!
//! ```no_run
//! use dwell_format::{Reader, WriteOptions, Writer};
//! use dwell_inject::{Pipeline, Syscalls};
//!
//! let pipeline = Pipeline::new(Reader::open("perf.data".as_ref())?, vec![Box::new(Syscalls::default())])?;
//! let writer = Writer::file(std::fs::File::create("merged")?, pipeline.header(), WriteOptions::default())?;
//! for note in pipeline.run(writer)? {
//!     eprintln!("{note}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod glance;
mod output;
mod pipeline;
mod stage;
mod syscalls;

pub use error::Error;
pub use pipeline::Pipeline;
pub use stage::Stage;
pub use syscalls::Syscalls;
