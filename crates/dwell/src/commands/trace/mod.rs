//! `dwell trace`

mod options;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};
use options::Options;

pub fn run(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments.first().is_some_and(|first| first == "record") {
        return super::record::run_for_syscalls(arguments.split_off(1));
    }
    Options::parse(arguments)?;
    bail!("only `trace record` is available")
}
