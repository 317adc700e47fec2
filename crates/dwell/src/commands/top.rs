//! `dwell top`: `record` joined to the views of `report`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dwell_analysis::histogram::{Settings, Wishes, Zoom};
use dwell_capture::Rules;
use dwell_format::{CpuMode, Kind, Reader};
use dwell_replay::{Batch, Options as Replaying};
use dwell_sys::Signals;
use dwell_tui::{Browser, Outcome, Screen, Styles};
use dwell_views::report::GraphStyle;
use dwell_views::top::{self, Pulse};

use super::record;
use super::report::{layout_flags, percentage, summing_flags};
use crate::browse::{Interface, Sums, code_flags};
use crate::input::{Input, Session};
use crate::live::feed;
use crate::options::{Table, set};

/// What is left of older samples after each interval, as in perf.
const EIGHTHS_KEPT: u8 = 7;
/// How long records can go unread while keys are awaited.
const PATIENCE: Duration = Duration::from_millis(50);

struct Options {
    record: record::Options,
    input: Input,
    settings: Settings,
    styles: Styles,
    interface: Interface,
    interval: Duration,
    entries: Option<usize>,
    zeroes: bool,
}

fn table() -> Table<Options> {
    Table::<Options>::new("top", "[FLAGS]", "Show where the samples of running processes or whole CPUs fall, as they come.")
        .include(record::live_flags(), |it| &mut it.record)
        .value("-d --delay SECONDS", "Refresh this often [2]", |it, value| {
            let interval = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            set(&mut it.interval, interval.filter(|it| *it >= Duration::from_millis(100)).context("expected seconds, from 0.1")?)
        })
        .switch("-z --zero", "Show only the latest interval", |it, on| it.zeroes = on)
        .value("-E --entries N", "Write N rows of text [20]", |it, value| set(&mut it.entries, value.parse::<usize>()?))
        .switch("-K --hide_kernel_symbols", "Leave out the kernel's functions", |it, on| hide(it, CpuMode::Kernel, on))
        .switch("-U --hide_user_symbols", "Leave out those of user space", |it, on| hide(it, CpuMode::User, on))
        .include(Interface::flags("tui.top"), |it| &mut it.interface)
        .include(summing_flags().only("sort fields children show-nr-samples show-total-period percentage ignore-callees raw-trace").without_letter('F'), |it| &mut it.settings)
        .include(layout_flags().only("hierarchy column-widths"), |it| &mut it.styles.table)
        .value("--percent-limit PERCENT", "Hide rows and branches under PERCENT", |it, value| {
            set(&mut it.styles.table.percent_limit, percentage(value.text()?)?)
        })
        .include(Input::flags().only("kallsyms vmlinux max-stack inline demangle demangle-kernel"), |it| &mut it.input)
        .include(Input::filter_flags("--dsos NAME,...").only("comms dsos symbols").without_letter('c'), |it| &mut it.input)
        .include(code_flags(), |it| &mut it.styles)
        .include(record::call_graph_key("top.call-graph"), |it| &mut it.record)
        .key_for("top.children", "children")
        .key_for("hist.percentage", "percentage")
        .lacking(
            "-f --count-filter, -r --realtime, -D --dump-symtab, -v --verbose, --sym-annotate, --overwrite, --force, \
             --branch-history, --switch-on, --switch-off, --proc-map-timeout, --ignore-vmlinux, --group-sort-idx",
        )
}

fn hide(options: &mut Options, mode: CpuMode, on: bool) {
    options.settings.hidden_modes.retain(|hidden| *hidden != mode);
    options.settings.hidden_modes.extend(on.then_some(mode));
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (record, input, styles, interface, entries, zeroes) = Default::default();
    let settings = Settings {
        wishes: Wishes { sort: Some("dso,sym".into()), ..Wishes::default() },
        group: Some(false),
        ..Settings::default()
    };
    let (table, mut options) = (
        table(),
        Options {
            record,
            input,
            settings,
            styles,
            interface,
            interval: Duration::from_secs(2),
            entries,
            zeroes,
        },
    );
    table.parse_flags(&mut options, arguments)?;
    record::conflict(&options.record).map_or(Ok(()), |conflict| Err(table.mistake(conflict)))?;
    let browses = options.interface.browses(options.entries.map(|_| "-E"))?;
    options.settle();

    let signals = Signals::catch_endings()?;
    // Waits are summed until a file ends, so each interval is made to end one.
    let rules =
        Rules { switch_every: options.record.off_cpu.then_some(options.interval), ..Rules::default() };
    let recorder = record::open_live(&options.record)?;
    let watch = |reader| {
        let mut live = Live::new(reader, &options)?;
        if browses { live.browse() } else { live.write() }
    };
    feed(recorder, None, &signals, rules, watch)?.1.map(|()| ExitCode::SUCCESS)
}

