//! `dwell trace`

mod in_kernel;
mod lines;
mod options;
mod stream;
mod summary;
mod wanted;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dwell_capture::Target;
use dwell_format::Reader;
use dwell_sys::{Signals, Workload, WorkloadOutput};
use options::Options;
use wanted::Wanted;

use crate::input::{Input, Session, Source};
use crate::keep::keep_earlier;

/// Room in a call chain for the kernel's frames, which a call's line does not show.
const KERNEL_FRAMES: usize = 16;

/// Whom a live trace is of. A command has yet to be released.
struct Held {
    signals: Signals,
    workload: Option<Workload>,
    target: Target,
}

impl Held {
    fn new(Options { command, subject, .. }: &Options) -> Result<Self> {
        let signals = Signals::catch_endings()?;
        let workload =
            (!command.is_empty()).then(|| Workload::spawn(command, WorkloadOutput::Inherit)).transpose()?;
        if subject.all_cpus && subject.attaches() {
            warn(["-p and -t override -a: other processes are not traced".into()]);
        }
        Ok(Self { target: subject.target(workload.as_ref())?, signals, workload })
    }
}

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
    let held = Held::new(options)?;
    if let Some(summing) = in_kernel::attach(&held, options)? {
        return in_kernel::run(held, summing, options, wanted, &mut out);
    }
    stream::run(held, options, wanted, |reader| {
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
    let create = || keep_earlier(path).and_then(|()| File::create(path));
    Ok(Box::new(create().with_context(|| format!("cannot write '{}'", path.display()))?))
}

fn write(out: &mut dyn Write, text: &[u8]) -> Result<()> {
    match out.write_all(text) {
        // Bare, so that it is known for a reader that has left.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(error.into()),
        result => result.context("cannot write the trace"),
    }
}

fn warn(warnings: impl IntoIterator<Item = String>) {
    for warning in warnings {
        let _ = writeln!(io::stderr(), "Warning: {warning}");
    }
}
