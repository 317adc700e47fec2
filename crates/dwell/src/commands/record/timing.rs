//! The flags of `record` for when it records, and when it moves on to another file.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use dwell_capture::{Control, Rules};

use crate::options::{Table, Value, set};

/// What ends one file of several, besides `SIGUSR2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Signal,
    Size(u64),
    Time(Duration),
}

/// The flags as they were given.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// When the events are on. It is empty if they wait for a command.
    spans: Option<Vec<(Duration, Option<Duration>)>>,
    pub duration: Option<Duration>,
    control: Option<String>,
    pub switch: Option<Switch>,
    pub most_files: Option<usize>,
    pub stamps_name: bool,
    pub most_bytes: Option<u64>,
}

impl Timing {
    pub fn flags() -> Table<Self> {
        Table::<Self>::shared()
            .value(
                "-D --delay MS",
                "Start after this long, at `enable` with -1, or as in 10-20,30-40",
                |it, value| set(&mut it.spans, spans(value.text()?)?),
            )
            .include(Self::duration_flag(), |it| it)
            .value(
                "--control HOW",
                "Take commands from fifo:COMMANDS[,ACKS] or fd:COMMANDS[,ACKS]",
                |it, value| set(&mut it.control, value.text()?.to_owned()),
            )
            .value("--max-size SIZE", "Stop when the file has this much, as in 100M", |it, value| {
                set(&mut it.most_bytes, size(value.text()?).context("expected a size such as 100M")?)
            })
            .attached(
                "--switch-output WHEN",
                "Begin a new file at SIGUSR2, and after a size or time: 1G, 30s",
                |it, value| set(&mut it.switch, switch(value)?),
            )
            .value("--switch-max-files N", "Keep only the last N of those files", |it, value| {
                let count = value.parse::<usize>().ok().filter(|&count| count > 0);
                set(&mut it.most_files, count.context("expected a whole number above zero")?)
            })
            .switch("--timestamp-filename", "Add the time to the file's name", |it, on| it.stamps_name = on)
    }

    pub fn duration_flag() -> Table<Self> {
        Table::<Self>::shared().value("--duration SECONDS", "Stop after this long", |it, value| {
            let duration = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            set(&mut it.duration, duration.filter(|it| !it.is_zero()).context("expected seconds above zero")?)
        })
    }

    pub fn conflict(&self) -> Option<&'static str> {
        let conflicts = [
            (self.most_files.is_some() && self.switch.is_none(), "--switch-max-files needs --switch-output"),
            (
                self.spans.as_ref().is_some_and(Vec::is_empty) && self.control.is_none(),
                "-D -1 needs --control",
            ),
        ];
        conflicts.into_iter().find_map(|(holds, conflict)| holds.then_some(conflict))
    }

    pub fn starts_disabled(&self) -> bool {
        self.spans.as_ref().is_some_and(|spans| spans.first().is_none_or(|(from, _)| !from.is_zero()))
    }

    /// Whether events may be turned off and on again.
    pub fn is_controlled(&self) -> bool {
        self.control.is_some() || self.spans.iter().flatten().any(|(_, until)| until.is_some())
    }

    pub fn stamps_names(&self) -> bool {
        self.stamps_name || self.switch.is_some()
    }

    pub fn rules(&self) -> Result<Rules> {
        Ok(Rules {
            spans: self.spans.clone().unwrap_or_default(),
            duration: self.duration,
            control: self.control.as_deref().map(Control::open).transpose().context("--control")?,
            switch_every: if let Some(Switch::Time(every)) = self.switch { Some(every) } else { None },
        })
    }
}

fn spans(text: &str) -> Result<Vec<(Duration, Option<Duration>)>> {
    let time = |text: &str| text.parse().ok().map(Duration::from_millis);
    let span =
        |text: &str| text.split_once('-').and_then(|(from, until)| Some((time(from)?, Some(time(until)?))));
    let spans = match time(text) {
        _ if text == "-1" => Vec::new(),
        Some(delay) => vec![(delay, None)],
        None => text
            .split(',')
            .map(span)
            .collect::<Option<_>>()
            .context("expected milliseconds, -1, or ranges")?,
    };
    let moments = spans.iter().flat_map(|&(from, until)| [Some(from), until]).flatten();
    ensure!(moments.is_sorted_by(|earlier, later| earlier < later), "the ranges must rise");
    Ok(spans)
}

fn switch(value: Option<&Value>) -> Result<Switch> {
    let text = value.map_or(Ok("signal"), Value::text)?;
    match (size(text), amount(text, &[('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)])) {
        _ if text == "signal" => Ok(Switch::Signal),
        (Some(bytes), _) => Ok(Switch::Size(bytes)),
        (_, Some(seconds)) => Ok(Switch::Time(Duration::from_secs(seconds))),
        _ => bail!("expected signal, a size in B, K, M or G, or a time in s, m, h or d"),
    }
}

fn size(text: &str) -> Option<u64> {
    amount(text, &[('B', 1), ('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)])
}

/// A whole number above zero with one of `units`.
fn amount(text: &str, units: &[(char, u64)]) -> Option<u64> {
    let scaled =
        |&(unit, factor): &(char, u64)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(factor);
    units.iter().find_map(scaled).filter(|&amount| amount > 0)
}
