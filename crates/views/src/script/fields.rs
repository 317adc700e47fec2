//! The fields of a line, and the `-F` requests that choose them for each type of event.

use bitflags::bitflags;
use dwell_format::attr::kind;

macro_rules! fields {
    ($($flag:ident = $bit:literal $name:literal,)*) => {
        bitflags! {
            /// A set of the things that a line can show.
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub(super) struct Fields: u64 { $(const $flag = 1 << $bit;)* }
        }

        const NAMES: &[(&str, Fields)] = &[$(($name, Fields::$flag)),*];
    };
}

fields! {
    COMM = 0 "comm", TID = 1 "tid", PID = 2 "pid", TIME = 3 "time", CPU = 4 "cpu", EVENT = 5 "event",
    TRACE = 6 "trace", IP = 7 "ip", SYM = 8 "sym", DSO = 9 "dso", DSOFF = 10 "dsoff", ADDR = 11 "addr",
    SYMOFF = 12 "symoff", SRCLINE = 13 "srcline", PERIOD = 14 "period", IREGS = 15 "iregs",
    UREGS = 16 "uregs", BRSTACK = 17 "brstack", BRSTACKSYM = 18 "brstacksym", BRSTACKOFF = 19 "brstackoff",
    DATA_SRC = 20 "data_src", WEIGHT = 21 "weight", BPF_OUTPUT = 22 "bpf-output", INSN = 23 "insn",
    INSNLEN = 24 "insnlen", PHYS_ADDR = 25 "phys_addr", MISC = 26 "misc", SRCCODE = 27 "srccode",
    TOD = 28 "tod", DATA_PAGE_SIZE = 29 "data_page_size", CODE_PAGE_SIZE = 30 "code_page_size",
    INS_LAT = 31 "ins_lat", RETIRE_LAT = 32 "retire_lat", CGROUP = 33 "cgroup", FLAGS = 34 "flags",
    CALLINDENT = 35 "callindent", SYNTH = 36 "synth", IPC = 37 "ipc", MACHINE_PID = 38 "machine_pid",
    VCPU = 39 "vcpu", DISASM = 40 "disasm", BRSTACKINSN = 41 "brstackinsn",
    BRSTACKINSNLEN = 42 "brstackinsnlen", BRSTACKDISASM = 43 "brstackdisasm", BRCNTR = 44 "brcntr",
    METRIC = 45 "metric",
}

/// The union of the named fields, as a constant.
macro_rules! all_of {
    ($($flag:ident)|*) => { Fields::empty()$(.union(Fields::$flag))* };
}

impl Fields {
    /// Where a sample or a frame is, in full.
    pub const LOCATION: Self = all_of!(IP | SYM | SYMOFF | DSO);
    pub const BRANCHES: Self = all_of!(BRSTACK | BRSTACKSYM | BRSTACKOFF);
    pub const PATH: Self = all_of!(BRSTACKINSN | BRSTACKINSNLEN);
    const COMMON: Self = all_of!(COMM | TID | CPU | TIME | EVENT);
    const MEMORY: Self = all_of!(
        ADDR | DATA_SRC | WEIGHT | PHYS_ADDR | DATA_PAGE_SIZE | CODE_PAGE_SIZE | INS_LAT | RETIRE_LAT
    );
    /// perf has these and dwell doesn't.
    const LACKING: Self = all_of!(DISASM | BRSTACKDISASM | BRCNTR | METRIC);

    /// The name of the first field of the set.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, field)| self.contains(*field)).map_or("", |(name, _)| name)
    }
}

/// The types of event, each of which has its own fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EventType {
    Hardware,
    Software,
    Tracepoint,
    Cache,
    Raw,
    Breakpoint,
    /// What perf makes by decoding a hardware trace.
    Synthesized,
    Other,
}

impl EventType {
    pub const ALL: [Self; 8] = [
        Self::Hardware,
        Self::Software,
        Self::Tracepoint,
        Self::Cache,
        Self::Raw,
        Self::Breakpoint,
        Self::Synthesized,
        Self::Other,
    ];

    /// The type of an attr's `kind`.
    pub fn of(attr_kind: u32) -> Self {
        match attr_kind {
            kind::HARDWARE => Self::Hardware,
            kind::SOFTWARE => Self::Software,
            kind::TRACEPOINT => Self::Tracepoint,
            kind::CACHE => Self::Cache,
            kind::RAW => Self::Raw,
            kind::BREAKPOINT => Self::Breakpoint,
            0x8000_0000 => Self::Synthesized,
            _ => Self::Other,
        }
    }

    fn from_prefix(prefix: &str) -> Result<Self, FieldError> {
        Ok(match prefix {
            "hw" => Self::Hardware,
            "sw" => Self::Software,
            "trace" => Self::Tracepoint,
            "raw" => Self::Raw,
            "break" => Self::Breakpoint,
            "synth" => Self::Synthesized,
            _ => return Err(FieldError::UnknownType(prefix.to_owned())),
        })
    }

