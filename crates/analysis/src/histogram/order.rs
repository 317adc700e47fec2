//! The order of rows.
//!
//! Each row is first turned into a few numbers, so that comparing two reads no names.

use std::cmp::Ordering;

use hashbrown::DefaultHashBuilder;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::rows::Tally;
use super::tree_sort::tree_sort;
use super::{Column, Direction, Key, Layout, Measure, Settings, Value};

/// Fewer rows are not worth another thread.
const PIECE: usize = 1024;

/// One thing that rows are compared by.
enum Rule {
    Measure(Measure),
    /// The value at this index.
    Value(usize),
}

/// For each row, a number that is less if the row comes earlier.
type Ranks = Vec<u64>;

enum Criterion {
    Ranks(Ranks),
    /// Ranks that hold only among the rows of one thread.
    OfThread(Ranks),
}

pub(super) struct Order<'a> {
    rules: Vec<Rule>,
    settings: &'a Settings,
}

impl<'a> Order<'a> {
    /// The order of rows that have values for `keys`.
    pub fn new(layout: &Layout, keys: &[Key], settings: &'a Settings) -> Self {
        let rule = |column: &Column| match column {
            Column::Measure(measure) => Some(Rule::Measure(*measure)),
            Column::Key(key) => keys.iter().position(|ours| ours == key).map(Rule::Value),
        };
        Self { rules: layout.order.iter().filter_map(rule).collect(), settings }
    }

    pub fn sorted(&self, tallies: Vec<Tally>) -> impl Iterator<Item = Tally> + use<> {
        let keys = 0..tallies.first().map_or(0, |tally| tally.values.len());
        let (exact, shown): (Vec<_>, Vec<_>) = keys.map(|key| rank_values(&tallies, key)).unzip();
        let criteria =
            Vec::from_iter(self.rules.iter().flat_map(|rule| self.criteria(rule, &tallies, &shown)));
        let threads = Vec::from_iter(tallies.iter().map(|tally| tally.whole.thread));
        let by_criteria = |ours: usize, theirs: usize| {
            first_difference(criteria.iter().map(|criterion| match criterion {
                Criterion::OfThread(_) if threads[ours] != threads[theirs] => Ordering::Equal,
                Criterion::Ranks(ranks) | Criterion::OfThread(ranks) => ranks[ours].cmp(&ranks[theirs]),
            }))
        };
        let by_values =
            |ours: usize, theirs: usize| first_difference(exact.iter().map(|it| it[ours].cmp(&it[theirs])));

        let mut order = Vec::from_iter(0..tallies.len());
        if criteria.iter().any(|criterion| matches!(criterion, Criterion::OfThread(_))) {
            order.par_sort_unstable_by(|&ours, &theirs| by_values(ours, theirs));
            let places = tree_sort(order.len(), |new, old| by_criteria(order[new], order[old]).is_lt());
            order = places.into_iter().map(|place| order[place]).collect();
        } else {
            order.par_sort_unstable_by(|&one, &other| {
                by_criteria(one, other).then_with(|| by_values(one, other))
            });
        }
        let mut tallies = Vec::from_iter(tallies.into_iter().map(Some));
        order.into_iter().filter_map(move |index| tallies[index].take())
    }

    fn criteria(&self, rule: &Rule, tallies: &[Tally], shown: &[Ranks]) -> Vec<Criterion> {
        let heavier = |member: usize, measure| {
            Criterion::Ranks(tallies.iter().map(|tally| !tally.sums[member].of(measure)).collect())
        };
        match *rule {
            Rule::Value(key) => Vec::from_iter(shown.get(key).cloned().map(Criterion::Ranks)),
            Rule::Measure(measure) if !measure.has_children() => {
                // Each member of a group in turn. One that was chosen comes first, and in place of the leader.
                let members = tallies.first().map_or(1, |tally| tally.sums.len());
                let chosen = Some(self.settings.group_sort_index).filter(|&it| it < members).unwrap_or(0);
                [chosen].into_iter().chain(1..members).map(|member| heavier(member, measure)).collect()
            }
            Rule::Measure(measure) if self.settings.has_children() => {
                // Among equals, a caller has the longer stacks below it, and so comes before its callee.
                let depth = |tally: &Tally| match self.settings.direction {
                    Direction::FromCaller => !(tally.whole.depth as u64),
                    Direction::FromCallee => tally.whole.depth as u64,
                };
                let depths =
                    self.settings.graphs.map(|_| Criterion::OfThread(tallies.iter().map(depth).collect()));
                [heavier(0, measure)].into_iter().chain(depths).collect()
            }
            Rule::Measure(_) => Vec::new(),
        }
    }
}

#[inline]
fn first_difference(mut orderings: impl Iterator<Item = Ordering>) -> Ordering {
    orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

/// The ranks of a key's values in their own order, and in that in which they are shown.
fn rank_values(tallies: &[Tally], key: usize) -> (Ranks, Ranks) {
    let mut distinct = IndexSet::<&Value, DefaultHashBuilder>::default();
    let numbers = Vec::from_iter(tallies.iter().map(|tally| distinct.insert_full(&tally.values[key]).0));
    let ranks = |compare: fn(&Value, &Value) -> Ordering| {
        let mut sorted = Vec::from_iter(distinct.iter().copied().zip(0..));
        sorted.sort_unstable_by(|ours, theirs| compare(ours.0, theirs.0));
        let mut ranks = vec![0; sorted.len()];
        for (same, rank) in sorted.chunk_by(|ours, theirs| compare(ours.0, theirs.0).is_eq()).zip(0..) {
            same.iter().for_each(|&(_, number): &(_, usize)| ranks[number] = rank);
        }
        numbers.iter().map(|&number| ranks[number]).collect()
    };
    let (exact, shown) = (|| ranks(Value::cmp_exact), || ranks(Value::cmp_shown));
    if distinct.len() < PIECE { (exact(), shown()) } else { rayon::join(exact, shown) }
}
