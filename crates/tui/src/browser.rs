//! Which view is up, and the keys that lead from one to another.

use std::io;
use std::time::Duration;

use dwell_analysis::annotation::{self, Listing, Spots};
use dwell_analysis::histogram::{Collector, Histogram, Report, Row, Zoom};
use dwell_analysis::profile::is_profiled;
use dwell_replay::{FrameId, Replay};
use dwell_symbols::{Disassembler, SourceTexts};
use dwell_views::plain::{Plain, joined};
use dwell_views::report::{Lines, abridged};
use dwell_views::{annotate, report};
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style};

use crate::code::Code;
use crate::flame::Flame;
use crate::help;
use crate::list::put;
use crate::screen::{Input, Screen};
use crate::table::{Openness, Source, Table};

/// How long a new size of the terminal can go unnoticed.
const PATIENCE: Duration = Duration::from_millis(200);

/// What is browsed. The collector needs `is_browsed`, and stacks that are read from the caller.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Subject<'a> {
    pub collector: &'a Collector,
    pub spots: &'a Spots,
    pub replay: &'a Replay,
}

/// How it is shown.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Styles {
    pub table: report::Style,
    pub code: annotate::Style,
    pub disassembler: Disassembler,
}

/// What came of waiting for a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing that the caller need act on.
    GoOn,
    /// A letter that means nothing to the browser.
    Letter(char),
    /// The user has left, or the terminal has.
    Quit,
}

enum View {
    Table,
    Flame(Flame),
    Code(Box<Code>),
}

/// The state of the terminal's views.
pub struct Browser {
    /// What the last line says when there is nothing else to say.
    pub status: String,
    styles: Styles,
    report: Report,
    /// The index of the event that is shown, or of its group's leader.
    event: Option<usize>,
    lines: Option<Lines>,
    zoom: Zoom,
    /// What is zoomed to, in words.
    zoomed: String,
    table: Table,
    view: View,
    /// Shown until the next key.
    message: Option<String>,
    is_searching: bool,
    shows_help: bool,
    texts: SourceTexts,
}

impl Browser {
    /// It begins with the table of the first event.
    pub fn new(mut styles: Styles, subject: Subject) -> Self {
        styles.table.color = false;
        let mut browser = Self {
            status: help::HINT.into(),
            styles,
            report: subject.collector.report(subject.replay, Zoom::default()),
            event: None,
            lines: None,
            zoom: Zoom::default(),
            zoomed: String::new(),
            table: Table::default(),
            view: View::Table,
            message: None,
            is_searching: false,
            shows_help: false,
            texts: SourceTexts::default(),
        };
        browser.lay_out(subject);
        browser
    }

    /// Shows a line until the next key.
    pub fn say(&mut self, message: String) {
        self.message = Some(message);
    }

    /// Browses until the user leaves.
    pub fn run(&mut self, screen: &mut Screen, subject: Subject) -> io::Result<()> {
        while self.step(screen, subject, PATIENCE)? != Outcome::Quit {}
        Ok(())
    }

    /// Draws, and acts on a key if one comes within `patience`.
    pub fn step(&mut self, screen: &mut Screen, subject: Subject, patience: Duration) -> io::Result<Outcome> {
        screen.draw(|frame| self.draw(frame))?;
        Ok(match screen.input(patience)? {
            Input::Nothing => Outcome::GoOn,
            Input::Key(key) => self.press(key, subject),
            Input::End => Outcome::Quit,
        })
    }

    /// Shows what the subject holds now.
    pub fn refresh(&mut self, subject: Subject) {
        self.report = subject.collector.report(subject.replay, self.zoom);
        self.lay_out(subject);
    }

    /// Shows the code of the current row.
    pub fn annotate(&mut self, subject: Subject) {
        let Some(frame) = self.row().map(|row| row.frame) else { return };
        match self.listing(frame, subject) {
            Ok(listing) => self.view = View::Code(Code::new(frame, listing, self.styles.code).into()),
            Err(error) => self.say(format!("Can't annotate this: {}", Plain(error.to_string()))),
        }
    }

