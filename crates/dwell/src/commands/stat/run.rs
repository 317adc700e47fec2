//! One run: from starting the counters to their last readout.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use dwell_capture::Target;
use dwell_capture::counting::{Counters, Queueing};
use dwell_format::counts::Readout;
use dwell_sys::{Exit, Signal, Signals, Workload, wait_for_input};

use super::options::Options;

/// The bounds of the time between two looks at threads that may exit.
const SOONEST_LOOK: Duration = Duration::from_millis(5);
const LATEST_LOOK: Duration = Duration::from_millis(100);

/// Why counting ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The command or the attached target exited.
    Finished,
    Timeout,
    /// The last interval that was asked for is over.
    Intervals,
    Signal(Signal),
}

/// What a run leaves.
pub struct Outcome {
    pub end: End,
    pub last: Readout,
    pub exit: Option<Exit>,
    pub queueing: Option<Queueing>,
}

/// Open counters, and a command that is still held.
pub struct Run<'a> {
    pub options: &'a Options,
    pub signals: &'a Signals,
    pub target: &'a Target,
    pub counters: Counters,
    pub workload: Option<Workload>,
    pub queueing: Option<Queueing>,
}

impl Run<'_> {
    /// Counts to the end. `on_interval` gets every readout of a run with intervals, the last too.
    pub fn count(mut self, on_interval: &mut dyn FnMut(&Readout) -> Result<()>) -> Result<Outcome> {
        let (end, last) = self.follow(on_interval)?;
        let last = match last {
            Some(readout) => readout,
            None => {
                let readout = self.last_readout(end)?;
                self.options.interval.map(|_| on_interval(&readout)).transpose()?;
                readout
            }
        };
        // As in perf, the command outlives its last interval.
        if end == End::Intervals {
            while self.workload.is_some() && self.wait(LATEST_LOOK)?.is_none() {}
        }
        Ok(Outcome { end, last, exit: self.end_command()?, queueing: self.queueing })
    }

    /// Returns the last interval's readout, if that is what ended the run.
    fn follow(
        &mut self,
        on_interval: &mut dyn FnMut(&Readout) -> Result<()>,
    ) -> Result<(End, Option<Readout>)> {
        let started = match self.start()? {
            Ok(started) => started,
            Err(end) => return Ok((end, None)),
        };
        let Options { interval, interval_count, timeout, .. } = *self.options;
        let (mut next_interval, mut intervals, mut next_look) = (interval, 0, SOONEST_LOOK);
        loop {
            let due = [next_interval, timeout].into_iter().flatten().fold(next_look, Duration::min);
            if let Some(end) = self.wait(due.saturating_sub(started.elapsed()))? {
                return Ok((end, None));
            }
            let now = started.elapsed();
            if timeout.is_some_and(|timeout| now >= timeout) {
                return Ok((End::Timeout, None));
            }
            if let Some(interval) = interval.filter(|_| next_interval <= Some(now)) {
                let readout = self.counters.read()?;
                on_interval(&readout)?;
                intervals += 1;
                if interval_count == Some(intervals) {
                    return Ok((End::Intervals, Some(readout)));
                }
                // Intervals keep their beat. One that was missed joins the next.
                let late = started.elapsed().as_nanos() % interval.as_nanos();
                next_interval = Some(started.elapsed() + interval - Duration::from_nanos(late as u64));
            }
            if now >= next_look {
                self.look();
                // What exits between looks is known to 2% of the run, and looking takes at most 5% of a CPU.
                next_look =
                    now + (now / 50).clamp(SOONEST_LOOK, LATEST_LOOK).max((started.elapsed() - now) * 20);
            }
        }
    }

    /// Starts the counters and the command. A run can end during its delay.
    fn start(&mut self) -> Result<Result<Instant, End>> {
        let Some(delay) = self.options.subject.delay else {
            let started = self.counters.start()?;
            self.workload.iter_mut().try_for_each(Workload::release)?;
            return Ok(Ok(started));
        };
        self.workload.iter_mut().try_for_each(Workload::release)?;
        let released = Instant::now();
        while let Some(left) = delay.checked_sub(released.elapsed()) {
            if let Some(end) = self.wait(left.min(LATEST_LOOK))? {
                return Ok(Err(end));
            }
        }
        Ok(Ok(self.counters.start()?))
    }

    /// Waits for at most `time`, and says whether the run is over.
    fn wait(&self, time: Duration) -> Result<Option<End>> {
        wait_for_input(&[self.signals.as_fd()], time)?;
        while let Some(signal) = self.signals.take()? {
            if signal != Signal::CHILD {
                return Ok(Some(End::Signal(signal)));
            }
        }
        let is_over = self.workload.as_ref().map_or_else(|| self.target.is_gone(), Workload::has_ended);
        Ok(is_over.then_some(End::Finished))
    }

    fn look(&mut self) {
        self.counters.watch();
        self.queueing.iter_mut().for_each(Queueing::watch);
    }

    /// A command that has ended is reaped first, so that wait4's figures count.
    fn last_readout(&mut self, end: End) -> Result<Readout> {
        self.counters.stop()?;
        self.look();
        if end == End::Finished
            && let Some(workload) = &mut self.workload
        {
            self.counters.command_ended(&workload.wait()?);
        }
        Ok(self.counters.read()?)
    }

    fn end_command(&mut self) -> Result<Option<Exit>> {
        let Some(workload) = &mut self.workload else { return Ok(None) };
        workload.ask_to_end();
        Ok(Some(workload.wait_or_kill(self.signals)?))
    }
}
