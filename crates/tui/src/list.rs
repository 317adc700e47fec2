//! Lines that scroll, one of which is current.

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

/// How far `>` moves sideways.
const SHIFT: usize = 16;

#[derive(Default)]
pub struct List {
    pub current: usize,
    top: usize,
    left: usize,
    height: usize,
}

/// Red from 5% and green above 0.5%, as in the text.
pub fn heat(percent: f64) -> Style {
    match percent {
        5.0.. => Style::new().fg(Color::Red),
        _ if percent > 0.5 => Style::new().fg(Color::Green),
        _ => Style::new(),
    }
}

/// Fills a row of `area`.
pub fn put(frame: &mut Frame, area: Rect, row: usize, text: &str, style: Style) {
    if let Some(row) = area.rows().nth(row) {
        frame.buffer_mut().set_style(row, style);
        frame.buffer_mut().set_stringn(row.x, row.y, text, row.width.into(), style);
    }
}

impl List {
    /// Returns whether the key is one that moves.
    pub fn press(&mut self, key: KeyCode, count: usize) -> bool {
        match key {
            KeyCode::Up => self.current = self.current.saturating_sub(1),
            KeyCode::Down => self.current += 1,
            KeyCode::PageUp => self.current = self.current.saturating_sub(self.height),
            KeyCode::PageDown | KeyCode::Char(' ') => self.current += self.height,
            KeyCode::Home => self.current = 0,
            KeyCode::End => self.current = count,
            KeyCode::Char('<') => self.left = self.left.saturating_sub(SHIFT),
            KeyCode::Char('>') => self.left += SHIFT,
            _ => return false,
        }
        self.current = self.current.min(count.saturating_sub(1));
        true
    }

    /// The heading stays in the first row. After a jump, the current line is in the middle.
    pub fn draw(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        heading: &str,
        count: usize,
        line: impl Fn(usize) -> (String, Style),
    ) {
        self.height = usize::from(area.height).saturating_sub(1).max(1);
        self.current = self.current.min(count.saturating_sub(1));
        self.top = match self.current + 1 < self.top || self.current > self.top + self.height {
            true => self.current.saturating_sub(self.height / 2),
            false => self.top.clamp((self.current + 1).saturating_sub(self.height), self.current),
        };
        self.top = self.top.min(count.saturating_sub(self.height));
        let shifted = |text: &str| String::from_iter(text.chars().skip(self.left));
        put(frame, area, 0, &shifted(heading), Style::new().bold());
        for (row, index) in (self.top..count).take(self.height).enumerate() {
            let (text, style) = line(index);
            put(
                frame,
                area,
                row + 1,
                &shifted(&text),
                if index == self.current { Style::new().reversed() } else { style },
            );
        }
    }
}
