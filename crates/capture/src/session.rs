//! A recorder run to its end, with its workload, its timetable and whoever controls it.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use dwell_sys::{Signal, Signals, Workload};

use crate::{Control, Notice, RecordError, Recorder, Sink, Summary};

/// The longest that a record waits in a ring.
const ROUND: Duration = Duration::from_millis(100);
/// When the first checkpoint comes, and the time between the others.
const FIRST_CHECKPOINT: Duration = Duration::from_millis(500);
const CHECKPOINTS: Duration = Duration::from_secs(3);
/// A flood of commands must leave time for records and signals.
const COMMANDS_AT_ONCE: usize = 256;

/// Why a recording ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// The workload exited.
    Workload,
    /// Every watched thread exited.
    TargetGone,
    /// The sink has enough, the time is up, or the controller said so.
    Enough,
    /// We were asked to stop.
    Signal(Signal),
}

/// What is to happen when. Times count from the start.
#[derive(Debug, Default)]
pub struct Rules {
    /// When the events are to be on, from and until. The recording ends with the last span. Unless the first
    /// begins at zero, the recorder must have been opened with [`crate::Settings::start_disabled`].
    pub spans: Vec<(Duration, Option<Duration>)>,
    /// When the recording ends, if nothing has ended it by then.
    pub duration: Option<Duration>,
    /// Where commands come from.
    pub control: Option<Control>,
    /// How often the sink is to [switch](Sink::switch). `SIGUSR2` also has it switch, if that is caught.
    pub switch_every: Option<Duration>,
}

impl Rules {
    /// Nothing but a wait before the events are enabled.
    pub fn delayed(delay: Option<Duration>) -> Self {
        Self { spans: Vec::from_iter(delay.map(|delay| (delay, None))), ..Self::default() }
    }
}

/// A recording under way.
pub struct Session<'a> {
    recorder: Recorder,
    workload: Option<&'a mut Workload>,
    signals: &'a Signals,
    control: Option<Control>,
    began: Instant,
    /// When the events are yet to be turned on or off, earliest first.
    turns: VecDeque<(Duration, bool)>,
    end_at: Option<Duration>,
    switch_every: Option<Duration>,
    switch_at: Option<Duration>,
    checkpoint_at: Duration,
    batch: Vec<u8>,
}

impl<'a> Session<'a> {
    /// Starts the recorder and releases the workload. Nothing has been written yet.
    pub fn start(
        mut recorder: Recorder,
        mut workload: Option<&'a mut Workload>,
        signals: &'a Signals,
        Rules { spans, duration, control, switch_every }: Rules,
    ) -> Result<Self, RecordError> {
        let mut batch = Vec::new();
        recorder.start(&mut batch)?;
        if let Some(workload) = &mut workload {
            recorder.await_exec_of(workload.pid());
            workload.release()?;
        }
        let end_at = duration.into_iter().chain(spans.last().and_then(|span| span.1)).min();
        let turns =
            spans.into_iter().flat_map(|(from, until)| [Some((from, true)), until.map(|it| (it, false))]);
        Ok(Self {
            recorder,
            workload,
            signals,
            control,
            began: Instant::now(),
            turns: turns.flatten().filter(|(at, _)| !at.is_zero()).collect(),
            end_at,
            switch_every,
            switch_at: switch_every,
            checkpoint_at: FIRST_CHECKPOINT,
            batch,
        })
    }

    /// Feeds `sink` until the recording ends. The workload may still be running then.
    pub fn run(mut self, sink: &mut dyn Sink) -> Result<(Ending, Summary), RecordError> {
        let ending = self.feed(sink).inspect_err(|_| {
            // What was written still needs the binaries that only we hold.
            let _ = sink.takes_checkpoints().then(|| sink.checkpoint(self.recorder.checkpoint()));
        })?;
        let summary = self.recorder.finish(&mut self.batch)?;
        sink.write(&self.batch).and_then(|()| sink.write_sums(&summary.sums)).map_err(RecordError::Sink)?;
        Ok((ending, summary))
    }

