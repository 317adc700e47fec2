//! Sums for each context, and each value of the keys that a frame decides.
//!
//! A row is made of the parts whose contexts turn out alike, which is known only when the recording has ended.

use dwell_format::{CpuMode, Tid};
use dwell_replay::DsoId;
use hashbrown::{DefaultHashBuilder, HashMap};
use indexmap::IndexSet;

use super::buckets::Bucket;
use super::context::ContextId;
use super::graphs::Strand;
use super::sites::{Naming, SiteId, Sites};
use super::{Key, Sums, Value};

/// Numbers distinct lists of values.
pub(super) type Classes = IndexSet<Vec<Value>, DefaultHashBuilder>;

/// The samples of one context that have a site of one class.
#[derive(Clone)]
pub(super) struct Part {
    pub context: ContextId,
    /// The number of its sites' values.
    pub class: u32,
    pub sums: Sums,
    /// These three are those of its first sample.
    pub thread: Tid,
    pub site: SiteId,
    pub mode: CpuMode,
    /// The length of the longest stack in its call graph.
    pub depth: usize,
    pub votes: Votes,
    pub strands: Vec<Strand>,
}

/// A majority vote: the thread that is ahead, and by how much.
#[derive(Clone, Copy)]
pub(super) struct Votes(pub Tid, pub u64);

impl Votes {
    pub fn add(&mut self, Self(thread, weight): Self) {
        *self = match *self {
            Self(leader, lead) if leader == thread => Self(leader, lead.saturating_add(weight)),
            Self(leader, lead) if lead >= weight => Self(leader, lead - weight),
            Self(_, lead) => Self(thread, weight - lead),
        };
    }
}

/// What every frame of a stack changes in a part. It is apart from the rest, so that all fit the processor's cache.
#[derive(Clone, Copy, Default)]
struct Below {
    /// The bucket that was added last, so that a recursive function counts it once.
    latest: u64,
    period: u64,
    latency: u64,
}

impl Below {
    /// False if that bucket has been added already.
    #[inline(always)]
    fn add(&mut self, Self { latest, period, latency }: Self) -> bool {
        let is_new = self.latest != latest;
        if is_new {
            let (period, latency) =
                (self.period.saturating_add(period), self.latency.saturating_add(latency));
            *self = Self { latest, period, latency };
        }
        is_new
    }
}

/// What is known of a site's part.
#[derive(Clone, Copy)]
enum Recent {
    Unwanted,
    Unmet,
    /// Its part in the context that it was last met in.
    In(ContextId, u32),
}

/// A bucket, with what its numbers stand for.
#[derive(Clone, Copy)]
pub(super) struct Addend<'a> {
    pub bucket: &'a Bucket,
    /// Its index, if it is to be in call graphs.
    pub index: Option<u32>,
    pub chain: &'a [SiteId],
    pub sites: &'a Sites,
    pub naming: Naming<'a>,
}

/// The parts so far, in the order of their first samples.
#[derive(Clone, Default)]
pub(super) struct Parts {
    keys: Vec<Key>,
    /// The only binary that has parts.
    dso: Option<DsoId>,
    classes: Classes,
    list: Vec<Part>,
    numbers: HashMap<(ContextId, u32), u32>,
    /// By part.
    below: Vec<Below>,
    /// By site.
    recent: Vec<Recent>,
    /// How many buckets have been added.
    added: u64,
}

