//! Sorting samples into buckets as they are replayed.

use std::sync::Arc;

use dwell_format::attr::software;
use dwell_format::features::{Group, Groups};
use dwell_format::{Feature, Header, SampleType, Tid};
use dwell_replay::{Batch, Hit, Replay, is_off_cpu};
use hashbrown::HashMap;

use super::chains::{ChainId, Chains};
use super::context::{ContextId, Contexts, Subject};
use super::key::format_of;
use super::layout::Offer;
use super::rows::Summer;
use super::sites::{Naming, SiteId, Sites};
use super::{Error, Graphs, Grouping, Histogram, Key, Layout, Member, Report, Settings};
use crate::call_tree::Weight;

/// The samples that agree in everything that the report looks at.
pub(super) struct Bucket {
    pub context: ContextId,
    pub site: SiteId,
    pub chain: ChainId,
    pub weight: Weight,
    /// The thread of the first.
    pub thread: Tid,
}

/// The buckets, in the order of their first samples.
#[derive(Default)]
struct Buckets {
    list: Vec<Bucket>,
    /// The first bucket of each chain. Most chains have no other, and so are never hashed.
    first: Vec<Option<u32>>,
    others: HashMap<(ContextId, SiteId, ChainId), u32>,
}

impl Buckets {
    #[inline]
    fn add(&mut self, new: Bucket) {
        let (chain, next) = (new.chain.0 as usize, self.list.len() as u32);
        if self.first.len() <= chain {
            self.first.resize(chain + 1, None);
        }
        let mut index = *self.first[chain].get_or_insert(next);
        if self.list.get(index as usize).is_some_and(|it| (it.context, it.site) != (new.context, new.site)) {
            index = *self.others.entry((new.context, new.site, new.chain)).or_insert(next);
        }
        match self.list.get_mut(index as usize) {
            Some(bucket) => bucket.weight += new.weight,
            None => self.list.push(new),
        }
    }
}

/// Gathers the samples of a report.
pub struct Collector {
    settings: Settings,
    layout: Layout,
    groups: Vec<Group>,
    counts_branches: bool,
    needs_stacks: bool,
    contexts: Contexts,
    sites: Sites,
    chains: Chains,
    buckets: Buckets,
    /// By event.
    totals: Vec<Weight>,
}

fn has_stacks(header: &Header) -> bool {
    let fields = SampleType::CALLCHAIN | SampleType::STACK_USER;
    header.events.iter().any(|event| event.attr.sample_type.intersects(fields) || is_off_cpu(event))
}

impl Collector {
    /// Checks the settings against a recording whose replay has not begun.
    pub fn new(mut settings: Settings, replay: &Replay) -> Result<Self, Error> {
        let (header, tracing) = (replay.header(), replay.tracing().map(Arc::as_ref));
        let counts_branches = settings.branches.unwrap_or(header.features.has(Feature::BRANCH_STACK));
        let has_branches =
            header.events.iter().any(|it| it.attr.sample_type.contains(SampleType::BRANCH_STACK));
        if settings.branches == Some(true) && !has_branches {
            return Err(Error::NoBranches);
        }
        if counts_branches || !has_stacks(header) {
            (settings.children, settings.graphs) = (false, None);
        }
        let events =
            Vec::from_iter(header.events.iter().map(|it| (it.name.as_str(), format_of(it, tracing))));
        let mut sampling =
            header.events.iter().filter(|event| !event.attr.is_software(software::DUMMY)).peekable();
        let offer = Offer {
            events: &events,
            only_tracepoints: sampling.peek().is_some()
                && sampling.all(|it| format_of(it, tracing).is_some()),
            call_chains: has_stacks(header),
            children: settings.children,
            branches: counts_branches,
        };
        let layout = Layout::new(&settings.wishes, &offer)?;
        let keys = Vec::from_iter(layout.keys().filter(|key| !key.is_per_frame()).cloned());
        let finds_parents = keys.contains(&Key::Parent);
        settings.needs_parent &= finds_parents;
        Ok(Self {
            groups: header.features.get::<Groups>()?.unwrap_or_default().0,
            needs_stacks: finds_parents || settings.needs_stacks(),
            contexts: Contexts::new(keys, settings.time_quantum),
            sites: Sites::default(),
            chains: Chains::new(&settings, finds_parents),
            buckets: Buckets::default(),
            totals: Vec::new(),
            settings,
            layout,
            counts_branches,
        })
    }

    /// The settings, less what the recording can't give.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether the replay may as well skip stacks.
    pub fn ignores_stacks(&self) -> bool {
        !self.needs_stacks
    }

    /// Adds the samples of a batch of `replay`.
    pub fn add(&mut self, batch: &Batch, replay: &mut Replay) {
        self.totals.resize(batch.header().events.len(), Weight::default());
        for hit in batch.hits() {
            if self.settings.filter.admits_moment(hit) {
                self.add_hit(batch, hit, replay);
            }
        }
    }

