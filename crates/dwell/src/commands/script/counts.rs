//! `script` on a stat file.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dwell_format::Reader;
use dwell_format::stat_file::StatReader;
use dwell_views::readouts::Readouts;

use crate::input::Input;

pub fn open(input: &Input, reader: Reader) -> Result<StatReader> {
    let name = input.source.name();
    ensure!(!input.has_filters(), "{name} holds counts, and filters apply only to samples");
    StatReader::new(reader).with_context(|| format!("can't read {name}"))
}

pub fn run(input: &Input, reader: Reader) -> Result<ExitCode> {
    let (mut file, name) = (open(input, reader)?, input.source.name());
    let mut view = Readouts::default();
    while let Some(readout) = file.next_readout().with_context(|| format!("can't read all of {name}"))? {
        let mut text = Vec::new();
        view.write(&mut text, file.counting(), &readout)?;
        io::stdout().write_all(&text)?;
    }
    Ok(ExitCode::SUCCESS)
}
