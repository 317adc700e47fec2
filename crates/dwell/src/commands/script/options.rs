//! The command line of `script`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use dwell_format::Kind;
use dwell_views::script::{self, FieldError, Selection, TimeOrigin};

use crate::input::{HeaderFlags, Input, names};
use crate::options::{Table, Value, set, suggestion};

#[derive(Default)]
pub struct Options {
    pub input: Input,
    pub view: script::Options,
    pub header: HeaderFlags,
    pub dump: bool,
    pub per_event: bool,
    /// The Python script, and its arguments.
    pub script: Option<PathBuf>,
    pub arguments: Vec<OsString>,
    /// Where to write a script to start from.
    pub starter: Option<PathBuf>,
    pub lists: bool,
    reltime: bool,
    deltatime: bool,
}

impl Options {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let (table, mut options) = (table(), Self::default());
        let words = arguments.len();
        options.arguments = table.parse(&mut options, arguments)?;
        // Without any flag, the arguments name an installed script.
        let has_flags = options.arguments.len() < words;
        if let Some(stray) = options.arguments.first().filter(|_| options.script.is_none() && has_flags) {
            bail!(table.mistake(format!("unexpected argument '{}'", stray.display())));
        }
        options.view.time_origin = match (options.reltime, options.deltatime) {
            (false, false) => TimeOrigin::Clock,
            (true, false) => TimeOrigin::FirstLine,
            (false, true) => TimeOrigin::PreviousLine,
            (true, true) => bail!(table.mistake("--reltime and --deltatime can't be used together")),
        };
        if options.dump && options.per_event {
            bail!(table.mistake("-D and --per-event-dump can't be used together"));
        }
        let prints = options.dump || options.per_event || shapes_lines(&options.view);
        let jobs = [prints, options.script.is_some(), options.starter.is_some(), options.lists];
        if jobs.into_iter().filter(|&is_asked| is_asked).count() > 1 {
            bail!(table.mistake("-s, -g and -l take no flags for lines, and exclude each other"));
        }
        options.input.replay.intern_stacks = false;
        options.view.hide_inlined = options.input.inline == Some(false);
        options.input.replay.sideband = options.dump || !options.view.records.is_empty();
        if options.view.hide_call_graph {
            options.input.replay.max_stack = 0;
        }
        Ok(options)
    }
}

/// Whether a flag was given that has no meaning for a script. Times reach one whole, and `-G` empties its chains.
fn shapes_lines(view: &script::Options) -> bool {
    let script::Options { nanoseconds, hide_call_graph, .. } = *view;
    let is_for_scripts = |kind: &Kind| matches!(*kind, Kind::SWITCH | Kind::SWITCH_CPU_WIDE);
    let records = view.records.iter().copied().filter(is_for_scripts).collect();
    *view != script::Options { nanoseconds, hide_call_graph, records, ..script::Options::default() }
}

fn table() -> Table<Options> {
    let summary = "Print each sample of a recording, with its call chain, or hand it to a Python script.\n\
        `dwell script record NAME`, `dwell script report NAME` and `dwell script NAME` run an installed one.";
    Table::<Options>::new("script", "[FLAGS] [ARGUMENTS]", summary)
        .ends_at_operand()
        .include(Input::flags(), |options| &mut options.input)
        .include(Input::filter_flags("--dsos NAME,..."), |options| &mut options.input)
        .value(
            "-s --script FILE",
            "Call the handlers of this Python script, with any further arguments",
            |it, value| {
                let name = value.0.as_bytes();
                let language = [&b"python:"[..], b"Python:", b"py:"]
                    .iter()
                    .find_map(|prefix| name.strip_prefix(*prefix));
                anyhow::ensure!(!name.ends_with(b".pl"), "dwell runs Python scripts, and no Perl");
                set(&mut it.script, PathBuf::from(OsStr::from_bytes(language.unwrap_or(name))))
            },
        )
        .value(
            "-g --gen-script python|FILE.py",
            "Write a script to start from [perf-script.py]",
            |it, value| {
                let is_language = ["python", "Python", "py"].iter().any(|name| value.0 == *name);
                anyhow::ensure!(
                    is_language || value.0.as_bytes().ends_with(b".py"),
                    "expected python or FILE.py"
                );
                set(&mut it.starter, if is_language { "perf-script.py".into() } else { value.path() })
            },
        )
        .switch("-l --list", "List the scripts under PERF_EXEC_PATH", |it, on| it.lists = on)
        .include(line_flags(), |options| &mut options.view)
        .include(record_flags(), |options| &mut options.view.records)
        .switch("--reltime", "Count times from the first line", |options, on| options.reltime = on)
        .switch("--deltatime", "Count times from the line before", |options, on| options.deltatime = on)
        .switch("--merge-callchains", "Join deferred user frames to their samples [on]", |options, on| {
            options.input.replay.merge_deferred = on;
            show(&mut options.view.records, &[Kind::CALLCHAIN_DEFERRED], !on);
        })
        .include(HeaderFlags::flags(), |options| &mut options.header)
        .switch("-D --dump-raw-trace", "Show every record's bytes and fields too", |options, on| {
            options.dump = on
        })
        .switch("--per-event-dump", "Write each event's lines to FILE.EVENT.dump", |options, on| {
            options.per_event = on
        })
        .lacking(
            "-a --all-cpus, -d --debug-mode, \
             -v --verbose, --addr-range, --addr2line, --call-ret-trace, --call-trace, --dlarg, --dlfilter, \
             --dump-unsorted-raw-trace, --graph-function, --guest-code, --guestkallsyms, --guestmodules, \
             --guestmount, --guestvmlinux, --insn-trace, --list-dlfilters, --show-kernel-path, \
             --stitch-lbr, --xed",
        )
}

