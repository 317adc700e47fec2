//! What the commands share that show a profile in the terminal, or its code.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};
use dwell_analysis::annotation::Spots;
use dwell_analysis::histogram::{Collector, Direction, Settings};
use dwell_replay::{Batch, Filter, Replay};
use dwell_symbols::Syntax;
use dwell_tui::{Browser, Screen, Styles, Subject};

use crate::input::Session;
use crate::options::{Table, Value, set};

/// The flags that choose between text and the browser.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interface {
    browses: Option<bool>,
    color: Option<bool>,
}

impl Interface {
    /// `key` is the one that turns the browser off, such as `tui.report`.
    pub fn flags(key: &'static str) -> Table<Self> {
        Table::<Self>::shared()
            .switch("--stdio", "Write text, even to a terminal", |it, on| it.browses = on.then_some(false))
            .key_for(key, "no-stdio")
            .switch("--tui", "Browse in the terminal [if there is one]", |it, on| it.browses = Some(on))
            .following(
                "--stdio-color WHEN",
                "Color percentages: always, never or auto [auto]",
                |it, value| {
                    let color = match value.map_or(Ok("always"), Value::text)? {
                        "always" => Some(true),
                        "never" => Some(false),
                        "auto" => None,
                        _ => bail!("expected always, never or auto"),
                    };
                    set(&mut it.color, color)
                },
            )
    }

    /// `text_flag` is one that was given, and that only text can honour.
    pub fn browses(self, text_flag: Option<&str>) -> Result<bool> {
        let text_flag = text_flag.or(self.color.map(|_| "--stdio-color"));
        if self.browses == Some(true) {
            ensure!(Screen::is_available(), "--tui needs a terminal");
            text_flag.map_or(Ok(()), |flag| bail!("--tui and {flag} can't be used together"))?;
        }
        Ok(self.browses.unwrap_or_else(|| text_flag.is_none() && Screen::is_available()))
    }

    /// Unless a flag says otherwise, a terminal gets color.
    pub fn has_color(self) -> bool {
        self.color.unwrap_or_else(|| {
            io::stdout().is_terminal()
                && std::env::var_os("NO_COLOR").is_none()
                && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
        })
    }
}

/// The flags that say how code is shown.
pub fn code_flags() -> Table<Styles> {
    Table::<Styles>::shared()
        .value("--objdump PROGRAM", "Disassemble with this program", |it, value| {
            set(&mut it.disassembler.objdump, value.path())
        })
        .value("-M --disassembler-style STYLE", "Write x86 code as att or intel [att]", |it, value| {
            let syntax = match value.text()? {
                "att" => Syntax::Att,
                "intel" => Syntax::Intel,
                _ => bail!("expected att or intel"),
            };
            set(&mut it.disassembler.syntax, syntax)
        })
        .switch("--source", "Show source lines among instructions [on]", |it, on| it.code.hides_source = !on)
        .key_for("annotate.objdump", "objdump")
        .key_for("annotate.disassembler_style", "disassembler-style")
        .key_for("annotate.hide_src_code", "no-source")
        .switch("--asm-raw", "Show the bytes of instructions", |it, on| it.code.shows_bytes = on)
        .value(
            "--percent-type TYPE",
            "For code: local or global, then -period or -hits [local-period]",
            |it, value| {
                let Some((scope @ ("local" | "global"), measure @ ("period" | "hits"))) =
                    value.text()?.split_once('-')
                else {
                    bail!("expected local-period, local-hits, global-period or global-hits")
                };
                (it.code.is_global, it.code.counts_samples) = (scope == "global", measure == "hits");
                Ok(())
            },
        )
}

/// Samples summed in both of the ways that a browser shows.
#[derive(Clone)]
pub struct Sums {
    pub collector: Collector,
    pub spots: Spots,
    filter: Filter,
}

impl Sums {
    pub fn new(settings: Settings, session: &Session) -> Result<Self> {
        let filter = session.filter.clone();
        let settings = Settings {
            filter: filter.clone(),
            is_browsed: true,
            direction: Direction::FromCaller,
            ..settings
        };
        Ok(Self { collector: Collector::new(settings, &session.replay)?, spots: Spots::default(), filter })
    }

    pub fn add(&mut self, batch: &Batch, replay: &mut Replay) {
        self.collector.add(batch, replay);
        self.spots.add(batch, &self.filter, replay.tables());
    }

    pub fn subject<'a>(&'a self, replay: &'a Replay) -> Subject<'a> {
        Subject { collector: &self.collector, spots: &self.spots, replay }
    }
}

/// Reads a recording to its end, and browses it. Its warnings are left on the terminal afterwards.
pub fn browse(mut session: Session, settings: Settings, mut styles: Styles, opens_code: bool) -> Result<()> {
    let mut sums = Sums::new(settings, &session)?;
    while let Some(batch) = session.next_batch() {
        sums.add(&batch, &mut session.replay);
    }
    if session.replay.quality().samples == 0 {
        return session.finish().and_then(|()| bail!("the recording has no samples"));
    }
    styles.table.children = sums.collector.settings().has_children();
    let subject = sums.subject(&session.replay);
    let mut browser = Browser::new(styles, subject);
    session.warnings().into_iter().take(1).for_each(|warning| browser.say(format!("Warning: {warning}")));
    if opens_code {
        browser.annotate(subject);
    }
    browser.run(&mut Screen::open()?, subject)?;
    session.finish()
}
