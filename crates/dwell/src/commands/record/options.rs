//! The flags of `record`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use dwell_capture::off_cpu::Threshold;
use dwell_capture::{CallGraph, Settings};
use dwell_format::SampleType;
use dwell_sys::{Clock, cpus, limits};

use crate::options::{Table, Value, set};

/// One `-e`, with the filters that followed it.
#[derive(Debug, Default)]
pub struct Named {
    pub events: String,
    pub filters: Vec<String>,
}

/// The flags as they were given.
#[derive(Debug, Default)]
pub struct Options {
    pub events: Vec<Named>,
    pub all_cpus: bool,
    pub cpus: Option<Vec<u32>>,
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub inherit: Option<bool>,
    pub frequency: Option<u64>,
    pub period: Option<u64>,
    pub delay: Option<Duration>,
    pub settings: Settings,
    pub off_cpu: bool,
    pub off_cpu_threshold: Option<Threshold>,
    pub output: Option<PathBuf>,
    pub compression: Option<u32>,
    pub queue_depth: Option<usize>,
    pub no_build_ids: bool,
    pub no_cache: bool,
    pub all_build_ids: bool,
    pub quiet: bool,
}

const LACKING: &str = "-b --branch-any, -j --branch-filter, -G --cgroup, -I --intr-regs, -n --no-samples, \
    -r --realtime, -S --snapshot, -s --stat, -u --uid, -v --verbose, -W --weight, --affinity, --all-cgroups, \
    --all-kernel, --all-user, --aux-sample, --code-page-size, --control, --data-mmap, --data-page-size, \
    --debuginfod, --dry-run, --kcore, --kernel-callchains, --latency, --max-size, --mmap-flush, --namespaces, \
    --no-buffering, --num-thread-synthesize, --overwrite, --per-thread, --phys-data, --proc-map-timeout, \
    --running-time, --sample-mem-info, --setup-filter, --switch-max-files, --switch-output, \
    --switch-output-event, --synth, --tail-synthesize, --threads, --timestamp-boundary, --timestamp-filename, \
    --transaction, --user-callchains, --user-regs, --vmlinux";

pub fn table() -> Table<Options> {
    let summary = "Sample a command, running processes or whole CPUs into perf.data.";
    Table::new("record", "[FLAGS] [--] [COMMAND [ARGUMENTS]]", summary)
        .include(target_flags(), |options| options)
        .include(event_flags(), |options| options)
        .include(sample_flags(), |options: &mut Options| &mut options.settings)
        .include(output_flags(), |options| options)
        .lacking(LACKING)
        .ends_at_operand()
}

fn target_flags() -> Table<Options> {
    Table::<Options>::shared()
        .switch("-a --all-cpus", "Record every process, as when nothing else is named", |it, on| {
            it.all_cpus = on
        })
        .value("-C --cpu CPUS", "Record only these CPUs, such as 0,2-3", |it, value| {
            set(&mut it.cpus, cpus::parse_list(value.text()?).context("expected CPUs such as 0,2-3")?)
        })
        .value("-p --pid PIDS", "Record these running processes", |it, value| add_ids(&mut it.pids, value))
        .value("-t --tid TIDS", "Record these running threads", |it, value| add_ids(&mut it.tids, value))
        .switch("-i --no-inherit", "Leave out new threads and processes", |it, on| it.inherit = Some(!on))
        .value("-D --delay MS", "Wait this long before sampling", |it, value| {
            let milliseconds =
                value.parse().context("expected milliseconds; -1 and ranges are not supported")?;
            set(&mut it.delay, Some(Duration::from_millis(milliseconds)).filter(|delay| !delay.is_zero()))
        })
}

