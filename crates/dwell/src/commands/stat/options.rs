//! The flags of `stat` that say what to count, and for how long.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use dwell_analysis::counts::{Aggregation, Merging};

use super::display::Display;
use crate::live::{Named, Subject};
use crate::options::{Table, Value, set};

/// The flags as they were given.
#[derive(Debug, Default)]
pub struct Options {
    pub subject: Subject,
    pub events: Vec<Named>,
    /// Each `-G`, and how many `-e` came before it.
    pub cgroups: Vec<(usize, Vec<String>)>,
    pub each_cgroup: Vec<String>,
    pub metrics: Vec<String>,
    pub detail: usize,
    pub counts_nothing: bool,
    pub core_type: Option<String>,
    pub user_only: bool,
    pub kernel_only: bool,
    pub interval: Option<Duration>,
    pub interval_count: Option<u64>,
    pub has_summary: bool,
    pub timeout: Option<Duration>,
    /// 0 is until Ctrl-C.
    pub repeats: Option<u64>,
    pub syncs: bool,
    pub before: Option<OsString>,
    pub after: Option<OsString>,
    pub display: Display,
    pub command: Vec<OsString>,
}

const LACKING: &str = "-b --bpf-prog, -T --transaction, -v --verbose, --affinity, --bpf-attr-map, \
    --bpf-counters, --control, --iostat, --metric-no-group, --metric-no-merge, --metric-no-threshold, \
    --percore-show-thread, --pmu-filter, --record-tpebs, --smi-cost, --td-level, --topdown, --tpebs-mode";

impl Options {
    fn flags() -> Table<Self> {
        let summary = "Count the events of a command, running processes or whole CPUs.";
        Table::new("stat", "[FLAGS] [--] [COMMAND [ARGUMENTS]]", summary)
            .include(Subject::flags(), |options: &mut Self| &mut options.subject)
            .include(Named::flags("Count these events"), |options| &mut options.events)
            .include(event_flags(), |options| options)
            .include(run_flags(), |options| options)
            .include(Display::flags(), |options| &mut options.display)
            .include(Display::live_flags(), |options| &mut options.display)
            .lacking(LACKING)
            .ends_at_operand()
    }

    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let (table, mut options) = (Self::flags(), Self::default());
        options.command = table.parse(&mut options, arguments)?;
        // perf's --no-merge is another name for -A.
        let (counts_cpus, settings) = (options.is_system_wide(), &mut options.display.settings);
        if counts_cpus && (settings.merging, settings.aggregation) == (Merging::Nothing, Aggregation::Global)
        {
            settings.aggregation = Aggregation::Cpu;
        }
        options.conflict().map_or(Ok(options), |conflict| Err(table.mistake(conflict).into()))
    }

    /// Whether whole CPUs are counted.
    pub fn is_system_wide(&self) -> bool {
        let subject = &self.subject;
        !subject.attaches() && (subject.all_cpus || subject.cpus.is_some() || self.command.is_empty())
    }

    fn conflict(&self) -> Option<&'static str> {
        let (has_interval, style) = (self.interval.is_some(), &self.display.style);
        let repeats = self.repeats.is_some_and(|count| count != 1);
        let has_cgroups = !self.cgroups.is_empty() || !self.each_cgroup.is_empty();
        let is_by_thread = self.display.settings.aggregation == Aggregation::Thread;
        let names_events = !self.events.is_empty() || !self.metrics.is_empty() || self.detail > 0;
        let conflicts = [
            (self.interval_count.is_some() && !has_interval, "--interval-count needs -I"),
            (style.clears && !has_interval, "--interval-clear needs -I"),
            (
                self.timeout.is_some() && has_interval,
                "--timeout and -I cannot be used together: use --interval-count",
            ),
            (repeats && self.command.is_empty(), "-r needs a command"),
            (
                repeats && is_by_thread && !self.is_system_wide() && !self.subject.attaches(),
                "-r and --per-thread cannot be used on a command, which has new threads in each run",
            ),
            (style.lists_runs && !repeats, "--table needs -r"),
            (
                has_cgroups && (!self.is_system_wide() || is_by_thread),
                "cgroups are counted on whole CPUs: add -a or -C",
            ),
            (
                !self.cgroups.is_empty() && !self.each_cgroup.is_empty(),
                "-G and --for-each-cgroup cannot be used together",
            ),
            (self.subject.attaches() && self.subject.cpus.is_some(), "-C cannot be used with -p or -t"),
            (is_by_thread && self.subject.cpus.is_some(), "-C and --per-thread cannot be used together"),
            (self.user_only && self.kernel_only, "--all-user and --all-kernel cannot be used together"),
            (self.counts_nothing && names_events, "--null counts nothing, so it takes no -e, -M or -d"),
        ];
        let own = conflicts.into_iter().find_map(|(applies, message)| applies.then_some(message));
        own.or(self.subject.conflict()).or(self.display.conflict())
    }
}

fn event_flags() -> Table<Options> {
    Table::<Options>::shared()
        .value("-M --metrics NAMES", "Work out these metrics, or groups of them", |it, value| {
            it.metrics.push(value.text()?.into());
            Ok(())
        })
        .switch("-d --detailed", "Add metrics of the caches; give it up to three times", |it, on| {
            it.detail = if on { it.detail + 1 } else { 0 }
        })
        .switch("-n --null", "Count nothing, and only time the run", |it, on| it.counts_nothing = on)
        .value("-G --cgroup NAMES", "Limit the events so far to a cgroup, or each to its own", |it, value| {
            anyhow::ensure!(!it.events.is_empty(), "it must follow an -e");
            it.cgroups.push((it.events.len(), value.list()?));
            Ok(())
        })
        .value("--for-each-cgroup NAMES", "Count every event in each of these cgroups", |it, value| {
            set(&mut it.each_cgroup, value.list()?)
        })
        .value("--cputype TYPE", "Count on one kind of core, such as core or atom", |it, value| {
            set(&mut it.core_type, value.text()?.to_owned())
        })
        .switch("--all-user", "Count in user mode only", |it, on| it.user_only = on)
        .switch("--all-kernel", "Count in the kernel only", |it, on| it.kernel_only = on)
}

fn run_flags() -> Table<Options> {
    Table::<Options>::shared()
        .value("-I --interval-print MS", "Show the counts of each interval", |it, value| {
            set(&mut it.interval, Duration::from_millis(positive(value)?))
        })
        .value("--interval-count N", "Stop counting after N intervals", |it, value| {
            set(&mut it.interval_count, positive(value)?)
        })
        .switch("--summary", "Show the totals after the intervals", |it, on| {
            (it.has_summary, it.display.style.has_summary_field) = (on, on)
        })
        .value("--timeout MS", "Stop after this long, and end the command", |it, value| {
            set(&mut it.timeout, Duration::from_millis(positive(value)?))
        })
        .value("-r --repeat N", "Run N times and show the mean, or with 0 run until Ctrl-C", |it, value| {
            set(&mut it.repeats, value.parse::<u64>().context("expected a number of runs")?)
        })
        .switch("-S --sync", "Flush the file systems before each run", |it, on| it.syncs = on)
        .value("--pre COMMAND", "Run this shell command before each run", |it, value| {
            set(&mut it.before, value.0.clone())
        })
        .value("--post COMMAND", "Run this shell command after each run", |it, value| {
            set(&mut it.after, value.0.clone())
        })
}

fn positive(value: &Value) -> Result<u64> {
    let number = value.parse::<u32>().ok().filter(|&number| number > 0);
    number.map(u64::from).context("expected a whole number from 1 to 4294967295")
}
