//! Making a report of what has been collected.

use dwell_format::features::Group;
use dwell_replay::Replay;

use super::Collector;
use crate::histogram::parts::Parts;
use crate::histogram::rows::Summer;
use crate::histogram::sites::Naming;
use crate::histogram::{Graphs, Grouping, Histogram, Member, Report, Zoom};

impl Collector {
    /// Sums the samples into rows.
    pub fn finish(mut self, replay: &Replay) -> Report {
        self.take_heaps(replay.tables());
        let histograms = self.histograms(replay, Zoom::default());
        let naming = Naming { tables: replay.tables(), settings: &self.settings };
        Report { histograms, graphs: Graphs::new(self.buckets.list, self.chains, &self.sites, naming) }
    }

    /// Sums the samples so far, or a part of them.
    pub fn report(&self, replay: &Replay, zoom: Zoom) -> Report {
        if !self.heaps.list.is_empty() {
            let mut whole = self.clone();
            whole.take_heaps(replay.tables());
            return whole.report(replay, zoom);
        }
        let naming = Naming { tables: replay.tables(), settings: &self.settings };
        let graphs = Graphs::new(self.buckets.list.clone(), self.chains.clone(), &self.sites, naming);
        Report { histograms: self.histograms(replay, zoom), graphs }
    }

    fn histograms(&self, replay: &Replay, zoom: Zoom) -> Vec<Histogram> {
        let (header, mut layout) = (replay.header(), self.layout.clone());
        let total = |event: usize| self.totals.get(event).copied().unwrap_or_default();
        // Where one thread ran at a time, latency says nothing that overhead doesn't.
        if self.parallel.0 * 100 <= self.parallel.1 && !self.settings.wishes.insists_on_latency() {
            layout.columns.retain(|column| !column.is_latency());
        }
        let naming = Naming { tables: replay.tables(), settings: &self.settings };
        let mut by_event = vec![Vec::new(); header.events.len()];
        for (index, bucket) in self.buckets.list.iter().enumerate() {
            if zoom.thread.is_none_or(|thread| thread == bucket.thread)
                && (bucket.weight.period > 0 || !self.has_faded)
            {
                by_event[self.contexts.event(bucket.context)].push(index as u32);
            }
        }
        let mut has_rows = Vec::from_iter(by_event.iter().map(|buckets| !buckets.is_empty()));
        self.parts.iter().flat_map(Parts::contexts).for_each(|it| has_rows[self.contexts.event(it)] = true);
        let summer = Summer {
            buckets: &self.buckets.list,
            bucket_indexes: &by_event,
            parts: self.parts.as_ref(),
            contexts: &self.contexts,
            sites: &self.sites,
            chains: &self.chains,
            naming,
            dso: zoom.dso,
        };
        let histogram = |(mut events, group): (Vec<usize>, Option<Grouping>)| {
            if self.settings.skip_empty {
                events.retain(|&event| total(event).own.samples > 0 || has_rows[event]);
            }
            let layout = layout.for_events(&events);
            let rows = summer.rows(&layout, &events);
            let member = |&event: &usize| Member {
                index: event,
                name: header.events[event].name.clone(),
                total: total(event),
            };
            (!events.is_empty()).then(|| Histogram {
                events: events.iter().map(member).collect(),
                group,
                has_branches: self.counts_branches,
                layout,
                rows,
                buckets: by_event[events[0]].clone(),
            })
        };
        self.groupings(header.events.len()).into_iter().filter_map(histogram).collect()
    }

    /// The events of each histogram.
    fn groupings(&self, count: usize) -> Vec<(Vec<usize>, Option<Grouping>)> {
        let is_forced = self.settings.group.is_some() && self.groups.is_empty();
        let mut groupings = Vec::new();
        let mut leader = 0;
        while leader < count {
            let (members, grouping) = match self.groups.iter().find(|group| group.leader as usize == leader) {
                Some(Group { members, name, .. }) => {
                    (*members as usize, Grouping::Recorded((name != Group::ANONYMOUS).then(|| name.clone())))
                }
                None => (if is_forced && leader == 0 { count } else { 1 }, Grouping::Forced),
            };
            let (members, grouping) = match members {
                ..2 => (1, None),
                _ if self.settings.group == Some(false) => (1, Some(Grouping::Split)),
                _ => (members.min(count - leader), Some(grouping)),
            };
            groupings.push((Vec::from_iter(leader..leader + members), grouping));
            leader += members;
        }
        groupings
    }
}
