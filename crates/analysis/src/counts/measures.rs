//! Which rows a metric is worked out from, and which it stands beside.

use std::collections::BTreeSet;

use dwell_events::metrics::{Formula, Input};
use dwell_format::counts::Counted;

use super::Measure;
use super::lines::Line;

/// A metric to work out.
#[derive(Clone, Debug)]
pub struct Derived {
    /// Its name.
    pub name: String,
    /// Its formula.
    pub formula: Formula,
    /// For each of the formula's events, the names that it has on the PMUs that count it.
    pub inputs: Vec<Vec<String>>,
}

/// A metric in one cgroup, or in none.
#[derive(Debug)]
struct Placed {
    metric: Derived,
    /// For each of the formula's events, the lines that add up to it.
    inputs: Vec<BTreeSet<usize>>,
    /// The line that it stands beside.
    host: usize,
}

#[derive(Debug, Default)]
pub(super) struct Measures(Vec<Placed>);

impl Measures {
    /// A metric stands beside the first of its events that is shown. With none shown, or one that
    /// is hidden because the machine lacks it, it is left out.
    pub fn new(metrics: &[Derived], events: &[Counted], lines: &[Line], hidden: &[bool]) -> Self {
        let cgroups: BTreeSet<_> = lines.iter().map(|line| &line.label.cgroup).collect();
        let place = |metric: &Derived, cgroup| {
            // The last, since an event that is named twice is counted for the metric the second time.
            let line_of = |name: &String| {
                let has_it = |line: &Line| line.events.iter().any(|&event| answers_to(&events[event], name));
                lines.iter().rposition(|line| &line.label.cgroup == cgroup && has_it(line))
            };
            let inputs: Vec<BTreeSet<_>> =
                metric.inputs.iter().map(|names| names.iter().filter_map(line_of).collect()).collect();
            let host = inputs.iter().flatten().copied().find(|&line| !hidden[line])?;
            let is_lacking = |&line: &usize| hidden[line] && lines[line].unsupported(events).is_some();
            let lacks_input = inputs.iter().any(|input| !input.is_empty() && input.iter().all(is_lacking));
            (!lacks_input).then(|| Placed { metric: metric.clone(), inputs, host })
        };
        Self(
            metrics
                .iter()
                .flat_map(|metric| cgroups.iter().filter_map(|&cgroup| place(metric, cgroup)))
                .collect(),
        )
    }

    /// The metrics beside a line, given what each line counted.
    pub fn beside(&self, line: usize, input: impl Fn(usize) -> Option<Input>) -> Vec<Measure> {
        let measure = |Placed { metric, inputs, .. }: &Placed| {
            let add = |sum: Input, next: Input| Input {
                count: sum.count + next.count,
                sources: sum.sources + next.sources,
            };
            let total = |event: usize| inputs[event].iter().filter_map(|&line| input(line)).reduce(add);
            let value = metric.formula.evaluate(total).map(|outcome| outcome.value);
            Measure { name: metric.name.clone(), unit: metric.formula.unit().into(), value }
        };
        self.0.iter().filter(|placed| placed.host == line).map(measure).collect()
    }
}

/// An event that had to give up the kernel has gained a `u`.
fn answers_to(event: &Counted, name: &str) -> bool {
    event.unique_name.strip_prefix(name).is_some_and(|rest| matches!(rest, "" | "u" | ":u"))
}