    fn feed(&mut self, sink: &mut dyn Sink) -> Result<Ending, RecordError> {
        loop {
            self.write(sink)?;
            self.wait()?;
            if let Some(ending) = self.ending(sink)? {
                return Ok(ending);
            }
            let now = self.began.elapsed();
            while let Some((_, on)) = self.turns.pop_front_if(|(at, _)| *at <= now) {
                self.recorder.set_enabled(None, on)?;
                sink.notice(Notice::Enabled { event: None, on });
            }
            self.recorder.drain(&mut self.batch)?;
            self.write(sink)?;
            if self.switch_at.is_some_and(|at| at <= now) || sink.is_full() {
                self.switch(sink)?;
            } else if self.checkpoint_at <= now && sink.takes_checkpoints() {
                sink.checkpoint(self.recorder.checkpoint()).map_err(RecordError::Sink)?;
                self.checkpoint_at = now + CHECKPOINTS;
            }
        }
    }

    fn write(&mut self, sink: &mut dyn Sink) -> Result<(), RecordError> {
        if !self.batch.is_empty() {
            sink.write(&self.batch).map_err(RecordError::Sink)?;
            self.batch.clear();
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<(), RecordError> {
        let moments =
            self.turns.front().map(|turn| turn.0).into_iter().chain(self.end_at).chain(self.switch_at);
        let pause = moments.map(|at| at.saturating_sub(self.began.elapsed())).fold(ROUND, Duration::min);
        let others =
            self.control.as_ref().and_then(Control::wakeup).into_iter().chain([self.signals.as_fd()]);
        self.recorder.wait(others, pause)
    }

    fn switch(&mut self, sink: &mut dyn Sink) -> Result<(), RecordError> {
        let summary = self.recorder.cut(&mut self.batch)?;
        self.write(sink)?;
        sink.write_sums(&summary.sums).and_then(|()| sink.switch(summary)).map_err(RecordError::Sink)?;
        self.recorder.restate(&mut self.batch);
        self.switch_at = self.switch_every.and_then(|every| self.began.elapsed().checked_add(every));
        Ok(())
    }

    fn ending(&mut self, sink: &mut dyn Sink) -> Result<Option<Ending>, RecordError> {
        while let Some(signal) = self.signals.take().map_err(RecordError::system("read signals"))? {
            match signal {
                Signal::CHILD => {}
                Signal::USR2 => self.switch_at = Some(Duration::ZERO),
                _ => return Ok(Some(Ending::Signal(signal))),
            }
        }
        if let Some(workload) = &mut self.workload
            && workload.try_wait().map_err(RecordError::system("wait for the command"))?.is_some()
        {
            return Ok(Some(Ending::Workload));
        }
        let is_over =
            self.obey(sink)? || sink.has_enough() || self.end_at.is_some_and(|at| at <= self.began.elapsed());
        Ok(self.recorder.target_is_gone().then_some(Ending::TargetGone).or(is_over.then_some(Ending::Enough)))
    }

    /// Carries out the commands that have come, and returns whether one was to stop.
    fn obey(&mut self, sink: &mut dyn Sink) -> Result<bool, RecordError> {
        let Some(control) = &mut self.control else { return Ok(false) };
        for _ in 0..COMMANDS_AT_ONCE {
            let Some(line) = control.next().map_err(RecordError::system("read a control command"))? else {
                break;
            };
            let (verb, operand) =
                line.split_once(' ').map_or((&line[..], None), |(verb, rest)| (verb, Some(rest.trim())));
            match (verb, operand) {
                ("enable" | "disable", event) => {
                    let on = verb == "enable";
                    let is_known = self.recorder.set_enabled(event, on)?;
                    sink.notice(if is_known {
                        Notice::Enabled { event, on }
                    } else {
                        Notice::Refused(&line)
                    });
                }
                ("evlist", flag) => sink.notice(Notice::Events { header: self.recorder.header(), flag }),
                ("ping" | "stop", None) => {}
                _ => sink.notice(Notice::Refused(&line)),
            }
            control.acknowledge();
            if line == "stop" {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
