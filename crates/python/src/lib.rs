//! Runs scripts that were written for perf's Python handler API.
//!
//! The script runs in a child `python3`, so dwell links no Python. This side makes the arguments of each
//! call, and sends them as pickles, which the child turns into objects at the speed of C.
//!
//! ```
//! # let _directory = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../format/tests/examples/setup.rs"));
//! # std::fs::write("handlers.py", "def process_event(event): print(event['ev_name'])")?;
//! use dwell_format::Reader;
//! use dwell_python::{Feed, Host};
//! use dwell_replay::{Filter, Options, Replay};
//!
//! let options = Options { sideband: true, intern_stacks: false, ..Options::default() };
//! let mut replay = Replay::new(Reader::open("perf.data".as_ref())?, options)?;
//! let (mut host, link) = Host::start("handlers.py".as_ref(), &[])?;
//! let mut feed = Feed::new(link.open(None)?, Filter::default(), true);
//! while let Some(batch) = replay.next_batch()? {
//!     feed.send(&batch, &replay)?;
//! }
//! feed.finish(&replay)?;
//! println!("the script ended with {}", host.wait()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod counts;
mod dictionary;
mod export;
mod feed;
mod frames;
mod host;
mod link;
mod pickle;
mod records;
mod starter;
mod tracepoints;

pub use counts::CountFeed;
use dwell_replay::{DsoId, Tables};
pub use feed::{Feed, format_of};
pub use host::{Error, Host, exec_path};
pub use link::{Link, Starting};
pub use starter::starter;

/// A name from a recording, as one that Python code can define.
fn identifier(name: &str) -> String {
    let lead =
        if name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') { "" } else { "_" };
    format!("{lead}{}", name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"))
}

/// A binary's recorded build id in hexadecimal, or nothing.
fn build_id_of(tables: &Tables, dso: DsoId) -> String {
    tables
        .machine()
        .dsos()
        .build_id(dso)
        .unwrap_or_default()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