    fn histogram(&self) -> Option<&Histogram> {
        let all = &self.report.histograms;
        all.iter().find(|it| Some(it.events[0].index) == self.event).or(all.first())
    }

    fn row(&self) -> Option<&Row> {
        self.table.row(self.histogram()?)
    }

    fn listing(&mut self, frame: FrameId, subject: Subject) -> Result<Listing, annotation::Error> {
        let event = self.histogram().map_or(0, |histogram| histogram.events[0].index);
        subject.spots.listing(
            event,
            frame,
            subject.replay.tables(),
            &self.styles.disassembler,
            &mut self.texts,
        )
    }

    fn lay_out(&mut self, subject: Subject) {
        self.report.histograms.retain(|it| is_profiled(&subject.replay.header().events[it.events[0].index]));
        self.lines = self.histogram().map(|it| Lines::new(it, &self.report.graphs, &self.styles.table));
        self.fill_table();
        self.view = match std::mem::replace(&mut self.view, View::Table) {
            View::Table => View::Table,
            View::Flame(earlier) => self.flame(Some(&earlier)),
            View::Code(mut code) => {
                self.listing(code.frame, subject).into_iter().for_each(|listing| code.update(listing));
                View::Code(code)
            }
        };
    }

    fn flame(&self, earlier: Option<&Flame>) -> View {
        let Some(mut flame) = self.histogram().map(|it| Flame::new(it, &self.report.graphs)) else {
            return View::Table;
        };
        earlier.inspect(|earlier| flame.follow(earlier));
        View::Flame(flame)
    }

    fn fill_table(&mut self) {
        let (mut table, graphs, style) =
            (std::mem::take(&mut self.table), &self.report.graphs, &self.styles.table);
        table.fill(self.histogram().zip(self.lines.as_ref()).map(|(histogram, lines)| Source {
            histogram,
            graphs,
            lines,
            style,
        }));
        self.table = table;
    }

    fn wanted(&mut self) -> &mut String {
        match &mut self.view {
            View::Table => &mut self.table.wanted,
            View::Flame(flame) => &mut flame.wanted,
            View::Code(code) => &mut code.wanted,
        }
    }

    fn press(&mut self, key: KeyCode, subject: Subject) -> Outcome {
        self.message = None;
        if self.is_searching {
            self.edit_search(key);
            return Outcome::GoOn;
        }
        let is_taken = std::mem::take(&mut self.shows_help)
            || match &mut self.view {
                View::Table => self.press_in_table(key, subject),
                View::Flame(flame) => flame.press(key),
                View::Code(code) => code.press(key),
            };
        match (key, &self.view) {
            _ if is_taken => {}
            (KeyCode::Char('?' | 'h') | KeyCode::F(1), _) => self.shows_help = true,
            (KeyCode::Char('/'), _) => (self.is_searching, *self.wanted()) = (true, String::new()),
            (KeyCode::Tab | KeyCode::BackTab, _) => self.turn(key == KeyCode::Tab, subject),
            (KeyCode::Char('q') | KeyCode::Esc, View::Table) => return Outcome::Quit,
            (KeyCode::Char('q' | 'g') | KeyCode::Esc | KeyCode::Left, _) => self.view = View::Table,
            (KeyCode::Char(letter), _) => return Outcome::Letter(letter),
            _ => {}
        }
        Outcome::GoOn
    }

