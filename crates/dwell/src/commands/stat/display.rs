//! The flags that say how counts are summed and shown, and where they go.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, RawFd};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use dwell_analysis::counts::{Aggregation, Merging, Settings, Sheet};
use dwell_views::stat::{Ending, Form, Printer, Style};

use crate::options::{Table, set};

#[derive(Debug, Default)]
pub struct Display {
    pub settings: Settings,
    /// All but the form and the grouping of digits.
    pub style: Style,
    separator: Option<String>,
    is_json: bool,
    omits_summary_field: bool,
    groups_digits: Option<bool>,
    pub path: Option<PathBuf>,
    appends: bool,
    descriptor: Option<RawFd>,
    pub is_quiet: bool,
}

impl Display {
    /// The flags of every command that shows counts.
    pub fn flags() -> Table<Self> {
        Table::<Self>::shared()
            .include(row_flags(), |it| &mut it.settings)
            .value(
                "-x --field-separator TEXT",
                "Write fields for a program, with TEXT between them",
                |it, value| {
                    ensure!(!value.0.is_empty(), "it is empty");
                    set(&mut it.separator, if value.0 == r"\t" { "\t" } else { value.text()? }.to_owned())
                },
            )
            .switch("-j --json-output", "Write one JSON object a line", |it, on| it.is_json = on)
            .switch("-B --big-num", "Put commas between thousands [on, but in the C locale]", |it, on| {
                it.groups_digits = Some(on)
            })
            .key("stat.big-num", |it, value| set(&mut it.groups_digits, (!value.is_true()?).then_some(false)))
    }

    /// The flags that only a live run takes.
    pub fn live_flags() -> Table<Self> {
        Table::<Self>::shared()
            .switch("--metric-only", "Show the metrics alone, on one line", |it, on| {
                it.style.metrics_only = on
            })
            .switch("--table", "List the time of each run", |it, on| it.style.lists_runs = on)
            .switch("--interval-clear", "Clear the screen for each interval", |it, on| it.style.clears = on)
            .switch("--no-csv-summary", "With -x, leave out the field that says `summary`", |it, on| {
                it.omits_summary_field = on
            })
            .key_for("stat.no-csv-summary", "no-csv-summary")
            .value("-o --output FILE", "Write the counts here", |it, value| set(&mut it.path, value.path()))
            .switch("--append", "Add to that file", |it, on| it.appends = on)
            .value("--log-fd N", "Write the counts to this open descriptor", |it, value| {
                set(&mut it.descriptor, RawFd::from(value.parse::<u16>()?))
            })
            .switch("--quiet", "Show no counts", |it, on| it.is_quiet = on)
    }

    pub fn conflict(&self) -> Option<&'static str> {
        let has_separator = self.separator.is_some();
        let is_for_programs = has_separator || self.is_json;
        let conflicts = [
            (has_separator && self.is_json, "-x and -j cannot be used together"),
            (is_for_programs && self.groups_digits == Some(true), "-B cannot be used with -x or -j"),
            (is_for_programs && self.style.lists_runs, "--table cannot be used with -x or -j"),
            (is_for_programs && self.style.clears, "--interval-clear cannot be used with -x or -j"),
            (self.path.is_some() && self.descriptor.is_some(), "-o and --log-fd cannot be used together"),
        ];
        conflicts.into_iter().find_map(|(applies, message)| applies.then_some(message))
    }

    pub fn form(&self) -> Form {
        match &self.separator {
            Some(separator) => Form::Csv(separator.clone()),
            None if self.is_json => Form::Json,
            None => Form::Human,
        }
    }

    /// Opens the output.
    pub fn open(&self) -> Result<Screen> {
        let groups_digits = self.groups_digits.unwrap_or_else(|| !is_c_locale());
        let has_summary_field = self.style.has_summary_field && !self.omits_summary_field;
        let printer =
            Printer::new(Style { form: self.form(), groups_digits, has_summary_field, ..self.style.clone() });
        let path = self.path.as_ref().filter(|path| *path != "-");
        let (name, file) = match (path, self.descriptor) {
            (Some(path), _) => {
                let mut options = File::options();
                options.create(true).write(true).append(self.appends).truncate(!self.appends);
                (path.display().to_string(), options.open(path))
            }
            (_, Some(number)) => (format!("descriptor {number}"), dwell_sys::duplicate_descriptor(number)),
            _ => ("standard error".into(), io::stderr().as_fd().try_clone_to_owned().map(File::from)),
        };
        let file = file.with_context(|| format!("cannot write to {name}"))?;
        let mut screen = Screen { printer, file: (!self.is_quiet).then_some(file), name, text: Vec::new() };
        if path.is_some() {
            screen.printer.file_heading(&mut screen.text);
        }
        Ok(screen)
    }
}

