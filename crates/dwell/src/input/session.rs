//! A replay from opening to the closing warnings.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dwell_format::checkpoint::path_beside;
use dwell_format::{Form, Nanos, Reader, SampleType};
use dwell_replay::{Batch, Filter, Hit, Replay, Tables, is_off_cpu};
use indicatif::{ProgressBar, ProgressStyle};

use super::{Input, warnings};

/// Work that takes less shows no progress bar.
const QUIET_TIME: Duration = Duration::from_millis(500);

/// How many batches are read ahead. Each keeps up to 8 MB of the file in memory.
const MOST_AHEAD: usize = 12;

/// A command's replay.
///
/// A fault in the recording ends the batches, so that the command shows what came before it.
/// [`Self::finish`] then reports it.
pub struct Session {
    pub replay: Replay,
    pub filter: Filter,
    name: String,
    ahead: Vec<Batch>,
    fault: Option<dwell_replay::Error>,
    /// Whether `--time` has left out summed waits.
    lacks_sums: bool,
    /// The size to show progress against, if any is to be shown.
    size: Option<u64>,
    began: Instant,
    bar: Option<ProgressBar>,
}

impl Session {
    /// Replays a recording that is already open.
    pub fn new(input: &Input, reader: Reader) -> Result<Self> {
        let (name, size) = (input.source.name(), reader.size().filter(|_| io::stderr().is_terminal()));
        let mut options = input.replay.clone();
        options.search.trusts_others = input.source.is_forced();
        let replay = Replay::new(reader, options).with_context(|| format!("can't read {name}"))?;
        let (header, mut filter) = (replay.header(), input.filter.clone());
        if let Some(times) = &input.times {
            filter.windows = times.within(header.features.get()?).context("--time")?;
        }
        let has_cpus = header.events.sample_fields().contains(SampleType::CPU);
        ensure!(
            filter.cpus.is_empty() || has_cpus,
            "-C needs the CPU of each sample: record with --sample-cpu or -a"
        );
        Ok(Self {
            replay,
            filter,
            name,
            ahead: Vec::new(),
            fault: None,
            lacks_sums: false,
            size,
            began: Instant::now(),
            bar: None,
        })
    }

    /// For a command that prints as it reads: keeps the progress bar out of its output.
    pub fn streaming(self) -> Self {
        Self { size: self.size.filter(|_| !io::stdout().is_terminal()), ..self }
    }

    /// For a command that prints to standard error as it reads.
    pub fn without_progress(self) -> Self {
        Self { size: None, ..self }
    }

    /// The next items.
    pub fn next_batch(&mut self) -> Option<Batch> {
        let next = if self.fault.is_some() { Ok(None) } else { self.replay.next_batch() };
        self.note(next)
    }

    /// Replays the start of a file for [`Self::each_batch`], while symbols load.
    pub fn read_ahead(&mut self, mut look: impl FnMut(&Tables)) {
        while self.ahead.len() < MOST_AHEAD
            && *self.replay.form() != Form::Pipe
            && let Some(batch) = self.next_batch()
        {
            self.ahead.push(batch);
            look(self.replay.tables());
        }
    }

    /// Gives `take` each batch, while the stacks of the next are walked.
    pub fn each_batch(&mut self, mut take: impl FnMut(&Batch, &Replay) -> Result<()>) -> Result<()> {
        self.ahead.drain(..).try_for_each(|batch| take(&batch, &self.replay))?;
        let mut next = self.next_batch();
        while let Some(batch) = next {
            let (later, taken) = self.replay.next_batch_beside(|replay| take(&batch, replay));
            taken?;
            next = self.note(later);
        }
        Ok(())
    }

    fn note(&mut self, next: Result<Option<Batch>, dwell_replay::Error>) -> Option<Batch> {
        let batch = next.map_err(|fault| self.fault = Some(fault)).ok().flatten();
        if let Some(batch) = batch.as_ref().filter(|_| !self.filter.windows.0.is_empty()) {
            let is_left_out = |hit: &Hit| hit.time >= Nanos::SUMMED && !self.filter.windows.contain(hit.time);
            self.lacks_sums |= batch.hits().any(is_left_out);
        }
        if batch.is_none() {
            self.bar.take().inspect(|bar| bar.finish_and_clear());
        } else if let Some(size) = self.size.filter(|_| self.began.elapsed() > QUIET_TIME) {
            self.bar.get_or_insert_with(|| progress_bar(size)).set_position(self.replay.position());
        }
        batch
    }

    /// The first batch that has samples. By then a pipe has described its events and its machine.
    pub fn first_samples(&mut self) -> Option<Batch> {
        std::iter::from_fn(|| self.next_batch()).find(|batch| batch.hits().next().is_some())
    }

    /// What [`Self::finish`] would say.
    pub fn warnings(&self) -> Vec<String> {
        let fault =
            self.fault.iter().map(|fault| format!("only a part of the recording could be read: {fault}"));
        self.doubts().chain(fault).collect()
    }

    fn doubts(&self) -> impl Iterator<Item = String> {
        let sums =
            "--time leaves out the summed waits, which have no times: record with a lower --off-cpu-thresh";
        warnings::about(&self.replay).into_iter().chain(self.lacks_sums.then(|| sums.into()))
    }

    /// Says what makes the output untrustworthy, and fails if the recording was not whole.
    pub fn finish(self) -> Result<()> {
        for warning in self.doubts() {
            let _ = writeln!(io::stderr(), "Warning: {warning}");
        }
        self.finish_quietly()
    }

    /// For output that is no profile: only fails if the recording was not whole.
    pub fn finish_quietly(self) -> Result<()> {
        let (samples, name) = (self.replay.quality().samples, &self.name);
        let has_sums =
            self.replay.header().events.iter().any(is_off_cpu) && *self.replay.form() != Form::Pipe;
        let sums = path_beside(Path::new(name));
        let lack = (has_sums && !sums.exists())
            .then(|| format!(", and its summed waits may be lacking without {}", sums.display()));
        // The program is about to end, and freeing each stack and unit of debug information would put that off.
        std::mem::forget(self.replay.into_tables());
        self.fault.map_or(Ok(()), Err).with_context(|| {
            format!("only {samples} samples of {name} could be read{}", lack.unwrap_or_default())
        })
    }
}

fn progress_bar(size: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    ProgressBar::new(size).with_style(style.expect("the template is valid"))
}
