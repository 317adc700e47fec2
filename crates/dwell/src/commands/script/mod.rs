//! `dwell script`.

mod counts;
mod installed;
mod options;
mod python;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use dwell_format::stat_file::holds_counts;
use dwell_replay::{Batch, Replay};
use dwell_views::dump::{Command, Dump};
use dwell_views::script::{self, EventFiles, Script};
use options::Options;

use crate::input::Session;

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let Options { input, view, header, dump, per_event, script, arguments, starter, lists, .. } =
        Options::parse(arguments)?;
    if lists {
        return installed::list();
    }
    if script.is_none() && !arguments.is_empty() {
        return installed::run(&arguments);
    }
    let Some(reader) = header.open(&input.source)? else { return Ok(ExitCode::SUCCESS) };
    if let Some(path) = starter {
        return python::generate(&input, reader, &path);
    }
    if let Some(script) = script {
        return python::run(input, reader, &script, &arguments);
    }
    if holds_counts(reader.header()) && !dump {
        let is_plain = view == script::Options::default() && !per_event;
        ensure!(is_plain, "{} holds counts, which have one layout", input.source.name());
        return counts::run(&input, reader);
    }
    let mut session = Session::new(&input, reader)?.streaming();
    let mut script = Script::new(view, session.filter.clone(), &session.replay)?;
    if dump {
        let mut dump = Dump::new(Command::Script, input.source.path(), &session.replay);
        each_batch(&mut session, |batch, replay| {
            script.write_dumped(batch, replay, &mut dump, io::stdout())
        })?;
        session.finish()?;
        dump.finish()?;
    } else if per_event {
        let mut files = EventFiles::beside(input.source.path());
        each_batch(&mut session, |batch, replay| {
            script.write_per_event(batch, replay, &mut files, io::stdout())
        })?;
        announce(&files)?;
        session.finish()?;
    } else {
        if script.names_all() {
            session.read_ahead(|tables| script.foresee(tables));
        }
        each_batch(&mut session, |batch, replay| script.write(batch, replay, io::stdout()))?;
        session.finish()?;
    }
    script.finish()?;
    Ok(ExitCode::SUCCESS)
}

fn each_batch(
    session: &mut Session,
    mut write: impl FnMut(&Batch, &Replay) -> Result<(), script::Error>,
) -> Result<()> {
    session.each_batch(|batch, replay| match write(batch, replay) {
        // Bare, so that it is known for a reader that has left.
        Err(script::Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Err(error.into()),
        result => Ok(result?),
    })
}

fn announce(files: &EventFiles) -> Result<()> {
    for written in files.files() {
        let (megabytes, path) =
            (written.file.metadata()?.len() as f64 / f64::from(1 << 20), written.path.display());
        writeln!(
            io::stderr(),
            "[ perf script: Wrote {megabytes:.3} MB {path} ({} samples) ]",
            written.samples
        )?;
    }
    Ok(())
}
