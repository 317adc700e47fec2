//! `dwell evlist`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use dwell_views::event_list::{self, Details};

use crate::input::Source;
use crate::options::{Stop, Table};

#[derive(Default)]
struct Options {
    source: Source,
    details: Details,
}

fn table() -> Table<Options> {
    Table::<Options>::new("evlist", "[FLAGS]", "List the events of a recording.")
        .include(Source::flags(), |options| &mut options.source)
        .switch("-F --freq", "Show each event's frequency or period", |options, on| options.details.rate = on)
        .switch("-v --verbose", "Show all of each event's attributes", |options, on| {
            options.details.attrs = on
        })
        .switch("-g --group", "Show each group on one line", |options, on| options.details.groups = on)
        .switch("--trace-fields", "Show each tracepoint's fields", |options, on| {
            options.details.trace_fields = on
        })
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut options = Options::default();
    table().parse_flags(&mut options, arguments)?;
    let Options { source, details } = options;
    if details.groups && (details.attrs || details.rate) {
        bail!(Stop::Mistake("-g shows only names, so it can't go with -v or -F".into()));
    }
    let mut reader = source.open()?;
    let mut text = Vec::new();
    let listed = event_list::write(&mut text, reader.header(), details);
    io::stdout().write_all(&text)?;
    listed.and_then(|()| reader.close()).with_context(|| format!("can't read all of {}", source.name()))?;
    Ok(ExitCode::SUCCESS)
}
