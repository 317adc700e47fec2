//! The file or stream that `stat record` writes.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use dwell_analysis::counts::Settings;
use dwell_capture::{Destination, host};
use dwell_format::counts::{Counting, Readout};
use dwell_format::features::CommandLine;
use dwell_format::stat_file::{Setup, StatEncoder};
use dwell_format::{Features, Header, WriteOptions, Writer};

use super::options::Options;

/// Where the readouts of one run go.
pub struct Recording {
    path: PathBuf,
    destination: Destination,
    writing: Option<(StatEncoder, Header, Writer)>,
}

impl Recording {
    /// As in perf, the default is standard output if that is a pipe.
    pub fn prepare(path: Option<PathBuf>) -> Result<Self> {
        let path =
            path.unwrap_or_else(|| if Destination::stdout_is_pipe() { "-" } else { "perf.data" }.into());
        let destination =
            if path.as_os_str() == "-" { Destination::stdout() } else { Destination::path(&path) };
        let destination = destination.with_context(|| failure(&path))?;
        ensure!(!destination.file().is_terminal(), "a recording is not text: send it to a file or a pipe");
        Ok(Self { path, destination, writing: None })
    }

    /// Whether what a command prints would land in the recording.
    pub fn is_stdout(&self) -> bool {
        self.destination.is_stdout()
    }

    /// Writes the header, once the counters are open.
    pub fn begin(&mut self, counting: &Counting, options: &Options) -> Result<()> {
        let Settings { aggregation, is_unscaled, .. } = options.display.settings;
        let interval_ms = options.interval.map_or(0, |interval| interval.as_millis() as u64);
        let setup = Setup { aggregation, interval_ms, is_unscaled };
        let encoder = StatEncoder::new(counting.clone(), setup);
        encoder.check()?;
        let header = encoder.header(features());
        let begin = if self.destination.is_stream() { Writer::pipe } else { Writer::file };
        let file = self.destination.file().try_clone();
        let writer = file.and_then(|file| begin(file, &header, WriteOptions::default()));
        self.writing = Some((encoder, header, writer.with_context(|| failure(&self.path))?));
        Ok(())
    }

    /// Adds a readout. The first displaces an earlier file.
    pub fn add(&mut self, readout: &Readout) -> Result<()> {
        let Some((encoder, _, writer)) = &mut self.writing else { return Ok(()) };
        let written = encoder.records(readout).and_then(|records| writer.write(&records));
        written
            .and_then(|()| writer.flush())
            .and_then(|()| self.destination.commit())
            .with_context(|| failure(&self.path))
    }

    /// Completes the file if the run went well, and otherwise puts back an earlier one.
    pub fn end<T>(mut self, outcome: Result<T>) -> Result<T> {
        let finished = outcome.and_then(|value| match self.writing.take() {
            Some((_, header, writer)) => {
                writer.finish(&header).map(|_| value).with_context(|| failure(&self.path))
            }
            None => Ok(value),
        });
        finished.map_err(|error: Error| match self.destination.withdraw() {
            Some(path) => anyhow!("{error:#}; what was counted until then is in '{}'", path.display()),
            None => error,
        })
    }
}

fn features() -> Features {
    let mut features = Features::default();
    host::describe(&mut features);
    features.set(&CommandLine(std::env::args_os().map(OsString::into_vec).collect()));
    features
}

fn failure(path: &Path) -> String {
    format!("cannot write '{}'", path.display())
}
