//! The calls for a stat file: `stat__EVENT` for each counter, and `stat__interval` after each readout.

use dwell_format::counts::{Count, Counting, Readout};

use crate::{Error, Link};

const INTERVAL: &str = "stat__interval";

/// A script that is being fed the readouts of one run, in order.
pub struct CountFeed {
    link: Link,
    previous: Vec<Count>,
    /// The handler that the first event would have, until any handler has been called.
    unmet: Option<String>,
    has_called: bool,
}

impl CountFeed {
    /// Starts before the first readout.
    pub fn new(link: Link) -> Self {
        Self { link, previous: Vec::new(), unmet: None, has_called: false }
    }

    /// Tells the script what each counter has counted since the readout before.
    pub fn send(&mut self, counting: &Counting, readout: &Readout) -> Result<(), Error> {
        let handlers: Vec<_> = counting.events.iter().map(|event| self.handler(&event.name)).collect();
        self.unmet = handlers.first().cloned();
        let counts: Vec<_> = readout.summable(counting).collect();
        for (index, count) in counts.iter().enumerate() {
            let handler = &handlers[count.event];
            if !self.link.has(handler) {
                continue;
            }
            let before = self.previous.get(index).copied().unwrap_or_default();
            self.link.call(handler, None, |pickle| {
                pickle.integer(count.place.cpu.map_or(-1, i64::from));
                pickle.integer(count.place.tid.map_or(-1, |tid| tid.0)).integer(readout.elapsed.0);
                pickle.integer(count.value_since(&before, counting));
                pickle.integer(count.enabled.since(before.enabled).0);
                pickle.integer(count.running.since(before.running).0);
            });
            self.has_called = true;
            self.link.pace(None)?;
        }
        if self.link.has(INTERVAL) {
            self.link.call(INTERVAL, None, |pickle| _ = pickle.integer(readout.elapsed.0));
        }
        self.previous = counts;
        self.link.flush(None)
    }

    /// Waits until the script has made every call but `trace_end`. Returns what the user should be told.
    pub fn finish(self) -> Result<Option<String>, Error> {
        self.link.finish(None)?;
        let advice = |handler| format!("the script has no handler for any counted event, such as {handler}.");
        Ok(self.unmet.filter(|_| !self.has_called).map(advice))
    }

    /// perf replaces only colons, so that a script must put a name such as `stat__task-clock` in its globals.
    fn handler(&self, event: &str) -> String {
        let as_in_perf = format!("stat__{}", event.replace(':', "_"));
        if self.link.has(&as_in_perf) { as_in_perf } else { crate::identifier(&as_in_perf) }
    }
}
