//! Events that the tool works out for itself.

use super::{Alias, Class, Encoding, Pmu};
use crate::{Problem, Source};

/// The type that perf gives these events in a file. No kernel has it.
const KIND: u32 = 0xffff_fffe;

/// An event of the `tool` PMU. The number is its config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum ToolEvent {
    DurationTime = 1,
    UserTime,
    SystemTime,
    HasPmem,
    NumCores,
    NumCpus,
    NumCpusOnline,
    NumDies,
    NumPackages,
    Slots,
    SmtOn,
    SystemTscFreq,
    CoreWide,
    TargetCpu,
}

const EVENTS: [(ToolEvent, &str, &str); 14] = [
    (ToolEvent::DurationTime, "duration_time", "Time on the clock since counting began"),
    (ToolEvent::UserTime, "user_time", "CPU time spent in user mode"),
    (ToolEvent::SystemTime, "system_time", "CPU time spent in the kernel"),
    (ToolEvent::HasPmem, "has_pmem", "1 if the machine has persistent memory"),
    (ToolEvent::NumCores, "num_cores", "How many cores there are"),
    (ToolEvent::NumCpus, "num_cpus", "How many logical CPUs are present"),
    (ToolEvent::NumCpusOnline, "num_cpus_online", "How many logical CPUs are online"),
    (ToolEvent::NumDies, "num_dies", "How many dies there are"),
    (ToolEvent::NumPackages, "num_packages", "How many packages there are"),
    (ToolEvent::Slots, "slots", "How many operations a core can issue in a cycle"),
    (ToolEvent::SmtOn, "smt_on", "1 if cores run more than one thread"),
    (ToolEvent::SystemTscFreq, "system_tsc_freq", "Ticks of the time-stamp counter in a second"),
    (ToolEvent::CoreWide, "core_wide", "1 if every thread of the counted cores is counted"),
    (ToolEvent::TargetCpu, "target_cpu", "1 if CPUs are counted, 0 if tasks are"),
];

impl ToolEvent {
    pub(crate) fn named(name: &str) -> Option<Self> {
        EVENTS.into_iter().find(|(_, ours, _)| ours.eq_ignore_ascii_case(name)).map(|(event, ..)| event)
    }

    /// Whether it measures time, in nanoseconds. The others are facts that don't grow.
    pub fn is_time(self) -> bool {
        matches!(self, Self::DurationTime | Self::UserTime | Self::SystemTime)
    }

    /// On x86, `slots` is the name of a hardware event.
    fn exists_here(self) -> bool {
        match self {
            Self::Slots => cfg!(target_arch = "aarch64"),
            Self::SystemTscFreq => cfg!(any(target_arch = "x86", target_arch = "x86_64")),
            _ => true,
        }
    }
}

#[derive(Debug)]
pub(crate) struct ToolPmu;

impl Pmu for ToolPmu {
    fn name(&self) -> &str {
        "tool"
    }

    fn kind(&self) -> u32 {
        KIND
    }

    fn class(&self) -> Class {
        Class::Tool
    }

    fn aliases(&self) -> Result<Vec<Alias>, Problem> {
        let alias = |(event, name, description): (ToolEvent, &str, &str)| Alias {
            unit: if event.is_time() { "ns" } else { "" }.into(),
            snapshot: !event.is_time(),
            ..Alias::new(name, Encoding::Fixed { kind: KIND, config: event as u64 }, description)
        };
        Ok(EVENTS.into_iter().filter(|(event, ..)| event.exists_here()).map(alias).collect())
    }

    fn source(&self, config: u64) -> Option<Source> {
        let mut events = EVENTS.into_iter().map(|(event, ..)| event);
        events.find(|event| *event as u64 == config && event.exists_here()).map(Source::Tool)
    }
}
