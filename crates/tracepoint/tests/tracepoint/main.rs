//! Tracepoint formats, against this kernel, the reference perf and known answers.

mod against_perf;
mod mutation;
mod printing;
mod support;
mod syscalls;
mod tracing_data;
