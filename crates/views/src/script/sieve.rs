//! The pass in order: which items get a line, and all that a line takes from those before it.

use std::sync::Arc;

use dwell_format::{Kind, Nanos};
use dwell_replay::{Batch, Filter, FrameId, Hit, Item, Sideband, Tables};

use super::fields::Fields;
use super::layout::{Layout, Plan};
use super::source_code::SourceCode;
use super::{Options, Switches, TimeOrigin};
use crate::memory;

/// An item that is shown.
pub(super) struct Line<'a> {
    pub item: &'a Item,
    /// Its time, as it is shown.
    pub time: Nanos,
    /// The width of the longest data source so far.
    pub source_width: usize,
    /// Its line of source code, unless that is the one shown last.
    pub code: Option<Arc<[u8]>>,
}

pub(super) struct Sieve {
    filter: Filter,
    /// The filter's verdict on each frame, since finding it takes a name.
    verdicts: Vec<Option<bool>>,
    is_switched_on: bool,
    origin: Nanos,
    source_width: usize,
    scratch: Vec<u8>,
    code: SourceCode,
}

impl Sieve {
    pub fn new(filter: Filter, options: &Options) -> Self {
        Self {
            filter,
            verdicts: Vec::new(),
            is_switched_on: options.switches.on.is_none(),
            origin: Nanos(0),
            source_width: 0,
            scratch: Vec::new(),
            code: SourceCode::default(),
        }
    }

    pub fn lines_of<'a>(
        &mut self,
        batch: &'a Batch,
        plan: &Plan,
        tables: &Tables,
        options: &Options,
    ) -> Vec<Line<'a>> {
        self.verdicts.resize(tables.frame_count(), None);
        let mut lines = Vec::with_capacity(batch.items().len());
        for item in batch.items() {
            let mut line = Line { item, time: Nanos(0), source_width: 0, code: None };
            match item {
                Item::Sample(hit) => {
                    let (layout, name) = (&plan.layouts[hit.event], &batch.header().events[hit.event].name);
                    if !self.admits(hit, tables)
                        || layout.fields.is_empty()
                        || !self.passes(name, &options.switches)
                    {
                        continue;
                    }
                    line.time = self.shown_time(hit.time, layout, options.time_origin);
                    if layout.fields.contains(Fields::DATA_SRC) {
                        line.source_width = self.widen_for(batch.sample(hit).data_source);
                    }
                    if layout.fields.contains(Fields::SRCCODE) {
                        line.code = self.code.new_line(hit, tables);
                    }
                }
                Item::Other(other) if self.admits_record(other, batch, tables, options) => {
                    if let Some(layout) = plan.layouts.get(other.event) {
                        line.time = self.shown_time(other.id.time, layout, options.time_origin);
                    }
                }
                Item::Other(_) => continue,
            }
            lines.push(line);
        }
        lines
    }

    fn admits(&mut self, hit: &Hit, tables: &Tables) -> bool {
        self.filter.admits_moment(hit)
            && self.filter.admits_thread(hit.task, hit.comm, tables)
            && self.admits_frame(hit.frame, tables)
    }

    fn admits_frame(&mut self, frame: FrameId, tables: &Tables) -> bool {
        *self.verdicts[frame.0 as usize].get_or_insert_with(|| self.filter.admits_frame(frame, tables))
    }

    /// As in perf, the CPU is the only filter for records, but for those that complete a sample.
    fn admits_record(&self, other: &Sideband, batch: &Batch, tables: &Tables, options: &Options) -> bool {
        let (filter, kind) = (&self.filter, batch.body(other).0.kind());
        options.records.contains(&kind)
            && (filter.cpus.is_empty() || other.id.cpu.is_none_or(|cpu| filter.cpus.contains(&cpu)))
            && (kind != Kind::CALLCHAIN_DEFERRED
                || filter.windows.contain(other.id.time)
                    && filter.admits_thread(other.task, other.comm, tables))
    }

    /// Whether the switches let a sample of `event` by.
    fn passes(&mut self, event: &str, switches: &Switches) -> bool {
        let switch = if self.is_switched_on { &switches.off } else { &switches.on };
        if switch.as_deref() == Some(event) {
            self.is_switched_on = !self.is_switched_on;
            return switches.are_shown;
        }
        self.is_switched_on
    }

    fn shown_time(&mut self, time: Nanos, layout: &Layout, origin: TimeOrigin) -> Nanos {
        if origin == TimeOrigin::Clock || !layout.fields.contains(Fields::TIME) {
            return time;
        }
        // Records that the recorder made up have the time 0, which is no origin.
        let shown = if self.origin.0 == 0 { Nanos(0) } else { time.since(self.origin) };
        if origin == TimeOrigin::PreviousLine || self.origin.0 == 0 {
            self.origin = time;
        }
        shown
    }

    fn widen_for(&mut self, data_source: u64) -> usize {
        self.scratch.clear();
        memory::data_source(data_source, &mut self.scratch);
        self.source_width = self.source_width.max(self.scratch.len());
        self.source_width
    }
}
