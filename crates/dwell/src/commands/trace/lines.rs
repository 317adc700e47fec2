//! Choosing which calls and hits of a replay get lines, or a place in its summary.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use dwell_analysis::syscalls::{Call, Calls, Sites, Summary};
use dwell_format::attr::kind;
use dwell_format::{Body, Event, Nanos, SampleType, Task};
use dwell_replay::{Batch, Item, Replay, Tables};
use dwell_tracepoint::Format;
use dwell_views::trace::{self, Lines};

use super::summary::Sums;
use super::{Options, Wanted, write};
use crate::input::Session;

/// Writes a replay's lines, until it ends or there are as many as `--max-events`.
pub fn show(session: &mut Session, options: &Options, wanted: &Wanted, out: &mut dyn Write) -> Result<()> {
    let mut batch = session.first_samples();
    let first = batch.iter().flat_map(Batch::hits).next().map_or(Nanos(0), |hit| hit.time);
    let mut tracer = Tracer::new(&session.replay, options, wanted, first)?;
    while let Some(items) = batch {
        items.items().iter().for_each(|item| tracer.take(item, &items, session.replay.tables()));
        tracer.flush(out)?;
        batch = (tracer.left > 0).then(|| session.next_batch()).flatten();
    }
    tracer.finish(session.replay.tables());
    ensure!(
        options.input.is_none() || !options.summary.is_wanted() || tracer.any_returned != Some(false),
        "no system call in the recording returns: if `inject -t` made it, use `report --sort syscall`"
    );
    tracer.flush(out)
}

struct Tracer<'a> {
    options: &'a Options,
    wanted: &'a Wanted,
    calls: Option<Calls>,
    /// For each event whose hits are shown, its format.
    formats: Vec<Option<Format>>,
    lines: Lines,
    sums: Option<Sums>,
    /// How many more calls and hits may be shown.
    left: u64,
    completed: Vec<Call>,
    /// Whether any call was seen to return, once there has been a call.
    any_returned: Option<bool>,
    text: Vec<u8>,
}

impl<'a> Tracer<'a> {
    fn new(replay: &Replay, options: &'a Options, wanted: &'a Wanted, first: Nanos) -> Result<Self> {
        let (events, tracing) = (&replay.header().events, replay.tracing().map(|it| &**it));
        let format_of = |event: &Event| {
            tracing?.format(event.attr.config).filter(|_| event.attr.kind == kind::TRACEPOINT)
        };
        let formats: Vec<_> = events.iter().map(format_of).collect();
        let calls = match wanted.calls.as_ref().map(|_| Calls::new(events, tracing)) {
            // With no -e, a recording shows what it has.
            Some(Err(_))
                if options.events.is_empty()
                    && !options.summary.is_wanted()
                    && formats.iter().flatten().any(|it| it.system != "raw_syscalls") =>
            {
                None
            }
            calls => calls.transpose().context("the recording cannot be traced")?,
        };
        let is_shown = |index: usize, format: &Format| {
            let is_named = options.events.is_empty() || options.input.is_none() || wanted.names(format);
            is_named && options.shows_lines() && !calls.as_ref().is_some_and(|calls| calls.uses(index))
        };
        if options.input.is_some() {
            wanted.check_recorded(&formats)?;
        }
        let has_stacks = events.iter().any(|event| event.attr.sample_type.contains(SampleType::CALLCHAIN));
        ensure!(
            has_stacks || options.call_graph.is_none(),
            "the recording has no callers: record with --call-graph"
        );
        let view = trace::Options {
            comms: !options.no_comm,
            cpus: options.shows_cpu,
            full_times: options.full_times,
            durations: calls.is_some(),
            max_stack: options.max_stack.unwrap_or(usize::MAX),
        };
        let formats =
            formats.into_iter().enumerate().map(|(index, it)| it.filter(|it| is_shown(index, it)).cloned());
        Ok(Self {
            options,
            wanted,
            formats: formats.collect(),
            calls,
            lines: Lines::new(view, first),
            sums: options.summary.is_wanted().then(|| match options.ranks_sites() {
                true => Sums::Sites(Sites::default()),
                false => Sums::Threads(Summary::default()),
            }),
            left: options.max_events.unwrap_or(u64::MAX),
            completed: Vec::new(),
            any_returned: None,
            text: Vec::new(),
        })
    }

    fn take(&mut self, item: &Item, batch: &Batch, tables: &Tables) {
        if let Some(calls) = &mut self.calls {
            calls.take(item, batch, tables.machine(), &mut self.completed);
            self.show_completed(tables);
        }
        match item {
            _ if self.left == 0 => {}
            Item::Sample(hit) => {
                if let Some(Some(format)) = self.formats.get(hit.event)
                    && self.is_watched(hit.task, hit.cpu)
                {
                    self.lines.hit(hit, format, batch.sample(hit).raw, tables, &mut self.text);
                    self.left -= 1;
                }
            }
            Item::Other(sideband) => {
                if let (_, Body::Lost { count: count @ 1.., .. }) = batch.body(sideband)
                    && self.options.shows_lines()
                {
                    self.lines.lost(count, &mut self.text);
                }
            }
        }
    }

    fn finish(&mut self, tables: &Tables) {
        self.calls.iter_mut().for_each(|calls| calls.finish(&mut self.completed));
        self.show_completed(tables);
        if let Some(sums) = self.sums.take() {
            sums.finish(&self.options.summary, tables, &mut self.text);
        }
    }

    fn show_completed(&mut self, tables: &Tables) {
        for call in &self.completed {
            *self.any_returned.get_or_insert(false) |= call.result().is_some();
            if self.left > 0 && self.is_shown(call) {
                if self.options.shows_lines() {
                    self.lines.call(call, tables, &mut self.text);
                }
                self.sums.iter_mut().for_each(|sums| sums.add(call, tables));
                self.left -= 1;
            }
        }
        self.completed.clear();
    }

    fn is_shown(&self, call: &Call) -> bool {
        let Options { longer_than, failures_only, .. } = *self.options;
        (call.errno().is_some() || !failures_only)
            && longer_than.is_none_or(|least| call.duration().is_some_and(|duration| duration > least))
            && self.wanted.admits(call.name())
            && self.is_watched(call.task, call.cpu)
    }

    /// The kernel has chosen the target of a live trace, and that includes its children.
    fn is_watched(&self, task: Task, cpu: Option<u32>) -> bool {
        let Options { subject, input, .. } = self.options;
        let (pid, tid) = (task.pid.0.cast_unsigned(), task.tid.0.cast_unsigned());
        let is_target = || {
            (!subject.attaches() || subject.pids.contains(&pid) || subject.tids.contains(&tid))
                && subject.cpus.as_ref().is_none_or(|cpus| cpu.is_some_and(|cpu| cpus.contains(&cpu)))
        };
        !self.options.omits(task) && (input.is_none() || is_target())
    }

    fn flush(&mut self, out: &mut dyn Write) -> Result<()> {
        write(out, &std::mem::take(&mut self.text))
    }
}
