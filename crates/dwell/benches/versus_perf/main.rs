//! Measures dwell beside perf, in turn on the same inputs, and prints the ratios.
//!
//! ```text
//! REFERENCE_PERF=/path/to/perf cargo versus-perf [PART...]
//! ```

mod analysis;
mod bench;
mod export;
mod idle_threads;
mod inject;
mod off_cpu;
mod python;
mod record;
mod recordings;
mod redis;
mod stat;

use anyhow::Result;
use bench::Bench;

type Part = fn(&Bench) -> Result<()>;

const PARTS: &[(&str, Part)] = &[
    ("analysis", analysis::main),
    ("hard", analysis::hard),
    ("growth", analysis::growth),
    ("export", export::run),
    ("inject", inject::run),
    ("off-cpu", off_cpu::run),
    ("python", python::run),
    ("record", record::run),
    ("soak", record::soak),
    ("stat", stat::run),
    ("trace", redis::trace),
    ("why", redis::why),
    ("why-idle", idle_threads::run),
];

fn main() -> Result<()> {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, part) in
        PARTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        println!("\n## {name}\n");
        part(&Bench::new()?)?;
    }
    Ok(())
}
