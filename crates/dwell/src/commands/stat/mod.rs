//! `dwell stat`

mod choice;
mod display;
mod options;
mod recording;
mod report;
mod run;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use dwell_analysis::counts::{Aggregation, Tally, TimeSplit, Topology};
use dwell_capture::counting::{self, Counters, Queueing, Settings, Split};
use dwell_capture::{Target, TargetError, Tasks};
use dwell_format::counts::{Counting, Readout};
use dwell_format::{Features, Nanos};
use dwell_sys::{Signals, Workload, WorkloadOutput, procfs};
use dwell_views::stat::{Ending, Form};

use choice::Choice;
use display::Screen;
use options::Options;
use recording::Recording;
use run::{End, Outcome, Run};

use crate::live::end_like;

/// perf's words for it, which scripts look for.
const NOTHING_TO_COUNT: &str = "No supported events found.";

pub fn run(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    // As in perf, three letters are enough.
    let is_verb = |verb: &str| {
        arguments.first().and_then(|it| it.to_str()).is_some_and(|it| it.len() > 2 && verb.starts_with(it))
    };
    if is_verb("report") {
        return report::run(arguments.split_off(1));
    }
    let records = is_verb("record");
    let mut options = Options::parse(arguments.split_off(records.into()))?;
    ensure!(
        !records || options.repeats.is_none_or(|count| count == 1),
        "a file holds one run, so -r can't be recorded"
    );
    let mut recording = records.then(|| Recording::prepare(options.display.path.take())).transpose()?;
    // Whoever reads the pipe shows the counts.
    options.display.is_quiet |= recording.as_ref().is_some_and(Recording::is_stdout);
    let signals = Signals::catch_endings()?;
    let outcome = Series { options: &options, signals, state: None, recording: recording.as_mut() }.run();
    let outcome = match recording {
        Some(recording) => recording.end(outcome)?,
        None => outcome?,
    };
    Ok(match (outcome.end, outcome.exit) {
        (End::Signal(signal), _) => dwell_sys::die_by(signal.as_raw()),
        (_, Some(exit)) => end_like(exit.status),
        (_, None) => ExitCode::SUCCESS,
    })
}

/// The runs of one invocation.
struct Series<'a> {
    options: &'a Options,
    signals: Signals,
    /// Made once the first run's counters have opened, so that a mistake costs no earlier output file.
    state: Option<(Tally, Screen)>,
    recording: Option<&'a mut Recording>,
}

impl Series<'_> {
    /// Makes every run, and returns the last one's outcome.
    fn run(mut self) -> Result<Outcome> {
        let (mut outcome, mut runs) = (self.run_once()?, 1);
        while !matches!(outcome.end, End::Signal(_)) && self.options.repeats.unwrap_or(1) != runs {
            if self.options.repeats == Some(0) {
                self.show_summary(&outcome)?;
                self.state.iter_mut().for_each(|(tally, _)| tally.forget_runs());
            }
            (outcome, runs) = (self.run_once()?, runs + 1);
        }
        self.show_summary(&outcome)?;
        Ok(outcome)
    }

    fn run_once(&mut self) -> Result<Outcome> {
        let options = self.options;
        options.before.iter().try_for_each(|line| shell("--pre", line))?;
        if options.syncs {
            rustix::fs::sync();
        }
        let is_piped = self.recording.as_ref().is_some_and(|recording| recording.is_stdout());
        let output = if is_piped { WorkloadOutput::Stderr } else { WorkloadOutput::Inherit };
        let command = Some(&options.command).filter(|words| !words.is_empty());
        let workload = command.map(|words| Workload::spawn(words, output)).transpose()?;
        let target = target(options, workload.as_ref())?;
        let choice = Choice::new(options, &target)?;
        let counters = Counters::open(&choice.wanted, &target, settings(options))?;
        let (tally, screen) = match &mut self.state {
            Some(state) => state,
            empty => empty.insert((tally(options, &choice, counters.counting())?, options.display.open()?)),
        };
        let recording = &mut self.recording;
        recording.iter_mut().try_for_each(|it| it.begin(counters.counting(), options))?;
        let mut keep = |readout: &Readout| recording.iter_mut().try_for_each(|it| it.add(readout));
        let is_split = target.waits_for_exec() && splits_time(options);
        let queueing = workload.as_ref().filter(|_| is_split).map(|command| Queueing::new(command.pid()));
        let run = Run { options, signals: &self.signals, target: &target, counters, workload, queueing };
        let outcome =
            run.count(&mut |readout| keep(readout).and_then(|()| screen.interval(&tally.interval(readout))))?;
        if options.interval.is_none() {
            keep(&outcome.last)?;
        }
        tally.end_run(&outcome.last);
        options.after.iter().try_for_each(|line| shell("--post", line))?;
        Ok(outcome)
    }

    fn show_summary(&mut self, last: &Outcome) -> Result<()> {
        let is_wanted = self.options.interval.is_none() || self.options.has_summary;
        let Some((tally, screen)) = self.state.as_mut().filter(|_| is_wanted) else { return Ok(()) };
        screen.summary(&tally.summary(), &ending(self.options, last))
    }
}

fn shell(flag: &str, line: &OsStr) -> Result<()> {
    let status =
        Command::new("sh").arg("-c").arg(line).status().with_context(|| format!("cannot run {flag}"))?;
    ensure!(status.success(), "the command of {flag} failed with {status}");
    Ok(())
}

