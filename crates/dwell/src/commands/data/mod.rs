//! `dwell data`.

mod convert;
mod repair;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::options::Table;

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let summary = "Work on a recording as a whole.\n\nCommands:\n  convert   Write its samples as JSON\n  \
        repair    Make a whole recording of one that was killed or cut";
    let table = Table::new("data", "COMMAND [FLAGS]", summary).ends_at_operand();
    let mut arguments = table.parse(&mut (), arguments)?.into_iter();
    match arguments.next().as_ref().and_then(|command| command.to_str()) {
        Some("convert") => convert::run(arguments.collect()),
        Some("repair") => repair::run(arguments.collect()),
        _ => bail!(table.mistake("expected convert or repair")),
    }
}
