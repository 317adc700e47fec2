//! Turns the running kernel into a stream of perf records.
//!
//! ```no_run
//! use dwell_capture::{Recorder, Rules, Selection, Session, Settings, Target, Tasks};
//! use dwell_sys::{Signals, Workload, WorkloadOutput};
//!
//! let signals = Signals::catch_endings()?;
//! let mut workload = Workload::spawn(&["true".into()], WorkloadOutput::Inherit)?;
//! let target = Target::new(Tasks::Held(workload.pid()), None)?;
//! let groups = dwell_events::Pmus::from_env().parse("cpu-clock")?;
//! let events: Vec<_> = groups.into_iter().map(|group| Selection { group, filter: None }).collect();
//! let recorder = Recorder::open(&events, target, Settings::default(), Vec::new())?;
//!
//! let mut records = Vec::new();
//! let (_, summary) = Session::start(recorder, Some(&mut workload), &signals, Rules::default())?.run(&mut records)?;
//! println!("{} samples in {} bytes", summary.tally.samples, records.len());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backpressure;
mod binaries;
pub mod call_programs;
mod containers;
mod control;
pub mod counting;
mod destination;
mod drainer;
mod error;
mod holder;
pub mod host;
mod kernel_text;
mod live;
pub mod off_cpu;
mod open;
mod order;
mod own;
mod plan;
mod recorder;
mod registers;
mod rings;
mod sampling;
mod session;
mod settings;
mod sink;
mod source;
pub mod strings;
pub mod summary;
mod synthesize;
mod tally;
mod target;
mod users;

pub use binaries::{Listed, Needs, cache_binaries, needs_of};
pub use containers::Cgroup;
pub use control::{Control, ControlError};
pub use destination::Destination;
pub use drainer::Drainer;
pub use error::RecordError;
pub use open::OpenError;
pub use own::own_hits_filter;
pub use plan::Selection;
pub use recorder::{Checkpoint, Recorder, Summary};
pub use registers::{RegisterSet, UnknownRegister};
pub use session::{Ending, Rules, Session};
pub use settings::{CallGraph, CallGraphError, Level, Rate, Settings, Synthesis};
pub use sink::{Background, Notice, Sink};
pub use source::{Source, SourceError, Watch};
pub use tally::Tally;
pub use target::{Target, TargetError, Tasks, Thread};
