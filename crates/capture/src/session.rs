//! A recorder run to its end, with its workload and the signals that stop it.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use dwell_sys::{Signal, Signals, Workload};

use crate::{RecordError, Recorder, Sink, Summary};

/// The longest that a record waits in a ring.
const ROUND: Duration = Duration::from_millis(100);

/// Why a recording ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// The workload exited.
    Workload,
    /// Every watched thread exited.
    TargetGone,
    /// The sink has enough, or the time is up.
    Enough,
    /// We were asked to stop.
    Signal(Signal),
}

/// A recording under way.
pub struct Session<'a> {
    recorder: Recorder,
    workload: Option<&'a mut Workload>,
    signals: &'a Signals,
    /// When to enable events that started disabled.
    enable_at: Option<Instant>,
    end_at: Option<Instant>,
    batch: Vec<u8>,
}

impl<'a> Session<'a> {
    /// Starts the recorder and releases the workload. Nothing has been written yet.
    ///
    /// With a `delay`, the recorder must have been opened with [`crate::Settings::start_disabled`].
    pub fn start(
        mut recorder: Recorder,
        mut workload: Option<&'a mut Workload>,
        signals: &'a Signals,
        delay: Option<Duration>,
    ) -> Result<Self, RecordError> {
        let mut batch = Vec::new();
        recorder.start(&mut batch)?;
        if let Some(workload) = &mut workload {
            recorder.await_exec_of(workload.pid());
            workload.release()?;
        }
        let enable_at = delay.and_then(|delay| Instant::now().checked_add(delay));
        Ok(Self { recorder, workload, signals, enable_at, end_at: None, batch })
    }

    /// Ends the recording after this long from now, if nothing has by then.
    pub fn limited_to(self, duration: Option<Duration>) -> Self {
        Self { end_at: duration.and_then(|duration| Instant::now().checked_add(duration)), ..self }
    }

    /// Feeds `sink` until the recording ends. The workload may still be running then.
    pub fn run(mut self, sink: &mut dyn Sink) -> Result<(Ending, Summary), RecordError> {
        let ending = loop {
            if !self.batch.is_empty() {
                sink.write(&self.batch).map_err(RecordError::Sink)?;
                self.batch.clear();
            }
            let moments = self.enable_at.into_iter().chain(self.end_at);
            let pause =
                moments.map(|at| at.saturating_duration_since(Instant::now())).fold(ROUND, Duration::min);
            self.recorder.wait(self.signals.as_fd(), pause)?;
            let has_enough = sink.has_enough() || self.end_at.is_some_and(|at| at <= Instant::now());
            if let Some(ending) = self.ending()?.or(has_enough.then_some(Ending::Enough)) {
                break ending;
            }
            if self.enable_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.recorder.enable()?;
            }
            self.recorder.drain(&mut self.batch)?;
        };
        let summary = self.recorder.finish(&mut self.batch)?;
        sink.write(&self.batch).map_err(RecordError::Sink)?;
        Ok((ending, summary))
    }

    fn ending(&mut self) -> Result<Option<Ending>, RecordError> {
        while let Some(signal) = self.signals.take().map_err(RecordError::system("read signals"))? {
            if signal != Signal::CHILD {
                return Ok(Some(Ending::Signal(signal)));
            }
        }
        if let Some(workload) = &mut self.workload
            && workload.try_wait().map_err(RecordError::system("wait for the command"))?.is_some()
        {
            return Ok(Some(Ending::Workload));
        }
        Ok(self.recorder.target_is_gone().then_some(Ending::TargetGone))
    }
}
