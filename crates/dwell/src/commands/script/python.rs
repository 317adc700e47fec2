//! `script -s`, which feeds a recording to a Python script, and `script -g`, which writes one.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{Sender, channel};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use dwell_format::Reader;
use dwell_format::stat_file::{StatReader, holds_counts};
use dwell_python::{CountFeed, Error, Feed, Host, Starting, format_of, starter};
use dwell_sys::Signals;

use crate::input::{Input, Session};
use crate::keep::keep_earlier;
use crate::live::end_like;

/// What is left to say once the script has ended.
type Closing = Box<dyn FnOnce() -> Result<()> + Send>;

/// What a script is fed.
enum Recording {
    Samples { session: Box<Session>, shows_inlined: bool },
    Counts { file: Box<StatReader>, name: String },
}

pub fn run(mut input: Input, reader: Reader, script: &Path, arguments: &[OsString]) -> Result<ExitCode> {
    input.replay.sideband = true;
    let signals = Signals::catch_endings()?;
    let recording = if holds_counts(reader.header()) {
        Recording::Counts { file: super::counts::open(&input, reader)?.into(), name: input.source.name() }
    } else {
        let session = Session::new(&input, reader)?.streaming().into();
        Recording::Samples { session, shows_inlined: input.inline != Some(false) }
    };
    let (mut host, starting) = Host::start(script, arguments)?;
    // The feeder may be waiting on a silent pipe when the script ends, so it is waited for only once
    // it has told that it has read everything.
    let (has_read_all, is_read) = channel();
    let feeder = thread::spawn(move || match recording {
        Recording::Samples { session, shows_inlined } => {
            feed(*session, starting, shows_inlined, &has_read_all)
        }
        Recording::Counts { file, name } => feed_counts(*file, name, starting, &has_read_all),
    });
    let status = host.supervise(&signals)?;
    if status.success() && (is_read.try_recv().is_ok() || feeder.is_finished()) {
        match feeder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Ok(closing) => closing()?,
            Err(Error::Ended) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(end_like(status))
}

fn feed(
    mut session: Session,
    starting: Starting,
    shows_inlined: bool,
    has_read_all: &Sender<()>,
) -> Result<Closing, Error> {
    let link = starting.open(session.replay.tables().machine().arch())?;
    let mut feed = Feed::new(link, session.filter.clone(), shows_inlined);
    while let Some(batch) = session.next_batch() {
        feed.send(&batch, &session.replay)?;
    }
    let _ = has_read_all.send(());
    let warning = feed.finish(&session.replay)?;
    Ok(Box::new(move || warn(warning).and_then(|()| session.finish())))
}

fn feed_counts(
    mut file: StatReader,
    name: String,
    starting: Starting,
    has_read_all: &Sender<()>,
) -> Result<Closing, Error> {
    let mut feed = CountFeed::new(starting.open(None)?);
    let read = loop {
        match file.next_readout() {
            Ok(Some(readout)) => feed.send(file.counting(), &readout)?,
            end => break end.map(drop).with_context(|| format!("can't read all of {name}")),
        }
    };
    let _ = has_read_all.send(());
    let warning = feed.finish()?;
    Ok(Box::new(move || warn(warning).and(read)))
}

fn warn(warning: Option<String>) -> Result<()> {
    Ok(warning.iter().try_for_each(|warning| writeln!(io::stderr(), "Warning: {warning}"))?)
}

/// Writes a script with a handler for each of the recording's events.
pub fn generate(input: &Input, reader: Reader, path: &Path) -> Result<ExitCode> {
    ensure!(!holds_counts(reader.header()), "{} holds counts, and -g is for samples", input.source.name());
    let mut session = Session::new(input, reader)?;
    // A stream tells of its tracepoints just before its first records.
    session.next_batch();
    let replay = &session.replay;
    let text = starter(replay.header().events.iter().filter_map(|event| format_of(event, replay)));
    session.finish_quietly()?;
    let write = || keep_earlier(path).and_then(|()| fs::write(path, text));
    write().with_context(|| format!("cannot write '{}'", path.display()))?;
    writeln!(io::stderr(), "generated Python script: {}", path.display())?;
    Ok(ExitCode::SUCCESS)
}