    #[inline]
    fn add_hit(&mut self, batch: &Batch, hit: &Hit, replay: &mut Replay) {
        let (tables, settings) = (replay.tables(), &self.settings);
        let naming = Naming { tables, settings };
        let chain = match self.needs_stacks {
            true => self.chains.of(batch, hit, &mut self.sites, naming),
            false => ChainId::EMPTY,
        };
        let site = self.sites.sampled(self.chains.get(chain).charged.unwrap_or(hit.frame), naming);
        if settings.hide_unresolved && self.sites[site].name().is_none() {
            return;
        }
        let parent = self.chains.get(chain).parent;
        let is_admitted = settings.filter.admits_thread(hit.task, hit.comm, tables)
            && (parent.is_some() || !settings.needs_parent);
        let is_wanted = is_admitted && self.sites[site].is_wanted;
        let is_in_total = is_wanted || !settings.relative;
        let mut weight = Weight { period: hit.period, samples: 1 };
        if self.counts_branches {
            let branches = batch.sample(hit).branches.iter().len();
            weight.period = branches as u64;
            if is_wanted {
                self.add_branches(batch, hit, parent, replay);
            }
        } else if is_wanted || is_admitted && settings.children {
            let subject =
                Subject { batch, hit, branch: None, parent, tracing: replay.tracing().map(Arc::as_ref) };
            let context = self.contexts.of(&subject, tables);
            self.buckets.add(Bucket { context, site, chain, weight, thread: hit.task.tid });
        }
        if is_in_total {
            self.totals[hit.event] += weight;
        }
    }

    fn add_branches(&mut self, batch: &Batch, hit: &Hit, parent: Option<SiteId>, replay: &mut Replay) {
        for branch in batch.sample(hit).branches.iter() {
            let ends =
                [branch.from, branch.to].map(|address| (replay.frame_at(batch, hit, address), address));
            let naming = Naming { tables: replay.tables(), settings: &self.settings };
            let sites = ends.map(|(frame, address)| self.sites.branch_end(frame, address, naming));
            if self.settings.hide_unresolved && sites.iter().any(|&site| self.sites[site].name().is_none()) {
                continue;
            }
            let tracing = replay.tracing().map(Arc::as_ref);
            let subject = Subject { batch, hit, branch: Some((branch, sites)), parent, tracing };
            self.buckets.add(Bucket {
                context: self.contexts.of(&subject, naming.tables),
                site: sites[1],
                chain: ChainId::EMPTY,
                weight: Weight { period: 1, samples: 1 },
                thread: hit.task.tid,
            });
        }
    }

    /// Sums the samples into rows.
    pub fn finish(mut self, replay: &Replay) -> Report {
        let header = replay.header();
        self.totals.resize(header.events.len(), Weight::default());
        let naming = Naming { tables: replay.tables(), settings: &self.settings };
        let mut by_event = vec![Vec::new(); header.events.len()];
        for (index, bucket) in self.buckets.list.iter().enumerate() {
            by_event[self.contexts.event(bucket.context)].push(index as u32);
        }
        let summer = Summer {
            buckets: &self.buckets.list,
            contexts: &self.contexts,
            sites: &self.sites,
            chains: &self.chains,
            naming,
        };
        let histogram = |(mut events, group): (Vec<usize>, Option<Grouping>)| {
            if self.settings.skip_empty {
                events.retain(|&event| self.totals[event].samples > 0 || !by_event[event].is_empty());
            }
            let layout = self.layout.for_events(&events);
            let rows =
                summer.rows(&layout, &Vec::from_iter(events.iter().map(|&event| &by_event[event][..])));
            let member = |&event: &usize| Member {
                name: header.events[event].name.clone(),
                total: self.totals[event],
            };
            (!events.is_empty()).then(|| Histogram {
                events: events.iter().map(member).collect(),
                group,
                layout,
                rows,
            })
        };
        let histograms = self.groupings(header.events.len()).into_iter().filter_map(histogram).collect();
        Report { histograms, graphs: Graphs::new(self.buckets.list, self.chains, &self.sites, naming) }
    }

    /// The events of each histogram.
    fn groupings(&self, count: usize) -> Vec<(Vec<usize>, Option<Grouping>)> {
        if self.settings.group == Some(true) && self.groups.is_empty() && count > 1 {
            return vec![(Vec::from_iter(0..count), Some(Grouping::Forced))];
        }
        let mut groupings = Vec::new();
        let mut leader = 0;
        while leader < count {
            let group = self.groups.iter().find(|group| group.leader as usize == leader && group.members > 1);
            let group = group.filter(|_| self.settings.group != Some(false));
            let end = count.min(leader + group.map_or(1, |group| group.members as usize));
            let name = |group: &Group| Some(group.name.clone()).filter(|name| name != Group::ANONYMOUS);
            groupings.push((Vec::from_iter(leader..end), group.map(|group| Grouping::Recorded(name(group)))));
            leader = end;
        }
        groupings
    }
}
