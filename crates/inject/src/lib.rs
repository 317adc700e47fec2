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

mod amend;
mod build_ids;
mod callchains;
mod error;
mod follower;
mod glance;
mod grown;
mod jit;
mod output;
mod pipeline;
mod sleeps;
mod stage;
mod syscalls;

pub use amend::Amend;
pub use build_ids::{BuildIds, Carrier, Identified};
pub use callchains::Callchains;
pub use error::Error;
pub use follower::Files;
pub use jit::{Jit, JitError};
pub use pipeline::Pipeline;
pub use sleeps::{Sleeps, SleepsError};
pub use stage::Stage;
pub use syscalls::Syscalls;
