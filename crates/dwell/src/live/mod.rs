//! What the commands that watch the running machine share: the flags for whom and what to watch, and a feed.

mod feed;

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use dwell_capture::{Selection, Target, TargetError, Tasks};
use dwell_events::Pmus;
use dwell_sys::{Workload, cpus};
pub use feed::feed;

use crate::options::{Table, Value, set};

/// Whom to watch, and from when.
#[derive(Debug, Default)]
pub struct Subject {
    pub all_cpus: bool,
    pub cpus: Option<Vec<u32>>,
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub inherit: Option<bool>,
    pub delay: Option<Duration>,
}

impl Subject {
    pub fn flags() -> Table<Self> {
        Self::target_flags().value("-D --delay MS", "Wait this long before starting", |it, value| {
            let milliseconds =
                value.parse().context("expected milliseconds; -1 and ranges are only for record")?;
            set(&mut it.delay, Some(Duration::from_millis(milliseconds)).filter(|delay| !delay.is_zero()))
        })
    }

    /// All but `-D`.
    pub fn target_flags() -> Table<Self> {
        Table::<Self>::shared()
            .switch("-a --all-cpus", "Watch every process, as when nothing else is named", |it, on| {
                it.all_cpus = on
            })
            .value("-C --cpu CPUS", "Watch only these CPUs, such as 0,2-3", |it, value| {
                set(&mut it.cpus, cpus::parse_list(value.text()?).context("expected CPUs such as 0,2-3")?)
            })
            .value("-p --pid PIDS", "Watch these running processes", |it, value| add_ids(&mut it.pids, value))
            .value("-t --tid TIDS", "Watch these running threads", |it, value| add_ids(&mut it.tids, value))
            .switch("-i --no-inherit", "Leave out new threads and processes", |it, on| it.inherit = Some(!on))
    }

    /// Flags that contradict each other.
    pub fn conflict(&self) -> Option<&'static str> {
        (!self.pids.is_empty() && !self.tids.is_empty()).then_some("-p and -t cannot be used together")
    }

    /// Whether running processes or threads are named.
    pub fn attaches(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty()
    }

    /// Whether new threads and processes are watched too.
    pub fn inherits(&self) -> bool {
        self.inherit.unwrap_or(self.tids.is_empty())
    }

    /// Beside any other target, a command only says how long to watch.
    pub fn target(&self, workload: Option<&Workload>) -> Result<Target, TargetError> {
        let tasks = match workload {
            _ if !self.pids.is_empty() => Tasks::Processes(self.pids.clone()),
            _ if !self.tids.is_empty() => Tasks::Threads(self.tids.clone()),
            Some(workload) if !self.all_cpus && self.cpus.is_none() => Tasks::Held(workload.pid()),
            _ => Tasks::All,
        };
        Target::new(tasks, self.cpus.clone())
    }
}

fn add_ids(ids: &mut Vec<u32>, value: &Value) -> Result<()> {
    ids.extend(value.list::<u32>().context("expected numbers with commas between them")?);
    Ok(())
}

/// One `-e`, with the filters that followed it.
#[derive(Debug)]
pub struct Named {
    pub events: String,
    pub filters: Vec<String>,
}

impl Named {
    pub fn new(events: &str) -> Self {
        Self { events: events.into(), filters: Vec::new() }
    }

    /// `-e` and the flags that bind to the last one.
    pub fn flags(help: &'static str) -> Table<Vec<Self>> {
        Table::<Vec<Self>>::shared()
            .value("-e --event EVENTS", help, |all, value| {
                all.push(Self::new(value.text()?));
                Ok(())
            })
            .value(
                "--filter FILTER",
                "Keep the hits of the last -e's tracepoints that match",
                |all, value| add_filter(all, value.text()?.to_owned()),
            )
            .checked("--exclude-perf", "Drop dwell's own hits of the last -e's tracepoints", |all, on| {
                anyhow::ensure!(on, "it can't be undone");
                add_filter(all, dwell_capture::own_hits_filter())
            })
    }

    /// Its groups, each with all its filters.
    pub fn select(&self, pmus: &Pmus) -> Result<Vec<Selection>> {
        let filter = self.filters.iter().cloned().reduce(|all, next| format!("({all}) && ({next})"));
        let groups = pmus.parse(&self.events)?.into_iter();
        Ok(groups.map(|group| Selection { group, filter: filter.clone() }).collect())
    }
}

fn add_filter(all: &mut [Named], filter: String) -> Result<()> {
    all.last_mut().context("it must follow an -e that names tracepoints")?.filters.push(filter);
    Ok(())
}

/// Ends as a command did: with its status, or by its signal.
pub fn end_like(status: ExitStatus) -> ExitCode {
    match status.signal() {
        Some(signal) => dwell_sys::die_by(signal),
        None => ExitCode::from(status.code().unwrap_or(1) as u8),
    }
}
