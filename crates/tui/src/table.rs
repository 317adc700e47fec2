//! The rows of a histogram, and under those that are open their callers and callees.

use std::hash::{DefaultHasher, Hash, Hasher};

use dwell_analysis::call_tree::{CallTree, Node, Threshold};
use dwell_analysis::histogram::{Column, Graphs, Histogram, Key, Measure, Row, Spot};
use dwell_views::report::{Line, Lines, Shown, Style};
use hashbrown::HashMap;
use ratatui::Frame;
use ratatui::layout::Rect;

use crate::list::{List, heat};

/// Names a line by the way to it, so that it stays open and current as the figures change.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Id(u64);

impl Id {
    fn then(self, step: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        (self, step).hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// How far a line is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Openness {
    Closed,
    Open,
    /// With all below it that has not been closed.
    Wide,
}

struct Item {
    id: Id,
    text: String,
    percent: f64,
    /// The indices of its row, or of the row that it is under.
    row: Vec<usize>,
    /// Whether it is open, if it can be.
    is_open: Option<bool>,
}

#[derive(Default)]
pub struct Table {
    pub list: List,
    /// Only rows with this in their keys are shown.
    pub wanted: String,
    heading: String,
    items: Vec<Item>,
    opened: HashMap<Id, Openness>,
}

/// What lines are made of.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub histogram: &'a Histogram,
    pub graphs: &'a Graphs,
    pub lines: &'a Lines,
    pub style: &'a Style,
}

/// Where a line stands.
#[derive(Clone, Copy)]
struct Place<'a> {
    parent: Id,
    row: &'a [usize],
    indent: usize,
    is_wide: bool,
}

impl Table {
    /// Makes the lines anew.
    pub fn fill(&mut self, source: Option<Source>) {
        let current = self.items.get(self.list.current).map(|item| item.id).filter(|_| self.list.current > 0);
        self.items.clear();
        let Some(source) = source else { return };
        self.heading = format!(" {}", source.lines.heading);
        let is_wide = self.opened.get(&Id::default()) == Some(&Openness::Wide);
        self.add_rows(
            source,
            &source.lines.rows,
            &source.histogram.rows,
            Place { parent: Id::default(), row: &[], indent: 0, is_wide },
        );
        self.list.current = self.items.iter().position(|item| Some(item.id) == current).unwrap_or(0);
    }

    /// The current row, or the one that the current line is under.
    pub fn row<'a>(&self, histogram: &'a Histogram) -> Option<&'a Row> {
        let (first, rest) = self.items.get(self.list.current)?.row.split_first()?;
        rest.iter().try_fold(histogram.rows.get(*first)?, |row, &index| row.rows.get(index))
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Opens the current line so far, or closes it. Returns whether it is one that opens.
    pub fn toggle(&mut self, openness: Openness) -> bool {
        let Some(&Item { id, is_open: Some(is_open), .. }) = self.items.get(self.list.current) else {
            return false;
        };
        let is_at_it = is_open && (openness == Openness::Open || self.opened.get(&id) == Some(&openness));
        self.opened.insert(id, if is_at_it { Openness::Closed } else { openness });
        true
    }

    /// Opens or closes everything.
    pub fn set_all(&mut self, openness: Openness) {
        self.opened = HashMap::from([(Id::default(), openness)]);
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let line = |index: usize| (self.items[index].text.clone(), heat(self.items[index].percent));
        self.list.draw(frame, area, &self.heading, self.items.len(), line);
    }

    /// Returns the place of what is under the line, if that is to be shown.
    fn add<'a>(
        &mut self,
        place: Place<'a>,
        name: &str,
        (text, percent): (&str, f64),
        by_default: Option<bool>,
    ) -> Option<Place<'a>> {
        let id = place.parent.then(name);
        let openness = self.opened.get(&id).copied();
        let is_open =
            by_default.map(|is_open| openness.map_or(is_open || place.is_wide, |it| it != Openness::Closed));
        let sign = is_open.map_or(' ', |is_open| if is_open { '-' } else { '+' });
        self.items.push(Item {
            id,
            text: format!("{:1$}{sign}{text}", "", place.indent),
            percent,
            row: place.row.to_vec(),
            is_open,
        });
        let is_wide = openness.map_or(place.is_wide, |it| it == Openness::Wide);
        is_open?.then_some(Place { parent: id, indent: place.indent + 3, is_wide, ..place })
    }

    fn add_rows(&mut self, source: Source, lines: &[Line], rows: &[Row], place: Place) {
        let wanted = self.wanted.to_lowercase();
        for line in lines.iter().filter(|line| matches(line, &wanted)) {
            let (row, path) = (&rows[line.index], [place.row, &[line.index]].concat());
            let percent = source.histogram.percent(row, 0, Measure::Children);
            let opens = !line.rows.is_empty()
                || source.style.graph.is_some_and(|graph| row.has_stacks() && percent >= graph.threshold);
            // Nested rows have their own indents.
            let below = self.add(
                Place { row: &path, indent: 0, ..place },
                &line.keys,
                (&line.text, percent),
                opens.then_some(false),
            );
            match below {
                Some(below) if line.rows.is_empty() => {
                    self.add_graphs(source, row, Place { indent: 3 * path.len(), ..below })
                }
                Some(below) => self.add_rows(source, &line.rows, &row.rows, below),
                None => {}
            }
        }
    }

    fn add_graphs(&mut self, source: Source, row: &Row, place: Place) {
        let total = source.histogram.events[0].total.own.period as f64;
        let threshold =
            Threshold::Period((total * source.style.graph.unwrap_or_default().threshold / 100.0) as u64);
        let is_function = source.histogram.layout.columns.contains(&Column::Key(Key::Symbol(Spot::Sampled)));
        let trees = match source.graphs.around(row, threshold).filter(|_| is_function) {
            Some([callers, callees]) => vec![("Callers", callers), ("Callees", callees)],
            None => vec![("Stacks", source.graphs.tree(row, threshold))],
        };
        for (name, tree) in trees.iter().filter(|(_, tree)| !tree.children(tree.root()).is_empty()) {
            if let Some(below) = self.add(place, name, (&format!(" {name}"), 0.0), Some(true)) {
                self.add_branches(source, tree, tree.root(), below);
            }
        }
    }

    fn add_branches(&mut self, source: Source, tree: &CallTree, node: &Node, place: Place) {
        let (branches, total) = (tree.children(node), source.histogram.events[0].total.own.period.max(1));
        for &branch in &branches {
            let percent = 100.0 * branch.total().period as f64 / total as f64;
            let mut names =
                tree.labels(branch).iter().map(|&label| Shown(source.graphs.label(label)).to_string());
            let (first, opens) =
                (names.next().unwrap_or_default(), names.len() > 0 || !tree.children(branch).is_empty());
            let text = format!(" {percent:.2}% {first}");
            let Some(below) = self.add(place, &first, (&text, percent), opens.then_some(branches.len() == 1))
            else {
                continue;
            };
            for name in names {
                self.add(below, &name, (&format!(" {name}"), 0.0), None);
            }
            self.add_branches(source, tree, branch, below);
        }
    }
}

/// A nested row stays for the sake of those under it.
fn matches(line: &Line, wanted: &str) -> bool {
    wanted.is_empty()
        || line.keys.to_lowercase().contains(wanted)
        || line.rows.iter().any(|line| matches(line, wanted))
}
