//! Samples summed by all that a report tells apart.

use dwell_format::Tid;
use hashbrown::HashMap;

use super::chains::ChainId;
use super::context::ContextId;
use super::sites::SiteId;
use crate::call_tree::Weight;

/// The samples that agree in everything that the report looks at.
#[derive(Clone)]
pub(super) struct Bucket {
    pub context: ContextId,
    pub site: SiteId,
    pub chain: ChainId,
    pub weight: Weight,
    pub latency: u64,
    /// The thread of the first.
    pub thread: Tid,
}

/// The buckets, in the order of their first samples.
#[derive(Clone, Default)]
pub(super) struct Buckets {
    pub list: Vec<Bucket>,
    /// The first bucket of each chain. Most chains have no other, and so are never hashed.
    first: Vec<Option<u32>>,
    others: HashMap<(ContextId, SiteId, ChainId), u32>,
}

impl Buckets {
    #[inline]
    pub fn add(&mut self, new: Bucket) {
        let (chain, next) = (new.chain.0 as usize, self.list.len() as u32);
        if self.first.len() <= chain {
            self.first.resize(chain + 1, None);
        }
        let mut index = *self.first[chain].get_or_insert(next);
        if self.list.get(index as usize).is_some_and(|it| (it.context, it.site) != (new.context, new.site)) {
            index = *self.others.entry((new.context, new.site, new.chain)).or_insert(next);
        }
        match self.list.get_mut(index as usize) {
            Some(bucket) => {
                bucket.weight += new.weight;
                bucket.latency = bucket.latency.saturating_add(new.latency);
            }
            None => self.list.push(new),
        }
    }
}
