//! The files or the stream that `record` writes.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use dwell_capture::{Checkpoint, Destination, Notice, Sink, Summary};
use dwell_format::Header;
use dwell_views::event_list::{self, Details};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::part::{Finished, Part, cache};
use super::timing::Switch;
use super::{Options, tell, warn};

const STDOUT: &str = "-";

/// Where the recording goes.
pub struct Output<'a> {
    options: &'a Options,
    path: PathBuf,
    /// Gone between two files.
    destination: Option<Destination>,
    /// Present from [`Self::begin`] until its file is finished.
    part: Option<Part>,
    /// The files that have been switched from, oldest first.
    earlier: VecDeque<PathBuf>,
    earlier_bytes: u64,
}

impl<'a> Output<'a> {
    /// As in perf, the default is standard output if that is a pipe.
    pub fn prepare(options: &'a Options) -> Result<Self> {
        let is_piped = Destination::stdout_is_pipe() && !options.timing.stamps_names();
        let path =
            options.output.clone().unwrap_or_else(|| if is_piped { STDOUT } else { "perf.data" }.into());
        let destination =
            if path == Path::new(STDOUT) { Destination::stdout() } else { Destination::path(&path) };
        let destination = destination.with_context(|| failure(&path))?;
        let is_file = !destination.is_stream() && destination.file().metadata()?.is_file();
        ensure!(
            !(options.all_build_ids && destination.is_stream()),
            "--buildid-all needs a file, not a pipe"
        );
        ensure!(
            is_file || !options.timing.stamps_names(),
            "--switch-output and --timestamp-filename need a file"
        );
        ensure!(!destination.file().is_terminal(), "a recording is not text: send it to a file or a pipe");
        Ok(Self {
            options,
            path,
            destination: Some(destination),
            part: None,
            earlier: VecDeque::new(),
            earlier_bytes: 0,
        })
    }

    pub fn is_stdout(&self) -> bool {
        self.path == Path::new(STDOUT) || self.destination.as_ref().is_some_and(Destination::is_stdout)
    }

    /// Writes the header.
    pub fn begin(&mut self, header: &Header) -> Result<()> {
        let destination = self.destination.take().map_or_else(|| Destination::path(&self.path), Ok);
        let destination = self.destination.insert(destination.with_context(|| failure(&self.path))?);
        self.part =
            Some(Part::begin(destination, header, self.options).with_context(|| failure(&self.path))?);
        Ok(())
    }

    /// Displaces an earlier file.
    pub fn commit(&mut self, header: &Header) -> Result<()> {
        let Some((destination, part)) = self.destination.as_mut().zip(self.part.as_mut()) else {
            return Ok(());
        };
        destination.commit().with_context(|| failure(&self.path))?;
        if self.options.off_cpu {
            part.keep_sums_beside(destination.taken_path().unwrap_or(&self.path), header);
        }
        Ok(())
    }

    /// Puts back an earlier file, and adds to `error` what became of the new one.
    pub fn withdraw(self, error: Error) -> Error {
        match self.destination.and_then(Destination::withdraw) {
            Some(path) => anyhow!("{error:#}; what was recorded until then is in '{}'", path.display()),
            None => error,
        }
    }

    /// Completes the file, and prints the lines that scripts know from perf.
    pub fn finish(&mut self, summary: Summary) -> Result<()> {
        let (options, samples, is_stream) = (self.options, summary.tally.samples, self.is_stream());
        if let Some(limit) = options.timing.most_bytes.filter(|_| self.has_enough()) {
            tell(
                options,
                format_args!(
                    "[ perf record: perf size limit reached ({} KB), stopping session ]",
                    limit >> 10
                ),
            );
        }
        tell(options, format_args!("[ perf record: Woken up {} times to write data ]", summary.tally.rounds));
        let (Finished { written, .. }, path) = self.complete(summary)?;
        let megabytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        let mut line = format!("{:.3} MB {}", megabytes(written.data), path.display());
        if samples > 0 && !is_stream {
            line += &format!(" ({samples} samples)");
        }
        if written.after_compression > 0 {
            let ratio = written.before_compression as f64 / written.after_compression as f64;
            let original = megabytes(written.before_compression);
            line += &format!(", compressed (original {original:.3} MB, ratio is {ratio:.3})");
        }
        tell(options, format_args!("[ perf record: Captured and wrote {line} ]"));
        Ok(())
    }

