//! Tracepoints: finding them in tracefs, carrying their formats in a recording, and printing their
//! payloads.
//!
//! ```
//! use dwell_tracepoint::{Format, NoNames};
//!
//! let text = "name: nap\nID: 7\nformat:\n\
//!     \tfield:int depth;\toffset:0;\tsize:4;\tsigned:1;\n\n\
//!     print fmt: \"depth=%d (%s)\", REC->depth, REC->depth < 0 ? \"awake\" : \"asleep\"\n";
//! let format = Format::parse("demo", text)?;
//! let mut line = Vec::new();
//! format.print(&(-2i32).to_ne_bytes(), &NoNames, &mut line);
//! assert_eq!(line, b"depth=-2 (awake)");
//! # Ok::<(), dwell_tracepoint::Error>(())
//! ```

mod error;
mod field;
mod format;
mod print;
pub mod syscalls;
mod tracefs;
mod tracing_data;

pub use error::Error;
pub use field::{Field, FieldValue, Layout};
pub use format::Format;
pub use print::{KernelNames, NoNames, TableKind, ValueTable, hex_digits};
pub use tracefs::{Tracefs, Tracepoint};
pub use tracing_data::{TracingData, tracing_data};
