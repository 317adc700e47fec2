//! The flags of `record`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use dwell_capture::off_cpu::Threshold;
use dwell_capture::{CallGraph, Settings};
use dwell_sys::limits;

use super::sample_flags;
use super::scope::Scope;
use super::timing::Timing;
use crate::live::{Named, Subject};
use crate::options::{Table, Value, set};

/// The flags as they were given.
#[derive(Debug, Default)]
pub struct Options {
    pub events: Vec<Named>,
    pub subject: Subject,
    pub scope: Scope,
    pub timing: Timing,
    pub frequency: Option<u64>,
    pub period: Option<u64>,
    pub settings: Settings,
    /// What a bare `-g` means, and the size of its stack copies, if the configuration says.
    pub usual_call_graph: (Option<CallGraph>, Option<u64>),
    pub off_cpu: bool,
    pub off_cpu_threshold: Option<Threshold>,
    pub output: Option<PathBuf>,
    pub compression: Option<u32>,
    pub queue_depth: Option<usize>,
    pub no_build_ids: bool,
    pub no_cache: bool,
    pub all_build_ids: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub dry_run: bool,
    /// The rest have no flags, and are for `why`. This one adds the notes that explain waits.
    pub explains: bool,
    /// Whether standard output is ours alone, so that the command's goes to standard error.
    pub keeps_stdout: bool,
}

const LACKING: &str = "-r --realtime, -S --snapshot, --affinity, --aux-sample, --debuginfod, --kcore, \
    --mmap-flush, --num-thread-synthesize, --proc-map-timeout, --setup-filter, --switch-output-event, \
    --tail-synthesize, --timestamp-boundary, --vmlinux";

pub fn table(command: &'static str, summary: &str, events_help: &'static str) -> Table<Options> {
    Table::new(command, "[FLAGS] [--] [COMMAND [ARGUMENTS]]", summary)
        .include(Subject::target_flags(), |options: &mut Options| &mut options.subject)
        .include(Scope::flags(), |options| &mut options.scope)
        .include(Timing::flags(), |options| &mut options.timing)
        .include(Named::flags(events_help), |options| &mut options.events)
        .include(event_flags(), |options| options)
        .checked("-g", "Record callers, by frame pointers unless --call-graph is given", record_callers)
        .include(sample_flags::table(), |options: &mut Options| &mut options.settings)
        .include(output_flags(), |options| options)
        .include(call_graph_key("call-graph.record-mode"), |options| options)
        .key("call-graph.dump-size", |it, value| set(&mut it.usual_call_graph.1, value.parse::<u64>()?))
        .lacking(LACKING)
        .ends_at_operand()
}

/// The keys that are for `record` alone.
pub fn keys() -> Table<Options> {
    call_graph_key("record.call-graph").key("record.build-id", |it, value| {
        (it.no_cache, it.no_build_ids) = match value.text()? {
            "cache" => (false, false),
            "no-cache" => (true, false),
            "skip" | "mmap" => (false, true),
            _ => bail!("expected cache, no-cache, skip or mmap"),
        };
        Ok(())
    })
}

/// A key that says what `-g` means.
pub fn call_graph_key(name: &'static str) -> Table<Options> {
    Table::<Options>::shared()
        .key(name, |it, value| set(&mut it.usual_call_graph.0, value.parse::<CallGraph>()?))
}

fn record_callers(options: &mut Options, _: bool) -> Result<()> {
    let (mode, bytes) = options.usual_call_graph;
    let mode = mode.unwrap_or(CallGraph::FramePointers(0));
    let mode = bytes.map_or(Ok(mode), |bytes| mode.with_stack(bytes)).context("call-graph.dump-size")?;
    options.settings.call_graph.get_or_insert(mode);
    Ok(())
}

/// Those that `top` has too.
pub fn live_flags() -> Table<Options> {
    let names = "all-cpus cpu pid tid no-inherit cgroup uid event filter freq count off-cpu mmap-pages g call-graph \
        all-user all-kernel all-cgroups";
    table("", "", "Sample these events, not cycles").only(names)
}

fn event_flags() -> Table<Options> {
    Table::<Options>::shared()
        .value("-F --freq HERTZ", "Sample this often, or at the `max` allowed (default 4000)", |it, value| {
            let limit = || limits::max_sample_rate().context("the kernel's limit cannot be read");
            set(&mut it.frequency, if value.0 == "max" { limit()? } else { positive(value)? })
        })
        .value("-c --count N", "Sample once in N counts", |it, value| set(&mut it.period, positive(value)?))
        .switch("--off-cpu", "Record where threads wait, as the event offcpu-time", |it, on| it.off_cpu = on)
        .value(
            "--off-cpu-thresh TIME",
            "Sum waits below this: ms, or as in 100us (default 500)",
            |it, value| set(&mut it.off_cpu_threshold, value.text()?.parse::<Threshold>()?),
        )
}

fn output_flags() -> Table<Options> {
    Table::<Options>::shared()
        .value(
            "-o --output FILE",
            "Write here, or with - to standard output (default perf.data)",
            |it, value| set(&mut it.output, value.path()),
        )
        .attached(
            "-z --compression-level LEVEL",
            "Compress with zstd, from 1 (default) to 22",
            |it, value| set(&mut it.compression, up_to(22, value)?),
        )
        .negated(|it| it.compression = None)
        .attached("--aio DEPTH", "Write from another thread, 1 (default) to 4 rounds behind", |it, value| {
            set(&mut it.queue_depth, up_to(4, value)?.map(|depth| depth as usize))
        })
        .negated(|it| it.queue_depth = None)
        .switch(
            "--overwrite",
            "Keep only the latest samples that fit the rings, until a file ends",
            |it, on| it.settings.overwrite = on,
        )
        .switch("--buildid-all", "List and cache every mapped file, sampled or not", |it, on| {
            it.all_build_ids = on
        })
        .switch("-B --no-buildid", "Neither list nor cache files by build id", |it, on| it.no_build_ids = on)
        .switch("-N --no-buildid-cache", "Copy no files into ~/.debug", |it, on| it.no_cache = on)
        .switch("-q --quiet", "Print nothing but errors", |it, on| it.quiet = on)
        .switch("-v --verbose", "Show each event as it was opened", |it, on| it.verbose = on)
        .switch("--dry-run", "Check the flags and events, and record nothing", |it, on| it.dry_run = on)
}

fn positive(value: &Value) -> Result<u64> {
    let number = value.parse::<i64>().ok().filter(|&number| number > 0);
    number.map(i64::unsigned_abs).context("expected a whole number above zero")
}

/// A number that is 1 if it is left out, and turns its flag off if it is 0.
fn up_to(most: u32, value: Option<&Value>) -> Result<Option<u32>> {
    let number = value.map_or(Ok(1), Value::parse).ok().filter(|&number| number <= most);
    Ok(Some(number.with_context(|| format!("expected a number from 0 to {most}"))?)
        .filter(|&number| number > 0))
}
