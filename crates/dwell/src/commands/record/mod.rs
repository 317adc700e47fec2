//! `dwell record`

mod options;
mod output;
mod part;
mod sample_flags;
mod scope;
mod timing;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use anyhow::Result;
use dwell_capture::off_cpu::{self, OffCpu};
use dwell_capture::{Ending, Rate, Recorder, Rules, Selection, Session, Settings, Source, Target, Watch};
use dwell_events::Pmus;
use dwell_format::features::CommandLine;
use dwell_format::{Header, SampleType};
use dwell_sys::{Exit, Signal, Signals, Workload, WorkloadOutput};
use dwell_views::attr_text::Names;

pub use options::{Options, call_graph_key, live_flags};
use output::Output;
pub use sample_flags::ring_pages;
pub use timing::Timing;

use crate::live::{Named, end_like};
use crate::options::Table;

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let summary = "Sample a command, running processes or whole CPUs into perf.data.";
    run_from(
        options::table("record", summary, "Sample these events, not cycles")
            .include(options::keys(), |it| it),
        Options::default(),
        arguments,
    )
}

/// `trace record`.
pub fn run_for_syscalls(arguments: Vec<OsString>) -> Result<ExitCode> {
    let summary = "Record every system call of a command, running processes or whole CPUs into perf.data.";
    let options = Options {
        events: vec![Named::new("raw_syscalls:sys_enter,raw_syscalls:sys_exit")],
        settings: Settings { expects_floods: true, omits_self: true, ..Settings::default() },
        ..Options::default()
    };
    run_from(options::table("trace record", summary, "Record these events too"), options, arguments)
}

fn run_from(table: Table<Options>, mut options: Options, arguments: Vec<OsString>) -> Result<ExitCode> {
    let command = table.parse(&mut options, arguments)?;
    if let Some(conflict) = conflict(&options) {
        return Err(table.mistake(conflict).into());
    }
    if options.dry_run {
        return selections(&options.events).map(|_| ExitCode::SUCCESS);
    }
    let Ended { ending, exit } = capture(&options, &command)?;
    Ok(match (ending, exit) {
        (Ending::TargetGone | Ending::Enough, _) | (Ending::Workload, None) => ExitCode::SUCCESS,
        (Ending::Signal(signal), None) => dwell_sys::die_by(signal.as_raw()),
        (_, Some(exit)) => end_like(exit.status),
    })
}

/// How a recording ended, and its command.
pub struct Ended {
    pub ending: Ending,
    pub exit: Option<Exit>,
}

/// Makes a whole recording.
pub fn capture(options: &Options, command: &[OsString]) -> Result<Ended> {
    let selections = selections(&options.events)?;
    let mut output = Output::prepare(options)?;
    let rules = options.timing.rules()?;
    let signals = Signals::catch_endings_and(Option::as_slice(&options.timing.switch.map(|_| Signal::USR2)))?;
    let workload_output = if output.is_stdout() || options.keeps_stdout {
        WorkloadOutput::Stderr
    } else {
        WorkloadOutput::Inherit
    };
    let mut workload =
        (!command.is_empty()).then(|| Workload::spawn(command, workload_output)).transpose()?;
    let mut recorder = open(options, &selections, settings(options), workload.as_ref())?;
    let features = recorder.features_mut();
    dwell_capture::host::describe(features);
    features.set(&CommandLine(std::env::args_os().map(OsString::into_vec).collect()));
    if options.verbose {
        show_events(options, recorder.header());
    }

    let ending = record(recorder, workload.as_mut(), &signals, &mut output, rules)
        .map_err(|error| output.withdraw(error))?;
    let exit = workload.as_mut().map(|workload| workload.wait_or_kill(&signals)).transpose()?;
    Ok(Ended { ending, exit })
}

/// A recorder whose records are to be read as they come.
pub fn open_live(options: &Options) -> Result<Recorder> {
    let settings =
        Settings { is_split: options.off_cpu, in_order: true, holds_files: false, ..settings(options) };
    let mut recorder = open(options, &selections(&options.events)?, settings, None)?;
    dwell_capture::host::describe(recorder.features_mut());
    Ok(recorder)
}

