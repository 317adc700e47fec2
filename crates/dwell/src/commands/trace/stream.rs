//! Setting up a live trace.

use std::process::ExitCode;

use anyhow::{Context, Result};
use dwell_analysis::syscalls::Choice;
use dwell_capture::strings::Strings;
use dwell_capture::{Ending, Recorder, Rules, Selection, Settings, Source, Target, Watch};
use dwell_events::{CallGraph, Pmus};
use dwell_format::Reader;
use dwell_sys::Workload;
use dwell_tracepoint::syscalls::{Abi, Signature};

use super::{Held, Options, Wanted, warn};
use crate::live::{Named, end_like, feed};

/// The kernel refuses a filter as long as a page.
const LONGEST_FILTER: usize = 3000;

/// Traces until the target ends, a signal comes or `read` returns. That runs on a thread of its own.
pub fn run(
    held: Held,
    options: &Options,
    wanted: &Wanted,
    read: impl FnOnce(Reader) -> Result<()> + Send,
) -> Result<ExitCode> {
    let Held { signals, mut workload, target } = held;
    let mut recorder = open(options, wanted, &target)?;
    warn(recorder.take_warnings());

    let outcome = feed(recorder, workload.as_mut(), &signals, Rules::delayed(options.subject.delay), read);
    workload.iter_mut().for_each(Workload::ask_to_end);
    let ((ending, summary), reading) = outcome?;
    let exit = workload.as_mut().map(|workload| workload.wait_or_kill(&signals)).transpose()?;
    reading?;
    warn(summary.warnings);
    Ok(match (ending, exit) {
        (Ending::TargetGone | Ending::Enough, _) | (_, None) => ExitCode::SUCCESS,
        (_, Some(exit)) => end_like(exit.status),
    })
}

fn open(options: &Options, wanted: &Wanted, target: &Target) -> Result<Recorder> {
    let (subject, pmus) = (&options.subject, Pmus::from_env());
    let mut selections = wanted.calls.as_ref().map_or(Ok(Vec::new()), |choice| both_ends(choice, &pmus))?;
    for named in &wanted.tracepoints {
        selections.extend(named.select(&pmus)?);
    }
    let settings = Settings {
        call_graph: options.call_graph(),
        ring_pages: options.ring_pages,
        no_inherit: !subject.inherits(),
        start_disabled: subject.delay.is_some(),
        expects_floods: true,
        omits_self: true,
        in_order: true,
        ..Settings::default()
    };
    let watch = Watch { target, inherit: subject.inherits() };
    let named = wanted.calls.iter().filter(|_| options.shows_lines() || options.ranks_sites());
    let sources = named.filter_map(|choice| strings(choice, watch)).collect();
    let mut recorder = Recorder::open(&selections, target.clone(), settings, sources)?;
    dwell_capture::host::describe(recorder.features_mut());
    Ok(recorder)
}

/// The events at the two ends of a call. Its callers are taken from the first.
fn both_ends(choice: &Choice, pmus: &Pmus) -> Result<Vec<Selection>> {
    let select = |name| Named { filters: Vec::from_iter(filter(choice)), ..Named::new(name) }.select(pmus);
    let enter = select("raw_syscalls:sys_enter").context("cannot trace system calls")?;
    let mut exit = select("raw_syscalls:sys_exit").context("cannot trace system calls")?;
    let exits = exit.iter_mut().flat_map(|selection| &mut selection.group.events);
    exits.for_each(|event| event.terms.call_graph = Some(CallGraph::None));
    Ok([enter, exit].concat())
}

/// A filter that spares the rings most unwanted calls. It cannot tell the ABIs apart, so some pass.
fn filter(choice: &Choice) -> Option<String> {
    let native = Abi::native().filter(|_| !choice.admits(None))?;
    let calls = [native, native.compat()].into_iter().flat_map(Abi::all);
    let mut numbers: Vec<_> =
        calls.filter(|&(_, name)| choice.admits(Some(name))).map(|call| call.0).collect();
    numbers.sort_unstable();
    numbers.dedup();
    let runs = numbers.chunk_by(|before, after| before + 1 == *after).map(|run| match run {
        [first, .., last] => format!("||(id>={first}&&id<={last})"),
        _ => format!("||id=={}", run[0]),
    });
    // A return from a signal handler has lost its number.
    Some(format!("id<0{}", String::from_iter(runs))).filter(|filter| filter.len() <= LONGEST_FILTER)
}

fn strings(choice: &Choice, watch: Watch<'_>) -> Option<Box<dyn Source>> {
    let wanted = |abi: Abi, number| {
        let name = abi.name(number).filter(|&name| choice.admits(Some(name)));
        name.and_then(|name| Signature::of(abi, name)).map(|it| it.registers()).unwrap_or_default()
    };
    let strings = Strings::attach(watch, wanted);
    Some(Box::new(
        strings.inspect_err(|error| warn([format!("paths and descriptors have no names: {error}")])).ok()?,
    ))
}
