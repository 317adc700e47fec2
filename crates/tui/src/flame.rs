//! A flame graph of character cells, with callers above callees.

use dwell_analysis::call_tree::{CallTree, Node, Threshold};
use dwell_analysis::histogram::{Graphs, Histogram};
use dwell_views::report::Shown;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use crate::list::put;

/// What is under this part of all is left out, however far one zooms.
const FINEST: u64 = 20_000;
/// Warm colours of the 256.
const COLORS: [u8; 6] = [208, 209, 214, 215, 216, 222];
const MATCH_COLOR: u8 = 117;

struct Block {
    name: String,
    weight: u64,
    depth: usize,
    parent: usize,
    /// The heaviest first.
    children: Vec<usize>,
}

/// Its first block is the root.
pub struct Flame {
    blocks: Vec<Block>,
    zoomed: usize,
    current: usize,
    /// The blocks that were last drawn, each row from left to right.
    shown: Vec<usize>,
    /// Blocks with this in their names stand out.
    pub wanted: String,
}

impl Flame {
    pub fn new(histogram: &Histogram, graphs: &Graphs) -> Self {
        let tree: CallTree =
            graphs.whole(histogram, Threshold::Period(histogram.events[0].total.own.period / FINEST));
        let root = Block {
            name: "all".into(),
            weight: tree.root().total().period,
            depth: 0,
            parent: 0,
            children: Vec::new(),
        };
        let (mut blocks, mut pending): (_, Vec<(&Node, usize)>) = (vec![root], vec![(tree.root(), 0)]);
        while let Some((node, above)) = pending.pop() {
            for branch in tree.children(node) {
                let last = tree.labels(branch).iter().fold(above, |parent, &label| {
                    let (name, index) = (Shown(graphs.label(label)).to_string(), blocks.len());
                    blocks.push(Block {
                        name,
                        weight: branch.total().period,
                        depth: blocks[parent].depth + 1,
                        parent,
                        children: Vec::new(),
                    });
                    blocks[parent].children.push(index);
                    index
                });
                pending.push((branch, last));
            }
        }
        Self { blocks, zoomed: 0, current: 0, shown: Vec::new(), wanted: String::new() }
    }

    /// Goes to where the user was in an earlier graph, as far as this one has it.
    pub fn follow(&mut self, earlier: &Self) {
        let same = |block: usize| {
            let names = Vec::from_iter(earlier.way_up(block).map(|block| &earlier.blocks[block].name));
            let step = |at: usize, name: &&String| {
                self.blocks[at].children.iter().copied().find(|&it| self.blocks[it].name == **name).ok_or(at)
            };
            names.iter().rev().skip(1).try_fold(0, step).unwrap_or_else(|last| last)
        };
        (self.zoomed, self.current) = (same(earlier.zoomed), same(earlier.current));
        self.wanted.clone_from(&earlier.wanted);
    }

    /// Returns whether the key meant anything. Esc does only while there is a zoom to undo.
    pub fn press(&mut self, key: KeyCode) -> bool {
        let block = &self.blocks[self.current];
        let row = Vec::from_iter(
            self.shown.iter().copied().filter(|&other| self.blocks[other].depth == block.depth),
        );
        let beside = |step: isize| {
            row.get(row.iter().position(|&it| it == self.current)?.checked_add_signed(step)?).copied()
        };
        match key {
            KeyCode::Up => self.current = block.parent,
            KeyCode::Down => {
                self.current =
                    block.children.iter().copied().find(|it| self.shown.contains(it)).unwrap_or(self.current)
            }
            KeyCode::Left => self.current = beside(-1).unwrap_or(self.current),
            KeyCode::Right => self.current = beside(1).unwrap_or(self.current),
            KeyCode::Enter => self.zoomed = self.current,
            KeyCode::Esc if self.zoomed != 0 => self.zoomed = 0,
            _ => return false,
        }
        true
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let (current, whole) = (&self.blocks[self.current], self.blocks[0].weight.max(1) as f64);
        let title = format!("{:.2}%  {}", 100.0 * current.weight as f64 / whole, current.name);
        put(frame, area, 0, &title, Style::new().bold());
        let rows = usize::from(area.height).saturating_sub(1);
        let top = (current.depth + rows / 4 + 1).saturating_sub(rows).min(current.depth);
        let scale = f64::from(area.width) / self.blocks[self.zoomed].weight.max(1) as f64;
        let mut spans =
            Vec::from_iter(self.way_up(self.zoomed).map(|block| (block, 0.0, f64::from(area.width))));
        spans.reverse();
        let mut next = spans.len() - 1;
        while let Some(&(block, mut left, _)) = spans.get(next) {
            for &child in &self.blocks[block].children {
                let right = left + self.blocks[child].weight as f64 * scale;
                spans.extend((right.round() > left.round()).then_some((child, left, right)));
                left = right;
            }
            next += 1;
        }
        let wanted = self.wanted.to_lowercase();
        for (order, &(index, left, right)) in spans.iter().enumerate() {
            let (block, [left, right]) =
                (&self.blocks[index], [left, right].map(|edge| (edge.round() as u16).min(area.width)));
            let Some(row) = block.depth.checked_sub(top) else { continue };
            let is_match = !wanted.is_empty() && block.name.to_lowercase().contains(&wanted);
            // Neighbours never share a colour.
            let color = if is_match { MATCH_COLOR } else { COLORS[order % COLORS.len()] };
            let style = if index == self.current {
                Style::new().reversed().bold()
            } else {
                Style::new().fg(Color::Black).bg(Color::Indexed(color))
            };
            let room = usize::from(right - left).saturating_sub(1);
            let name = &String::from_iter(block.name.chars().take(if room > 1 { room } else { 0 }));
            put(frame, Rect { x: area.x + left, width: right - left, ..area }, row + 1, name, style);
        }
        self.shown = spans.into_iter().map(|(block, ..)| block).collect();
    }

    /// A block and its callers, up to the root.
    fn way_up(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(block), |&block| (block != 0).then(|| self.blocks[block].parent))
    }
}
