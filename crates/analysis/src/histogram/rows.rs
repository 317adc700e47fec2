//! From buckets and parts to rows.

use dwell_replay::DsoId;
use hashbrown::HashMap;

use super::buckets::Bucket;
use super::chains::Chains;
use super::context::{Contexts, last_name};
use super::order::Order;
use super::parts::{Addend, Classes, Part, Parts};
use super::sites::{Naming, Sites};
use super::{Key, Layout, Row, Sums, Value};

/// All that was collected.
pub(super) struct Summer<'a> {
    pub buckets: &'a [Bucket],
    /// By event.
    pub bucket_indexes: &'a [Vec<u32>],
    /// What stands in for the buckets, if they weren't kept.
    pub parts: Option<&'a Parts>,
    pub contexts: &'a Contexts,
    pub sites: &'a Sites,
    pub chains: &'a Chains,
    pub naming: Naming<'a>,
    /// The only binary that has rows.
    pub dso: Option<DsoId>,
}

/// A row that has no place yet.
pub(super) struct Tally {
    /// For the keys of its level and those above.
    pub values: Vec<Value>,
    /// For each event.
    pub sums: Vec<Sums>,
    /// Its first part, with the votes and call graphs of all.
    pub whole: Part,
}

impl Summer<'_> {
    /// The rows of a histogram of these events.
    pub fn rows(&self, layout: &Layout, events: &[usize]) -> Vec<Row> {
        let mut keys = Vec::from_iter(layout.keys().cloned());
        // From the lowest level up, each row taking those that begin with its values.
        let mut below: HashMap<Vec<Value>, Vec<Row>> = HashMap::new();
        for (index, level_keys) in layout.levels.iter().enumerate().rev() {
            let is_lowest = index + 1 == layout.levels.len();
            let above = keys.len() - level_keys.len();
            let order = Order::new(layout, &keys, self.naming.settings);
            let parts = self.parts.cloned().unwrap_or_else(|| self.sum_buckets(&keys, events, is_lowest));
            let mut siblings: HashMap<Vec<Value>, Vec<Tally>> = HashMap::new();
            match self.tallies(parts, &keys, events) {
                all if above == 0 => _ = siblings.insert(Vec::new(), all),
                all => all
                    .into_iter()
                    .for_each(|it| siblings.entry_ref(&it.values[..above]).or_default().push(it)),
            }
            let mut row = |mut tally: Tally| {
                let rows = if is_lowest { None } else { below.remove(&tally.values) };
                tally.values.drain(..above);
                self.row(tally, &keys, rows.unwrap_or_default())
            };
            let sorted = |(values, tallies)| (values, order.sorted(tallies).map(&mut row).collect());
            below = siblings.into_iter().map(sorted).collect();
            keys.truncate(above);
        }
        below.into_values().next().unwrap_or_default()
    }

    fn row(&self, Tally { values, sums, whole }: Tally, keys: &[Key], rows: Vec<Row>) -> Row {
        let Part { context, thread, site, mode, votes, strands, .. } = whole;
        let unnamed = |key: &Key| {
            let Key::Dso(spot) = *key else { return None };
            let site = if key.is_per_frame() { site } else { self.contexts.site(context, key) };
            self.sites[site].name().is_none().then_some(spot)
        };
        Row {
            values,
            sums,
            mode,
            thread,
            busiest: votes.0,
            frame: self.sites[site].frame,
            thread_name: last_name(self.naming.tables, thread).into(),
            unnamed: keys.iter().filter_map(unnamed).collect(),
            rows,
            site,
            strands,
        }
    }

    fn sum_buckets(&self, keys: &[Key], events: &[usize], is_lowest: bool) -> Parts {
        let (&Self { sites, naming, .. }, mut parts) = (self, Parts::new(keys, self.dso));
        for (member, &event) in events.iter().enumerate() {
            let has_graphs = is_lowest && member == 0 && naming.settings.graphs.is_some();
            for &index in &self.bucket_indexes[event] {
                let bucket = &self.buckets[index as usize];
                let chain = self.chains.sites(bucket.chain);
                parts.add(Addend { bucket, index: has_graphs.then_some(index), chain, sites, naming });
            }
        }
        parts
    }

    /// Joins the parts that have the same values.
    fn tallies(&self, parts: Parts, keys: &[Key], events: &[usize]) -> Vec<Tally> {
        let (classes, parts) = parts.finish();
        let member_of = |part: &Part| events.iter().position(|&it| it == self.contexts.event(part.context));
        let mut parts = Vec::from_iter(parts.into_iter().filter_map(|part| Some((member_of(&part)?, part))));
        if events.len() > 1 {
            parts.sort_by_key(|&(member, _)| member);
        }
        let (mut context_classes, mut by_context) = (Classes::default(), HashMap::new());
        let (mut tallies, mut places) = (Vec::<Tally>::with_capacity(parts.len()), HashMap::new());
        for (member, part) in parts {
            let context_class = *by_context.entry(part.context).or_insert_with(|| {
                let value = |key| self.contexts.value(part.context, key, self.sites, self.naming);
                context_classes
                    .insert_full(keys.iter().filter(|key| !key.is_per_frame()).map(value).collect())
                    .0
            });
            let (place, sums) =
                (*places.entry((context_class, part.class)).or_insert(tallies.len()), part.sums);
            if let Some(Tally { whole, .. }) = tallies.get_mut(place) {
                whole.depth = whole.depth.max(part.depth);
                whole.votes.add(part.votes);
                whole.strands.extend(part.strands);
            } else {
                let mut sides =
                    [&context_classes[context_class], &classes[part.class as usize]].map(|it| it.iter());
                let values = keys.iter().filter_map(|key| sides[usize::from(key.is_per_frame())].next());
                let (values, sums) = (values.cloned().collect(), vec![Sums::default(); events.len()]);
                tallies.push(Tally { values, sums, whole: part });
            }
            tallies[place].sums[member] += sums;
        }
        tallies
    }
}
