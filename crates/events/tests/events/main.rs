//! The event syntax, on made-up machines and against the reference perf.

mod against_perf;
mod errors;
mod machines;
mod metrics;
mod parsing;
mod properties;
mod vendor;
