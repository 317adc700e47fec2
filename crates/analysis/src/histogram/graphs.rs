//! The call trees of rows.

use std::sync::Arc;

use dwell_replay::DsoId;

use super::buckets::Bucket;
use super::chains::Chains;
use super::site::Site;
use super::sites::{Naming, SiteId, Sites};
use super::{Grain, Histogram, Place, Row};
use crate::call_tree::{CallTree, LabelId, Threshold};

/// A bucket's chain, from some site on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Strand {
    pub bucket: u32,
    pub skipped: u32,
}

/// What a line of a call graph says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// The function, or the address.
    pub place: Place,
    /// Where in the function, if lines stand for less than functions.
    pub detail: Option<String>,
}

/// What makes two sites the same line of a graph.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    Code { dso: Option<DsoId>, address: u64, line_index: usize },
    Inlined(Arc<[u8]>),
    Line(String),
}

/// The stacks behind the rows of a report.
pub struct Graphs {
    buckets: Vec<Bucket>,
    chains: Chains,
    /// By site.
    label_ids: Vec<LabelId>,
    labels: Vec<Label>,
}

impl Graphs {
    pub(super) fn new(buckets: Vec<Bucket>, chains: Chains, sites: &Sites, naming: Naming) -> Self {
        let mut graphs = Self { buckets, chains, label_ids: Vec::new(), labels: Vec::new() };
        let grain = naming.settings.graphs.or(naming.settings.is_browsed.then_some(Grain::Function));
        let Some(grain) = grain else { return graphs };
        let describe = |(index, site)| (describe(site, grain, naming), index);
        let mut described = Vec::from_iter(sites.all().iter().enumerate().map(describe));
        // perf shows the later of two equal branches first.
        described.sort_by(|((ours, _), _), ((theirs, _), _)| theirs.cmp(ours));
        graphs.label_ids.resize(described.len(), LabelId::default());
        for same in described.chunk_by(|((ours, _), _), ((theirs, _), _)| ours == theirs) {
            same.iter().for_each(|&(_, site)| graphs.label_ids[site] = LabelId(graphs.labels.len() as u32));
            graphs.labels.push(same[0].0.1.clone());
        }
        graphs
    }

    /// The call tree of a row. It has no branches if the row has no stacks.
    pub fn tree(&self, row: &Row, threshold: Threshold) -> CallTree {
        let strand = |strand: &Strand| {
            let bucket = &self.buckets[strand.bucket as usize];
            (&self.chains.sites(bucket.chain)[strand.skipped as usize..], bucket.weight)
        };
        let label = |site: SiteId| self.label_ids[site.0 as usize];
        CallTree::grow(row.strands.iter().map(strand).collect(), label, threshold)
    }

    /// The callers of a row's function, the nearest first, and then what it calls. Chains must have been read
    /// [from the caller](super::Direction::FromCaller). `None` if the row's function is not in its stacks.
    pub fn around(&self, row: &Row, threshold: Threshold) -> Option<[CallTree; 2]> {
        let label = |site: &SiteId| self.label_ids[site.0 as usize];
        let (mut callers, mut callees) = (Vec::new(), Vec::new());
        for bucket in row.strands.iter().map(|strand| &self.buckets[strand.bucket as usize]) {
            let sites = self.chains.sites(bucket.chain);
            let Some(at) = sites.iter().position(|site| label(site) == label(&row.site)) else { continue };
            callers.push((Vec::from_iter(sites[..at].iter().rev().copied()), bucket.weight));
            callees.push((&sites[at + 1..], bucket.weight));
        }
        let callers = Vec::from_iter(callers.iter().map(|(sites, weight)| (&sites[..], *weight)));
        (!callees.is_empty())
            .then(|| [callers, callees].map(|it| CallTree::grow(it, |site| label(&site), threshold)))
    }

    /// The tree of all of a histogram's samples. One that has no stack stands under its own function.
    pub fn whole(&self, histogram: &Histogram, threshold: Threshold) -> CallTree {
        let buckets = histogram.buckets.iter().map(|&bucket| &self.buckets[bucket as usize]);
        let strands = buckets.map(|bucket| match self.chains.sites(bucket.chain) {
            [] => (std::slice::from_ref(&bucket.site), bucket.weight),
            sites => (sites, bucket.weight),
        });
        CallTree::grow(strands.collect(), |site: SiteId| self.label_ids[site.0 as usize], threshold)
    }

    /// What a line of a tree says.
    pub fn label(&self, id: LabelId) -> &Label {
        &self.labels[id.0 as usize]
    }
}

fn describe(site: &Site, grain: Grain, naming: Naming) -> (Identity, Label) {
    let tables = naming.tables;
    let source = (grain != Grain::Function).then(|| site.source(naming)).flatten();
    let line = source.map(|(file, line)| format!("{file}:{line}"));
    let code = |address, line_index| Identity::Code { dso: site.dso(tables), address, line_index };
    let identity = match (&site.place, grain, &line) {
        (Place::Address(address), ..) => code(address.cast_unsigned(), 0),
        (_, Grain::Address, _) => code(tables.frame(site.frame).offset, site.line_index),
        (_, _, Some(line)) => Identity::Line(line.clone()),
        (Place::Function { name, is_inlined: true, .. }, ..) => Identity::Inlined(name.clone()),
        (Place::Function { start, .. }, ..) => code(*start, 0),
    };
    let detail = line.or_else(|| match grain {
        Grain::Function => None,
        Grain::Address => tables.function_of(site.frame).map(|function| format!("+{}", function.offset)),
        Grain::SourceLine => Some("??:0".into()),
    });
    (identity, Label { place: site.place.clone(), detail })
}