fn line_flags() -> Table<script::Options> {
    Table::<script::Options>::shared()
        .value("-F --fields LIST", "Show these fields: comm,ip or +pid,-cpu or trace:time", choose_fields)
        .switch("--ns", "Show times to the nanosecond", |view, on| view.nanoseconds = on)
        .switch("-G --hide-call-graph", "Show the sampled address alone", |view, on| {
            view.hide_call_graph = on
        })
        .switch("-L --Latency", "Give the thread's name and the CPU less room", |view, on| view.narrow = on)
        .switch("--full-source-path", "Show source files with their directories", |view, on| {
            view.full_source_path = on
        })
        .value("--max-blocks N", "Show the last N blocks of the field brstackinsn", |view, value| {
            set(&mut view.max_blocks, Some(value.parse()?).filter(|&blocks| blocks != 0))
        })
        .value("--stop-bt NAME,...", "End call chains at these functions", |view, value| {
            set(&mut view.last_frames, names(value)?)
        })
        .value("--switch-on EVENT", "Show samples only after one of EVENT", |view, value| {
            set(&mut view.switches.on, value.text()?.to_owned())
        })
        .value("--switch-off EVENT", "Show no samples after one of EVENT", |view, value| {
            set(&mut view.switches.off, value.text()?.to_owned())
        })
        .switch("--show-on-off-events", "Show the samples that switch, too", |view, on| {
            view.switches.are_shown = on
        })
}

fn choose_fields(view: &mut script::Options, value: &Value) -> Result<()> {
    match view.fields.apply(value.text()?) {
        Err(FieldError::Unknown(name)) => {
            bail!("there is no field '{name}'{}", suggestion(&name, Selection::field_names(), ""))
        }
        result => Ok(result?),
    }
}

fn record_flags() -> Table<Vec<Kind>> {
    Table::shared()
        .switch("--show-task-events", "Show forks, new names and exits", |shown, on| {
            show(shown, &[Kind::FORK, Kind::COMM, Kind::EXIT], on)
        })
        .switch("--show-mmap-events", "Show new mappings", |shown, on| {
            show(shown, &[Kind::MMAP, Kind::MMAP2], on)
        })
        .switch("--show-switch-events", "Show context switches", |shown, on| {
            show(shown, &[Kind::SWITCH, Kind::SWITCH_CPU_WIDE], on)
        })
        .switch("--show-namespace-events", "Show threads' namespaces", |shown, on| {
            show(shown, &[Kind::NAMESPACES], on)
        })
        .switch("--show-cgroup-events", "Show new cgroups", |shown, on| show(shown, &[Kind::CGROUP], on))
        .switch("--show-lost-events", "Show where records were lost", |shown, on| {
            show(shown, &[Kind::LOST], on)
        })
        .switch("--show-throttle-events", "Show where the kernel paused an event", |shown, on| {
            show(shown, &[Kind::THROTTLE, Kind::UNTHROTTLE], on)
        })
        .switch("--show-round-events", "Show the end of each round of the recorder", |shown, on| {
            show(shown, &[Kind::FINISHED_ROUND], on)
        })
        .switch("--show-bpf-events", "Show BPF programs as they come and go", |shown, on| {
            show(shown, &[Kind::KSYMBOL, Kind::BPF_EVENT, Kind::BPF_METADATA], on)
        })
        .switch("--show-text-poke-events", "Show changes to the kernel's code", |shown, on| {
            show(shown, &[Kind::KSYMBOL, Kind::TEXT_POKE], on)
        })
}

fn show(shown: &mut Vec<Kind>, kinds: &[Kind], on: bool) {
    shown.retain(|kind| !kinds.contains(kind));
    shown.extend(kinds.iter().filter(|_| on));
}
