//! Handing a replay's items to a script, in order.

use dwell_format::attr::kind;
use dwell_format::{Body, Event};
use dwell_replay::{Batch, Filter, Hit, Item, Replay};
use dwell_tracepoint::Format;

use crate::dictionary::{Dictionaries, Subject};
use crate::export::Export;
use crate::tracepoints::{self, Handler};
use crate::{Error, Link, records};

const PROCESS_EVENT: &str = "process_event";

/// Where an event's samples go.
enum Route {
    Nowhere,
    ProcessEvent,
    Export,
    Tracepoint(Box<Handler>),
}

/// A script that is being fed a replay with sideband records, whose stacks are not interned.
pub struct Feed {
    link: Link,
    filter: Filter,
    /// One for each event so far.
    routes: Vec<Route>,
    dictionaries: Dictionaries,
    export: Option<Export>,
    has_handled_record: bool,
}

impl Feed {
    /// Only the samples that `filter` admits reach the script.
    pub fn new(mut link: Link, filter: Filter, shows_inlined: bool) -> Self {
        Self {
            export: Export::begin(&mut link, shows_inlined),
            link,
            filter,
            routes: Vec::new(),
            dictionaries: Dictionaries::new(shows_inlined),
            has_handled_record: false,
        }
    }

    /// Queues the calls for a batch. It waits while the script is behind.
    pub fn send(&mut self, batch: &Batch, replay: &Replay) -> Result<(), Error> {
        for event in &batch.header().events[self.routes.len()..] {
            let route = match format_of(event, replay) {
                Some(format) => Handler::find(format, &mut self.link).map(|it| Route::Tracepoint(it.into())),
                None if self.export.is_some() => Some(Route::Export),
                None => self.link.has(PROCESS_EVENT).then_some(Route::ProcessEvent),
            };
            self.routes.push(route.unwrap_or(Route::Nowhere));
        }
        for item in batch.items() {
            match item {
                Item::Sample(hit) => self.sample(batch, hit, replay),
                Item::Other(other) => {
                    let (record, body) = batch.body(other);
                    if let Some(export) = &mut self.export {
                        export.note(&mut self.link, replay.tables(), record, &body, other);
                    }
                    if self.export.is_none() || !matches!(body, Body::Switch | Body::SwitchCpuWide { .. }) {
                        self.has_handled_record |= records::call(&mut self.link, record, &body, &other.id);
                    }
                }
            }
            self.link.pace(Some(replay.tables()))?;
        }
        self.link.flush(Some(replay.tables()))
    }

    /// Waits until the script has made every call but `trace_end`. Returns what the user should be told.
    pub fn finish(self, replay: &Replay) -> Result<Option<String>, Error> {
        let is_idle =
            self.routes.iter().all(|route| matches!(route, Route::Nowhere)) && !self.has_handled_record;
        let watches_records = ["throttle", "unthrottle", "lost"].iter().any(|name| self.link.has(name));
        let wants_calls = self.export.is_some() && self.link.has("perf_db_export_calls");
        self.link.finish(Some(replay.tables()))?;
        if wants_calls {
            return Ok(Some("the table of calls is empty: it needs a hardware trace to be decoded.".into()));
        }
        let handler =
            |event| format_of(event, replay).map_or(PROCESS_EVENT.into(), tracepoints::handler_name);
        let first = replay.header().events.first().filter(|_| is_idle && !watches_records);
        Ok(first.map(|event| {
            let name = event.name.escape_debug();
            format!(
                "the script has no handler for any recorded event. For {name}, define {}.",
                handler(event).escape_debug()
            )
        }))
    }

    fn sample(&mut self, batch: &Batch, hit: &Hit, replay: &Replay) {
        let (route, tables) = (&self.routes[hit.event], replay.tables());
        if matches!(route, Route::Nowhere) || !self.filter.admits(hit, tables) {
            return;
        }
        let subject = Subject { batch, hit, sample: &batch.sample(hit), tables };
        match (route, &mut self.export) {
            (Route::Tracepoint(handler), _) => handler.call(&mut self.link, &mut self.dictionaries, subject),
            (_, Some(export)) => export.sample(&mut self.link, subject),
            _ => {
                let state = u64::from(hit.frame.0) << 16;
                self.link.call(PROCESS_EVENT, Some(state), |pickle| self.dictionaries.put(pickle, subject));
            }
        }
    }
}

/// The format of an event that is a tracepoint.
pub fn format_of<'a>(event: &Event, replay: &'a Replay) -> Option<&'a Format> {
    replay.tracing().filter(|_| event.attr.kind == kind::TRACEPOINT)?.format(event.attr.config)
}
