//! `dwell script`.

mod options;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use dwell_format::Reader;
use dwell_views::header;
use dwell_views::script::{self, Script};
use options::Options;

use crate::input::Session;

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let options = Options::parse(arguments)?;
    let reader = options.input.source.open()?;
    if options.header || options.header_only {
        print_header(&reader, options.full_header)?;
    }
    if !options.header_only {
        let mut session = Session::new(&options.input, reader)?.streaming();
        print_lines(&mut session, options.view)?;
        session.finish()?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_header(reader: &Reader, full: bool) -> Result<()> {
    let mut text = Vec::new();
    let result = header::write(&mut text, reader, full);
    io::stdout().write_all(&text)?;
    Ok(result?)
}

fn print_lines(session: &mut Session, view: script::Options) -> Result<()> {
    let mut script = Script::new(view, session.filter.clone(), &session.replay)?;
    while let Some(batch) = session.next_batch() {
        match script.write(&batch, &session.replay, io::stdout()) {
            Err(script::Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Err(error.into());
            }
            result => result?,
        }
    }
    Ok(script.finish()?)
}
