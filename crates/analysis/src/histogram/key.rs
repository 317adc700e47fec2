//! What rows are told apart by, what is summed for them, and the names of both.

use dwell_format::Event;
use dwell_format::attr::kind;
use dwell_tracepoint::{Field, Format, TracingData};

use super::{Access, Cost, SourcePart};

/// A sum over a row's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The share of the samples that have the row anywhere in their stack.
    Children,
    /// The share of the samples taken in the row itself.
    Overhead,
    /// As the overhead, with each sample divided by the number of threads that were running.
    Latency,
    /// The same, for the samples that have the row anywhere in their stack.
    ChildrenLatency,
    /// The part of the overhead that was in the kernel.
    System,
    /// The part of the overhead that was in user space.
    User,
    /// The number of samples.
    Samples,
    /// The sum of their periods.
    Period,
}

/// Which address a key is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spot {
    /// The sample's address or, for children totals, a caller's.
    Sampled,
    /// The source of a taken branch.
    From,
    /// Its target.
    To,
}

/// A property that separates rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Key {
    Comm,
    Thread,
    Process,
    Cpu,
    /// The start of the interval that the sample is in.
    Time,
    Cgroup,
    /// The system call that a `raw_syscalls` sample is of.
    Syscall,
    /// How many threads were running.
    Parallelism,
    /// The first function of the stack that matches a pattern.
    Parent,
    Dso(Spot),
    Symbol(Spot),
    SourceLine(Spot),
    SourceFile,
    /// A tracepoint's whole payload.
    Trace,
    Field(TraceField),
    Access(Access),
    Mispredicted,
    Aborted,
    InTransaction,
    /// The cycles since the branch before.
    Cycles,
    /// Instructions per cycle. It has no values, and keeps the place that perf gives it.
    Ipc,
}

/// One field of one tracepoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceField {
    /// The index of the event.
    pub event: usize,
    /// Where it is in the payload.
    pub field: Field,
    /// Whether to show its value as stored, rather than as the print format does.
    pub raw: bool,
}

/// A measure or a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Column {
    Measure(Measure),
    Key(Key),
}

