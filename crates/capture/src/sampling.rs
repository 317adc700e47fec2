//! What one event's samples hold, and how often they are taken.

use dwell_events::Terms;
use dwell_format::attr::kind;
use dwell_format::{Attr, AttrFlags, ReadFormat, SampleType};

use crate::{CallGraph, CallGraphError, Rate, Settings, Target};

const DEFAULT_FREQUENCY: u64 = 4000;

/// The registers that unwinding starts from: all the general ones.
const UNWIND_REGISTERS: u64 = if cfg!(target_arch = "aarch64") { (1 << 33) - 1 } else { 0xff_0fff };

/// Why `event` cannot be recorded as it was written, if there is a reason.
pub(crate) fn obstacle(event: &dwell_events::Event, has_filter: bool) -> Option<&'static str> {
    let (terms, modifiers) = (&event.terms, &event.modifiers);
    let obstacles = [
        (!event.can_sample(), "it can be counted but not sampled"),
        (has_filter && event.attr.kind != kind::TRACEPOINT, "only tracepoints take a filter"),
        (terms.overwrite == Some(true), "the overwrite term is not supported"),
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
    match own_rate.or(settings.rate).or(event.default_period.map(Rate::Period)) {
        Some(Rate::Period(period)) => attr.sample_period = period,
        rate => {
            attr.sample_period =
                if let Some(Rate::Frequency(hertz)) = rate { hertz } else { DEFAULT_FREQUENCY };
            attr.flags |= AttrFlags::FREQ;
            attr.sample_type |= SampleType::PERIOD;
        }
    }
    if event.has_payload() {
        attr.sample_type |= SampleType::RAW | SampleType::CPU | SampleType::PERIOD;
    }
    attr.sample_type = (attr.sample_type | settings.extra_fields) - settings.omitted_fields;
    match call_graph {
        None => {}
        Some(CallGraph::FramePointers(frames)) => attr.sample_max_stack = frames,
        Some(CallGraph::Dwarf(bytes) | CallGraph::Unwind(bytes)) => {
            attr.sample_type |= SampleType::REGS_USER | SampleType::STACK_USER;
            (attr.sample_regs_user, attr.sample_stack_user) = (UNWIND_REGISTERS, bytes);
            // When we unwind, the kernel's frame-pointer chain carries on where the copy ends.
            attr.flags
                .set(AttrFlags::EXCLUDE_CALLCHAIN_USER, matches!(call_graph, Some(CallGraph::Dwarf(_))));
        }
    }
    attr.sample_type.set(SampleType::CALLCHAIN, call_graph.is_some());
    attr.sample_max_stack = terms.max_stack.unwrap_or(attr.sample_max_stack);
    if let Some(branches) = terms.branch_type.filter(|branches| !branches.is_empty()) {
        attr.sample_type |= SampleType::BRANCH_STACK;
        attr.branch_sample_type = branches;
    }
    terms.time.into_iter().for_each(|on| attr.sample_type.set(SampleType::TIME, on));
    terms.inherit.into_iter().for_each(|on| attr.flags.set(AttrFlags::INHERIT, on));
    if event.modifiers.precise_max {
        attr.precise_ip = 3;
    }
    attr
}
