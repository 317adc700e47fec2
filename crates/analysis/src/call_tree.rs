//! The stacks of one row, merged into a tree.
//!
//! The tree is grown from the top by splitting the row's stacks on their next label, and a branch
//! under the threshold is never entered. So the cost follows what is shown, not what was recorded.

use std::cmp::Reverse;
use std::ops::{AddAssign, Range};

/// A line of a call graph: a function, or a place in one. Where siblings weigh the same, the one
/// with the lower id comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelId(pub u32);

/// How much some samples amount to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// The sum of their periods.
    pub period: u64,
    /// Their number.
    pub samples: u64,
}

/// So many eighths of a value.
pub(crate) fn faded(value: u64, eighths: u8) -> u64 {
    (u128::from(value) * u128::from(eighths) / 8) as u64
}

impl Weight {
    pub(crate) fn fade(&mut self, eighths: u8) {
        *self = Self { period: faded(self.period, eighths), samples: faded(self.samples, eighths) };
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.period = self.period.saturating_add(other.period);
        self.samples += other.samples;
    }
}

/// The least that a branch must weigh to be in the tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// A sum of periods.
    Period(u64),
    /// A percentage of the branch and its siblings together.
    PercentOfSiblings(f64),
}

/// A run of labels that the same stacks pass through.
#[derive(Clone, Debug, Default)]
pub struct Node {
    labels: Range<usize>,
    children: Range<usize>,
    /// The stacks that end here.
    pub own: Weight,
    /// The stacks that go on, whether or not their branches reach the threshold.
    pub below: Weight,
}

impl Node {
    /// The stacks that end here or go on.
    pub fn total(&self) -> Weight {
        let mut total = self.own;
        total += self.below;
        total
    }
}

/// A tree of stacks. Its root has no labels.
#[derive(Clone, Debug)]
pub struct CallTree {
    nodes: Vec<Node>,
    labels: Vec<LabelId>,
}

/// What is left of a stack, and its weight.
pub(crate) type Strand<'a, Site> = (&'a [Site], Weight);

impl CallTree {
    /// Merges `strands`, whose sites `label` turns into labels.
    pub(crate) fn grow<Site: Copy>(
        mut strands: Vec<Strand<Site>>,
        label: impl Fn(Site) -> LabelId,
        threshold: Threshold,
    ) -> Self {
        let mut tree = Self { nodes: vec![Node::default()], labels: Vec::new() };
        let mut pending = vec![(0, 0..strands.len())];
        let mut sorter = Sorter::default();
        while let Some((node, range)) = pending.pop() {
            let branches =
                sorter.split(&mut strands[range.clone()], &label, &mut tree.nodes[node], threshold);
            tree.nodes[node].children = tree.nodes.len()..tree.nodes.len() + branches.len();
            for branch in branches {
                let branch = range.start + branch.start..range.start + branch.end;
                let members = &mut strands[branch.clone()];
                let mut shared = members[0].0;
                for (sites, _) in &members[1..] {
                    let same = shared.iter().zip(*sites).take_while(|(a, b)| label(**a) == label(**b));
                    shared = &shared[..same.count()];
                }
                members.iter_mut().for_each(|(sites, _)| *sites = &sites[shared.len()..]);
                let start = tree.labels.len();
                tree.labels.extend(shared.iter().map(|&site| label(site)));
                pending.push((tree.nodes.len(), branch));
                tree.nodes.push(Node { labels: start..tree.labels.len(), ..Node::default() });
            }
        }
        tree
    }

    /// The node that all stacks start from.
    pub fn root(&self) -> &Node {
        &self.nodes[0]
    }

    /// The labels of a node.
    pub fn labels(&self, node: &Node) -> &[LabelId] {
        &self.labels[node.labels.clone()]
    }

    /// The children of a node that reach the threshold, heaviest first.
    pub fn children(&self, node: &Node) -> Vec<&Node> {
        let mut children = Vec::from_iter(&self.nodes[node.children.clone()]);
        children.sort_by_key(|child| Reverse(child.total().period));
        children
    }

    /// The distinct stacks that weigh at least `least`, heaviest first, each with its last node.
    pub fn paths(&self, least: u64) -> Vec<(Vec<LabelId>, &Node)> {
        let mut paths = Vec::new();
        let mut path = Vec::new();
        let mut open = vec![(self.root(), self.root().children.clone())];
        while let Some((node, children)) = open.last_mut() {
            if let Some(child) = children.next().map(|index| &self.nodes[index]) {
                path.extend_from_slice(self.labels(child));
                open.push((child, child.children.clone()));
                continue;
            }
            if !path.is_empty() && node.own.period >= least.max(1) {
                paths.push((path.clone(), *node));
            }
            path.truncate(path.len() - node.labels.len());
            open.pop();
        }
        paths.sort_by_key(|(_, node)| Reverse(node.own.period));
        paths
    }
}