/// Why a name in `--sort` or `--fields` can't be used.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum KeyError {
    #[error("'{0}' is neither a sort key nor a field of a recorded tracepoint")]
    Unknown(String),
    #[error("perf has the sort key '{0}', but dwell does not")]
    Lacking(&'static str),
    #[error("the sort key '{0}' needs a recording with branch stacks, as perf record -b makes")]
    NeedsBranches(String),
    #[error("the sort key '{0}' needs a recording with call chains; record with -g")]
    NeedsCallChains(String),
    #[error("'{0}' needs a recording with context switches; record with --switch-events")]
    NeedsSwitches(String),
    #[error("the sort key '{0}' needs a recording of tracepoints")]
    NeedsTracepoints(String),
    #[error("the sort key 'syscall' needs a recording of system calls; record with `dwell trace record`")]
    NeedsSyscalls,
    #[error("the sort key '{0}' needs a field that the samples lack; record with {1}")]
    NeedsField(String, &'static str),
    #[error("'{0}' names no recorded tracepoint")]
    NoSuchEvent(String),
    #[error("'{0}' is part of the names of several events")]
    AmbiguousEvent(String),
    #[error("the list of keys is empty")]
    Empty,
}

const fn key(key: Key) -> Option<Column> {
    Some(Column::Key(key))
}

const fn measure(measure: Measure) -> Option<Column> {
    Some(Column::Measure(measure))
}

const fn access(access: Access) -> Option<Column> {
    key(Key::Access(access))
}

/// A name may be cut short, and then means the first here that begins so.
static NAMES: [(&str, Option<Column>); 50] = [
    ("pid", key(Key::Thread)),
    ("comm", key(Key::Comm)),
    ("dso", key(Key::Dso(Spot::Sampled))),
    ("symbol", key(Key::Symbol(Spot::Sampled))),
    ("parent", key(Key::Parent)),
    ("cpu", key(Key::Cpu)),
    ("socket", None),
    ("srcline", key(Key::SourceLine(Spot::Sampled))),
    ("srcfile", key(Key::SourceFile)),
    ("trace", key(Key::Trace)),
    ("cgroup", key(Key::Cgroup)),
    ("time", key(Key::Time)),
    ("parallelism", key(Key::Parallelism)),
    ("tgid", key(Key::Process)),
    ("syscall", key(Key::Syscall)),
    ("overhead", measure(Measure::Overhead)),
    ("latency", measure(Measure::Latency)),
    ("overhead_sys", measure(Measure::System)),
    ("overhead_us", measure(Measure::User)),
    ("overhead_children", measure(Measure::Children)),
    ("latency_children", measure(Measure::ChildrenLatency)),
    ("sample", measure(Measure::Samples)),
    ("period", measure(Measure::Period)),
    ("dso_from", key(Key::Dso(Spot::From))),
    ("dso_to", key(Key::Dso(Spot::To))),
    ("symbol_from", key(Key::Symbol(Spot::From))),
    ("symbol_to", key(Key::Symbol(Spot::To))),
    ("mispredict", key(Key::Mispredicted)),
    ("abort", key(Key::Aborted)),
    ("in_tx", key(Key::InTransaction)),
    ("cycles", key(Key::Cycles)),
    ("srcline_from", key(Key::SourceLine(Spot::From))),
    ("srcline_to", key(Key::SourceLine(Spot::To))),
    ("local_weight", access(Access::Each(Cost::Weight))),
    ("weight", access(Access::Total(Cost::Weight))),
    ("local_ins_lat", access(Access::Each(Cost::InstructionLatency))),
    ("ins_lat", access(Access::Total(Cost::InstructionLatency))),
    ("local_p_stage_cyc", access(Access::Each(Cost::RetireLatency))),
    ("p_stage_cyc", access(Access::Total(Cost::RetireLatency))),
    ("local_retire_lat", access(Access::Each(Cost::RetireLatency))),
    ("retire_lat", access(Access::Total(Cost::RetireLatency))),
    ("mem", access(Access::Source(SourcePart::Level))),
    ("snoop", access(Access::Source(SourcePart::Snoop))),
    ("tlb", access(Access::Source(SourcePart::Tlb))),
    ("locked", access(Access::Source(SourcePart::Locked))),
    ("blocked", access(Access::Source(SourcePart::Blocked))),
    ("symbol_daddr", access(Access::Symbol)),
    ("dso_daddr", access(Access::Object)),
    ("data_page_size", access(Access::DataPageSize)),
    ("code_page_size", access(Access::CodePageSize)),
];

const LACKING: &str = "overhead_guest_sys overhead_guest_us weight1 weight2 weight3 op cache memory dtlb \
    comm_nodigit transaction symbol_size dso_size cgroup_id addr simd type typeoff symoff typecln addr_from \
    addr_to dcacheline symbol_iaddr phys_daddr";

/// An event of the recording, with its format if it is a tracepoint.
pub(crate) type Traced<'a> = (&'a str, Option<&'a Format>);

impl Measure {
    /// Whether it is a share of wall-clock time, and not of periods.
    pub fn is_latency(self) -> bool {
        matches!(self, Self::Latency | Self::ChildrenLatency)
    }

    /// Whether it counts the samples below a row too.
    pub fn has_children(self) -> bool {
        matches!(self, Self::Children | Self::ChildrenLatency)
    }
}

impl Column {
    pub(super) fn is_latency(&self) -> bool {
        matches!(self, Self::Measure(measure) if measure.is_latency())
    }
}

impl Key {
    pub(crate) fn needs_branches(&self) -> bool {
        match self {
            Self::Dso(spot) | Self::Symbol(spot) | Self::SourceLine(spot) => *spot != Spot::Sampled,
            Self::Mispredicted | Self::Aborted | Self::InTransaction | Self::Cycles => true,
            _ => false,
        }
    }

    /// Whether each frame of a stack has its own value.
    pub(crate) fn is_per_frame(&self) -> bool {
        use Spot::Sampled;
        matches!(
            self,
            Self::Dso(Sampled) | Self::Symbol(Sampled) | Self::SourceLine(Sampled) | Self::SourceFile
        )
    }
}

/// The columns that one name stands for.
pub(crate) fn columns_named(name: &str, events: &[Traced], raw: bool) -> Result<Vec<Column>, KeyError> {
    let lower = name.to_ascii_lowercase();
    let known = NAMES.iter().find(|(known, _)| known.starts_with(&lower));
    // Tracepoints have fields such as `data`, `lock` and `weight`, which say more than a key of accesses.
    if let Some((_, Some(Column::Key(Key::Access(_))))) = known
        && let Ok(columns) = fields_named(name, events, raw)
    {
        return Ok(columns);
    }
    match known {
        Some((_, Some(Column::Key(Key::Syscall))))
            if !events.iter().any(|it| it.1.is_some_and(is_of_syscalls)) =>
        {
            Err(KeyError::NeedsSyscalls)
        }
        Some((_, Some(column))) => Ok(vec![column.clone()]),
        Some((known, None)) => Err(KeyError::Lacking(known)),
        None => fields_named(name, events, raw).map_err(|error| {
            LACKING.split(' ').find(|theirs| *theirs == lower).map_or(error, KeyError::Lacking)
        }),
    }
}

/// Reads `trace_fields` and `[EVENT.]FIELD[/raw]`, where `FIELD` may be `*`.
fn fields_named(name: &str, events: &[Traced], raw: bool) -> Result<Vec<Column>, KeyError> {
    let (path, raw) = name.strip_suffix("/raw").map_or((name, raw), |path| (path, true));
    let (only, wanted) = match path.split_once('.') {
        Some((event, field)) => (Some(event_named(event, events)?), field),
        None => (None, path),
    };
    let all = wanted == if only.is_some() { "*" } else { "trace_fields" };
    let mut columns = Vec::new();
    for (event, (_, format)) in events.iter().enumerate() {
        let Some(format) = format.filter(|_| only.is_none_or(|only| only == event)) else { continue };
        let fields = if all { format.own_fields().collect() } else { Vec::from_iter(format.field(wanted)) };
        let keys =
            fields.into_iter().map(|field| Key::Field(TraceField { event, field: field.clone(), raw }));
        columns.extend(keys.map(Column::Key));
    }
    match (columns.is_empty(), all) {
        (true, false) => Err(KeyError::Unknown(name.into())),
        (true, true) if events.iter().all(|(_, format)| format.is_none()) => {
            Err(KeyError::NeedsTracepoints(name.into()))
        }
        _ => Ok(columns),
    }
}

/// Finds an event by `%NUMBER`, by its whole name, or by a part that only it has.
fn event_named(name: &str, events: &[Traced]) -> Result<usize, KeyError> {
    let found = if let Some(number) = name.strip_prefix('%') {
        number.parse::<usize>().ok().and_then(|number| number.checked_sub(1))
    } else if let Some(exact) = events.iter().position(|(event, _)| *event == name) {
        Some(exact)
    } else {
        match (0..events.len()).filter(|&index| events[index].0.contains(name)).collect::<Vec<_>>()[..] {
            [] => None,
            [only] => Some(only),
            _ => return Err(KeyError::AmbiguousEvent(name.into())),
        }
    };
    let is_traced = |&index: &usize| events.get(index).is_some_and(|(_, format)| format.is_some());
    found.filter(is_traced).ok_or_else(|| KeyError::NoSuchEvent(name.into()))
}

pub(super) fn is_of_syscalls(format: &Format) -> bool {
    format.system == "raw_syscalls"
}

/// An event's format, if it is a tracepoint.
pub(super) fn format_of<'a>(event: &Event, tracing: Option<&'a TracingData>) -> Option<&'a Format> {
    tracing.filter(|_| event.attr.kind == kind::TRACEPOINT)?.format(event.attr.config)
}