impl Parts {
    pub fn new<'a>(keys: impl IntoIterator<Item = &'a Key>, dso: Option<DsoId>) -> Self {
        Self {
            keys: keys.into_iter().filter(|key| key.is_per_frame()).cloned().collect(),
            dso,
            ..Self::default()
        }
    }

    /// The context of each.
    pub fn contexts(&self) -> impl Iterator<Item = ContextId> {
        self.list.iter().map(|part| part.context)
    }

    /// The values of the classes, and the parts.
    pub fn finish(mut self) -> (Classes, Vec<Part>) {
        for (Part { sums, .. }, below) in self.list.iter_mut().zip(self.below) {
            (sums.children, sums.children_latency) = (below.period, below.latency);
        }
        (self.classes, self.list)
    }

    pub fn add(&mut self, addend: Addend) {
        let Addend { bucket, chain, sites, naming: Naming { tables, settings }, .. } = addend;
        self.recent.resize(sites.all().len(), Recent::Unmet);
        self.added += 1;
        let own = Below { latest: self.added, period: bucket.weight.period, latency: bucket.latency };
        let is_detailed = settings.is_browsed || addend.index.is_some();
        if let Some(part) = self.part(&addend, bucket.site, 0) {
            let mode = tables.frame(sites[bucket.site].frame).mode;
            self.list[part].sums.add_own(bucket.weight, bucket.latency, mode);
            if self.below[part].add(own) && is_detailed {
                self.list[part].detail(&addend, 0);
            }
        }
        let callers = if settings.has_children() { chain } else { &[] };
        for (skipped, &site) in callers.iter().enumerate() {
            if let Some(part) = self.part(&addend, site, skipped + 1)
                && self.below[part].add(own)
                && is_detailed
            {
                self.list[part].detail(&addend, skipped);
            }
        }
    }

    /// The part of a site that is reached when so many of the chain's have been `passed`.
    #[inline(always)]
    fn part(&mut self, addend: &Addend, site: SiteId, passed: usize) -> Option<usize> {
        match self.recent[site.0 as usize] {
            Recent::In(context, part) if context == addend.bucket.context => Some(part as usize),
            Recent::Unwanted => None,
            _ => self.find(addend, site, passed),
        }
    }

    #[inline(never)]
    fn find(&mut self, addend: &Addend, site: SiteId, passed: usize) -> Option<usize> {
        let Addend { bucket: &Bucket { context, thread, .. }, sites, naming, .. } = *addend;
        let (own, recent) = (&sites[site], &mut self.recent[site.0 as usize]);
        let class = match *recent {
            Recent::In(_, part) => self.list[part as usize].class,
            _ if own.is_wanted && self.dso.is_none_or(|dso| own.dso(naming.tables) == Some(dso)) => {
                self.classes.insert_full(self.keys.iter().map(|key| own.value(key, naming)).collect()).0
                    as u32
            }
            _ => {
                *recent = Recent::Unwanted;
                return None;
            }
        };
        let part = *self.numbers.entry((context, class)).or_insert_with(|| {
            let (sums, mode, votes) = (Sums::default(), addend.mode(passed), Votes(thread, 0));
            self.list.push(Part {
                context,
                class,
                sums,
                thread,
                site,
                mode,
                depth: 0,
                votes,
                strands: Vec::new(),
            });
            self.below.push(Below::default());
            self.list.len() as u32 - 1
        });
        *recent = Recent::In(context, part);
        Some(part as usize)
    }
}

impl Part {
    /// Notes what a browser and call graphs need of a bucket that has `skipped` sites before this part's.
    #[inline(never)]
    fn detail(&mut self, &Addend { bucket, index, chain, naming, .. }: &Addend, skipped: usize) {
        if naming.settings.is_browsed {
            self.votes.add(Votes(bucket.thread, bucket.weight.period));
        }
        if let Some(bucket) = index.filter(|_| skipped < chain.len()) {
            self.depth = self.depth.max(chain.len() - skipped);
            self.strands.push(Strand { bucket, skipped: skipped as u32 });
        }
    }
}

impl Addend<'_> {
    /// The mode of a row that begins when so many of the chain's sites have been `passed`.
    fn mode(&self, passed: usize) -> CpuMode {
        let frame = |site: &SiteId| self.naming.tables.frame(self.sites[*site].frame);
        let has_binary = self.chain[..passed].iter().any(|site| frame(site).dso.is_some());
        if has_binary { CpuMode::User } else { frame(&self.bucket.site).mode }
    }
}
