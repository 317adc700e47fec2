//! The event syntax of `-e`, and the PMUs whose events it names.
//!
//! ```
//! use dwell_events::Pmus;
//! use dwell_format::AttrFlags;
//!
//! let groups = Pmus::new("/sys").parse("{cpu-clock/period=1000/,page-faults}:u,duration_time")?;
//! let clock = &groups[0].events[0];
//! assert!(clock.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
//! assert_eq!(clock.terms.period, Some(1000));
//! assert!(!groups[1].events[0].can_sample());
//! # Ok::<(), dwell_events::Error>(())
//! ```

mod error;
mod event;
mod legacy;
pub mod listing;
pub mod metrics;
mod modifiers;
mod pmu;
mod pmus;
mod regroup;
mod resolve;
mod syntax;
mod terms;
mod vendor;

pub use error::{Error, Problem};
pub use event::{Event, Group, Source};
pub use legacy::name_of;
pub use modifiers::Modifiers;
pub use pmu::{Alias, Class, Encoding, Pmu, Sensor, TermFormat, ToolEvent};
pub use pmus::Pmus;
pub use terms::{CallGraph, Terms, branch_filter};
