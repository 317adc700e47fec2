//! The flags of `trace`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use dwell_capture::CallGraph;
use dwell_format::{Nanos, Task};

use super::summary;
use crate::commands::record::ring_pages;
use crate::live::{Named, Subject};
use crate::options::{Table, Value, set};

/// The flags as they were given.
#[derive(Debug, Default)]
pub struct Options {
    pub command: Vec<OsString>,
    pub subject: Subject,
    pub events: Vec<Named>,
    /// Whether every call is traced even though `-e` names only events.
    pub syscalls: Option<bool>,
    pub input: Option<PathBuf>,
    pub force: bool,
    pub output: Option<PathBuf>,
    pub ring_pages: Option<usize>,
    pub omitted_pids: Vec<u32>,
    pub call_graph: Option<CallGraph>,
    pub max_stack: Option<usize>,
    pub longer_than: Option<Nanos>,
    pub failures_only: bool,
    pub max_events: Option<u64>,
    pub no_comm: bool,
    pub full_times: bool,
    pub shows_cpu: bool,
    pub summary: summary::Options,
}

const LACKING: &str = "-F --pf, -G --cgroup, -u --uid, -v --verbose, --bitmask-list, --force-btf, \
    --kernel-syscall-graph, --libtraceevent_print, --min-stack, --print-sample, --proc-map-timeout, --sched, \
    --show-on-off-events, --switch-off, --switch-on, --tool_stats";

impl Options {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let (table, mut options) = (table(), Self::default());
        options.command = table.parse(&mut options, arguments)?;
        match options.conflict() {
            Some(conflict) => Err(table.mistake(&conflict).into()),
            None => Ok(options),
        }
    }

    /// How callers are to be recorded, if at all.
    pub fn call_graph(&self) -> Option<CallGraph> {
        self.call_graph.or(self.max_stack.filter(|&frames| frames > 0).map(|_| CallGraph::DWARF))
    }

    /// Whether each call gets a line.
    pub fn shows_lines(&self) -> bool {
        self.summary.after_lines || !self.summary.is_wanted()
    }

    /// Whether the summary is by file and call site.
    pub fn ranks_sites(&self) -> bool {
        self.summary.is_wanted() && self.call_graph().is_some()
    }

    /// Whether `--filter-pids` names a thread or its process.
    pub fn omits(&self, task: Task) -> bool {
        [task.pid.0, task.tid.0].iter().any(|id| self.omitted_pids.contains(&id.cast_unsigned()))
    }

    /// What is asked for that sums in the kernel cannot give.
    pub fn needs_records(&self) -> Option<&'static str> {
        let needs = [
            (self.shows_lines(), "the line of each call"),
            (self.input.is_some(), "-i"),
            (self.ranks_sites(), "--call-graph"),
            (self.subject.cpus.is_some(), "-C"),
            (self.max_events.is_some(), "--max-events"),
            (self.ring_pages.is_some(), "-m"),
        ];
        needs.into_iter().find_map(|(is_asked, what)| is_asked.then_some(what))
    }

    fn summary_conflict(&self) -> Option<String> {
        let summary = &self.summary;
        if let Some(what) = self.needs_records().filter(|_| summary.in_kernel == Some(true)) {
            return Some(format!("--bpf-summary cannot give {what}"));
        }
        let conflicts = [
            (summary.is_shaped() && !summary.is_wanted(), "--summary-mode and --max-summary need -s or -S"),
            (
                self.ranks_sites() && summary.in_total == Some(false),
                "a summary by call site is of all threads",
            ),
            (
                !self.shows_lines() && (self.no_comm || self.full_times || self.shows_cpu),
                "--no-comm, -T and --show-cpu shape lines, and -s has none: use -S",
            ),
        ];
        conflicts.into_iter().find_map(|(holds, conflict)| holds.then(|| conflict.into()))
    }

    fn conflict(&self) -> Option<String> {
        let Subject { all_cpus, inherit, delay, .. } = self.subject;
        let needs_machine = !self.command.is_empty()
            || all_cpus
            || inherit.is_some()
            || delay.is_some()
            || self.ring_pages.is_some()
            || self.events.iter().any(|named| !named.filters.is_empty());
        (self.input.is_some() && needs_machine)
            .then_some("-i reads a recording, so it takes no command, -a, -D, -m, --filter or --no-inherit")
            .or(self.subject.conflict())
            .map(String::from)
            .or_else(|| self.summary_conflict())
    }
}

