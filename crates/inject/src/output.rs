//! Writing, on a thread of its own.

use std::io;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use dwell_format::{Feature, Header, Kind, Record, Writer};

/// How many buffers may wait to be written.
const BEHIND: usize = 4;

/// A writer, and the build ids that it has kept back for a file's header.
type Written = (Writer, Vec<u8>);

/// Records, and whether any may be a build id.
type Batch = (Vec<u8>, bool);

pub(crate) struct Output {
    full: SyncSender<Batch>,
    empty: Receiver<Vec<u8>>,
    thread: JoinHandle<io::Result<Written>>,
}

impl Output {
    pub fn spawn(writer: Writer) -> io::Result<Self> {
        let ((full, to_write), (written, empty)) = (sync_channel(BEHIND), channel());
        let thread =
            thread::Builder::new().name("write".into()).spawn(move || write(writer, &to_write, &written))?;
        Ok(Self { full, empty, thread })
    }

    /// Takes whole records out of `records`.
    pub fn write(self, has_build_ids: bool, records: &mut Vec<u8>) -> io::Result<Self> {
        let records = std::mem::replace(records, self.empty.try_recv().unwrap_or_default());
        match self.full.send((records, has_build_ids)) {
            Ok(()) => Ok(self),
            Err(_) => Err(self.join().err().unwrap_or_else(|| io::ErrorKind::WriteZero.into())),
        }
    }

    pub fn finish(self, mut header: Header) -> io::Result<()> {
        let (writer, build_ids) = self.join()?;
        if !build_ids.is_empty() {
            header.features.append(Feature::BUILD_ID, &build_ids);
        }
        writer.finish(&header).map(drop)
    }

    fn join(self) -> io::Result<Written> {
        drop(self.full);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn write(mut writer: Writer, full: &Receiver<Batch>, empty: &Sender<Vec<u8>>) -> io::Result<Written> {
    let mut build_ids = Vec::new();
    let is_build_id = |record: &Record| record.kind() == Kind::BUILD_ID;
    for (mut records, has_build_ids) in full {
        if has_build_ids && !writer.is_pipe() && Record::each(&records).any(|record| is_build_id(&record)) {
            let (ids, rest): (Vec<_>, Vec<_>) = Record::each(&records).partition(is_build_id);
            build_ids.extend(ids.iter().flat_map(|record| record.bytes()));
            rest.iter().try_for_each(|record| writer.write(record.bytes()))?;
        } else {
            writer.write(&records)?;
        }
        writer.flush()?;
        records.clear();
        // Nobody wants it back once the last has been sent.
        let _ = empty.send(records);
    }
    Ok((writer, build_ids))
}
