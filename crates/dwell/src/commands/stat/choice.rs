//! From the flags to the events that are counted and the metrics that are worked out.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use dwell_analysis::counts::Derived;
use dwell_capture::Cgroup;
use dwell_capture::counting::{self, Wanted};
use dwell_capture::{Selection, Target};
use dwell_events::metrics::{Metric, Metrics, Run};
use dwell_events::{Class, Event, Pmus, Source};
use dwell_format::AttrFlags;
use dwell_format::counts::Counted;

use super::options::Options;

/// The hardware event that is shown even when it can't be counted, so that users learn why.
const REPRESENTATIVE: &str = "cpu-cycles";

/// What to count.
pub struct Choice {
    pub wanted: Vec<Wanted>,
    pub metrics: Vec<Derived>,
    /// The events that nobody asked for, as indices within each cgroup's share.
    unasked: Range<usize>,
    has_asked: bool,
}

impl Choice {
    pub fn new(options: &Options, target: &Target) -> Result<Self> {
        let pmus = Pmus::from_env();
        let core = options.core_type.as_deref().map(|name| core_pmu(&pmus, name)).transpose()?;
        let mut builder = Builder {
            pmus: &pmus,
            target,
            core,
            groups: Vec::new(),
            for_metrics: Vec::new(),
            metrics: Vec::new(),
        };
        builder.add_named(options)?;
        let has_asked = !options.events.is_empty() || !options.metrics.is_empty();
        let has_defaults = !options.counts_nothing && (!has_asked || options.detail > 0);
        let known = (has_defaults || !options.metrics.is_empty()).then(|| pmus.metrics()).transpose()?;
        for (known, names) in known.iter().flat_map(|known| options.metrics.iter().map(move |it| (known, it)))
        {
            builder.add_metrics(known, known.find(names)?)?;
        }
        if options.display.style.metrics_only && options.metrics.is_empty() && !has_defaults {
            builder.add_implied_metrics(&pmus.metrics()?)?;
        }
        let first_unasked = builder.event_count();
        if let Some(known) = known.as_ref().filter(|_| has_defaults) {
            let mut defaults = known.defaults(options.detail);
            defaults.retain(|metric| !has_asked || metric.default_level() > Some(0));
            builder.add_metrics(known, defaults)?;
        }
        let unasked = first_unasked..builder.event_count();
        let Builder { mut groups, metrics, .. } = builder;
        restrict_modes(&mut groups, options);
        Ok(Self { wanted: in_cgroups(groups, &options.each_cgroup)?, metrics, unasked, has_asked })
    }

    /// Whether an event is there only for the default metrics, and has nothing to show.
    pub fn hides(&self, index: usize, event: &Counted) -> bool {
        let is_representative = event.name.starts_with(REPRESENTATIVE) && !self.has_asked;
        let is_unasked =
            index.checked_rem(self.unasked.end).is_some_and(|index| self.unasked.contains(&index));
        is_unasked && (event.is_shared || event.unsupported.is_some() && !is_representative)
    }
}

/// A group, and the name of its cgroup.
type Limited = (Selection, Option<String>);

struct Builder<'a> {
    pmus: &'a Pmus,
    target: &'a Target,
    /// The PMU of the only kind of core to count on.
    core: Option<&'a str>,
    groups: Vec<Limited>,
    /// The events that have been added for metrics, which share them.
    for_metrics: Vec<String>,
    metrics: Vec<Derived>,
}

