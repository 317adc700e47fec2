//! The file or stream that `record` writes.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use dwell_capture::{Background, Destination, Sink, Summary};
use dwell_format::{Header, WriteOptions, Writer};

use super::{Options, tell, warn};

const STDOUT: &str = "-";

/// An output that has displaced nothing yet.
pub struct Output {
    path: PathBuf,
    destination: Destination,
}

/// An output that is being written.
pub struct Recording {
    path: PathBuf,
    is_stream: bool,
    writing: Writing,
}

enum Writing {
    Direct(Box<Writer>),
    Queued(Background<Writer>),
}

impl Output {
    /// As in perf, the default is standard output if that is a pipe.
    pub fn prepare(options: &Options) -> Result<Self> {
        let default = || if Destination::stdout_is_pipe() { STDOUT } else { "perf.data" }.into();
        let path = options.output.clone().unwrap_or_else(default);
        let destination =
            if path == Path::new(STDOUT) { Destination::stdout() } else { Destination::path(&path) };
        Ok(Self { destination: destination.with_context(|| failure(&path))?, path })
    }

    pub fn is_stdout(&self) -> bool {
        self.path == Path::new(STDOUT)
    }

    pub fn begin(self, header: &Header, options: &Options) -> Result<Recording> {
        let Self { path, destination } = self;
        let is_stream = destination.is_stream();
        let how = WriteOptions { compression: options.compression, ..WriteOptions::default() };
        let begin = || {
            let file = destination.commit()?;
            let writer =
                if is_stream { Writer::pipe(file, header, how) } else { Writer::file(file, header, how) }?;
            match options.queue_depth {
                Some(depth) => Background::start(writer, depth).map(Writing::Queued),
                None => Ok(Writing::Direct(Box::new(writer))),
            }
        };
        Ok(Recording { writing: begin().with_context(|| failure(&path))?, path, is_stream })
    }
}

impl Sink for Recording {
    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        match &mut self.writing {
            Writing::Direct(writer) => Sink::write(writer.as_mut(), batch),
            Writing::Queued(queue) => queue.write(batch),
        }
    }
}

impl Recording {
    /// Completes the file, and prints the lines that scripts know from perf.
    pub fn finish(self, summary: Summary, options: &Options) -> Result<()> {
        let Summary { header, tally, warnings } = summary;
        tell(options, format_args!("[ perf record: Woken up {} times to write data ]", tally.rounds));
        let writer = match self.writing {
            Writing::Direct(writer) => Ok(*writer),
            Writing::Queued(queue) => queue.finish(),
        };
        let written =
            writer.and_then(|writer| writer.finish(&header)).with_context(|| failure(&self.path))?;
        warn(options, warnings);

        let megabytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        let mut line = format!("{:.3} MB {}", megabytes(written.data), self.path.display());
        if tally.samples > 0 && !self.is_stream {
            line += &format!(" ({} samples)", tally.samples);
        }
        if written.after_compression > 0 {
            let ratio = written.before_compression as f64 / written.after_compression as f64;
            let original = megabytes(written.before_compression);
            line += &format!(", compressed (original {original:.3} MB, ratio is {ratio:.3})");
        }
        tell(options, format_args!("[ perf record: Captured and wrote {line} ]"));
        Ok(())
    }
}

fn failure(path: &Path) -> String {
    format!("cannot write '{}'", path.display())
}