fn row_flags() -> Table<Settings> {
    fn by(settings: &mut Settings, aggregation: Aggregation, on: bool) {
        settings.aggregation = if on { aggregation } else { Aggregation::Global };
    }
    fn merging(settings: &mut Settings, merging: Merging, on: bool) {
        settings.merging = if on { merging } else { Merging::default() };
    }
    Table::<Settings>::shared()
        .switch("-A --no-aggr", "Show each CPU and each PMU", |it, on| {
            by(it, Aggregation::Cpu, on);
            merging(it, Merging::Nothing, on);
        })
        .switch("--per-thread", "Show each thread", |it, on| by(it, Aggregation::Thread, on))
        .switch("--per-core", "Show each core", |it, on| by(it, Aggregation::Core, on))
        .switch("--per-cluster", "Show each cluster of cores", |it, on| by(it, Aggregation::Cluster, on))
        .attached(
            "--per-cache LEVEL",
            "Show each last-level cache, or each of a level such as L2",
            |it, level| {
                let number = |level: &str| {
                    level.strip_prefix(['L', 'l'])?.parse().ok().filter(|it| (1..10).contains(it))
                };
                let level = level.map(|level| number(level.text()?).context("expected a level such as L2"));
                set(&mut it.aggregation, Aggregation::Cache(level.transpose()?))
            },
        )
        .switch("--per-die", "Show each die", |it, on| by(it, Aggregation::Die, on))
        .switch("--per-socket", "Show each socket", |it, on| by(it, Aggregation::Socket, on))
        .switch("--per-node", "Show each memory node", |it, on| by(it, Aggregation::Node, on))
        .switch("--no-merge", "Show each PMU, and each CPU if CPUs are counted", |it, on| {
            merging(it, Merging::Nothing, on)
        })
        .switch("--hybrid-merge", "Sum an event over all kinds of core", |it, on| {
            merging(it, Merging::Hybrid, on)
        })
        .switch("--scale", "Make up for the time that a counter was not running [on]", |it, on| {
            it.is_unscaled = !on
        })
        .switch("--hide-zero-events", "Leave out rows that counted nothing", |it, on| it.hides_zeros = on)
}

fn is_c_locale() -> bool {
    let mut names = ["LC_ALL", "LC_NUMERIC", "LANG"].into_iter().filter_map(|name| std::env::var(name).ok());
    names
        .find(|name| !name.is_empty())
        .is_none_or(|name| matches!(name.split('.').next(), Some("C" | "POSIX")))
}

/// Where counts are shown.
pub struct Screen {
    printer: Printer,
    /// `None` if they are not wanted.
    file: Option<File>,
    name: String,
    text: Vec<u8>,
}

impl Screen {
    pub fn interval(&mut self, sheet: &Sheet) -> Result<()> {
        self.printer.interval(&mut self.text, sheet);
        self.flush()
    }

    pub fn summary(&mut self, sheet: &Sheet, ending: &Ending) -> Result<()> {
        self.printer.summary(&mut self.text, sheet, ending);
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        let text = std::mem::take(&mut self.text);
        match self.file.as_mut().map_or(Ok(()), |file| file.write_all(&text)) {
            // Bare, so that it is known for a reader that has left.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(error.into()),
            result => result.with_context(|| format!("cannot write to {}", self.name)),
        }
    }
}
