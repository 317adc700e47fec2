//! The fields of each event of a recording: what was asked for, less what its samples lack.

use dwell_format::attr::{kind, software};
use dwell_format::{Attr, BranchSampleType, Event, Feature, Form, Header, SampleType};
use dwell_replay::{Replay, is_off_cpu};

use super::fields::{EventType, Fields};
use super::payload::Trace;
use super::put::Put;
use super::registers::RegisterNames;
use super::spot::Style;
use super::wall_clock::WallClock;
use super::{Error, Options};

/// One absurd name must not widen the lines of every other event.
const MAX_LABEL_WIDTH: usize = 1024;

/// What a field is made from. Any one of the bits will do.
const SOURCES: &[(Fields, SampleType, &str)] = &[
    (Fields::IP, SampleType::IP, ""),
    (Fields::PID, SampleType::TID, ""),
    (Fields::TID, SampleType::TID, ""),
    (Fields::TIME, SampleType::TIME, "-T"),
    (Fields::TOD, SampleType::TIME, "-T"),
    (Fields::CPU, SampleType::CPU, "--sample-cpu"),
    (Fields::ADDR, SampleType::ADDR, "-d"),
    (Fields::DATA_SRC, SampleType::DATA_SRC, "-d"),
    (Fields::WEIGHT, SampleType::WEIGHT.union(SampleType::WEIGHT_STRUCT), "-W"),
    (Fields::INS_LAT, SampleType::WEIGHT_STRUCT, "-W"),
    (Fields::RETIRE_LAT, SampleType::WEIGHT_STRUCT, "-W"),
    (Fields::IREGS, SampleType::REGS_INTR, "--intr-regs"),
    (Fields::UREGS, SampleType::REGS_USER, "--user-regs"),
    (Fields::PHYS_ADDR, SampleType::PHYS_ADDR, "--phys-data"),
    (Fields::DATA_PAGE_SIZE, SampleType::DATA_PAGE_SIZE, "--data-page-size"),
    (Fields::CODE_PAGE_SIZE, SampleType::CODE_PAGE_SIZE, "--code-page-size"),
    (Fields::CGROUP, SampleType::CGROUP, "--all-cgroups"),
];

/// Fields that only add to another.
const DEPENDENCIES: &[(Fields, Fields)] =
    &[(Fields::SYMOFF, Fields::SYM), (Fields::SRCLINE, Fields::IP), (Fields::SRCCODE, Fields::IP)];

/// How the lines of a recording are made.
pub(super) struct Plan {
    /// One for each event.
    pub layouts: Vec<Layout>,
    pub registers: RegisterNames,
    pub wall_clock: WallClock,
}

/// How one event's lines are made.
pub(super) struct Layout {
    /// With none, its samples are not shown.
    pub fields: Fields,
    /// Its name, as wide as the longest.
    pub label: Vec<u8>,
    /// What prints its payload, if that is shown.
    pub trace: Option<Trace>,
    pub style: Style,
    /// Whether a sample's call chain stands in place of its address.
    pub shows_chain: bool,
    /// Whether the thread's name goes without padding, as it does above a call chain.
    pub bare_comm: bool,
    /// Whether the data address is given a symbol and a file.
    pub names_addr: bool,
}

impl Plan {
    pub fn new(replay: &Replay, options: &Options) -> Result<Self, Error> {
        let (header, is_pipe) = (replay.header(), *replay.form() == Form::Pipe);
        let width =
            header.events.iter().map(|event| event.name.len()).max().unwrap_or(0).min(MAX_LABEL_WIDTH);
        let mut of_type = [None; EventType::ALL.len()];
        let mut layouts = Vec::new();
        for event in header.events.iter() {
            let event_type = EventType::of(event.attr.kind);
            let fields = match of_type[event_type as usize] {
                Some(fields) => fields,
                None => {
                    *of_type[event_type as usize].insert(fields_of(event_type, header, is_pipe, options)?)
                }
            };
            layouts.push(Layout::new(event, fields, width, replay, options));
        }
        let shows_day = layouts.iter().any(|layout| layout.fields.contains(Fields::TOD));
        let registers = RegisterNames::of(replay.tables().machine().arch().unwrap_or(std::env::consts::ARCH));
        Ok(Self { layouts, registers, wall_clock: WallClock::new(header, shows_day)? })
    }
}