/// Sorts strands by their next label, in time linear in their number.
struct Sorter<'a, Site> {
    buckets: hashbrown::HashMap<LabelId, Bucket>,
    copy: Vec<Strand<'a, Site>>,
}

#[derive(Default)]
struct Bucket {
    period: u64,
    strands: usize,
    /// Where its next strand goes, if it reaches the threshold.
    next: Option<usize>,
}

impl<Site> Default for Sorter<'_, Site> {
    fn default() -> Self {
        Self { buckets: Default::default(), copy: Vec::new() }
    }
}

impl<'a, Site: Copy> Sorter<'a, Site> {
    /// Weighs `node`, and gathers the strands of each branch that reaches the threshold into a range.
    fn split(
        &mut self,
        strands: &mut [Strand<'a, Site>],
        label: impl Fn(Site) -> LabelId,
        node: &mut Node,
        threshold: Threshold,
    ) -> Vec<Range<usize>> {
        // Clearing costs the capacity, which one wide node would make every later node pay.
        self.buckets.clear();
        self.buckets.shrink_to(strands.len().max(16));
        for &(sites, weight) in &*strands {
            let Some(&site) = sites.first() else {
                node.own += weight;
                continue;
            };
            node.below += weight;
            let bucket = self.buckets.entry(label(site)).or_default();
            bucket.period = bucket.period.saturating_add(weight.period);
            bucket.strands += 1;
        }
        let least = match threshold {
            Threshold::Period(period) => period,
            Threshold::PercentOfSiblings(percent) => {
                (node.below.period as f64 * (percent / 100.0)).ceil() as u64
            }
        };
        let mut kept = Vec::from_iter(self.buckets.iter_mut().filter(|(_, bucket)| bucket.period >= least));
        kept.sort_unstable_by_key(|(label, _)| **label);
        let mut end = 0;
        let ranges = Vec::from_iter(kept.into_iter().map(|(_, bucket)| {
            bucket.next = Some(end);
            end += bucket.strands;
            end - bucket.strands..end
        }));
        if end > 0 && ranges[0].len() < strands.len() {
            self.copy.clear();
            self.copy.extend(strands.iter().filter(|(sites, _)| !sites.is_empty()));
            for &strand in &self.copy {
                if let Some(Bucket { next: Some(next), .. }) = self.buckets.get_mut(&label(strand.0[0])) {
                    strands[*next] = strand;
                    *next += 1;
                }
            }
        }
        ranges
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn grow(stacks: &[(Vec<u32>, u64)], threshold: Threshold) -> CallTree {
        let strands =
            stacks.iter().map(|(stack, period)| (&stack[..], Weight { period: *period, samples: 1 }));
        CallTree::grow(strands.collect(), LabelId, threshold)
    }

    fn stacks() -> impl Strategy<Value = Vec<(Vec<u32>, u64)>> {
        vec((vec(0..3_u32, 1..7), 1..50_u64), 0..40)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn paths_are_the_distinct_stacks_over_the_threshold(stacks in stacks(), least in 0..100_u64) {
            let mut expected = BTreeMap::new();
            for (stack, period) in &stacks {
                *expected.entry(Vec::from_iter(stack.iter().copied().map(LabelId))).or_insert(0) += period;
            }
            expected.retain(|_, period| *period >= least);
            let tree = grow(&stacks, Threshold::Period(least));
            let paths = tree.paths(least);
            prop_assert!(paths.is_sorted_by_key(|(_, node)| Reverse(node.own.period)));
            prop_assert_eq!(paths.len(), expected.len());
            prop_assert_eq!(BTreeMap::from_iter(paths.into_iter().map(|(path, node)| (path, node.own.period))), expected);
        }

        #[test]
        fn a_node_weighs_what_the_stacks_with_its_prefix_do(stacks in stacks(), least in 1..200_u64) {
            let weigh = |prefix: &[u32]| -> u64 {
                stacks.iter().filter(|(stack, _)| stack.starts_with(prefix)).map(|(_, period)| period).sum()
            };
            let tree = grow(&stacks, Threshold::Period(least));
            let mut pending = vec![(tree.root(), Vec::new())];
            while let Some((node, mut prefix)) = pending.pop() {
                prefix.extend(tree.labels(node).iter().map(|label| label.0));
                prop_assert_eq!(node.total().period, weigh(&prefix));
                let heavy = (0..3).filter(|&next| weigh(&[&prefix[..], &[next]].concat()) >= least);
                prop_assert_eq!(tree.children(node).len(), heavy.count());
                pending.extend(tree.children(node).into_iter().map(|child| (child, prefix.clone())));
            }
        }
    }
}