    /// Finishes the present file, and returns the name that it ends up with.
    fn complete(&mut self, summary: Summary) -> Result<(Finished, PathBuf)> {
        let part = self.part.take().context("the recording has no file")?;
        let finished = part.finish(summary, self.options).with_context(|| failure(&self.path))?;
        warn(self.options, finished.warnings.clone());
        let path = self
            .destination
            .take()
            .as_ref()
            .and_then(Destination::taken_path)
            .unwrap_or(&self.path)
            .to_owned();
        if !self.options.timing.stamps_names() {
            return Ok((finished, self.path.clone()));
        }
        let stamped = stamped(&self.path);
        fs::rename(path, &stamped).with_context(|| failure(&stamped))?;
        tell(self.options, format_args!("[ perf record: Dump {} ]", stamped.display()));
        self.earlier.push_back(stamped.clone());
        self.earlier_bytes += finished.written.data;
        let excess = self.earlier.len().saturating_sub(self.options.timing.most_files.unwrap_or(usize::MAX));
        // Whoever collects the files may have taken it.
        self.earlier.drain(..excess).for_each(|old| _ = fs::remove_file(old));
        Ok((finished, stamped))
    }

    fn is_stream(&self) -> bool {
        self.destination.as_ref().is_some_and(Destination::is_stream)
    }

    fn size(&self) -> u64 {
        self.part.as_ref().map_or(0, Part::size)
    }

    fn part(&mut self) -> io::Result<&mut Part> {
        self.part.as_mut().ok_or(io::ErrorKind::NotConnected.into())
    }
}

impl Sink for Output<'_> {
    fn write(&mut self, batch: &[u8]) -> io::Result<()> {
        self.part()?.write(batch)
    }

    fn has_enough(&self) -> bool {
        self.options.timing.most_bytes.is_some_and(|limit| self.earlier_bytes + self.size() >= limit)
    }

    fn write_sums(&mut self, sums: &[u8]) -> io::Result<()> {
        self.part()?.write_sums(sums)
    }

    fn takes_checkpoints(&self) -> bool {
        !self.options.off_cpu || self.part.as_ref().is_some_and(Part::keeps_sums)
    }

    /// A binary that can't be cached now is tried again at the end, and told of then.
    fn checkpoint(&mut self, Checkpoint { settled, snapshot, strays, held }: Checkpoint) -> io::Result<()> {
        if !self.options.no_cache && !self.options.no_build_ids {
            cache(&strays, &held);
        }
        self.part()?.checkpoint(&settled, &snapshot)
    }

    fn is_full(&self) -> bool {
        matches!(self.options.timing.switch, Some(Switch::Size(limit)) if self.part.as_ref().is_some_and(|it| it.growth() >= limit))
    }

    fn switch(&mut self, summary: Summary) -> io::Result<()> {
        let mut header = summary.header.clone();
        header.features.remove(dwell_format::Feature::SAMPLE_TIME);
        tell(
            self.options,
            format_args!("[ perf record: dump data: Woken up {} times ]", summary.tally.rounds),
        );
        let next =
            self.complete(summary).and_then(|_| self.begin(&header)).and_then(|()| self.commit(&header));
        next.map_err(|error| io::Error::other(format!("{error:#}")))
    }

    fn notice(&mut self, notice: Notice) {
        let state = |on| if on { "enabled" } else { "disabled" };
        let line = match notice {
            Notice::Enabled { event: None, on } => format!("Events {}", state(on)),
            Notice::Enabled { event: Some(event), on } => format!("Event {event} {}", state(on)),
            Notice::Events { header, flag: flag @ (None | Some("-v" | "-g" | "-F")) } => {
                let is = |wanted| flag == Some(wanted);
                let (details, mut text) = (
                    Details { attrs: is("-v"), groups: is("-g"), rate: is("-F"), trace_fields: false },
                    Vec::new(),
                );
                let _ = event_list::write(&mut text, header, details);
                String::from_utf8_lossy(text.trim_ascii_end()).into_owned()
            }
            Notice::Events { .. } => "Warning: evlist takes only -v, -g or -F".into(),
            Notice::Refused(command) => {
                format!("Warning: there is no such command or event: '{}'", command.escape_debug())
            }
        };
        tell(self.options, format_args!("{line}"));
    }
}

/// The name with the local time to a hundredth of a second, or as much later as makes it new.
fn stamped(path: &Path) -> PathBuf {
    let times = std::iter::successors(Some(Timestamp::now()), |time| {
        time.checked_add(Duration::from_millis(10)).ok()
    });
    let name = |time| {
        let local = TimeZone::system().to_datetime(time);
        path.with_added_extension(format!(
            "{}{:02}",
            local.strftime("%Y%m%d%H%M%S"),
            local.subsec_nanosecond() / 10_000_000
        ))
    };
    times.map(name).find(|name| name.symlink_metadata().is_err()).unwrap_or_else(|| path.to_owned())
}

fn failure(path: &Path) -> String {
    format!("cannot write '{}'", path.display())
}
