//! The flags of `dwell report`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, bail, ensure};
use dwell_analysis::histogram::{Direction, Key, MEMORY_SORT, Settings, Spot};
use dwell_format::Nanos;
use dwell_replay::Filter;
use dwell_tui::Styles;
use dwell_views::report::Style;

use super::call_graph::{CallGraph, percentage};
use super::structure::Structure;
use crate::browse::{Interface, code_flags};
use crate::input::{HeaderFlags, Input};
use crate::options::{Stop, Table, Value, set};

/// The widest that `-w` may make a column.
const MOST_WIDTH: usize = 4096;

/// A report, as the command line describes it.
#[derive(Default)]
pub struct Options {
    pub input: Input,
    pub settings: Settings,
    pub style: Style,
    pub call_graph: CallGraph,
    pub header: HeaderFlags,
    pub structure: Structure,
    pub thread_counts: bool,
    /// Present if the report is to be browsed, and not written. It lacks the table's style.
    pub browser: Option<Styles>,
    interface: Interface,
    code: Styles,
    /// What the configuration files alone make of it.
    configured_code: Styles,
}

impl Options {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut options = Self::default();
        let mut operands = table().parse(&mut options, arguments)?.into_iter();
        if let Some(part) = operands.next() {
            options.settings.symbol_part = Some(part.into_vec());
        }
        if let Some(extra) = operands.next() {
            bail!(Stop::Mistake(format!("unexpected argument '{}'", extra.display())));
        }
        if options.style.hierarchy && options.settings.wishes.fields.is_some() {
            bail!(Stop::Mistake("--hierarchy and --fields can't be used together".into()));
        }
        if options.settings.wishes.memory && options.settings.branches == Some(true) {
            bail!(Stop::Mistake("--mem-mode and --branch-stack can't be used together".into()));
        }
        let Self { style, header, structure, thread_counts, call_graph, .. } = &options;
        let text_flags = [
            (style.quiet, "-q"),
            (style.separator.is_some(), "-t"),
            (*thread_counts, "-T"),
            (header.is_shown(), "--header"),
            (structure.is_wanted(), "-D or --stats"),
            (
                call_graph.is_for_text() || call_graph.direction == Some(Direction::FromCallee),
                "this kind of call graph",
            ),
        ];
        if options
            .interface
            .browses(text_flags.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag)))?
        {
            options.code.disassembler.keeps_mangled = !options.input.replay.demangle;
            options.browser = Some(options.code.clone());
            options.call_graph.direction = Some(Direction::FromCaller);
        } else if options.code != options.configured_code {
            bail!(Stop::Mistake("the flags for code need the terminal's browser, or dwell annotate".into()));
        }
        options.settle();
        Ok(options)
    }

    /// Works out what depends on several flags.
    fn settle(&mut self) {
        let Self { input, settings, style, call_graph, thread_counts, interface, .. } = self;
        input.replay.sideband |= *thread_counts;
        style.color = interface.has_color();
        let wishes = &mut settings.wishes;
        wishes.hierarchy = style.hierarchy;
        style.memory_sort = wishes.memory.then(|| match wishes.sort.as_deref() {
            Some(more) if more.starts_with('+') => format!("{MEMORY_SORT},{}", &more[1..]),
            // perf's name for the empty column that this word adds.
            Some(sort) if sort.contains("symbol") => format!("{sort},ipc_null"),
            sort => sort.unwrap_or(MEMORY_SORT).to_owned(),
        });
        call_graph.style.skips_first =
            wishes.fields.is_none() && wishes.sort.as_ref().is_some_and(|sort| sort.starts_with("sym"));
        style.graph = call_graph.is_on.then_some(call_graph.style);
        settings.graphs = call_graph.is_on.then_some(call_graph.grain);
        settings.demands_graphs = call_graph.is_demanded;
        let natural = if settings.has_children() { Direction::FromCaller } else { Direction::FromCallee };
        settings.direction = call_graph.direction.unwrap_or(natural);
        input.replay.keeps_outermost = settings.direction == Direction::FromCaller;
        // A thread still runs for a moment after its exit is recorded.
        input.replay.keep_exited = true;
        settings.inline = input.inline.unwrap_or(true);
        style.fixed = fixed_keys(&input.filter);
        style.filters_dsos = !input.filter.dsos.is_empty();
        style.time_slices = input.times_as_given.clone();
    }
}