    fn name(self) -> &'static str {
        ["hardware", "software", "tracepoint", "cache", "raw", "breakpoint", "synthesized", "other"]
            [self as usize]
    }

    fn defaults(self) -> Fields {
        let sampled = Fields::COMMON | Fields::PERIOD | Fields::LOCATION;
        match self {
            Self::Tracepoint => Fields::COMMON | Fields::TRACE,
            Self::Software => sampled | Fields::BPF_OUTPUT,
            Self::Raw => sampled | Fields::MEMORY,
            Self::Synthesized => Fields::COMMON | Fields::LOCATION,
            _ => sampled,
        }
    }

    /// The fields that mean nothing for it.
    fn invalid(self) -> Fields {
        match self {
            Self::Tracepoint => Fields::empty(),
            Self::Software => Fields::TRACE,
            Self::Cache => Fields::BPF_OUTPUT,
            _ => Fields::TRACE | Fields::BPF_OUTPUT,
        }
    }
}

/// Why a `-F` request is refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum FieldError {
    #[error("there is no field '{0}'")]
    Unknown(String),
    #[error("perf has the field '{0}', but dwell does not")]
    Lacking(&'static str),
    #[error("there is no event type '{0}'; the types are hw, sw, trace, raw, break and synth")]
    UnknownType(String),
    #[error("'{field}' is not valid for {event_type} events")]
    Invalid { field: &'static str, event_type: &'static str },
    #[error("a list of fields can't be mixed with + and -")]
    Mixed,
    #[error("it would leave every type of event with no field")]
    Empty,
}

/// What was asked for one type of event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Choice {
    pub fields: Fields,
    /// Fields without which the command fails. Others are left out where samples lack them.
    pub required: Fields,
    /// Fields taken away by name, which nothing brings back.
    pub removed: Fields,
    pub is_default: bool,
    /// Whether the last request named the type.
    pub is_named: bool,
}

/// The fields for each type of event: perf's defaults, as changed by requests.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection([Choice; EventType::ALL.len()]);

impl Default for Selection {
    fn default() -> Self {
        Self(EventType::ALL.map(|it| Choice { fields: it.defaults(), is_default: true, ..Choice::default() }))
    }
}

impl Selection {
    /// The name of every field that can be asked for.
    pub fn field_names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().filter(|(_, field)| !Fields::LACKING.contains(*field)).map(|(name, _)| *name)
    }

    /// Applies one request: `comm,ip`, `+pid,-cpu` or either after a type, as in `trace:time`.
    pub fn apply(&mut self, request: &str) -> Result<(), FieldError> {
        let (only, list) = match request.split_once(':') {
            Some((prefix, list)) => (Some(EventType::from_prefix(prefix)?), list),
            None => (None, request),
        };
        let words: Vec<_> = list.split(',').filter(|word| !word.is_empty()).collect();
        let changes = words.iter().filter(|word| word.starts_with(['+', '-'])).count();
        if changes != 0 && changes != words.len() {
            return Err(FieldError::Mixed);
        }
        if words.is_empty() && only.is_none() {
            return Err(FieldError::Empty);
        }
        for event_type in EventType::ALL.into_iter().filter(|&it| only.is_none_or(|only| it == only)) {
            let choice = &mut self.0[event_type as usize];
            // To perf the flags of a branch are a setting and no field.
            let is_default = choice.is_default && words == ["+flags"];
            *choice = Choice { is_default, is_named: only.is_some(), ..*choice };
            if changes == 0 {
                (choice.fields, choice.required) = Default::default();
            }
            for word in &words {
                let name = word.strip_prefix(['+', '-']).unwrap_or(word);
                let found = NAMES.iter().find(|(known, _)| *known == name);
                let &(name, field) = found.ok_or_else(|| FieldError::Unknown(name.to_owned()))?;
                if word.starts_with('-') {
                    choice.fields -= field;
                    choice.required -= field;
                    choice.removed |= field;
                } else if Fields::LACKING.contains(field) {
                    return Err(FieldError::Lacking(name));
                } else if !event_type.invalid().contains(field) {
                    choice.fields |= field;
                    choice.required.set(field, only.is_none());
                    choice.removed -= field;
                } else if only.is_some() {
                    return Err(FieldError::Invalid { field: name, event_type: event_type.name() });
                }
            }
        }
        Ok(())
    }

    pub(super) fn of(&self, event_type: EventType) -> Choice {
        self.0[event_type as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selection(requests: &[&str]) -> Result<Selection, FieldError> {
        let mut selection = Selection::default();
        requests.iter().try_for_each(|request| selection.apply(request)).map(|()| selection)
    }

    #[test]
    fn later_requests_change_earlier_ones() {
        let chosen = selection(&["comm,trace,time", "+pid,-time", "hw:"]).unwrap();
        assert_eq!(chosen.of(EventType::Tracepoint).fields, Fields::COMM | Fields::TRACE | Fields::PID);
        assert_eq!(chosen.of(EventType::Software).fields, Fields::COMM | Fields::PID);
        assert_eq!(chosen.of(EventType::Hardware).fields, Fields::empty());
    }

    #[test]
    fn mistakes_are_named() {
        let error = |request| selection(&[request]).unwrap_err();
        assert_eq!(error("ip,+time"), FieldError::Mixed);
        assert_eq!(error(","), FieldError::Empty);
        assert_eq!(error("+é"), FieldError::Unknown("é".into()));
        assert_eq!(error("soft:ip"), FieldError::UnknownType("soft".into()));
        assert_eq!(error("sw:trace"), FieldError::Invalid { field: "trace", event_type: "software" });
        assert_eq!(error("+metric"), FieldError::Lacking("metric"));
    }
}
