//! From buckets to rows.

use std::hash::BuildHasher;

use dwell_format::{CpuMode, Tid};
use dwell_replay::DsoId;
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use super::chains::Chains;
use super::collect::Bucket;
use super::context::{ContextId, Contexts, last_name};
use super::graphs::Strand;
use super::order::Order;
use super::sites::{Naming, Site, SiteId, Sites};
use super::{Key, Layout, Row, Spot, Sums, Value};

/// All that was collected.
pub(super) struct Summer<'a> {
    pub buckets: &'a [Bucket],
    pub contexts: &'a Contexts,
    pub sites: &'a Sites,
    pub chains: &'a Chains,
    pub naming: Naming<'a>,
    /// The only binary that has rows.
    pub dso: Option<DsoId>,
}

/// A row that is being summed.
pub(super) struct Tally {
    /// For the keys of its level and those above.
    pub values: Vec<Value>,
    pub sums: Vec<Sums>,
    /// The thread of its first sample.
    pub thread: Tid,
    /// The length of the longest stack in its call graph.
    pub depth: usize,
    /// A majority vote: the thread that is ahead, and by how much.
    leader: (Tid, u64),
    site: SiteId,
    mode: CpuMode,
    unnamed: Vec<Spot>,
    strands: Vec<Strand>,
}

/// What every frame of a stack changes in a row. It is apart from the rest, so that all rows' fit the processor's cache.
#[derive(Clone, Copy, Default)]
struct Below {
    /// The bucket that was added last, so that a recursive function counts it once.
    latest: Option<u32>,
    period: u64,
    latency: u64,
}

/// What is known of a site's row.
#[derive(Clone, Copy)]
enum Recent {
    Unwanted,
    Unmet,
    /// Its row in the context that it was last met in.
    In(ContextId, u32),
}

impl Tally {
    fn vote(&mut self, thread: Tid, weight: u64) {
        self.leader = match self.leader {
            (leader, lead) if leader == thread => (leader, lead.saturating_add(weight)),
            (leader, lead) if lead >= weight => (leader, lead - weight),
            (_, lead) => (thread, weight - lead),
        };
    }
}

/// The rows of one level, under whichever rows above.
struct Level<'a> {
    summer: &'a Summer<'a>,
    keys: &'a [Key],
    members: usize,
    has_graphs: bool,
    tallies: Vec<Tally>,
    /// Each with the hash of its values.
    by_values: HashTable<(u64, u32)>,
    hasher: DefaultHashBuilder,
    /// By the key's index. Rows then share their names, which compare the faster for it.
    context_values: HashMap<(ContextId, usize), Value>,
    by_site: HashMap<(ContextId, SiteId), u32>,
    /// By row, for the member that is being added.
    below: Vec<Below>,
    /// By site.
    recent: Vec<Recent>,
}

impl Summer<'_> {
    /// The rows of a histogram whose events have these buckets.
    pub fn rows(&self, layout: &Layout, members: &[&[u32]]) -> Vec<Row> {
        let mut keys = Vec::from_iter(layout.keys().cloned());
        // From the lowest level up, each row taking those that begin with its values.
        let mut below: HashMap<Vec<Value>, Vec<Row>> = HashMap::new();
        for (index, level_keys) in layout.levels.iter().enumerate().rev() {
            let is_lowest = index + 1 == layout.levels.len();
            let above = keys.len() - level_keys.len();
            let order = Order::new(layout, &keys, self.naming.settings);
            let mut siblings: HashMap<Vec<Value>, Vec<Tally>> = HashMap::new();
            match self.tallies(&keys, members, is_lowest) {
                all if above == 0 => _ = siblings.insert(Vec::new(), all),
                all => all
                    .into_iter()
                    .for_each(|it| siblings.entry_ref(&it.values[..above]).or_default().push(it)),
            }
            let mut row = |mut tally: Tally| Row {
                rows: if is_lowest { Vec::new() } else { below.remove(&tally.values).unwrap_or_default() },
                values: {
                    tally.values.drain(..above);
                    tally.values
                },
                sums: tally.sums,
                thread_name: last_name(self.naming.tables, tally.thread).into(),
                thread: tally.thread,
                busiest: tally.leader.0,
                frame: self.sites[tally.site].frame,
                site: tally.site,
                mode: tally.mode,
                unnamed: tally.unnamed,
                strands: tally.strands,
            };
            let sorted =
                |(values, tallies)| (values, order.sorted(tallies).into_iter().map(&mut row).collect());
            below = siblings.into_iter().map(sorted).collect();
            keys.truncate(above);
        }
        below.into_values().next().unwrap_or_default()
    }

    fn tallies(&self, keys: &[Key], members: &[&[u32]], is_lowest: bool) -> Vec<Tally> {
        let is_wanted = |site: &Site| {
            site.is_wanted && self.dso.is_none_or(|dso| site.dso(self.naming.tables) == Some(dso))
        };
        let mut level = Level {
            summer: self,
            keys,
            members: members.len(),
            has_graphs: is_lowest && self.naming.settings.graphs.is_some(),
            tallies: Vec::new(),
            by_values: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            context_values: HashMap::new(),
            by_site: HashMap::new(),
            below: Vec::new(),
            recent: self
                .sites
                .all()
                .iter()
                .map(|site| if is_wanted(site) { Recent::Unmet } else { Recent::Unwanted })
                .collect(),
        };
        for (member, buckets) in members.iter().enumerate() {
            buckets.iter().for_each(|&bucket| level.add(member, bucket));
            for (tally, below) in level.tallies.iter_mut().zip(&mut level.below) {
                let Below { period, latency, .. } = std::mem::take(below);
                (tally.sums[member].children, tally.sums[member].children_latency) = (period, latency);
            }
        }
        level.tallies
    }

    /// The mode of a row that begins with a bucket's own site, or else with the caller that has
    /// `skipped` sites before it.
    fn mode(&self, bucket: &Bucket, skipped: Option<usize>) -> CpuMode {
        let frame = |site: &SiteId| self.naming.tables.frame(self.sites[*site].frame);
        let passed = &self.chains.sites(bucket.chain)[..skipped.map_or(0, |skipped| skipped + 1)];
        if passed.iter().any(|site| frame(site).dso.is_some()) {
            CpuMode::User
        } else {
            frame(&bucket.site).mode
        }
    }
}

