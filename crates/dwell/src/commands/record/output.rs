//! The file or stream that `record` writes.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use dwell_capture::{Background, Destination, Listed, Sink, Summary};
use dwell_format::features::{BuildId, BuildIds};
use dwell_format::{Header, WriteOptions, Writer};
use dwell_symbols::{Cache, Search};

use super::{Options, tell, warn};

const STDOUT: &str = "-";

/// Where the recording goes.
pub struct Output {
    path: PathBuf,
    destination: Destination,
}

/// An output that is being written.
pub struct Recording {
    path: PathBuf,
    is_stream: bool,
    writing: Writing,
    /// The file again, if it is one that can be read back.
    readable: Option<File>,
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
        let destination = destination.with_context(|| failure(&path))?;
        ensure!(
            !(options.all_build_ids && destination.is_stream()),
            "--buildid-all needs a file, not a pipe"
        );
        ensure!(!destination.file().is_terminal(), "a recording is not text: send it to a file or a pipe");
        Ok(Self { destination, path })
    }

    pub fn is_stdout(&self) -> bool {
        self.path == Path::new(STDOUT) || self.destination.is_stdout()
    }

    /// Displaces an earlier file.
    pub fn commit(&mut self) -> Result<()> {
        self.destination.commit().with_context(|| failure(&self.path))
    }

    /// Puts back an earlier file, and adds to `error` what became of the new one.
    pub fn withdraw(self, error: Error) -> Error {
        match self.destination.withdraw() {
            Some(path) => anyhow!("{error:#}; what was recorded until then is in '{}'", path.display()),
            None => error,
        }
    }

    /// Writes the header.
    pub fn begin(&self, header: &Header, options: &Options) -> Result<Recording> {
        let (path, is_stream) = (self.path.clone(), self.destination.is_stream());
        let how = WriteOptions { compression: options.compression, ..WriteOptions::default() };
        let file = self.destination.file().try_clone().with_context(|| failure(&path))?;
        let readable = (!is_stream && file.metadata()?.is_file()).then(|| file.try_clone()).transpose()?;
        let begin = || {
            let writer =
                if is_stream { Writer::pipe(file, header, how) } else { Writer::file(file, header, how) }?;
            match options.queue_depth {
                Some(depth) => Background::start(writer, depth).map(Writing::Queued),
                None => Ok(Writing::Direct(Box::new(writer))),
            }
        };
        Ok(Recording { writing: begin().with_context(|| failure(&path))?, path, is_stream, readable })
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
        let Summary { mut header, tally, mut warnings } = summary;
        tell(options, format_args!("[ perf record: Woken up {} times to write data ]", tally.rounds));
        let writer = match self.writing {
            Writing::Direct(writer) => Ok(*writer),
            Writing::Queued(queue) => queue.finish(),
        };
        let writer = writer.with_context(|| failure(&self.path))?;
        let mut binaries = Vec::new();
        if let Some(file) = self.readable.filter(|_| !options.no_build_ids) {
            let listed = if options.all_build_ids { Listed::Mapped } else { Listed::Sampled };
            match dwell_capture::build_ids(file, listed) {
                Ok(found) => binaries = found,
                Err(error) => warnings.push(format!("the header lists no build ids: {error}")),
            }
        }
        if !binaries.is_empty() {
            header.features.set(&BuildIds(binaries.clone()));
        }
        let written = writer.finish(&header).with_context(|| failure(&self.path))?;
        warnings.extend((!options.no_cache).then(|| cache(&binaries)).flatten());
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

/// Copies `binaries` into the user's cache, and returns a warning if some are left out.
fn cache(binaries: &[BuildId]) -> Option<String> {
    let errors = dwell_capture::cache_binaries(binaries, &Cache::new(Search::from_env().buildid_dir?));
    let (count, first) = (errors.len(), errors.first()?);
    Some(format!(
        "{count} of the binaries were not cached, and lose their names if replaced (-N skips this): {first}"
    ))
}

fn failure(path: &Path) -> String {
    format!("cannot write '{}'", path.display())
}