impl Builder<'_> {
    /// Adds groups, but for those on a kind of core that `--cputype` leaves out.
    fn add(&mut self, selections: impl IntoIterator<Item = Selection>) {
        let is_left_out =
            |event: &Event| event.class == Class::Core && self.core.is_some_and(|core| event.pmu != core);
        let kept = selections.into_iter().filter(|selection| !selection.group.events.iter().any(is_left_out));
        self.groups.extend(kept.map(|selection| (selection, None)));
    }

    fn event_count(&self) -> usize {
        self.groups.iter().map(|(selection, _)| selection.group.events.len()).sum()
    }

    /// A `-G` with one name covers every event since the last `-G`. Several go to those events in turn.
    fn add_named(&mut self, options: &Options) -> Result<()> {
        let mut first_unlimited = 0;
        for (count, named) in (1..).zip(&options.events) {
            self.add(named.select(self.pmus)?);
            for (_, names) in options.cgroups.iter().filter(|(after, _)| *after == count) {
                let mut position = 0;
                for (selection, cgroup) in &mut self.groups[first_unlimited..] {
                    let name = if names.len() == 1 { names.first() } else { names.get(position) };
                    *cgroup = name.filter(|name| !name.is_empty()).cloned();
                    position += selection.group.events.len();
                }
                ensure!(names.len() <= position, "-G names more cgroups than there are events before it");
                first_unlimited = self.groups.len();
            }
        }
        Ok(())
    }

    /// Adds the default metrics that need no kernel event beyond those that were named.
    fn add_implied_metrics(&mut self, known: &Metrics) -> Result<()> {
        let literal = |event| counting::fact(event, self.target).map(|value| value as f64);
        let run = Run { literal: &literal, thresholds: false };
        let key = |event: &Event| (event.attr.kind, event.attr.config);
        let named: Vec<_> = self.groups.iter().flat_map(|(it, _)| &it.group.events).map(key).collect();
        let is_at_hand = |event: &Event| event.source != Source::Kernel || named.contains(&key(event));
        let mut implied = Vec::new();
        for metric in known.defaults(usize::MAX) {
            let groups =
                self.pmus.parse(&known.formula(metric, &run)?.events().join(",")).unwrap_or_default();
            if !groups.is_empty() && groups.iter().flat_map(|group| &group.events).all(is_at_hand) {
                implied.push(metric);
            }
        }
        self.add_metrics(known, implied)
    }

    fn add_metrics(&mut self, known: &Metrics, metrics: Vec<&Metric>) -> Result<()> {
        let literal = |event| counting::fact(event, self.target).map(|value| value as f64);
        let run = Run { literal: &literal, thresholds: false };
        let mut formulas = Vec::new();
        for metric in metrics {
            formulas.push((metric, known.formula(metric, &run)?));
        }
        // As in perf: those that begin with a software event first, and then by that event's name.
        formulas.sort_by_cached_key(|(metric, formula)| {
            let first = formula.events().first().cloned().unwrap_or_default();
            (metric.default_level(), !first.starts_with("software"), first)
        });
        for (metric, formula) in formulas {
            let mut inputs = Vec::new();
            for text in formula.events() {
                let groups = self.pmus.parse(text).with_context(|| format!("metric {}", metric.name))?;
                let events = groups.iter().flat_map(|group| &group.events);
                inputs.push(events.map(|event| event.unique_name.clone()).collect());
            }
            self.metrics.push(Derived { name: metric.name.clone(), formula, inputs });
        }
        // Each metric's first event, beside which it is shown, comes before those that they share.
        let firsts = self.metrics.iter().filter_map(|metric| metric.formula.events().first());
        let texts: Vec<_> =
            firsts.chain(self.metrics.iter().flat_map(|it| it.formula.events())).cloned().collect();
        for text in texts {
            if !self.for_metrics.contains(&text) {
                self.add(self.pmus.parse(&text)?.into_iter().map(|group| Selection { group, filter: None }));
                self.for_metrics.push(text);
            }
        }
        Ok(())
    }
}

/// The PMU that `--cputype` means: `cpu_atom` for `atom`.
fn core_pmu<'a>(pmus: &'a Pmus, kind: &str) -> Result<&'a str> {
    let mut names = pmus.core()?.into_iter().map(|pmu| pmu.name());
    let found = names.find(|name| *name == kind || name.strip_prefix("cpu_") == Some(kind));
    found.with_context(|| format!("--cputype: no core is of the type '{kind}'"))
}

/// Applies `--all-user` and `--all-kernel` to the events that name no mode of their own.
fn restrict_modes(groups: &mut [Limited], options: &Options) {
    let takes_mode = |event: &Event| event.source == Source::Kernel && !event.modifiers.has_privilege_level();
    for event in groups.iter_mut().flat_map(|(selection, _)| &mut selection.group.events) {
        if takes_mode(event) && options.user_only {
            event.attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        } else if takes_mode(event) && options.kernel_only {
            event.attr.flags |= AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_HV;
        }
    }
}

fn in_cgroups(mut groups: Vec<Limited>, each: &[String]) -> Result<Vec<Wanted>> {
    if !each.is_empty() {
        let copies =
            |name: &String| Vec::from_iter(groups.iter().map(|(it, _)| (it.clone(), Some(name.clone()))));
        groups = each.iter().flat_map(copies).collect();
    }
    let open = |(selection, name): Limited| {
        Ok(Wanted { selection, cgroup: name.as_deref().map(Cgroup::open).transpose()? })
    };
    groups.into_iter().map(open).collect()
}