fn table() -> Table<Options> {
    let summary = "Show the system calls of a command, running processes, whole CPUs or a recording.\n\
        `dwell trace record` records them, and takes the flags of `dwell record`.";
    Table::new("trace", "[FLAGS] [--] [COMMAND [ARGUMENTS]]", summary)
        .include(Subject::flags().without_letter('i'), |it: &mut Options| &mut it.subject)
        .value("-i --input FILE", "Read this recording, or with - standard input", |it, value| {
            set(&mut it.input, value.path())
        })
        .switch("-f --force", "Read a file that belongs to someone else", |it, on| it.force = on)
        .value("-m --mmap-pages SIZE", "Each CPU's ring, in pages or with a unit as in 4M", |it, value| {
            set(&mut it.ring_pages, ring_pages(value.text()?)?)
        })
        .include(choice_flags(), |it| it)
        .include(line_flags(), |it| it)
        .include(summary::Options::flags(), |it| &mut it.summary)
        .key_for("trace.no_inherit", "no-inherit")
        .lacking(LACKING)
        .ends_at_operand()
}

fn choice_flags() -> Table<Options> {
    Table::<Options>::shared()
        .include(Named::flags("Show these calls and events, as in open*,close or !futex"), |it| {
            &mut it.events
        })
        .value("--expr EVENTS", "The same as -e", |it, value| {
            it.events.push(Named::new(value.text()?));
            Ok(())
        })
        .switch("--syscalls", "Show calls even if -e names only events", |it, on| it.syscalls = Some(on))
        .value("--filter-pids PIDS", "Leave out these processes and threads", |it, value| {
            it.omitted_pids.extend(value.list::<u32>().context("expected numbers with commas between them")?);
            Ok(())
        })
        .value("--duration MS", "Show only calls that took longer than this", |it, value| {
            set(&mut it.longer_than, milliseconds(value)?)
        })
        .switch("--failure", "Show only calls that failed", |it, on| it.failures_only = on)
        .value("--max-events N", "End after N calls and events", |it, value| {
            let count = value.parse::<u64>().ok().filter(|&count| count > 0);
            set(&mut it.max_events, count.context("expected a whole number above zero")?)
        })
}

fn line_flags() -> Table<Options> {
    Table::<Options>::shared()
        .value("-o --output FILE", "Write here, not to standard error", |it, value| {
            set(&mut it.output, value.path())
        })
        .value(
            "--call-graph MODE",
            "Show callers: fp[,FRAMES], dwarf[,BYTES] or unwind[,BYTES]",
            |it, value| set(&mut it.call_graph, value.parse::<CallGraph>()?),
        )
        .value("--max-stack N", "Show N callers at most; implies --call-graph dwarf", |it, value| {
            set(&mut it.max_stack, value.parse::<usize>()?)
        })
        .switch("--comm", "Show each thread's name before its id [on]", |it, on| it.no_comm = !on)
        .switch("-T --time", "Show the clock's time, not the time since the start", |it, on| {
            it.full_times = on
        })
        .switch("--show-cpu", "Show each line's CPU", |it, on| it.shows_cpu = on)
        .attached("--sort-events", "Show events in the order of time, as dwell always does", |_, value| {
            ensure!(value.is_none(), "it takes no value");
            Ok(())
        })
}

fn milliseconds(value: &Value) -> Result<Nanos> {
    let number = value.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    Ok(Nanos((number.context("expected milliseconds, such as 0.5")? * 1e6).round() as u64))
}