/// The keys that a filter leaves with one value.
pub fn fixed_keys(filter: &Filter) -> Vec<(Key, Vec<u8>)> {
    let lists = [
        (Key::Dso(Spot::Sampled), &filter.dsos),
        (Key::Comm, &filter.comms),
        (Key::Symbol(Spot::Sampled), &filter.symbols),
    ];
    lists
        .into_iter()
        .filter(|(_, names)| names.len() == 1)
        .map(|(key, names)| (key, names[0].clone()))
        .collect()
}

pub fn is_relative(value: &Value) -> Result<bool> {
    ensure!(matches!(value.text()?, "absolute" | "relative"), "expected absolute or relative");
    Ok(value.text()? == "relative")
}

pub fn separator(value: &Value) -> Result<String> {
    ensure!(value.text()? != ".", "a dot stands for the separator inside names");
    Ok(value.text()?.to_owned())
}

fn table() -> Table<Options> {
    Table::<Options>::new("report", "[FLAGS] [PART-OF-SYMBOL]", "Sum a recording's samples into a table.")
        .include(Input::flags(), |options| &mut options.input)
        .include(Input::filter_flags("-d --dsos NAME,..."), |options| &mut options.input)
        .include(summing_flags(), |options| &mut options.settings)
        .include(layout_flags(), |options| &mut options.style)
        .include(HeaderFlags::flags(), |options| &mut options.header)
        .include(Structure::flags(), |options| &mut options.structure)
        .include(Interface::flags("tui.report"), |options| &mut options.interface)
        .include(code_flags(), |options| &mut options.code)
        .switch("-T --threads", "Add each thread's counts, which record -s stores", |it, on| {
            it.thread_counts = on
        })
        .following(
            "-g --call-graph HOW",
            "Any of graph|fractal|flat|folded|none, a least percentage, a limit, caller|callee, \
             function|address|srcline, percent|period|count",
            |options, value| options.call_graph.read(value.map_or(Ok(""), Value::text)?),
        )
        .negated(|options| (options.call_graph.is_on, options.call_graph.is_demanded) = (false, false))
        .switch("-G --inverted", "Start call graphs from the outermost caller", |options, on| {
            options.call_graph.direction = on.then_some(Direction::FromCaller);
        })
        .value("--percent-limit PERCENT", "Hide rows and branches under PERCENT", |options, value| {
            options.style.percent_limit = percentage(value.text()?)?;
            set(&mut options.call_graph.style.threshold, options.style.percent_limit)
        })
        .include(code_flags().without_flags(), |options| &mut options.configured_code)
        .include(CallGraph::keys(), |options| &mut options.call_graph)
        .key("report.group", |it, value| set(&mut it.settings.group, (!value.is_true()?).then_some(false)))
        .key_for("report.sort_order", "sort")
        .key_for("report.percent-limit", "percent-limit")
        .key_for("report.children", "children")
        .key_for("report.skip-empty", "skip-empty")
        .key_for("hist.percentage", "percentage")
        .lacking(
            "-v --verbose, -m --modules, --addr2line, --addr2line-style, --branch-history, --disable-order, \
             --prefix, --prefix-strip, --pretty, --samples, --show-on-off-events, --show-ref-call-graph, \
             --socket-filter, --stitch-lbr, --switch-off, --switch-on, --total-cycles, --gtk, --ignore-vmlinux",
        )
}

