//! The order of rows.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::rows::Tally;
use super::tree_sort::tree_sort;
use super::{Column, Direction, Key, Layout, Measure, Settings, Value};

/// One thing that rows are compared by.
enum Rule {
    Measure(Measure),
    /// The value at this index.
    Value(usize),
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

    pub fn sorted(&self, tallies: Vec<Tally>) -> Vec<Tally> {
        let mut by_value =
            Vec::from_iter(tallies.iter().enumerate().map(|(index, tally)| (index, &tally.values[..])));
        by_value.par_sort_unstable_by(|(_, ours), (_, theirs)| Value::cmp_all(ours, theirs));
        // Most comparisons are settled by the first rule, without a look at the rows.
        let entries = Vec::from_iter(by_value.iter().map(|&(index, _)| (self.lead(&tallies[index]), index)));
        let order = tree_sort(entries.len(), |new, old| {
            let [(new_lead, new), (old_lead, old)] = [entries[new], entries[old]];
            old_lead.cmp(&new_lead).then_with(|| self.compare(&tallies[new], &tallies[old])).is_lt()
        });
        let mut tallies = Vec::from_iter(tallies.into_iter().map(Some));
        order.into_iter().filter_map(|place| tallies[entries[place].1].take()).collect()
    }

    /// A number that is greater for an earlier row, where it differs.
    fn lead(&self, tally: &Tally) -> u64 {
        match self.rules.first() {
            Some(&Rule::Measure(measure)) if !measure.has_children() => {
                tally.sums[self.chosen(tally)].of(measure)
            }
            Some(&Rule::Measure(measure)) if self.settings.has_children() => tally.sums[0].of(measure),
            _ => 0,
        }
    }

    /// The member of a group that rows are sorted by.
    fn chosen(&self, tally: &Tally) -> usize {
        Some(self.settings.group_sort_index).filter(|&it| it < tally.sums.len()).unwrap_or(0)
    }

    fn compare(&self, ours: &Tally, theirs: &Tally) -> Ordering {
        let by = |rule: &Rule| match *rule {
            Rule::Value(index) => ours.values[index].cmp_shown(&theirs.values[index]),
            Rule::Measure(measure) if measure.has_children() => self.by_children(measure, ours, theirs),
            Rule::Measure(measure) => self.by_measure(measure, ours, theirs),
        };
        self.rules.iter().map(by).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// The heavier first, for each member of a group in turn. One that was chosen comes before the
    /// rest, and in place of the leader.
    fn by_measure(&self, measure: Measure, ours: &Tally, theirs: &Tally) -> Ordering {
        let by = |member: usize| theirs.sums[member].of(measure).cmp(&ours.sums[member].of(measure));
        let members = [self.chosen(ours)].into_iter().chain(1..ours.sums.len());
        members.map(by).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Among equals, a caller has the longer stacks below it, and so comes before its callee.
    fn by_children(&self, measure: Measure, ours: &Tally, theirs: &Tally) -> Ordering {
        if !self.settings.has_children() {
            return Ordering::Equal;
        }
        theirs.sums[0].of(measure).cmp(&ours.sums[0].of(measure)).then(match self.settings.direction {
            _ if ours.thread != theirs.thread => Ordering::Equal,
            Direction::FromCaller => theirs.depth.cmp(&ours.depth),
            Direction::FromCallee => ours.depth.cmp(&theirs.depth),
        })
    }
}
