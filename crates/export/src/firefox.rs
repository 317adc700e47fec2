//! The Firefox Profiler's processed format, in a version that it upgrades as it loads.

use std::io::{self, Write};

use dwell_analysis::profile::{Entry, FunctionId, LocationId, Profile, State, Thread, Unit};
use dwell_analysis::why::Kind;
use dwell_format::Nanos;
use hashbrown::HashMap;
use serde_json::{Value, json};

use crate::Origin;
use crate::text::{Numbered, process_names, text};

const PROCESSED_VERSION: u32 = 46;
const GECKO_VERSION: u32 = 24;
const NANOS_PER_MS: f64 = 1e6;

/// A name and one of the profiler's colours. It takes the first grey one for its default.
type Category = (&'static str, &'static str);

/// One thread's tables. A frame is a location with a category, and a stack a frame on top of another stack.
#[derive(Default)]
struct Tables {
    functions: Numbered<(FunctionId, Option<usize>)>,
    frames: Numbered<(LocationId, usize)>,
    stacks: Numbered<(Option<usize>, usize)>,
    strings: Numbered<String>,
    /// Each with its time, stack and weight.
    samples: Vec<(Nanos, Option<usize>, u64)>,
}

/// Times weigh in milliseconds. Waits that have no time come at the end.
pub fn write(out: &mut dyn Write, profile: &Profile, origin: &Origin) -> io::Result<()> {
    let (tasks, places) = profile.tasks();
    let mut tables = Vec::from_iter(tasks.iter().map(|_| Tables::default()));
    let (mut categories, mut stacks) = (Numbered::default(), HashMap::new());
    categories.number(("other", "grey"));
    let timed = profile.moments.iter().map(|moment| (moment.start, moment.entry as usize, moment.weight));
    let rest =
        profile.unplaced().into_iter().enumerate().map(|(entry, weight)| (profile.span.end, entry, weight));
    for (time, index, weight) in timed.chain(rest).filter(|sample| sample.2 > 0) {
        let entry = &profile.entries[index];
        let tables = &mut tables[places[entry.thread as usize]];
        let stack = *stacks.entry(index).or_insert_with(|| tables.stack(entry, profile, &mut categories));
        tables.samples.push((time, stack, weight));
    }

    let running =
        profile.entries.iter().filter(|entry| entry.state == State::Running).map(|entry| entry.weight);
    let (period, samples) =
        running.fold((0.0, 0.0), |sums, it| (sums.0 + it.period as f64, sums.1 + it.samples as f64));
    let is_timed = profile.unit == Unit::Nanoseconds && period > 0.0;
    let categories = categories
        .values
        .iter()
        .map(|(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] }));
    let meta = json!({
        "preprocessedProfileVersion": PROCESSED_VERSION,
        "version": GECKO_VERSION,
        "product": origin.command.clone().unwrap_or_else(|| text(&profile.name)),
        "importedFrom": "dwell",
        "interval": if is_timed { period / samples / NANOS_PER_MS } else { 1.0 },
        "startTime": origin.since_1970(profile.span.start).unwrap_or(0) as f64 / NANOS_PER_MS,
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "categories": Vec::from_iter(categories),
        "markerSchema": [],
    });
    write!(out, r#"{{"meta":{meta},"libs":[],"pages":[],"threads":["#)?;
    let processes = process_names(profile);
    let sampled = tables.into_iter().zip(tasks).filter(|(tables, _)| !tables.samples.is_empty());
    for (index, (tables, thread)) in sampled.enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        serde_json::to_writer(&mut *out, &tables.describe(thread, &processes[&thread.task.pid], profile))?;
    }
    writeln!(out, "]}}")
}

fn category(state: State, is_kernel: bool) -> Category {
    let color = match state {
        State::Running if is_kernel => return ("kernel", "orange"),
        State::Running => "yellow",
        State::Runnable => "brown",
        State::Blocked(Kind::Lock) => "red",
        State::Blocked(Kind::Disk) => "purple",
        State::Blocked(Kind::PageFault) => "magenta",
        State::Blocked(Kind::Pipe | Kind::Network) => "green",
        State::Blocked(Kind::Sleep | Kind::Child) => "blue",
        State::Blocked(Kind::Poll) => "lightblue",
        State::Blocked(Kind::Other) => "grey",
    };
    (state.name(), color)
}

