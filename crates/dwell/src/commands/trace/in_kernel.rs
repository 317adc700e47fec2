//! A summary that the kernel keeps.

use std::io::Write;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use dwell_analysis::syscalls::{Band, Name, Summary};
use dwell_capture::Watch;
use dwell_capture::summary::{Cell, Summing};
use dwell_format::Nanos;
use dwell_sys::{Signal, Workload, wait_for_input};

use super::{Held, Options, Wanted, summary, warn, write};
use crate::live::end_like;

/// The time between two looks at a target that may exit.
const LOOK: Duration = Duration::from_millis(50);

/// Starts summing, if the kernel can give all that is asked for.
pub fn attach(held: &Held, options: &Options) -> Result<Option<Summing>> {
    if options.summary.in_kernel == Some(false) || options.needs_records().is_some() {
        return Ok(None);
    }
    let watch = Watch { target: &held.target, inherit: options.subject.inherits() };
    let least = options.longer_than.map_or(Nanos(0), |time| Nanos(time.0.saturating_add(1)));
    match Summing::attach(watch, options.subject.delay, least) {
        Err(error) if options.summary.in_kernel.is_none() => {
            warn([format!("the summary is made from records, which slows the target more: {error}")]);
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}

/// Waits until the target ends or a signal comes, and writes the summary.
pub fn run(
    mut held: Held,
    summing: Summing,
    options: &Options,
    wanted: &Wanted,
    out: &mut dyn Write,
) -> Result<ExitCode> {
    held.workload.iter_mut().try_for_each(Workload::release)?;
    let is_target_gone = wait(&held)?;
    let sums = summing.finish();
    held.workload.iter_mut().for_each(|workload| workload.ask_to_end());
    let exit = held.workload.as_mut().map(|workload| workload.wait_or_kill(&held.signals)).transpose()?;

    let (sums, mut summary) = (sums?, Summary::default());
    for Cell { task, comm, abi, number, errno, calls, total, shortest, longest, squares } in sums.cells {
        let (name, errno) = (Name::new(Some(abi), number), Some(errno).filter(|&errno| errno != 0));
        if wanted.admits(name) && (errno.is_some() || !options.failures_only) && !options.omits(task) {
            summary.add(task, &comm, name, Band { calls, total, shortest, longest, squares }, errno);
        }
    }
    write(out, &summary::text(&summary, &options.summary))?;
    let warning =
        format!("{} calls found no room in the summary: trace fewer threads, or for less time", sums.lost);
    warn((sums.lost > 0).then_some(warning));
    Ok(exit.filter(|_| !is_target_gone).map_or(ExitCode::SUCCESS, |exit| end_like(exit.status)))
}

/// Returns whether it was the exit of running processes or threads that ended the wait.
fn wait(Held { signals, workload, target }: &Held) -> Result<bool> {
    while !workload.as_ref().is_some_and(Workload::has_ended) {
        if target.is_gone() {
            return Ok(true);
        }
        wait_for_input(&[signals.as_fd()], LOOK)?;
        if signals.take()?.is_some_and(|signal| signal != Signal::CHILD) {
            break;
        }
    }
    Ok(false)
}