pub fn summing_flags() -> Table<Settings> {
    Table::<Settings>::shared()
        .value(
            "-s --sort KEY,...",
            "Make a row for each value of these keys [comm,dso,sym]",
            |settings, value| set(&mut settings.wishes.sort, value.text()?.to_owned()),
        )
        .value("-F --fields KEY,...", "Show these columns, or with + in front add them", |settings, value| {
            set(&mut settings.wishes.fields, value.text()?.to_owned())
        })
        .switch("--children", "Add each sample to its callers' rows too [on, except for a pipe]", |it, on| {
            it.children = Some(on)
        })
        .switch("-n --show-nr-samples", "Add the number of samples", |it, on| it.wishes.samples = on)
        .switch("--show-total-period", "Add the sum of periods", |it, on| it.wishes.period = on)
        .switch("--show-cpu-utilization", "Add kernel and user shares", |it, on| it.wishes.cpu_modes = on)
        .switch("--showcpuutilization", "The same", |it, on| it.wishes.cpu_modes = on)
        .switch("--latency", "Order rows by their share of wall-clock time", |it, on| {
            it.wishes.latency_first = on
        })
        .value(
            "--parallelism LIST",
            "Keep samples taken while so many threads ran, as in 1,4-8",
            |it, value| {
                let levels = dwell_sys::cpus::parse_list(value.text()?).filter(|levels| !levels.contains(&0));
                set(&mut it.parallelism, levels.context("expected numbers from 1, as in 1,4-8")?)
            },
        )
        .switch("--raw-trace", "Show tracepoint fields as they are stored", |it, on| it.wishes.raw_trace = on)
        .switch("--full-source-path", "Show source files with their directories", |it, on| it.full_paths = on)
        .switch("-b --branch-stack", "Count taken branches [on if recorded]", |it, on| it.branches = Some(on))
        .switch("--mem-mode", "Sum memory accesses by their cost", |it, on| it.wishes.memory = on)
        .switch("--group", "Show events side by side [on for groups]", |it, on| it.group = Some(on))
        .value("--group-sort-idx N", "Order a group's rows by its event N, from 0", |settings, value| {
            set(&mut settings.group_sort_index, value.parse::<usize>()?)
        })
        .switch("--skip-empty", "Leave out events with no samples [on]", |it, on| it.skip_empty = on)
        .switch("-U --hide-unresolved", "Leave out what has no symbol", |it, on| it.hide_unresolved = on)
        .value("--symbol-filter TEXT", "Keep functions with TEXT in their name", |settings, value| {
            set(&mut settings.symbol_part, value.0.clone().into_vec())
        })
        .value(
            "--percentage HOW",
            "Of all samples (absolute), or of those kept (relative)",
            |settings, value| set(&mut settings.relative, is_relative(value)?),
        )
        .value("-p --parent REGEX", "Add a column for the caller that matches", |settings, value| {
            (settings.parent, settings.wishes.parent) = (value.parse()?, true);
            Ok(())
        })
        .switch("-x --exclude-other", "Keep only samples that have a parent", |it, on| it.needs_parent = on)
        .value(
            "--ignore-callees REGEX",
            "Charge these functions with all that they call",
            |settings, value| set(&mut settings.ignore_callees, Some(value.parse()?)),
        )
        .value("--time-quantum TIME", "The step of the time key, such as 10ms [100ms]", |settings, value| {
            set(&mut settings.time_quantum, quantum(value.text()?)?)
        })
}

pub fn layout_flags() -> Table<Style> {
    Table::<Style>::shared()
        .switch("-q --quiet", "Show the rows alone", |style, on| style.quiet = on)
        .switch("-H --hierarchy", "Nest the rows, a level for each key", |style, on| style.hierarchy = on)
        .switch("--ns", "Show times to the nanosecond", |style, on| style.nanoseconds = on)
        .value("-t --field-separator TEXT", "Put TEXT between columns", |style, value| {
            set(&mut style.separator, separator(value)?)
        })
        .value("-w --column-widths N,...", "Give the columns these widths", |style, value| {
            style.widths = value.list()?;
            ensure!(style.widths.iter().all(|&width| width <= MOST_WIDTH), "the most is {MOST_WIDTH}");
            Ok(())
        })
}

/// A whole number of nanoseconds, or of the unit that follows it.
fn quantum(text: &str) -> Result<Nanos> {
    let (number, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit.trim_start() {
        "" | "ns" => Some(1),
        "us" => Some(1_000),
        "ms" => Some(1_000_000),
        "s" => Some(Nanos::PER_SECOND),
        _ => None,
    };
    let nanos = number.parse::<u64>().ok().zip(scale).and_then(|(number, scale)| number.checked_mul(scale));
    nanos
        .filter(|&nanos| nanos > 0)
        .map(Nanos)
        .context("expected a whole number above 0 with ns, us, ms or s")
}
