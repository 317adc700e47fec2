//! What one event's samples hold, and how often they are taken.

use dwell_events::Terms;
use dwell_format::attr::kind;
use dwell_format::{Attr, AttrFlags, ReadFormat, SampleType};

use crate::{CallGraph, CallGraphError, Level, Rate, RegisterSet, Settings, Target};

const DEFAULT_RATE: Rate = Rate::Frequency(4000);

/// Why `event` cannot be recorded as it was written, if there is a reason.
pub(crate) fn obstacle(event: &dwell_events::Event, has_filter: bool) -> Option<&'static str> {
    let (terms, modifiers) = (&event.terms, &event.modifiers);
    let obstacles = [
        (!event.can_sample(), "it can be counted but not sampled"),
        (has_filter && event.attr.kind != kind::TRACEPOINT, "only tracepoints take a filter"),
        (terms.max_samples.is_some(), "the nr term does not apply to recording"),
        (terms.per_core, "the percore term does not apply to recording"),
        (
            modifiers.weak || modifiers.bpf || modifiers.retire_latency,
            "the modifiers W, b and R are not supported",
        ),
    ];
    obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

/// The mode that an event's terms ask for, or else `default`.
pub(crate) fn call_graph_of(
    terms: &Terms,
    default: Option<CallGraph>,
) -> Result<Option<CallGraph>, CallGraphError> {
    use dwell_events::CallGraph as Term;
    let mode = match (terms.call_graph, default) {
        (Some(Term::None), _) => None,
        (None, _)
        | (Some(Term::FramePointers), Some(CallGraph::FramePointers(_)))
        | (Some(Term::Dwarf), Some(CallGraph::Dwarf(_)))
        | (Some(Term::Unwind), Some(CallGraph::Unwind(_))) => {
            default.or(terms.max_stack.map(CallGraph::FramePointers))
        }
        (Some(Term::FramePointers), _) => Some(CallGraph::FramePointers(0)),
        (Some(Term::Dwarf), _) => Some(CallGraph::DWARF),
        (Some(Term::Unwind), _) => Some(CallGraph::UNWIND),
        (Some(Term::Lbr), _) => return Err(CallGraphError::LastBranches),
    };
    mode.map(|mode| terms.stack_size.map_or(Ok(mode), |bytes| mode.with_stack(bytes.into()))).transpose()
}

/// What every event of a recording has.
pub(crate) fn add_basics(attr: &mut Attr, target: &Target, settings: &Settings) {
    attr.flags |= AttrFlags::SAMPLE_ID_ALL;
    attr.flags.set(AttrFlags::INHERIT, !settings.no_inherit && !target.is_system_wide());
    attr.read_format = ReadFormat::ID | ReadFormat::LOST;
    attr.sample_type |= SampleType::IP | SampleType::TID | (SampleType::TIME - settings.omitted_fields);
    if target.is_system_wide() || target.omits_cpus() || settings.extra_fields.contains(SampleType::CPU) {
        attr.sample_type |= SampleType::CPU;
    }
}

pub(crate) fn sampling_attr(
    event: &dwell_events::Event,
    call_graph: Option<CallGraph>,
    target: &Target,
    settings: &Settings,
) -> Attr {
    let (mut attr, terms) = (event.attr.clone(), &event.terms);
    add_basics(&mut attr, target, settings);
    let own_rate = terms.period.map(Rate::Period).or(terms.freq.map(Rate::Frequency));
    match own_rate.or(settings.rate).or(event.default_period.map(Rate::Period)).unwrap_or(DEFAULT_RATE) {
        Rate::Period(period) => attr.sample_period = period,
        Rate::Frequency(hertz) => {
            attr.sample_period = hertz;
            attr.flags |= AttrFlags::FREQ;
            attr.sample_type |= SampleType::PERIOD;
        }
    }
    if event.has_payload() {
        attr.sample_type |= SampleType::RAW | SampleType::CPU | SampleType::PERIOD;
    }
    attr.sample_type = (attr.sample_type | settings.extra_fields) - settings.omitted_fields;
    match settings.level.filter(|_| !event.modifiers.has_privilege_level()) {
        Some(Level::User) => attr.flags |= AttrFlags::EXCLUDE_KERNEL,
        Some(Level::Kernel) => attr.flags |= AttrFlags::EXCLUDE_USER,
        None => {}
    }
    if settings.thread_counts || settings.running_time {
        attr.read_format |= ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
    }
    attr.flags.set(AttrFlags::INHERIT_STAT, settings.thread_counts);
    attr.flags.set(AttrFlags::WRITE_BACKWARD, terms.overwrite.unwrap_or(settings.overwrite));
    attr.wakeup = settings.no_buffering.into();

    attr.branch_sample_type = terms.branch_type.unwrap_or(settings.branches);
    attr.sample_regs_user = settings.user_registers.mask();
    attr.sample_regs_intr = settings.interrupt_registers.mask();
    call_graph.into_iter().for_each(|mode| add_callers(&mut attr, mode, settings.chain_level));
    attr.sample_type.set(SampleType::BRANCH_STACK, !attr.branch_sample_type.is_empty());
    attr.sample_type.set(SampleType::REGS_USER, attr.sample_regs_user != 0);
    attr.sample_type.set(SampleType::REGS_INTR, attr.sample_regs_intr != 0);

    attr.sample_max_stack = terms.max_stack.unwrap_or(attr.sample_max_stack);
    terms.time.into_iter().for_each(|on| attr.sample_type.set(SampleType::TIME, on));
    terms.inherit.into_iter().for_each(|on| attr.flags.set(AttrFlags::INHERIT, on));
    if event.modifiers.precise_max {
        attr.precise_ip = 3;
    }
    attr
}

fn add_callers(attr: &mut Attr, mode: CallGraph, only: Option<Level>) {
    attr.sample_type |= SampleType::CALLCHAIN;
    attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, only == Some(Level::User));
    attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, only == Some(Level::Kernel));
    match mode {
        CallGraph::FramePointers(frames) => attr.sample_max_stack = frames,
        _ if only == Some(Level::Kernel) => {}
        CallGraph::Dwarf(bytes) | CallGraph::Unwind(bytes) => {
            attr.sample_type |= SampleType::STACK_USER;
            (attr.sample_regs_user, attr.sample_stack_user) = (RegisterSet::all().mask(), bytes);
            // When we unwind, the kernel's frame-pointer chain carries on where the copy ends.
            attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_USER, matches!(mode, CallGraph::Dwarf(_)));
        }
    }
}
