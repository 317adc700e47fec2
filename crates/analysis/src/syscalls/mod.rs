//! System calls, from the `raw_syscalls` tracepoints at their two ends.
//!
//! ```
//! use dwell_analysis::syscalls::Pairing;
//! use dwell_format::{Nanos, Task};
//!
//! let (mut pairing, task) = (Pairing::default(), Task::new(7, 7));
//! pairing.enter(task, Nanos(100), 35, "anything to keep");
//! let call = pairing.exit(task, 35).expect("it was entered");
//! assert_eq!((Nanos(350).since(call.time), call.kept), (Nanos(250), "anything to keep"));
//! ```

mod calls;
mod choice;
mod name;
mod pairing;
mod sites;
mod sum;
mod summary;
mod tracepoints;

pub use calls::{Call, Calls, End, Start};
pub use choice::{Choice, UnknownCall};
pub use name::Name;
pub use pairing::{Entered, Pairing, Unpaired};
pub use sites::{Cause, Site, Sites};
pub use sum::{Band, Sum};
pub use summary::{Calling, Summary};
pub use tracepoints::{Edge, Error, Tracepoints, abi_of};
