//! Consumers of a recording's records.

use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use dwell_format::Header;

use crate::{Checkpoint, Summary};

/// Takes a recording as it is made.
pub trait Sink {
    /// Takes whole records.
    fn write(&mut self, batch: &[u8]) -> io::Result<()>;

    /// Whether it wants no more, which ends the recording.
    fn has_enough(&self) -> bool {
        false
    }

    /// Takes the summed samples, which come last in a file.
    fn write_sums(&mut self, sums: &[u8]) -> io::Result<()> {
        if sums.is_empty() { Ok(()) } else { self.write(sums) }
    }

    /// Whether it is to get checkpoints. It must then put their settled sums before the last ones.
    fn takes_checkpoints(&self) -> bool {
        false
    }

    /// Keeps what would be lost if the recorder were killed now.
    fn checkpoint(&mut self, _: Checkpoint) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Whether it wants to [switch](Self::switch).
    fn is_full(&self) -> bool {
        false
    }

    /// Ends its file, and begins the next. That needs [`crate::Settings::is_split`].
    fn switch(&mut self, _: Summary) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Hears of something that the user may want to know.
    fn notice(&mut self, _: Notice) {}
}

/// What a timetable or a controller has had done.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Notice<'a> {
    /// One event or all were turned on or off.
    Enabled { event: Option<&'a str>, on: bool },
    /// The events are to be listed, as `evlist` does with this flag.
    Events { header: &'a Header, flag: Option<&'a str> },
    /// A command that means nothing here.
    Refused(&'a str),
}

impl Sink for Vec<u8> {
    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        self.extend_from_slice(batch);
        Ok(())
    }
}

impl Sink for dwell_format::Writer {
    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        Self::write(self, batch)?;
        self.flush()
    }
}

/// Runs a sink on its own thread, so that a slow disk or compressor does not hold up the rings.
#[derive(Debug)]
pub struct Background<S> {
    queue: SyncSender<Vec<u8>>,
    /// Buffers that the thread is done with.
    spare: Receiver<Vec<u8>>,
    /// Gone once it has been joined for its error.
    thread: Option<JoinHandle<io::Result<S>>>,
}

impl<S: Sink + Send + 'static> Background<S> {
    /// Starts the thread. Writing waits while `depth` batches are queued, and a batch is no larger
    /// than the buffers it was drained from.
    pub fn start(mut sink: S, depth: usize) -> io::Result<Self> {
        let (queue, batches) = mpsc::sync_channel::<Vec<u8>>(depth);
        let (done, spare) = mpsc::channel();
        let thread = thread::Builder::new().name("dwell-writer".into()).spawn(move || {
            for batch in batches {
                sink.write(&batch)?;
                let _ = done.send(batch);
            }
            Ok(sink)
        })?;
        Ok(Self { queue, spare, thread: Some(thread) })
    }

    /// Waits until everything queued is written, and returns the sink.
    pub fn finish(self) -> io::Result<S> {
        drop(self.queue);
        join(self.thread)
    }
}

impl<S> Sink for Background<S> {
    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        let mut buffer = self.spare.try_recv().unwrap_or_default();
        buffer.clear();
        buffer.extend_from_slice(batch);
        // The thread lets go of the queue only by failing.
        self.queue.send(buffer).or_else(|_| join(self.thread.take()).map(drop))
    }
}

fn join<S>(thread: Option<JoinHandle<io::Result<S>>>) -> io::Result<S> {
    let thread = thread.ok_or_else(|| io::Error::other("an earlier write failed"))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes a batch only when told to, and fails once nobody can tell it.
    struct Gated(Receiver<()>, Vec<u8>);

    impl Sink for Gated {
        fn write(&mut self, batch: &[u8]) -> io::Result<()> {
            self.0.recv().map_err(|_| io::ErrorKind::StorageFull)?;
            self.1.write(batch)
        }
    }

    #[test]
    fn writes_return_before_the_sink_has_taken_them() {
        let (allow, gate) = mpsc::channel();
        let mut sink = Background::start(Gated(gate, Vec::new()), 3).unwrap();
        [b"a", b"b", b"c"].iter().for_each(|batch| sink.write(*batch).unwrap());
        (0..3).for_each(|_| allow.send(()).unwrap());
        assert_eq!(sink.finish().unwrap().1, b"abc");
    }

    #[test]
    fn the_sinks_error_reaches_the_caller() {
        let mut sink = Background::start(Gated(mpsc::channel().1, Vec::new()), 1).unwrap();
        let error = (0..3).find_map(|_| sink.write(b"a").err()).unwrap();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }
}
