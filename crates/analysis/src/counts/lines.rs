//! Which events are shown as one.

use dwell_format::counts::Counted;

use super::{Label, Merging};

/// Events that are shown as one.
#[derive(Clone, Debug)]
pub(super) struct Line {
    pub label: Label,
    /// Their indices. There is at least one.
    pub events: Vec<usize>,
}

impl Line {
    /// Why none of its events could be opened.
    pub fn unsupported<'a>(&self, all: &'a [Counted]) -> Option<&'a String> {
        let mut reasons = self.events.iter().map(|&event| all[event].unsupported.as_ref());
        reasons.next()?.filter(|_| reasons.all(|reason| reason.is_some()))
    }
}

/// Merges the events that have one name on different PMUs. One that was asked for twice shows twice.
pub(super) fn merge(events: &[Counted], merging: Merging) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let label = Label {
            name: name(event, events, merging),
            unit: event.unit.clone(),
            cgroup: event.cgroup.clone(),
            is_whole: event.scale.fract() == 0.0,
        };
        let takes_it = |line: &&mut Line| {
            line.label == label && line.events.iter().all(|&other| pmu(&events[other]) != pmu(event))
        };
        match lines.iter_mut().find(takes_it).filter(|_| merging != Merging::Nothing) {
            Some(line) => line.events.push(index),
            None => lines.push(Line { label, events: vec![index] }),
        }
    }
    lines
}

fn name(event: &Counted, all: &[Counted], merging: Merging) -> String {
    let is_on_hybrid_core = pmu(event).starts_with("cpu_");
    let has_namesake = || all.iter().any(|other| other.name == event.name && pmu(other) != pmu(event));
    match merging {
        Merging::Hybrid if is_on_hybrid_core => without_pmu(&event.name),
        Merging::Uncore if is_on_hybrid_core && has_namesake() => event.unique_name.clone(),
        Merging::Nothing if has_namesake() => event.unique_name.clone(),
        _ => event.name.clone(),
    }
}

fn pmu(event: &Counted) -> &str {
    event.unique_name.split_once('/').map_or("", |(pmu, _)| pmu)
}

/// Makes `cycles:u` of `cpu_core/cycles/u`.
fn without_pmu(name: &str) -> String {
    match name.split_once('/').and_then(|(_, rest)| rest.rsplit_once('/')) {
        Some((event, "")) => event.into(),
        Some((event, modifiers)) => format!("{event}:{}", modifiers.trim_start_matches(':')),
        None => name.into(),
    }
}
