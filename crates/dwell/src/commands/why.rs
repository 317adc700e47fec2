//! `dwell why`: a recording of waits and their causes, and its analysis.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use dwell_analysis::profile::{self, Choice, Detail};
use dwell_analysis::why::Collector;
use dwell_capture::{CallGraph, Ending, Settings};
use dwell_sys::family::with_descendants;
use dwell_views::why::{json, text};

use super::export::write_page;
use super::record::{self, Ended, Timing};
use crate::input::{Input, Session, Source};
use crate::live::{Named, Subject, end_like};
use crate::options::{Table, set};
use crate::whole::Whole;

/// Samples a second of each running thread. It is no round number, so that it keeps step with no timer.
const FREQUENCY: u64 = 499;

#[derive(Default)]
struct Options {
    command: Vec<OsString>,
    pids: Vec<u32>,
    timing: Timing,
    input: Option<PathBuf>,
    force: bool,
    output: Option<PathBuf>,
    page: Option<PathBuf>,
    as_json: bool,
    shows_idle: bool,
}

fn table() -> Table<Options> {
    let summary =
        "Say where the wall-clock time of a command or of running processes went, and what caused it.";
    Table::<Options>::new("why", "[FLAGS] [--] [COMMAND [ARGUMENTS]]", summary)
        .value("-p --pid PIDS", "Watch these running processes and their descendants", |it, value| {
            it.pids.extend(value.list::<u32>().context("expected numbers with commas between them")?);
            Ok(())
        })
        .include(Timing::duration_flag(), |it| &mut it.timing)
        .value("-o --output FILE", "Keep the recording in FILE", |it, value| {
            set(&mut it.output, value.path())
        })
        .value("-i --input FILE", "Explain this recording, or with - standard input", |it, value| {
            set(&mut it.input, value.path())
        })
        .switch("-f --force", "Read a file that belongs to someone else", |it, on| it.force = on)
        .switch("--json", "Write the whole answer as JSON", |it, on| it.as_json = on)
        .value("--html FILE", "Also write a web page, with a flame graph and a timeline", |it, value| {
            set(&mut it.page, value.path())
        })
        .switch("--idle", "Show every thread, and waits for work too", |it, on| it.shows_idle = on)
        .ends_at_operand()
}

impl Options {
    fn conflict(&self) -> Option<&'static str> {
        let is_live = !self.command.is_empty() || !self.pids.is_empty();
        let conflicts = [
            (!is_live && self.input.is_none(), "name a command, -p PID or -i FILE"),
            (
                self.input.is_some() && (is_live || self.output.is_some() || self.timing.duration.is_some()),
                "-i reads a recording, so it takes no command, -p, -o or --duration",
            ),
            (
                self.page.as_ref().is_some_and(|page| page == "-" || self.output.as_ref() == Some(page)),
                "--html needs a file of its own",
            ),
            (self.force && self.input.is_none(), "-f needs -i"),
            (
                self.output
                    .as_ref()
                    .is_some_and(|path| path == "-" || path.metadata().is_ok_and(|it| !it.is_file())),
                "-o needs a regular file, since the recording is read back",
            ),
        ];
        conflicts.into_iter().find_map(|(holds, conflict)| holds.then_some(conflict))
    }
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (table, mut options) = (table(), Options::default());
    options.command = table.parse(&mut options, arguments)?;
    if let Some(conflict) = options.conflict() {
        return Err(table.mistake(conflict).into());
    }
    let page = options
        .page
        .as_ref()
        .map(|page| Whole::create(page, options.input.as_deref().as_slice()))
        .transpose()?;
    if let Some(path) = &options.input {
        return explain(Source::new(path, options.force), page, &options).map(|()| ExitCode::SUCCESS);
    }
    let scratch = options.output.is_none().then(tempfile::tempdir).transpose();
    let scratch = scratch.context("cannot make a temporary directory; name a file with -o")?;
    let temporary = scratch.as_ref().map(|directory| directory.path().join("why.data"));
    let path = temporary.as_deref().or(options.output.as_deref()).context("no file to record into")?;
    let Ended { ending, exit } = capture(path, &options)?;
    explain(Source::new(path, true), page, &options)?;
    drop(scratch);
    Ok(match (ending, exit) {
        (Ending::Workload | Ending::Signal(_), Some(exit)) => end_like(exit.status),
        _ => ExitCode::SUCCESS,
    })
}

fn capture(path: &Path, options: &Options) -> Result<Ended> {
    // A wait for a child is explained only by the child. We may be a descendant ourselves.
    let ours = with_descendants(std::process::id());
    let descendants = options.pids.iter().flat_map(|&pid| with_descendants(pid));
    let is_alive = |&pid: &u32| dwell_sys::procfs::Stat::of_process(pid).is_ok_and(|stat| !stat.has_exited());
    let descendants = descendants.filter(|pid| !ours.contains(pid)).filter(is_alive);
    let pids = options.pids.iter().copied().chain(descendants).collect();
    if options.command.is_empty() && options.timing.duration.is_none() {
        let _ = writeln!(io::stderr(), "Watching until the process ends, or until Ctrl-C.");
    }
    let recording = record::Options {
        events: vec![Named::new("cpu-clock")],
        subject: Subject { pids, ..Subject::default() },
        frequency: Some(FREQUENCY),
        settings: Settings { call_graph: Some(CallGraph::UNWIND), ..Settings::default() },
        off_cpu: true,
        explains: true,
        timing: options.timing.clone(),
        keeps_stdout: options.as_json,
        output: Some(path.to_owned()),
        quiet: true,
        ..record::Options::default()
    };
    record::capture(&recording, &options.command)
}

fn explain(source: Source, page: Option<Whole>, options: &Options) -> Result<()> {
    let input = Input { source, replay: Collector::replay_options(), ..Input::default() };
    let mut session = Session::new(&input, input.source.open()?)?;
    let (mut collector, failure) =
        (Collector::default(), || format!("can't explain {}", input.source.name()));
    let all = profile::Settings {
        detail: Detail { inline: true, lines: true },
        keeps_times: true,
        ..Default::default()
    };
    let mut page = page.map(|page| (page, profile::Collector::new(all)));
    while let Some(batch) = session.next_batch() {
        collector.add(&batch, &session.replay).with_context(failure)?;
        page.iter_mut().for_each(|(_, samples)| samples.add(&batch, session.replay.tables()));
    }
    let answer = match collector.finish(&session.replay) {
        Ok(answer) => answer,
        Err(error) => return session.finish_quietly().and(Err(error).with_context(failure)),
    };
    let shown = if options.as_json { json(&answer) } else { text(&answer, options.shows_idle) };
    let printed = io::stdout().write_all(shown.as_bytes());
    if let Some((page, samples)) = page {
        let profile = samples.finish(&Choice::Fullest, &session.replay);
        let profile = profile.with_context(|| format!("can't make a page of {}", input.source.name()))?;
        page.write(|out| write_page(out, &profile, Some(&answer), &session))?;
    }
    printed?;
    session.finish_quietly()
}
