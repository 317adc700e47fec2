//! pprof's `profile.proto`, compressed with gzip.

use std::io::{self, Write};

use dwell_analysis::profile::{self, Entry};
use dwell_replay::Tables;
use dwell_views::plain::Digits;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::Origin;
use crate::text::{Numbered, text};

/// Every `i64` but a value is an index in `strings`. Ids count from 1.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, tag = "11")]
    period_type: Option<ValueType>,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// The leaf first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    file: i64,
    #[prost(int64, tag = "6")]
    build_id: i64,
    /// Keeps pprof from looking for the binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, tag = "4")]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

/// It has no system name, which pprof would demangle and shorten in place of the name.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
}

/// Each sample has a count and a weight, and the labels `host`, `pid`, `tid`, `thread` and `state`.
pub fn write(
    out: &mut dyn Write,
    profile: &profile::Profile,
    origin: &Origin,
    tables: &Tables,
) -> io::Result<()> {
    let mut strings = Numbered::default();
    let mut string = |value: &[u8]| strings.number(text(value)) as i64;
    string(b"");
    // The clocks share pprof's usual name, since only profiles of one type can be merged.
    let is_clock = ["cpu-clock", "task-clock"].iter().any(|clock| profile.name.starts_with(clock));
    let weight = ValueType {
        name: string(if is_clock { b"cpu" } else { profile.name.as_bytes() }),
        unit: string(profile.unit.name().as_bytes()),
    };
    let count = ValueType { name: string(b"samples"), unit: string(b"count") };

    let (mut mappings, mut functions) = (Numbered::default(), Numbered::default());
    let location = |(location, id): (&profile::Location, u64)| {
        let (file, line) = location.source.as_ref().map_or(("", 0), |(file, line)| (file, *line));
        let name = string(&profile.names.function(location.function).name);
        let function = functions.number((location.function, name, string(file.as_bytes()))) as u64 + 1;
        let mapping = profile.names.dso(location.function).map_or(0, |dso| mappings.number(dso) as u64 + 1);
        Location { id, mapping, line: Some(Line { function, line }) }
    };
    let locations = profile.names.locations().iter().zip(1..).map(location).collect();
    let mapping = |(dso, id)| {
        let build_id = Digits(tables.machine().dsos().build_id(dso).unwrap_or_default()).to_string();
        Mapping {
            id,
            file: string(&tables.dso(dso).path),
            build_id: string(build_id.as_bytes()),
            has_functions: true,
        }
    };
    let mappings = mappings.values.into_iter().zip(1..).map(mapping).collect();
    let sample = |entry: &Entry| {
        let thread = profile.thread(entry);
        let (pid, tid) = (thread.task.pid.to_string(), thread.task.tid.to_string());
        let labels = [
            ("pid", pid.as_bytes()),
            ("tid", tid.as_bytes()),
            ("thread", &thread.comm),
            ("state", entry.state.name().as_bytes()),
        ];
        let labels = labels.into_iter().chain(origin.host.as_ref().map(|host| ("host", host.as_bytes())));
        Sample {
            locations: profile
                .path(entry.path)
                .iter()
                .rev()
                .map(|location| u64::from(location.0) + 1)
                .collect(),
            values: [entry.weight.samples, entry.weight.period]
                .map(|it| it.try_into().unwrap_or(i64::MAX))
                .into(),
            labels: labels
                .map(|(key, value)| Label { key: string(key.as_bytes()), text: string(value) })
                .collect(),
        }
    };
    let message = Profile {
        sample_types: vec![count, weight],
        samples: profile.entries.iter().map(sample).collect(),
        mappings,
        locations,
        functions: functions
            .values
            .iter()
            .zip(1..)
            .map(|(&(_, name, file), id)| Function { id, name, file })
            .collect(),
        strings: strings.values,
        time_nanos: origin.since_1970(profile.span.start).unwrap_or(0),
        duration_nanos: profile.span.end.since(profile.span.start).0,
        period_type: Some(weight),
    };
    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&message.encode_to_vec())?;
    packed.try_finish()
}