impl Layout {
    fn new(
        event: &Event,
        mut fields: Fields,
        label_width: usize,
        replay: &Replay,
        options: &Options,
    ) -> Self {
        let attr = &event.attr;
        if !attr.is_software(software::BPF_OUTPUT) || is_off_cpu(event) {
            fields -= Fields::BPF_OUTPUT;
        }
        let mut label = Vec::new();
        label.spaces(label_width.saturating_sub(event.name.len())).name(&event.name).text(": ");
        let tracing =
            replay.tracing().filter(|_| attr.kind == kind::TRACEPOINT && fields.contains(Fields::TRACE));
        let chains = fields.contains(Fields::IP) && !options.hide_call_graph;
        let shows_chain = chains && (has_chain(attr) || is_off_cpu(event));
        let faults = [software::PAGE_FAULTS, software::MINOR_FAULTS, software::MAJOR_FAULTS];
        Self {
            fields,
            label,
            trace: tracing.and_then(|tracing| tracing.format(attr.config)).map(Trace::new),
            style: Style::new(fields, shows_chain),
            shows_chain,
            bare_comm: chains && has_chain(attr),
            names_addr: faults.iter().any(|&config| attr.is_software(config)),
        }
    }
}

/// Checks that the recording has the events that `options` switch at.
pub(super) fn check_names(header: &Header, options: &Options) -> Result<(), Error> {
    let mut switches = options.switches.on.iter().chain(&options.switches.off);
    let missing = switches.find(|name| !header.events.iter().any(|event| event.name == **name));
    missing.map_or(Ok(()), |name| Err(Error::NoSuchEvent(name.clone())))
}

fn has_every_branch(event: &Event) -> bool {
    event.attr.branch_sample_type.contains(BranchSampleType::ANY)
}

fn has_chain(attr: &Attr) -> bool {
    attr.sample_type.contains(SampleType::CALLCHAIN)
}

/// Events of one type share their columns, and the first of them decides which there are.
fn fields_of(
    event_type: EventType,
    header: &Header,
    is_pipe: bool,
    options: &Options,
) -> Result<Fields, Error> {
    let choice = options.fields.of(event_type);
    let mut fields = choice.fields;
    let peers = || header.events.iter().filter(|event| EventType::of(event.attr.kind) == event_type);
    if fields.is_empty() {
        return Ok(fields);
    }
    if fields.contains(Fields::DSOFF) {
        fields |= Fields::DSO;
    }
    if !options.hide_call_graph {
        let has_stack = |event: &Event| {
            event.attr.sample_type.intersects(SampleType::CALLCHAIN | SampleType::BRANCH_STACK)
                || event.attr.sample_type.contains(SampleType::REGS_USER | SampleType::STACK_USER)
        };
        if is_pipe && peers().any(has_stack) {
            fields |= (Fields::IP | Fields::SYM) - choice.removed;
        } else if choice.is_default && peers().any(|event| has_chain(&event.attr)) {
            fields |= Fields::LOCATION;
        }
    }
    for &(field, needed) in DEPENDENCIES {
        if fields.contains(field) && !fields.contains(needed) {
            // What came by default goes along with what it added to.
            if choice.required.contains(field) || choice.is_named && !choice.removed.contains(needed) {
                return Err(Error::Dependent { field: field.name(), needed: needed.name() });
            }
            fields -= field;
        }
    }

    let Some(first) = peers().find(|event| !event.attr.is_software(software::DUMMY)) else {
        return Ok(fields);
    };
    if fields.intersects(Fields::PATH) && !header.events.iter().any(has_every_branch) {
        let field = (fields & Fields::PATH).name();
        return Err(Error::NotRecorded { event: first.name.clone(), field, flag: "-b" });
    }
    for &(field, source, flag) in SOURCES {
        if fields.contains(field) && !first.attr.sample_type.intersects(source) {
            // The event of a hardware trace has no samples of its own.
            if choice.required.contains(field) && !header.features.has(Feature::AUXTRACE) {
                return Err(Error::NotRecorded { event: first.name.clone(), field: field.name(), flag });
            }
            fields -= field;
        }
    }
    Ok(fields)
}
