//! A recording that is read as it is made.

use std::io;
use std::thread::{self, ScopedJoinHandle};

use anyhow::Result;
use dwell_capture::{Background, Ending, Recorder, Rules, Session, Sink, Summary};
use dwell_format::{Kind, Misc, Reader, Record, WriteOptions, Writer};
use dwell_sys::{Signals, Workload};

/// How many rounds may wait for a slow reader before the rings start to fill.
const QUEUED_ROUNDS: usize = 8;

/// Records until the target ends, a signal comes or `read` returns. That runs on a thread of its own, and its
/// result is the second.
pub fn feed(
    recorder: Recorder,
    workload: Option<&mut Workload>,
    signals: &Signals,
    rules: Rules,
    read: impl FnOnce(Reader) -> Result<()> + Send,
) -> Result<((Ending, Summary), Result<()>)> {
    let (pipe_out, pipe_in) = io::pipe()?;
    thread::scope(|scope| {
        let reading = scope.spawn(|| read(Reader::from_stream(pipe_out)?));
        let record = || -> Result<_> {
            let writer = Writer::pipe(pipe_in, recorder.header(), WriteOptions::default())?;
            let mut feed = Feed { queue: Background::start(writer, QUEUED_ROUNDS)?, reading: &reading };
            Ok(Session::start(recorder, workload, signals, rules)?.run(&mut feed)?)
        };
        let outcome = record();
        let read = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((outcome?, read))
    })
}

/// The writing end.
struct Feed<'a, 'scope> {
    queue: Background<Writer>,
    reading: &'a ScopedJoinHandle<'scope, Result<()>>,
}

impl Sink for Feed<'_, '_> {
    /// A reader holds each round back until the next has ended, which an idle target would put off for ever.
    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        let mut empty_round = Vec::new();
        Record::write(Kind::FINISHED_ROUND, Misc::NONE, &mut empty_round, |_| {});
        // The pipe fails only when its reader has gone, and that has its own result.
        let _ = self.queue.write(batch).and_then(|()| self.queue.write(&empty_round));
        Ok(())
    }

    fn has_enough(&self) -> bool {
        self.reading.is_finished()
    }

    /// The stream goes on, once the reader has been let at the sums.
    fn switch(&mut self, _: Summary) -> io::Result<()> {
        self.write(&[])
    }
}
