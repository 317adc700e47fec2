//! What parsing gives.

use dwell_format::Attr;
use dwell_format::attr::{kind, software};

use crate::{Class, Modifiers, Sensor, Terms, ToolEvent};

/// Events that are opened together, the leader first. An event outside braces is a group of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The word before the opening brace.
    pub name: Option<String>,
    /// Never empty.
    pub events: Vec<Event>,
}

/// Where an event's values come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// perf_event_open, with the event's attr.
    Kernel,
    /// The tool's own clocks and its knowledge of the machine.
    Tool(ToolEvent),
    /// A hwmon file.
    Sensor(Sensor),
}

/// One event on one PMU.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The name to show and to record. An event that stands for one on each unit of an uncore PMU
    /// has the same name on all of them.
    pub name: String,
    /// The name in the form `pmu/event/`, which tells such events apart.
    pub unique_name: String,
    /// The type, the config words, and the bits that modifiers and `aux-` terms set. All that depends
    /// on the command, such as the period and the sample type, is left zero.
    pub attr: Attr,
    /// The PMU's name.
    pub pmu: String,
    /// The PMU's kind.
    pub class: Class,
    /// How to read it.
    pub source: Source,
    /// The only CPUs to open it on, in rising order: the `cpu=` term's, or else the PMU's.
    pub cpus: Option<Vec<u32>>,
    /// The unit of a count once scaled, or nothing.
    pub unit: String,
    /// What to multiply a count by.
    pub scale: f64,
    /// Whether one CPU of each package is to be counted.
    pub per_package: bool,
    /// Whether a value is a level, so that differences between readings mean nothing.
    pub snapshot: bool,
    /// The period to sample at when neither a term nor an option gives a rate: 1 for tracepoints,
    /// breakpoints and `bpf-output`, and the vendor's advice for a vendor event.
    pub default_period: Option<u64>,
    /// Settings for this event alone, which override the command's options.
    pub terms: Terms,
    /// The modifiers, its group's included.
    pub modifiers: Modifiers,
}

impl Event {
    /// An event of the kernel's with nothing but its attr.
    pub(crate) fn new(name: String, pmu: &str, class: Class, attr: Attr) -> Self {
        let is_rare = matches!(attr.kind, kind::TRACEPOINT | kind::BREAKPOINT);
        Self {
            unique_name: name.clone(),
            name,
            pmu: pmu.into(),
            class,
            source: Source::Kernel,
            cpus: None,
            unit: String::new(),
            scale: 1.0,
            per_package: false,
            snapshot: false,
            default_period: is_rare.then_some(1),
            terms: Terms::default(),
            modifiers: Modifiers::default(),
            attr,
        }
    }

    /// Whether the kernel can be asked for samples. Tool and hwmon events can only be read.
    pub fn can_sample(&self) -> bool {
        self.source == Source::Kernel
    }

    /// Whether samples carry a payload, which `SampleType::RAW` asks for.
    pub fn has_payload(&self) -> bool {
        self.attr.kind == kind::TRACEPOINT || self.attr.is_software(software::BPF_OUTPUT)
    }
}