fn event_flags() -> Table<Options> {
    Table::<Options>::shared()
        .value("-e --event EVENTS", "Sample these events, not cycles", |it, value| {
            it.events.push(Named { events: value.text()?.to_owned(), filters: Vec::new() });
            Ok(())
        })
        .value("--filter FILTER", "Keep the hits of the last -e's tracepoints that match", |it, value| {
            add_filter(it, value.text()?.to_owned())
        })
        .attached("--exclude-perf", "Drop dwell's own hits of the last -e's tracepoints", |it, value| {
            ensure!(value.is_none(), "it takes no value");
            add_filter(it, format!("common_pid != {}", std::process::id()))
        })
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

fn sample_flags() -> Table<Settings> {
    Table::<Settings>::shared()
        .switch("--strict-freq", "Fail if the kernel allows no such frequency", |it, on| {
            it.strict_frequency = on
        })
        .switch("-g", "Record callers, by frame pointers unless --call-graph is given", |it, _| {
            it.call_graph.get_or_insert(CallGraph::FramePointers(0));
        })
        .value(
            "--call-graph MODE",
            "Record callers: fp[,FRAMES], dwarf[,BYTES] or unwind[,BYTES]",
            |it, value| set(&mut it.call_graph, value.parse::<CallGraph>()?),
        )
        .negated(|it| it.call_graph = None)
        .switch("-d --data", "Record data addresses", |it, on| {
            it.extra_fields.set(SampleType::ADDR | SampleType::DATA_SRC, on);
        })
        .switch("-R --raw-samples", "Record every event's raw payload", |it, on| {
            it.extra_fields.set(SampleType::RAW | SampleType::CPU, on);
        })
        .switch("-T --timestamp", "Record times (default)", |it, on| force(it, SampleType::TIME, on))
        .switch("-P --period", "Record periods, even fixed ones", |it, on| force(it, SampleType::PERIOD, on))
        .switch("--sample-cpu", "Record each sample's CPU", |it, on| it.extra_fields.set(SampleType::CPU, on))
        .switch("--sample-identifier", "Begin each sample with its event's id", |it, on| {
            it.extra_fields.set(SampleType::IDENTIFIER, on);
        })
        .value(
            "-k --clockid CLOCK",
            "Take times from monotonic, monotonic_raw, realtime or boottime",
            |it, value| set(&mut it.clock, clock(value.text()?)?),
        )
        .negated(|it| it.clock = None)
        .switch("--switch-events", "Record context switches", |it, on| it.switches = on)
        .switch("--no-bpf-event", "Leave out the loading of BPF programs", |it, on| it.no_bpf_events = on)
        .switch("--buildid-mmap", "Name mapped files by build id (default)", |it, on| {
            it.no_build_id_mappings = !on
        })
        .value("-m --mmap-pages SIZE", "Each CPU's ring, in pages or with a unit as in 4M", |it, value| {
            set(&mut it.ring_pages, ring_pages(value.text()?)?)
        })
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
        .switch("--buildid-all", "List and cache every mapped file, sampled or not", |it, on| {
            it.all_build_ids = on
        })
        .switch("-B --no-buildid", "Neither list nor cache files by build id", |it, on| it.no_build_ids = on)
        .switch("-N --no-buildid-cache", "Copy no files into ~/.debug", |it, on| it.no_cache = on)
        .switch("-q --quiet", "Print nothing but errors", |it, on| it.quiet = on)
}

fn add_ids(ids: &mut Vec<u32>, value: &Value) -> Result<()> {
    ids.extend(value.list::<u32>().context("expected numbers with commas between them")?);
    Ok(())
}

fn add_filter(options: &mut Options, filter: String) -> Result<()> {
    options.events.last_mut().context("it must follow an -e that names tracepoints")?.filters.push(filter);
    Ok(())
}

fn force(settings: &mut Settings, field: SampleType, on: bool) {
    settings.extra_fields.set(field, on);
    settings.omitted_fields.set(field, !on);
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

fn clock(text: &str) -> Result<Clock> {
    let name = text.to_ascii_lowercase();
    let name = match name.trim_start_matches("clock_") {
        "mono" => "monotonic",
        "raw" => "monotonic_raw",
        "real" => "realtime",
        "boot" => "boottime",
        name => name,
    };
    let found =
        Clock::NAMED.iter().find(|&&(known, clock)| known == name || name.parse() == Ok(clock as u32));
    found.map(|&(_, clock)| clock).context("expected monotonic, monotonic_raw, realtime or boottime")
}

/// Rounds up to a power of two, which the kernel needs.
fn ring_pages(text: &str) -> Result<usize> {
    const LARGEST: usize = 2 << 30;
    let page = limits::page_size();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit {
        "" => page,
        "B" => 1,
        "K" => 1 << 10,
        "M" => 1 << 20,
        "G" => 1 << 30,
        _ => bail!("expected a number of pages, or a size in B, K, M or G"),
    };
    let bytes = digits.parse::<usize>().ok().and_then(|count| count.checked_mul(unit));
    let bytes =
        bytes.filter(|bytes| (1..=LARGEST).contains(bytes)).context("expected from one page to 2G")?;
    Ok(bytes.div_ceil(page).next_power_of_two())
}
