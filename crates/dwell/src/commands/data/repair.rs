//! `dwell data repair`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use dwell_format::attr::kind;
use dwell_format::{Feature, Features, Header};
use dwell_inject::{Amend, Pipeline};
use dwell_tracepoint::{Tracefs, tracing_data};

use crate::input::Source;
use crate::options::{Table, set};
use crate::rewrite::Rewrite;

#[derive(Default)]
struct Options {
    source: Source,
    output: Option<PathBuf>,
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let summary = "Write a whole recording from all that a killed, cut or damaged one still has.";
    let table = Table::<Options>::new("data repair", "[FLAGS]", summary)
        .include(Source::flags(), |it| &mut it.source)
        .value("-o --output FILE", "Write here [the input's name with .repaired]", |it, value| {
            set(&mut it.output, value.path())
        });
    let mut options = Options::default();
    table.parse_flags(&mut options, arguments)?;
    let Options { source, output } = options;
    let output = output.unwrap_or_else(|| source.path().with_added_extension("repaired"));
    let rewrite = Rewrite::new(&source, &output)?;
    let reader = source.open()?;
    let (features, mut notes) = lost_features(reader.header());
    notes.push(format!("Wrote {}.", output.display()));
    rewrite.run(Pipeline::new(reader, vec![Box::new(Amend(features))]).map(Pipeline::salvaging), notes)
}

/// What perf can't do without, and one of its own recordings has only at its end. This machine may tell.
fn lost_features(header: &Header) -> (Features, Vec<String>) {
    let (mut features, attrs) = (Features::default(), header.events.iter().map(|event| &event.attr));
    let ids: Vec<_> = attrs.filter(|attr| attr.kind == kind::TRACEPOINT).map(|attr| attr.config).collect();
    if ids.is_empty() || header.features.has(Feature::TRACING_DATA) {
        return (features, Vec::new());
    }
    let note = match Tracefs::find().and_then(|tracefs| tracing_data(&tracefs, ids)) {
        Ok(data) => {
            features.set_bytes(Feature::TRACING_DATA, data);
            "they are now this kernel's, which are right only if it made the recording since it last booted"
                .into()
        }
        Err(error) => format!("perf can't read the result: {error}"),
    };
    (features, vec![format!("Warning: the tracepoints' formats were lost, and {note}.")])
}
