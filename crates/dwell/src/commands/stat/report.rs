//! `dwell stat report`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use dwell_analysis::counts::{Aggregation, Tally, Topology};
use dwell_format::Form;
use dwell_format::features::CommandLine;
use dwell_format::stat_file::StatReader;
use dwell_views::stat::Ending;

use super::display::Display;
use crate::input::Source;
use crate::options::Table;

#[derive(Default)]
struct Options {
    source: Source,
    display: Display,
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut options = Options::default();
    let table = Table::<Options>::new("stat report", "[FLAGS]", "Show the counts that `stat record` kept.")
        .include(Source::flags(), |options| &mut options.source)
        .include(Display::flags(), |options| &mut options.display);
    table.parse_flags(&mut options, arguments)?;
    if let Some(conflict) = options.display.conflict() {
        return Err(table.mistake(conflict).into());
    }
    let name = options.source.name();
    let reader = options.source.open()?;
    let is_pipe = *reader.form() == Form::Pipe;
    let mut file = StatReader::new(reader).with_context(|| format!("can't read {name}"))?;
    let (setup, header) = (file.setup(), file.header().clone());
    let mut settings = options.display.settings;
    if settings.aggregation == Aggregation::Global {
        settings.aggregation = setup.aggregation;
    }
    settings.is_unscaled |= setup.is_unscaled;
    let mut tally = Tally::new(file.counting(), &Topology::of(&header.features)?, settings)?;
    let mut screen = options.display.open()?;
    let command = header.features.get::<CommandLine>()?.map(|words| words.0.join(&b' '));
    let command = command.map_or(name.clone(), |words| String::from_utf8_lossy(&words).into());
    let subject = format!("'{}'", if is_pipe { "pipe" } else { &command });
    let ending = Ending { subject, ..Ending::default() };

    while let Some(readout) = file.next_readout().with_context(|| format!("can't read all of {name}"))? {
        if setup.interval_ms > 0 {
            screen.interval(&tally.interval(&readout))?;
        } else {
            tally.end_run(&readout);
            screen.summary(&tally.summary(), &ending)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
