//! Safe wrappers over the Linux interfaces that a profiler needs. All of dwell's `unsafe` is here.
//!
//! ```
//! let file = std::fs::File::open("/proc/self/exe")?;
//! let program = dwell_sys::MappedFile::new(&file)?;
//! assert!(program.starts_with(b"\x7fELF"));
//! # Ok::<(), std::io::Error>(())
//! ```
#![allow(unsafe_code)]

mod mapped_file;

pub use mapped_file::MappedFile;
