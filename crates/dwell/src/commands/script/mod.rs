//! `dwell script`.

mod options;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use anyhow::Result;
use dwell_views::dump::{Command, Dump};
use dwell_views::script::{self, Script};
use options::Options;

use crate::input::Session;

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let options = Options::parse(arguments)?;
    let Some(reader) = options.header.open(&options.input.source)? else { return Ok(ExitCode::SUCCESS) };
    let mut session = Session::new(&options.input, reader)?.streaming();
    let mut dump =
        options.dump.then(|| Dump::new(Command::Script, options.input.source.path(), &session.replay));
    print_lines(&mut session, options.view, dump.as_mut())?;
    session.finish()?;
    dump.map_or(Ok(()), Dump::finish)?;
    Ok(ExitCode::SUCCESS)
}

fn print_lines(session: &mut Session, view: script::Options, mut dump: Option<&mut Dump>) -> Result<()> {
    let mut script = Script::new(view, session.filter.clone(), &session.replay)?;
    while let Some(batch) = session.next_batch() {
        let written = match &mut dump {
            Some(dump) => script.write_dumped(&batch, &session.replay, dump, io::stdout()),
            None => script.write(&batch, &session.replay, io::stdout()),
        };
        match written {
            Err(script::Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Err(error.into());
            }
            result => result?,
        }
    }
    Ok(script.finish()?)
}