    fn edit_search(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(letter) => self.wanted().push(letter),
            KeyCode::Backspace => _ = self.wanted().pop(),
            KeyCode::Esc => self.wanted().clear(),
            _ => {}
        }
        self.is_searching = !matches!(key, KeyCode::Enter | KeyCode::Esc);
        match &mut self.view {
            View::Table => self.fill_table(),
            View::Code(code) if key == KeyCode::Enter => _ = code.press(KeyCode::Char('n')),
            _ => {}
        }
    }

    fn press_in_table(&mut self, key: KeyCode, subject: Subject) -> bool {
        let (tables, Zoom { thread, dso }) = (subject.replay.tables(), self.zoom);
        let row = self.row().map(|row| (row.busiest, tables.frame(row.frame).dso));
        let kernel = tables.machine().kernel_image();
        let zoom = match key {
            KeyCode::Char('t') => Zoom { thread: row.map(|row| row.0).filter(|_| thread.is_none()), dso },
            KeyCode::Char('d') => Zoom { thread, dso: row.and_then(|row| row.1).filter(|_| dso.is_none()) },
            KeyCode::Char('k') => Zoom { thread, dso: kernel.filter(|_| dso != kernel) },
            KeyCode::Esc | KeyCode::Left if self.table.wanted.is_empty() && self.zoom != Zoom::default() => {
                Zoom { thread: thread.filter(|_| dso.is_some()), dso: None }
            }
            _ => return self.press_on_row(key, subject),
        };
        let thread = zoom.thread.map(|tid| {
            let name = tables.machine().thread(tid).map_or(&b""[..], |thread| tables.comm(thread.comm));
            format!(", Thread: {} ({tid})", Plain(name))
        });
        let dso = zoom.dso.map(|dso| format!(", DSO: {}", Plain(&tables.dso(dso).name)));
        (self.zoom, self.zoomed) = (zoom, thread.into_iter().chain(dso).collect());
        self.refresh(subject);
        true
    }

    fn press_on_row(&mut self, key: KeyCode, subject: Subject) -> bool {
        match key {
            KeyCode::Enter | KeyCode::Right if self.table.toggle(Openness::Open) => {}
            KeyCode::Enter | KeyCode::Right | KeyCode::Char('a') => self.annotate(subject),
            KeyCode::Char('+') => _ = self.table.toggle(Openness::Open),
            KeyCode::Char('e') => _ = self.table.toggle(Openness::Wide),
            KeyCode::Char('E') => self.table.set_all(Openness::Wide),
            KeyCode::Char('C') => self.table.set_all(Openness::Closed),
            KeyCode::Char('g') => self.view = self.flame(None),
            KeyCode::Esc | KeyCode::Left if !self.table.wanted.is_empty() => self.table.wanted.clear(),
            _ => return self.table.list.press(key, self.table.len()),
        }
        self.fill_table();
        true
    }

    /// Shows the next event, or the one before.
    fn turn(&mut self, is_forward: bool, subject: Subject) {
        let leaders = Vec::from_iter(self.report.histograms.iter().map(|it| it.events[0].index));
        let at = leaders.iter().position(|&leader| Some(leader) == self.event).unwrap_or(0);
        let step = if is_forward { 1 } else { leaders.len().saturating_sub(1) };
        self.event = leaders.iter().cycle().nth(at + step).copied();
        self.lay_out(subject);
    }

    fn title(&self) -> String {
        let Some(Histogram { events, .. }) = self.histogram() else { return "No samples yet".into() };
        let (names, total) = (joined(events.iter().map(|it| Plain(&it.name)), ", "), events[0].total.own);
        let others = if self.report.histograms.len() > 1 { "  [Tab: next event]" } else { "" };
        let samples = abridged(total.samples);
        format!(
            "Samples: {} of event '{names}', Event count (approx.): {}{}{others}",
            samples.trim_end(),
            total.period,
            self.zoomed
        )
    }

    fn draw(&mut self, frame: &mut Frame) {
        let [top, body, bottom] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
                .areas(frame.area());
        let bar = Style::new().fg(Color::White).bg(Color::Blue);
        put(frame, top, 0, &self.title(), bar);
        match &mut self.view {
            _ if self.shows_help => help::KEYS
                .lines()
                .enumerate()
                .for_each(|(row, line)| put(frame, body, row, line, Style::new())),
            View::Table => self.table.draw(frame, body),
            View::Flame(flame) => flame.draw(frame, body),
            View::Code(code) => code.draw(frame, body),
        }
        let wanted = self.wanted().clone();
        let search = (self.is_searching || !wanted.is_empty())
            .then(|| format!("/{wanted}{}", if self.is_searching { "_" } else { "" }));
        put(frame, bottom, 0, self.message.as_ref().or(search.as_ref()).unwrap_or(&self.status), bar);
    }
}
