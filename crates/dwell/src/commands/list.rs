//! `dwell list`.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use dwell_events::Pmus;
use dwell_events::listing::{Filter, Listing, Scope};
use dwell_views::list::{self, Detail};

use crate::options::{Table, set};

struct Options {
    scope: Scope,
    detail: Detail,
    is_json: bool,
    is_raw: bool,
    output: Option<PathBuf>,
}

fn table() -> Table<Options> {
    let usage = "[FLAGS] [hw|sw|cache|tracepoint|pmu|metric|metricgroup|GLOB]...";
    Table::<Options>::new("list", usage, "List the events and metrics of this machine.")
        .switch("-d --desc", "Describe each in a line [on]", |options, on| options.detail.description = on)
        .switch("-v --long-desc", "Describe each in full, and list every uncore unit", |options, on| {
            options.detail.long_description = on
        })
        .switch("--details", "Show each event's terms and each metric's formula", |options, on| {
            options.detail.definition = on
        })
        .switch("--deprecated", "Include deprecated events", |options, on| options.scope.deprecated = on)
        .value("--unit PMU", "List only what belongs to PMU, which may be a glob", |options, value| {
            set(&mut options.scope.unit, Some(value.parse()?))
        })
        .switch("-j --json", "Write JSON", |options, on| options.is_json = on)
        .switch("--raw-dump", "Write only names, with spaces between", |options, on| options.is_raw = on)
        .value("-o --output FILE", "Write to FILE", |options, value| set(&mut options.output, value.path()))
        .lacking("--debug")
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let detail = Detail { description: true, long_description: false, definition: false };
    let mut options =
        Options { scope: Scope::default(), detail, is_json: false, is_raw: false, output: None };
    let table = table();
    let words = table.parse(&mut options, arguments)?;
    let Options { mut scope, detail, is_json, is_raw, output } = options;
    if is_json && is_raw {
        bail!(table.mistake("-j and --raw-dump are two forms of output; choose one"));
    }
    scope.every_unit = is_json || detail.long_description;
    scope.tracepoint_details = is_json || detail.long_description || detail.definition;

    let listings = select(&words, &scope)?;
    let mut text = Vec::new();
    match (is_json, is_raw) {
        (true, _) => list::write_json(&mut text, &listings)?,
        (_, true) => list::write_names(&mut text, &listings)?,
        _ => listings.iter().try_for_each(|listing| list::write_text(&mut text, listing, detail))?,
    }
    match output {
        Some(path) => fs::write(&path, text).with_context(|| format!("can't write {}", path.display()))?,
        None => io::stdout().write_all(&text)?,
    }
    if let Some(error) =
        listings.iter().find_map(|listing| listing.no_tracepoints.as_ref()).filter(|_| !is_raw)
    {
        writeln!(io::stderr(), "dwell: tracepoints are left out: {error}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn select(words: &[OsString], scope: &Scope) -> Result<Vec<Listing>> {
    let pmus = Pmus::from_env();
    if words.is_empty() {
        return Ok(vec![Listing::new(&pmus, &Filter::Everything, scope)?]);
    }
    let list = |word: &OsString| {
        let word = word.to_string_lossy();
        if word == "sdt" {
            bail!("perf has SDT events, but dwell does not");
        }
        let filter = Filter::parse(&word).with_context(|| format!("'{word}' is not a glob"))?;
        let mut listing = Listing::new(&pmus, &filter, scope)?;
        match listing.no_tracepoints.take_if(|_| filter == Filter::Tracepoints) {
            Some(error) => Err(error).context("can't list tracepoints"),
            None => Ok(listing),
        }
    };
    words.iter().map(list).collect()
}
