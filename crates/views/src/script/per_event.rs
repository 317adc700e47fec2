//! A file of lines for each event.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use dwell_replay::{Batch, Item, Replay};

use super::sieve::Line;
use super::{Error, Script};
use crate::plain::Plain;

/// The files beside a recording that its events' lines go to.
pub struct EventFiles {
    recording: PathBuf,
    files: Vec<EventFile>,
    /// The index of each event's file. Events that have one name share one.
    of_event: Vec<usize>,
}

/// One of [`EventFiles`].
pub struct EventFile {
    /// The recording's path, the event's name and `dump`.
    pub path: PathBuf,
    /// How many samples it holds.
    pub samples: usize,
    /// It, for writing.
    pub file: File,
}

impl EventFiles {
    /// No files yet.
    pub fn beside(recording: &Path) -> Self {
        Self { recording: recording.to_owned(), files: Vec::new(), of_event: Vec::new() }
    }

    /// The files so far, in the order of their events.
    pub fn files(&self) -> &[EventFile] {
        &self.files
    }

    fn add(&mut self, event: &str) -> Result<(), Error> {
        let mut path = OsString::from(&self.recording);
        // A name such as `cpu/cycles/` must not lead to another directory.
        path.push(format!(".{}.dump", Plain(event)).replace('/', "_"));
        let known = self.files.iter().position(|file| file.path == path);
        self.of_event.push(known.unwrap_or(self.files.len()));
        if known.is_none() {
            let file = File::create(&path).map_err(|cause| Error::EventFile(path.clone().into(), cause))?;
            self.files.push(EventFile { path: path.into(), samples: 0, file });
        }
        Ok(())
    }
}

impl Script {
    /// As [`Self::write`], but only the lines of records go to `out`.
    pub fn write_per_event(
        &mut self,
        batch: &Batch,
        replay: &Replay,
        files: &mut EventFiles,
        out: impl Write + Send,
    ) -> Result<(), Error> {
        let lines = self.lines_of(batch, replay)?;
        self.header.events[files.of_event.len()..].iter().try_for_each(|event| files.add(&event.name))?;
        let (mut records, mut samples) = (Vec::new(), Vec::from_iter(files.files.iter().map(|_| Vec::new())));
        for line in lines {
            match line.item {
                Item::Sample(hit) => samples[files.of_event[hit.event]].push(line),
                Item::Other(_) => records.push(line),
            }
        }
        let printer = self.printer(batch, replay);
        let format = |run: &[Line], text: &mut Vec<u8>| printer.write(run, text);
        for (EventFile { path, samples, file }, lines) in files.files.iter_mut().zip(samples) {
            *samples += lines.len();
            self.buffers
                .write(&lines, format, file)
                .map_err(|cause| Error::EventFile(path.clone(), cause))?;
        }
        self.buffers.write(&records, format, out).map_err(Error::Output)
    }
}