fn open(
    options: &Options,
    selections: &[Selection],
    mut settings: Settings,
    workload: Option<&Workload>,
) -> Result<Recorder> {
    if options.subject.all_cpus && options.subject.attaches() {
        warn(options, vec!["-p and -t override -a: other processes are not recorded".into()]);
    }
    settings.cgroups = options.scope.cgroups(selections.iter().map(|it| it.group.events.len()).sum())?;
    let target = options.scope.target(&options.subject, workload)?;
    let sources = sources(options, &target, &settings)?;
    let mut recorder = Recorder::open(selections, target, settings, sources)?;
    warn(options, recorder.take_warnings());
    Ok(recorder)
}

/// The header is written first, so that a disk with no room costs neither a run nor an earlier file.
fn record(
    recorder: Recorder,
    mut workload: Option<&mut Workload>,
    signals: &Signals,
    output: &mut Output,
    rules: Rules,
) -> Result<Ending> {
    let header = recorder.header().clone();
    output.begin(&header)?;
    let session = Session::start(recorder, workload.as_deref_mut(), signals, rules)?;
    output.commit(&header)?;
    let (ending, summary) = session.run(output)?;
    workload.into_iter().for_each(Workload::ask_to_end);
    output.finish(summary)?;
    Ok(ending)
}

pub fn conflict(options: &Options) -> Option<&'static str> {
    let conflicts = [
        (options.frequency.is_some() && options.period.is_some(), "-F and -c cannot be used together"),
        (options.off_cpu_threshold.is_some() && !options.off_cpu, "--off-cpu-thresh needs --off-cpu"),
        (options.all_build_ids && options.no_build_ids, "--buildid-all and -B cannot be used together"),
    ];
    conflicts
        .into_iter()
        .find_map(|(applies, message)| applies.then_some(message))
        .or(options.subject.conflict())
        .or(options.scope.conflict(&options.subject))
        .or(options.timing.conflict())
}

fn selections(named: &[Named]) -> Result<Vec<Selection>> {
    let pmus = Pmus::from_env();
    let default = [Named::new("cycles:P")];
    let mut selections = Vec::new();
    for named in if named.is_empty() { &default } else { named } {
        selections.extend(named.select(&pmus)?);
    }
    Ok(selections)
}

fn sources(options: &Options, target: &Target, settings: &Settings) -> Result<Vec<Box<dyn Source>>> {
    if !options.off_cpu {
        return Ok(Vec::new());
    }
    let threshold = options.off_cpu_threshold.unwrap_or_default();
    warn(options, Vec::from_iter(threshold.hint()));
    let path = std::env::var_os("DWELL_OFF_CPU_PATH").filter(|path| !path.is_empty());
    let path = path.map(|path| path.to_string_lossy().parse()).transpose()?;
    let records_cpu = target.is_system_wide() || options.settings.extra_fields.contains(SampleType::CPU);
    let cgroups = settings.cgroups.iter().flatten().cloned().collect();
    let how = off_cpu::Options { threshold, path, records_cpu, explains: options.explains, cgroups };
    let source = OffCpu::attach(how, Watch { target, inherit: !settings.no_inherit })?;
    let lacks = "kernel stacks are missing, and the stacks of short waits are sampled through /proc";
    warn(
        options,
        Vec::from_iter(source.obstacle().map(|obstacle| format!("{obstacle}. Without BPF, {lacks}"))),
    );
    Ok(vec![Box::new(source)])
}

fn settings(options: &Options) -> Settings {
    Settings {
        rate: options.frequency.map(Rate::Frequency).or(options.period.map(Rate::Period)),
        no_inherit: !options.subject.inherits() || options.scope.per_thread,
        start_disabled: options.timing.starts_disabled(),
        is_controlled: options.timing.is_controlled(),
        is_split: options.timing.switch.is_some(),
        holds_files: !options.no_build_ids,
        drainers: options.scope.drainers.clone(),
        synthesis: options.scope.synthesis,
        ..options.settings.clone()
    }
}

fn show_events(options: &Options, header: &Header) {
    let names = Names::new(&header.features);
    for event in header.events.iter() {
        tell(options, format_args!("{}: {}", event.name, names.describe(&event.attr, ": ")));
    }
}

fn warn(options: &Options, warnings: Vec<String>) {
    warnings.iter().for_each(|warning| tell(options, format_args!("Warning: {warning}")));
}

/// After a hangup there is no terminal to write to, and the file must still be finished.
fn tell(options: &Options, line: std::fmt::Arguments) {
    if !options.quiet {
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}
