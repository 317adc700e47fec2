//! Shows recordings and their analyses. Text that programs parse has perf's layout.

pub mod annotate;
pub mod attr_text;
pub mod census;
pub mod diff;
pub mod dump;
pub mod event_list;
pub mod hardware;
pub mod header;
pub mod list;
pub mod memory;
pub mod plain;
pub mod readouts;
pub mod record_text;
pub mod report;
pub mod script;
pub mod stat;
pub mod top;
pub mod trace;
pub mod why;
