//! Command lines, by perf's rules.
//!
//! One [`Table`] for each command drives parsing, configuration and help:
//!
//! ```text
//! let table = Table::<Options>::new("record", "[FLAGS] [COMMAND]", "Record a profile.")
//!     .switch("-a --all-cpus", "Record every CPU", |options, on| options.all_cpus = on)
//!     .value("-c --count N", "Sample every N events", |options, value| set(&mut options.count, value.parse::<u64>()?))
//!     .lacking("--kcore, -S --snapshot")
//!     .ends_at_operand();
//! let command = table.parse(&mut options, arguments)?;
//! ```
//!
//! A long name may be cut to any prefix that only it has, and takes `no-` to turn it off.

mod help;
mod keys;
mod parse;
mod table;
mod value;

pub use help::{About, Help};
pub use table::{Table, Takes};
pub use value::{Value, set};

/// Why a command line leads to no work.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// Help was asked for, and this is it.
    #[error("{0}")]
    Help(Box<Help>),
    /// It has a mistake.
    #[error("{0}")]
    Mistake(String),
}

/// A clause that offers the candidate nearest to `name`, or nothing if none is near.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>, prefix: &str) -> String {
    let distances = candidates.into_iter().map(|it| (strsim::damerau_levenshtein(name, it), it));
    let nearest = distances.min().filter(|&(distance, _)| distance <= name.len().div_ceil(3));
    nearest.map(|(_, it)| format!("; did you mean '{prefix}{it}'?")).unwrap_or_default()
}