impl Tables {
    fn stack(
        &mut self,
        entry: &Entry,
        profile: &Profile,
        categories: &mut Numbered<Category>,
    ) -> Option<usize> {
        profile.path(entry.path).iter().fold(None, |below, &location| {
            let is_kernel = profile.names.function(profile.names.location(location).function).is_kernel;
            let frame = self.frames.number((location, categories.number(category(entry.state, is_kernel))));
            Some(self.stacks.number((below, frame)))
        })
    }

    fn describe(self, thread: &Thread, process: &str, profile: &Profile) -> Value {
        let Self { mut functions, frames, stacks, mut strings, samples } = self;
        let (frames, stacks, mut binaries) = (frames.values, stacks.values, Numbered::default());
        let (mut of_frames, mut lines, mut files) = (Vec::new(), Vec::new(), HashMap::new());
        for location in frames.iter().map(|&(location, _)| profile.names.location(location)) {
            // A function is in the file in which it was first met.
            let path = || location.source.as_ref().map(|(path, _)| strings.number(text(&**path)));
            let file = *files.entry(location.function).or_insert_with(path);
            of_frames.push(functions.number((location.function, file)));
            lines.push(location.source.as_ref().map(|&(_, line)| line));
        }
        let named = || functions.values.iter().map(|&(function, _)| profile.names.function(function));
        let names = Vec::from_iter(named().map(|function| strings.number(text(&function.name))));
        let resources = Vec::from_iter(named().map(|it| binaries.number(strings.number(text(&it.binary)))));
        let all = |value: Value, count: usize| vec![value; count];
        let milliseconds = |time: Nanos| time.since(profile.span.start).0 as f64 / NANOS_PER_MS;
        let (weight_type, scale) = match profile.unit {
            Unit::Nanoseconds => ("tracing-ms", NANOS_PER_MS),
            Unit::Count => ("samples", 1.0),
        };
        json!({
            "name": text(&thread.comm),
            "pid": thread.task.pid.to_string(),
            "tid": thread.task.tid.0,
            "isMainThread": thread.task.is_leader(),
            "processName": process,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": 0,
            "unregisterTime": null,
            "pausedRanges": [],
            "samples": {
                "length": samples.len(),
                "time": Vec::from_iter(samples.iter().map(|sample| milliseconds(sample.0))),
                "stack": Vec::from_iter(samples.iter().map(|sample| sample.1)),
                "weight": Vec::from_iter(samples.iter().map(|sample| sample.2 as f64 / scale)),
                "weightType": weight_type,
            },
            "stackTable": {
                "length": stacks.len(),
                "prefix": Vec::from_iter(stacks.iter().map(|stack| stack.0)),
                "frame": Vec::from_iter(stacks.iter().map(|stack| stack.1)),
                "category": Vec::from_iter(stacks.iter().map(|stack| frames[stack.1].1)),
                "subcategory": all(0.into(), stacks.len()),
            },
            "frameTable": {
                "length": frames.len(),
                "func": of_frames,
                "line": lines,
                "category": Vec::from_iter(frames.iter().map(|frame| frame.1)),
                "subcategory": all(0.into(), frames.len()),
                "address": all((-1).into(), frames.len()),
                "inlineDepth": all(0.into(), frames.len()),
                "innerWindowID": all(0.into(), frames.len()),
                "nativeSymbol": all(Value::Null, frames.len()),
                "implementation": all(Value::Null, frames.len()),
                "column": all(Value::Null, frames.len()),
            },
            "funcTable": {
                "length": names.len(),
                "name": names,
                "resource": resources,
                "fileName": Vec::from_iter(functions.values.iter().map(|function| function.1)),
                "isJS": all(false.into(), names.len()),
                "relevantForJS": all(false.into(), names.len()),
                "lineNumber": all(Value::Null, names.len()),
                "columnNumber": all(Value::Null, names.len()),
            },
            "resourceTable": {
                "length": binaries.values.len(),
                "name": binaries.values,
                "type": all(0.into(), binaries.values.len()),
                "lib": all(Value::Null, binaries.values.len()),
                "host": all(Value::Null, binaries.values.len()),
            },
            "markers": { "length": 0, "name": [], "data": [], "category": [], "phase": [], "startTime": [], "endTime": [] },
            "nativeSymbols": { "length": 0, "name": [], "address": [], "libIndex": [], "functionSize": [] },
            "stringArray": strings.values,
        })
    }
}
