//! Understanding records while they are recorded.

use dwell_format::Events;

use crate::order::Backlog;
use crate::rings::Rings;

/// Passes the rings' records on in time order.
pub(crate) struct Live {
    /// The events as the kernel writes them.
    opened: Events,
    backlog: Backlog,
}

impl Live {
    pub fn new(opened: Events) -> Self {
        Self { opened, backlog: Backlog::default() }
    }

    /// Appends every record that was in a ring when this was called.
    pub fn drain(&mut self, rings: &mut Rings, out: &mut Vec<u8>) {
        let horizon = self.backlog.take(&self.opened, |bytes| rings.drain(bytes));
        self.backlog.take(&self.opened, |bytes| rings.drain(bytes));
        self.backlog.release(horizon, |record| out.extend_from_slice(record.bytes()));
    }
}
