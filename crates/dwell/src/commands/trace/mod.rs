//! `dwell trace`

mod lines;
mod options;
mod stream;
mod wanted;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dwell_format::Reader;
use options::Options;
use wanted::Wanted;

use crate::input::{Input, Session, Source};

/// Room in a call chain for the kernel's frames, which a call's line does not show.
const KERNEL_FRAMES: usize = 16;

pub fn run(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments.first().is_some_and(|first| first == "record") {
        return super::record::run_for_syscalls(arguments.split_off(1));
    }
    let options = Options::parse(arguments)?;
    let wanted = Wanted::new(&options)?;
    match &options.input {
        Some(path) => trace_recording(Source::new(path, options.force), &options, &wanted),
        None => trace_live(&options, &wanted),
    }
}

fn trace_recording(source: Source, options: &Options, wanted: &Wanted) -> Result<ExitCode> {
    let reader = source.open()?;
    let mut session = replay(source, reader, options)?;
    let shown = lines::show(&mut session, options, wanted, &mut output(options)?);
    // Damage is the better reason why a recording seems to lack its events.
    if shown.is_ok() { session.finish() } else { session.finish_quietly().and(shown) }?;
    Ok(ExitCode::SUCCESS)
}

fn trace_live(options: &Options, wanted: &Wanted) -> Result<ExitCode> {
    let mut out = output(options)?;
    stream::run(options, wanted, |reader, _| {
        let mut session = replay(Source::new("the live trace".as_ref(), false), reader, options)?;
        lines::show(&mut session, options, wanted, &mut out)?;
        session.finish_quietly()
    })
}

fn replay(source: Source, reader: Reader, options: &Options) -> Result<Session> {
    let mut input = Input { source, ..Input::default() };
    input.replay.sideband = true;
    if let Some(frames) = options.max_stack {
        input.replay.max_stack = if frames == 0 { 0 } else { frames.saturating_add(KERNEL_FRAMES) };
    }
    let session = Session::new(&input, reader)?;
    Ok(if options.output.is_some() { session } else { session.without_progress() })
}

fn output(options: &Options) -> Result<Box<dyn Write + Send>> {
    let Some(path) = &options.output else { return Ok(Box::new(io::stderr())) };
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let input =
        options.input.as_deref().map(|input| if input == "-" { "/dev/stdin".as_ref() } else { input });
    let is_input = input.and_then(identity).is_some_and(|input| identity(path) == Some(input));
    ensure!(!is_input, "-o names the recording itself");
    let create = || {
        if path.symlink_metadata().is_ok_and(|earlier| earlier.is_file() && earlier.len() > 0) {
            let mut old = path.clone().into_os_string();
            old.push(".old");
            std::fs::rename(path, old)?;
        }
        File::create(path)
    };
    Ok(Box::new(create().with_context(|| format!("cannot write '{}'", path.display()))?))
}