fn is_by_thread(options: &Options) -> bool {
    options.display.settings.aggregation == Aggregation::Thread
}

fn target(options: &Options, workload: Option<&Workload>) -> Result<Target> {
    if options.is_system_wide() && is_by_thread(options) {
        return every_process();
    }
    options.subject.target(workload).map_err(|error| match error {
        TargetError::OfflineCpu(_) => anyhow::anyhow!("{NOTHING_TO_COUNT} {error}"),
        _ => error.into(),
    })
}

/// Every process, but for those that exit while they are being listed.
fn every_process() -> Result<Target> {
    let mut pids = procfs::processes()?;
    loop {
        match Target::new(Tasks::Processes(pids.clone()), None) {
            Err(TargetError::NoProcess(gone)) => pids.retain(|&pid| pid != gone),
            result => return Ok(result?),
        }
    }
}

fn settings(options: &Options) -> Settings {
    let split = match options.display.settings.aggregation {
        Aggregation::Global => Split::Nothing,
        Aggregation::Thread => Split::Threads,
        _ => Split::Cpus,
    };
    let no_inherit = !options.subject.inherits() || options.is_system_wide() && is_by_thread(options);
    Settings { no_inherit, is_delayed: options.subject.delay.is_some(), split }
}

fn tally(options: &Options, choice: &Choice, counting: &Counting) -> Result<Tally> {
    let events = &counting.events;
    if let Some(first) = events.first().filter(|_| events.iter().all(|event| event.unsupported.is_some())) {
        bail!("{NOTHING_TO_COUNT} '{}': {}", first.name, first.unsupported.as_deref().unwrap_or_default());
    }
    ensure!(
        !options.display.style.metrics_only || !choice.metrics.is_empty(),
        "--metric-only needs a metric, and none follows from these events: name one with -M"
    );
    let mut settings = options.display.settings;
    settings.hides_zeros |= options.is_system_wide() && is_by_thread(options);
    // A metric keeps its column even if it stands beside a zero.
    settings.hides_zeros &= !options.display.style.metrics_only;
    let topology =
        if settings.aggregation.is_of_cpu_sets() { topology(counting)? } else { Topology::default() };
    let mut tally = Tally::new(&as_after_exec(counting, options), &topology, settings)?;
    tally.derive(&choice.metrics, |index| choice.hides(index, &events[index]));
    Ok(tally)
}

/// Counters open while a command is held, before its thread takes the program's name.
fn as_after_exec(counting: &Counting, options: &Options) -> Counting {
    /// The kernel cuts a thread's name to this many bytes.
    const LONGEST_NAME: usize = 15;
    let mut counting = counting.clone();
    let program = options.command.first().and_then(|path| std::path::Path::new(path).file_name());
    let is_counted = !options.is_system_wide() && !options.subject.attaches();
    if let Some(((_, name), program)) = counting.threads.first_mut().zip(program).filter(|_| is_counted) {
        *name = program.as_encoded_bytes().iter().copied().take(LONGEST_NAME).collect();
    }
    counting
}

fn topology(counting: &Counting) -> Result<Topology> {
    let mut features = Features::default();
    dwell_capture::host::describe(&mut features);
    let mut topology = Topology::of(&features)?;
    topology.clusters = counting.cpus.iter().map(|&cpu| (cpu, counting::cluster_of(cpu))).collect();
    Ok(topology)
}

/// Whether the output is the kind that says where a command's elapsed time went.
fn splits_time(options: &Options) -> bool {
    let is_one_whole_run = options.repeats.is_none_or(|count| count <= 1) && options.subject.delay.is_none();
    is_one_whole_run && options.interval.is_none() && options.display.form() == Form::Human
}

fn ending(options: &Options, last: &Outcome) -> Ending {
    let nanos = |time: std::time::Duration| Nanos(time.as_nanos() as u64);
    let exit = last.exit.filter(|_| !options.is_system_wide() && !options.subject.attaches());
    let cpu_times = exit.map(|exit| (nanos(exit.user_time), nanos(exit.system_time)));
    let split = cpu_times.zip(last.queueing.as_ref()).and_then(|((user, system), queueing)| {
        let running = Nanos(user.0 + system.0);
        Some(TimeSplit::new(last.last.elapsed, running, queueing.queued(running)?))
    });
    let killed = last.exit.and_then(|exit| exit.status.signal()).filter(|_| last.end == End::Finished);
    let notes = Vec::from_iter(killed.map(|signal| format!("The command was ended by signal {signal}.")));
    Ending { subject: subject(options), cpu_times, split, notes }
}

/// What was counted, in perf's words.
fn subject(options: &Options) -> String {
    let list = |ids: &[u32]| Vec::from_iter(ids.iter().map(u32::to_string)).join(",");
    let subject = &options.subject;
    match &subject.cpus {
        _ if !subject.pids.is_empty() => format!("process id '{}'", list(&subject.pids)),
        _ if !subject.tids.is_empty() => format!("thread id '{}'", list(&subject.tids)),
        Some(cpus) if !subject.all_cpus => format!("'CPU(s) {}'", list(cpus)),
        _ if options.is_system_wide() => "'system wide'".into(),
        _ => format!("'{}'", options.command.join(" ".as_ref()).display()),
    }
}
