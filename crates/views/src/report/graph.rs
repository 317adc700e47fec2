//! Call graphs as text.

use std::fmt::{self, Display, Formatter};

use dwell_analysis::call_tree::{CallTree, LabelId, Node, Threshold, Weight};
use dwell_analysis::histogram::{Graphs, Histogram, Label, Place, Row};

use super::{Style, colored};
use crate::plain::{Hex, Plain, joined, put};

/// What each line of a graph begins with.
const MARGIN: usize = 12;

/// How to show call graphs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GraphStyle {
    /// The form.
    pub shape: Shape,
    /// The least percentage that a branch must have.
    pub threshold: f64,
    /// The most branches to show at one point.
    pub limit: Option<usize>,
    /// What the numbers are.
    pub unit: Unit,
    /// Leave out the first line of a trunk, because the row has just named that function.
    pub skips_first: bool,
}

impl Default for GraphStyle {
    fn default() -> Self {
        Self { shape: Shape::Graph, threshold: 0.5, limit: None, unit: Unit::Percent, skips_first: false }
    }
}

/// The form of a call graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A tree with shares of the whole recording.
    Graph,
    /// A tree with shares of each branch's parent.
    Fractal,
    /// Each stack in a column.
    Flat,
    /// Each stack on a line.
    Folded,
}

/// What the numbers of a call graph are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Unit {
    Percent,
    Period,
    Count,
}

/// The text of a line of a call graph.
pub struct Shown<'a>(pub &'a Label);

impl Display for Shown<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match &self.0.place {
            Place::Address(address) => Hex(address.cast_unsigned()).fmt(formatter),
            Place::Function { name, is_inlined, .. } => {
                Plain(name).fmt(formatter)?;
                self.0.detail.iter().try_for_each(|detail| write!(formatter, " {}", Plain(detail)))?;
                formatter.write_str(if *is_inlined { " (inlined)" } else { "" })
            }
        }
    }
}

struct Printer<'a> {
    tree: &'a CallTree,
    graphs: &'a Graphs,
    style: GraphStyle,
    has_color: bool,
    /// The periods of the whole histogram.
    total: u64,
}

/// A node whose children are being written.
struct Fork<'a> {
    children: std::vec::IntoIter<&'a Node>,
    /// How many more of them may be shown.
    allowed: usize,
    /// What their percentages are of.
    whole: u64,
    /// What those that have been written leave of the whole.
    rest: Weight,
    /// The length of the prefix of their lines.
    prefix: usize,
}

pub(super) fn write(out: &mut Vec<u8>, row: &Row, histogram: &Histogram, graphs: &Graphs, style: &Style) {
    let Some(graph) = style.graph else { return };
    let total = histogram.events[0].total.own.period;
    let least = (total as f64 * (graph.threshold / 100.0)) as u64;
    let threshold = match graph.shape {
        Shape::Fractal => Threshold::PercentOfSiblings(graph.threshold),
        _ if row.sums[0].children < least => return,
        _ => Threshold::Period(least),
    };
    let printer =
        Printer { tree: &graphs.tree(row, threshold), graphs, style: graph, has_color: style.color, total };
    match graph.shape {
        Shape::Graph | Shape::Fractal => printer.tree(out, row.sums[0].children),
        Shape::Flat | Shape::Folded => printer.stacks(out, least, style.separator.as_deref().unwrap_or(";")),
    }
}

impl<'a> Printer<'a> {
    fn label(&self, id: LabelId) -> Shown<'a> {
        Shown(self.graphs.label(id))
    }

    fn number(&self, weight: Weight, whole: u64) -> String {
        match self.style.unit {
            Unit::Percent if whole == 0 => "0.00%".into(),
            Unit::Percent => {
                let percent = weight.period as f64 * 100.0 / whole as f64;
                colored(format!("{percent:.2}%"), percent, self.has_color)
            }
            Unit::Period => weight.period.to_string(),
            Unit::Count => weight.samples.to_string(),
        }
    }

    fn limit(&self) -> usize {
        self.style.limit.unwrap_or(usize::MAX)
    }

    fn stacks(&self, out: &mut Vec<u8>, least: u64, separator: &str) {
        for (labels, node) in self.tree.paths(least).into_iter().take(self.limit()) {
            let names = Vec::from_iter(labels.into_iter().map(|id| self.label(id).to_string()));
            if self.style.shape == Shape::Folded {
                put!(out, "{} {}\n", self.number(node.own, self.total), joined(names, separator));
            } else {
                put!(out, "{:11}{}\n", "", self.number(node.total(), self.total));
                names.iter().for_each(|name| put!(out, "{:16}{name}\n", ""));
                out.push(b'\n');
            }
        }
    }

    /// Writes the tree of a row that has the periods `weight`.
    fn tree(&self, out: &mut Vec<u8>, weight: u64) {
        let (start, mut margin, mut top) = (out.len(), MARGIN, self.tree.root());
        // A trunk that all of the row passes through needs no number.
        if let [trunk] = self.tree.children(top)[..]
            && trunk.total().period == weight
        {
            let labels = self.tree.labels(trunk).iter().skip(self.style.skips_first.into());
            for &id in labels.take(self.limit()) {
                let label = self.label(id);
                match std::mem::replace(&mut margin, MARGIN + 3) {
                    MARGIN => put!(out, "{0:MARGIN$}|\n{0:MARGIN$}---{label}\n", ""),
                    _ => put!(out, "{:margin$}{label}\n", ""),
                }
            }
            top = trunk;
        }
        self.branches(out, top, weight, " ".repeat(margin));
        if out.len() > start {
            out.push(b'\n');
        }
    }

    fn fork(&self, node: &'a Node, fractal_whole: u64, prefix: usize) -> Fork<'a> {
        let whole = if self.style.shape == Shape::Fractal { fractal_whole } else { self.total };
        let rest = Weight { period: whole, samples: node.below.samples };
        Fork { children: self.tree.children(node).into_iter(), allowed: self.limit(), whole, rest, prefix }
    }

    /// Writes all that is below a node, without recursion: a tree is as deep as a stack is.
    fn branches(&self, out: &mut Vec<u8>, top: &'a Node, weight: u64, mut prefix: String) {
        let mut forks = vec![self.fork(top, weight, prefix.len())];
        while let Some(fork) = forks.last_mut() {
            prefix.truncate(fork.prefix);
            let is_fractal = self.style.shape == Shape::Fractal;
            let Some(child) = fork.children.next().filter(|_| fork.allowed > 0) else {
                let is_counted = self.style.unit != Unit::Count || fork.rest.samples > 0;
                if is_fractal && is_counted && (1..fork.whole).contains(&fork.rest.period) {
                    put!(out, "{prefix} --{}--[...]\n", self.number(fork.rest, fork.whole));
                }
                forks.pop();
                continue;
            };
            fork.allowed -= 1;
            fork.rest.period = fork.rest.period.saturating_sub(child.total().period);
            fork.rest.samples -= child.total().samples;
            let bar = if fork.children.len() > 0 || is_fractal && fork.rest.period > 0 { '|' } else { ' ' };
            put!(out, "{prefix}|{:10}\n{prefix}{bar}--{}--", "", self.number(child.total(), fork.whole));
            prefix.extend([bar].into_iter().chain([' '; 10]));
            for (index, &id) in self.tree.labels(child).iter().enumerate() {
                put!(out, "{}{}\n", if index == 0 { "" } else { &prefix }, self.label(id));
            }
            forks.push(self.fork(child, child.below.period, prefix.len()));
        }
    }
}
