//! Safe wrappers over the Linux interfaces that a profiler needs. All of dwell's `unsafe` is here.
//!
//! ```
//! let file = std::fs::File::open("/proc/self/exe")?;
//! let program = dwell_sys::MappedFile::new(&file)?;
//! assert!(program.starts_with(b"\x7fELF"));
//! # Ok::<(), std::io::Error>(())
//! ```
#![allow(unsafe_code)]

pub mod bpf;
mod clock;
mod counter;
pub mod cpus;
mod descriptor;
pub mod family;
mod inode;
pub mod limits;
mod mapped_file;
mod memory;
mod mounts;
mod outlet;
mod poll;
pub mod priority;
pub mod procfs;
mod ring;
mod signals;
mod user_filter;
mod workload;

pub use clock::{Clock, time_stamp_counter};
pub use counter::{Counter, Scope};
pub use descriptor::duplicate_descriptor;
pub use inode::inode_generation;
pub use mapped_file::MappedFile;
pub use memory::{HugePages, prefetch, prefetch_bytes};
pub use mounts::{Mount, mounts};
pub use outlet::{Outlet, check_output, is_trusted};
pub use poll::{Readiness, wait_for_input};
pub use ring::{BackwardRing, Ring};
pub use signals::{Signal, Signals, die_by};
pub use user_filter::UserFilter;
pub use workload::{Exit, SpawnError, Workload, WorkloadOutput};