impl Options {
    fn settle(&mut self) {
        let Self { record, input, settings, styles, interface, .. } = self;
        let has_stacks = record.settings.call_graph.is_some() || record.off_cpu;
        // Stacks that are not interned take no memory once they have been summed.
        input.replay = Replaying { intern_stacks: false, keeps_outermost: true, ..input.replay.clone() };
        settings.children.get_or_insert(has_stacks);
        settings.inline = input.inline.unwrap_or(false);
        settings.wishes.hierarchy = styles.table.hierarchy;
        let threshold = GraphStyle::default().threshold.max(styles.table.percent_limit);
        styles.table.graph = has_stacks.then(|| GraphStyle { threshold, ..GraphStyle::default() });
        (styles.table.children, styles.table.color) =
            (settings.has_children() && has_stacks, interface.has_color());
        styles.disassembler.keeps_mangled = !input.replay.demangle;
    }
}

struct Live<'a> {
    options: &'a Options,
    session: Session,
    sums: Sums,
    pulse: Pulse,
    since: Instant,
    has_ended: bool,
}

impl<'a> Live<'a> {
    fn new(reader: Reader, options: &'a Options) -> Result<Self> {
        let session = Session::new(&options.input, reader)?.without_progress();
        let sums = Sums::new(options.settings.clone(), &session)?;
        Ok(Self { options, session, sums, pulse: Pulse::default(), since: Instant::now(), has_ended: false })
    }

    /// Takes in a batch if one comes within `patience`, and returns whether an interval has ended.
    fn take(&mut self, patience: Duration) -> bool {
        let batch = self.session.replay.is_ready(patience).then(|| self.session.next_batch());
        self.has_ended = matches!(batch, Some(None));
        let begins_file =
            |batch: &Batch| batch.round().records().any(|record| record.kind() == Kind::FINISHED_INIT);
        let has_sums = batch.flatten().is_some_and(|batch| {
            self.sums.add(&batch, &mut self.session.replay);
            self.pulse.add(&batch, self.session.replay.tables());
            begins_file(&batch) && self.since.elapsed() > self.options.interval / 2
        });
        self.has_ended
            || if self.options.record.off_cpu {
                has_sums
            } else {
                self.since.elapsed() >= self.options.interval
            }
    }

    fn begin_interval(&mut self, zeroes: bool) {
        let eighths = if zeroes { 0 } else { EIGHTHS_KEPT };
        self.sums.collector.fade(eighths);
        self.sums.spots.fade(eighths);
        (self.pulse, self.since) = (Pulse::default(), Instant::now());
    }

    fn heading(&self) -> String {
        top::heading(self.pulse, self.since.elapsed(), self.session.replay.quality())
    }

    fn write(&mut self) -> Result<()> {
        while !self.has_ended {
            if self.take(PATIENCE) {
                let summed = self.sums.collector.report(&self.session.replay, Zoom::default());
                let (mut text, style) = (Vec::new(), &self.options.styles.table);
                text.extend(if io::stdout().is_terminal() { &b"\x1b[H\x1b[2J"[..] } else { b"" });
                top::write(&mut text, &self.heading(), &summed, style, self.options.entries.unwrap_or(20))?;
                io::stdout().write_all(&text)?;
                self.begin_interval(self.options.zeroes);
            }
        }
        Ok(())
    }

    fn browse(&mut self) -> Result<()> {
        let (mut screen, mut zeroes, mut is_frozen) = (Screen::open()?, self.options.zeroes, false);
        let mut browser = Browser::new(self.options.styles.clone(), self.sums.subject(&self.session.replay));
        // The sums that are shown, which stay as they are while the next interval's come in.
        let mut shown = self.sums.clone();
        loop {
            let (began, mut is_due) = (Instant::now(), false);
            while !is_due && began.elapsed() < PATIENCE {
                is_due = self.take(Duration::ZERO);
                if !self.session.replay.is_ready(Duration::ZERO) {
                    break;
                }
            }
            if self.has_ended {
                return Ok(());
            }
            if is_due && !is_frozen {
                shown = self.sums.clone();
                browser.refresh(shown.subject(&self.session.replay));
                browser.status = format!("{}   ? help   q quit", self.heading());
            }
            if is_due {
                self.begin_interval(zeroes);
            }
            let patience =
                if self.session.replay.is_ready(Duration::ZERO) { Duration::ZERO } else { PATIENCE };
            match browser.step(&mut screen, shown.subject(&self.session.replay), patience)? {
                Outcome::Quit => return Ok(()),
                Outcome::Letter('z') => {
                    zeroes ^= true;
                    browser.say(
                        if zeroes { "Only the latest interval is shown" } else { "Earlier intervals fade" }
                            .into(),
                    );
                }
                Outcome::Letter('f') => {
                    is_frozen ^= true;
                    browser.status = if is_frozen { "Frozen: f goes on" } else { "Going on" }.into();
                }
                _ => {}
            }
        }
    }
}
