//! A function's instructions and source.

use dwell_analysis::annotation::Listing;
use dwell_replay::FrameId;
use dwell_views::annotate::{Figure, Row, Style, rows};
use dwell_views::plain::Plain;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style as Look};

use crate::list::{List, heat};

pub struct Code {
    /// The frame that it was opened for.
    pub frame: FrameId,
    /// What `n` looks for.
    pub wanted: String,
    listing: Listing,
    style: Style,
    rows: Vec<Row>,
    list: List,
}

impl Code {
    /// It opens at the hottest instruction.
    pub fn new(frame: FrameId, listing: Listing, style: Style) -> Self {
        let mut code = Self {
            frame,
            wanted: String::new(),
            rows: rows(&listing, &style),
            listing,
            style,
            list: List::default(),
        };
        code.press(KeyCode::Char('H'));
        code
    }

    /// Takes new figures.
    pub fn update(&mut self, listing: Listing) {
        self.listing = listing;
        self.restyle(|_| ());
    }

    /// Returns whether the key meant anything.
    pub fn press(&mut self, key: KeyCode) -> bool {
        let mut hot = Vec::from_iter((0..self.rows.len()).filter(|&row| self.rows[row].percent > 0.0));
        hot.sort_by(|&one, &other| self.rows[other].percent.total_cmp(&self.rows[one].percent));
        let rank = hot.iter().position(|&row| row == self.list.current);
        let (count, wanted) = (self.rows.len(), self.wanted.to_lowercase());
        let next = match key {
            KeyCode::Char('H') => hot.first().copied(),
            KeyCode::Tab => hot.get(rank.map_or(0, |rank| (rank + 1) % hot.len())).copied(),
            KeyCode::BackTab => hot.get(rank.map_or(0, |rank| (rank + hot.len() - 1) % hot.len())).copied(),
            KeyCode::Enter | KeyCode::Right => self.target(),
            KeyCode::Char('n') => {
                let mut later = (1..=count).map(|step| (self.list.current + step) % count);
                later.find(|&row| self.rows[row].text.to_lowercase().contains(&wanted))
            }
            KeyCode::Char('s') => self.restyle(|style| style.hides_source ^= true),
            KeyCode::Char('p') => self.restyle(|style| style.is_global ^= true),
            KeyCode::Char('b') => self.restyle(|style| style.counts_samples ^= true),
            KeyCode::Char('t') => self.restyle(|style| {
                style.figure = match style.figure {
                    Figure::Percent => Figure::Period,
                    Figure::Period => Figure::Samples,
                    Figure::Samples => Figure::Percent,
                }
            }),
            _ => return self.list.press(key, count),
        };
        self.list.current = next.unwrap_or(self.list.current);
        true
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let Listing { name, binary, weight, .. } = &self.listing;
        let heading = format!(
            "{} | {}  {}  ({} samples, percent: {})",
            self.style.title(),
            Plain(name),
            Plain(binary),
            weight.samples,
            self.style.basis()
        );
        let target = self.target();
        self.list.draw(frame, area, &heading, self.rows.len(), |index| {
            let Row { instruction, percent, figure, text } = &self.rows[index];
            let figure = if *percent > 0.0 { figure.clone() } else { " ".repeat(figure.len()) };
            let line = format!("{figure} {} {text}", if target == Some(index) { '→' } else { '|' });
            (line, if instruction.is_some() { heat(*percent) } else { Look::new().fg(Color::Cyan) })
        });
    }

    /// The row that the current instruction branches to, if that is in this function.
    fn target(&self) -> Option<usize> {
        let instructions = &self.listing.instructions;
        let target = instructions[self.rows.get(self.list.current)?.instruction?].code.target?;
        self.row_of(instructions.binary_search_by_key(&target, |it| it.code.address).ok()?)
    }

    fn row_of(&self, instruction: usize) -> Option<usize> {
        self.rows.iter().position(|row| row.instruction == Some(instruction))
    }

    /// Returns where the current instruction has gone.
    fn restyle(&mut self, change: impl FnOnce(&mut Style)) -> Option<usize> {
        let current = self.rows.iter().skip(self.list.current).find_map(|row| row.instruction);
        change(&mut self.style);
        self.rows = rows(&self.listing, &self.style);
        self.row_of(current?)
    }
}