impl Level<'_> {
    fn add(&mut self, member: usize, index: u32) {
        let Summer { buckets, sites, chains, naming, .. } = self.summer;
        let bucket = &buckets[index as usize];
        let chain = chains.sites(bucket.chain);
        let (has_graph, is_browsed) = (self.has_graphs && member == 0, naming.settings.is_browsed);
        let charge = |level: &mut Self, row: usize, skipped: usize| {
            let below = &mut level.below[row];
            if below.latest.replace(index) == Some(index) {
                return;
            }
            below.period = below.period.saturating_add(bucket.weight.period);
            below.latency = below.latency.saturating_add(bucket.latency);
            if is_browsed {
                level.tallies[row].vote(bucket.thread, bucket.weight.period);
            }
            if has_graph && skipped < chain.len() {
                let tally = &mut level.tallies[row];
                tally.depth = tally.depth.max(chain.len() - skipped);
                tally.strands.push(Strand { bucket: index, skipped: skipped as u32 });
            }
        };
        if let Some(row) = self.row(bucket, bucket.site, None) {
            let mode = naming.tables.frame(sites[bucket.site].frame).mode;
            self.tallies[row].sums[member].add_own(bucket.weight, bucket.latency, mode);
            charge(self, row, 0);
        }
        if naming.settings.has_children() {
            for (skipped, &site) in chain.iter().enumerate() {
                if let Some(row) = self.row(bucket, site, Some(skipped)) {
                    charge(self, row, skipped);
                }
            }
        }
    }

    #[inline]
    fn row(&mut self, bucket: &Bucket, site: SiteId, skipped: Option<usize>) -> Option<usize> {
        match self.recent[site.0 as usize] {
            Recent::Unwanted => None,
            Recent::In(context, row) if context == bucket.context => Some(row as usize),
            _ => Some(self.find(bucket, site, skipped) as usize),
        }
    }

    #[inline(never)]
    fn find(&mut self, bucket: &Bucket, site: SiteId, skipped: Option<usize>) -> u32 {
        let Summer { contexts, sites, naming, .. } = *self.summer;
        let known = &mut self.context_values;
        let value = |(index, key): (usize, &Key)| match key.is_per_frame() {
            true => sites[site].value(key, naming),
            false => known
                .entry((bucket.context, index))
                .or_insert_with(|| contexts.value(bucket.context, key, sites, naming))
                .clone(),
        };
        let unnamed = |key: &Key| {
            let Key::Dso(spot) = *key else { return None };
            let site = if key.is_per_frame() { site } else { contexts.site(bucket.context, key) };
            sites[site].name().is_none().then_some(spot)
        };
        let index = *self.by_site.entry((bucket.context, site)).or_insert_with(|| {
            let values = Vec::from_iter(self.keys.iter().enumerate().map(value));
            let hash = self.hasher.hash_one(&values);
            let is_same = |&(theirs, index): &(u64, u32)| {
                theirs == hash && self.tallies[index as usize].values == values
            };
            let entry = self.by_values.entry(hash, is_same, |&(hash, _)| hash);
            let new = || {
                self.tallies.push(Tally {
                    values,
                    sums: vec![Sums::default(); self.members],
                    thread: bucket.thread,
                    depth: 0,
                    leader: (bucket.thread, 0),
                    site,
                    mode: self.summer.mode(bucket, skipped),
                    unnamed: self.keys.iter().filter_map(unnamed).collect(),
                    strands: Vec::new(),
                });
                (hash, self.tallies.len() as u32 - 1)
            };
            entry.or_insert_with(new).get().1
        });
        self.recent[site.0 as usize] = Recent::In(bucket.context, index);
        self.below.resize(self.tallies.len(), Below::default());
        index
    }
}
