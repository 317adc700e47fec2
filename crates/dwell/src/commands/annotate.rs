//! `dwell annotate`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use anyhow::{Result, bail};
use dwell_analysis::annotation::Spots;
use dwell_analysis::histogram::{Settings, Wishes};
use dwell_symbols::SourceTexts;
use dwell_tui::Styles;
use dwell_views::annotate::{self, Figure};
use dwell_views::plain::Plain;

use super::report::percentage;
use crate::browse::{Interface, browse, code_flags};
use crate::input::{Input, Session};
use crate::options::{Table, set};

#[derive(Default)]
struct Options {
    input: Input,
    interface: Interface,
    styles: Styles,
    is_quiet: bool,
}

fn table() -> Table<Options> {
    let summary = "Show the instructions and source lines of sampled functions, with their shares.";
    Table::<Options>::new("annotate", "[FLAGS] [SYMBOL]", summary)
        .include(Input::search_flags(), |it| &mut it.input)
        .include(Input::demangling_flags(), |it| &mut it.input)
        .include(Input::filter_flags("-d --dsos NAME,..."), |it| &mut it.input)
        .value("-s --symbol NAME", "Show only this function", |it, value| {
            set(&mut it.input.filter.symbols, vec![value.0.clone().into_vec()])
        })
        .include(Interface::flags("tui.annotate"), |it| &mut it.interface)
        .include(code_flags(), |it| &mut it.styles)
        .switch("-n --show-nr-samples", "Show numbers of samples, not percentages", |it, on| {
            show(it, Figure::Samples, on)
        })
        .switch("--show-total-period", "Show sums of periods, not percentages", |it, on| {
            show(it, Figure::Period, on)
        })
        .switch("-l --print-line", "List the hottest source lines first", |it, on| it.styles.code.line_numbers = on)
        .switch("-P --full-paths", "Show source files with their directories", |it, on| it.styles.code.full_paths = on)
        .value("--percent-limit PERCENT", "Leave out functions under PERCENT", |it, value| {
            set(&mut it.styles.table.percent_limit, percentage(value.text()?)?)
        })
        .switch("--skip-missing", "Say nothing of functions whose code is not at hand", |it, on| it.is_quiet = on)
        .switch("-q --quiet", "The same", |it, on| it.is_quiet = on)
        .key_for("annotate.demangle", "demangle")
        .key_for("annotate.demangle_kernel", "demangle-kernel")
        .key_for("annotate.show_nr_samples", "show-nr-samples")
        .key_for("annotate.show_total_period", "show-total-period")
        .lacking(
            "-v --verbose, -D --dump-raw-trace, -m --modules, --stdio2, --gtk, --group, --itrace, --addr2line, \
             --prefix, --prefix-strip, --data-type, --type-stat, --code-with-type, --ignore-vmlinux, --skip-empty",
        )
}

fn show(options: &mut Options, figure: Figure, on: bool) {
    if on || options.styles.code.figure == figure {
        options.styles.code.figure = if on { figure } else { Figure::Percent };
    }
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (table, mut options) = (table(), Options::default());
    match &table.parse(&mut options, arguments)?[..] {
        [] => {}
        [symbol] => options.input.filter.symbols = vec![symbol.clone().into_vec()],
        [_, stray, ..] => bail!(table.mistake(format!("unexpected argument '{}'", stray.display()))),
    }
    let browses = options.interface.browses(options.styles.code.line_numbers.then_some("-l"))?;
    options.styles.code.color = options.interface.has_color();
    options.styles.disassembler.keeps_mangled = !options.input.replay.demangle;
    (options.input.replay.max_stack, options.input.replay.keep_exited) = (0, true);
    let session = Session::new(&options.input, options.input.source.open()?)?;
    if browses {
        let wishes = Wishes { sort: Some("dso,sym".into()), ..Wishes::default() };
        let settings = Settings {
            wishes,
            children: Some(false),
            graphs: None,
            branches: Some(false),
            group: Some(false),
            ..Settings::default()
        };
        browse(session, settings, options.styles, true)?;
    } else {
        write(session, &options)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write(mut session: Session, Options { input, styles, is_quiet, .. }: &Options) -> Result<()> {
    let mut spots = Spots::default();
    while let Some(batch) = session.next_batch() {
        spots.add(&batch, &session.filter, session.replay.tables());
    }
    let (tables, mut texts, mut out) =
        (session.replay.tables(), SourceTexts::default(), BufWriter::new(io::stdout().lock()));
    let (mut shown, mut missed) = (0_usize, BTreeMap::<String, usize>::new());
    for (index, event) in session.replay.header().events.iter().enumerate() {
        let least = spots.total(index).period as f64 * styles.table.percent_limit / 100.0;
        for (frame, _) in
            spots.functions(index, tables).into_iter().filter(|(_, weight)| weight.period as f64 >= least)
        {
            match spots.listing(index, frame, tables, &styles.disassembler, &mut texts) {
                Ok(listing) => {
                    annotate::write(&mut out, &listing, &event.name, &styles.code).map(|()| shown += 1)?
                }
                Err(error) => {
                    let binary = tables.frame(frame).dso.map_or(&b""[..], |dso| &tables.dso(dso).name);
                    *missed.entry(format!("{}: {}", Plain(binary), Plain(error.to_string()))).or_default() +=
                        1;
                }
            }
        }
    }
    out.flush()?;
    let heaviest = missed.iter().max_by_key(|(_, count)| **count).map(|(cause, _)| cause.clone());
    for (cause, count) in missed.iter().filter(|_| !is_quiet && shown > 0) {
        let functions = if *count == 1 { "1 function".into() } else { format!("{count} functions") };
        let _ = writeln!(io::stderr(), "Warning: can't annotate {functions} in {cause}.");
    }
    if *is_quiet { session.finish_quietly() } else { session.finish() }?;
    match (shown, heaviest, &input.filter.symbols[..]) {
        (1.., ..) => Ok(()),
        (0, Some(cause), _) => bail!("can't annotate anything in {cause}"),
        (0, None, [symbol]) => {
            bail!("{} has no samples in a function named '{}'", input.source.name(), Plain(symbol))
        }
        (0, None, _) => {
            bail!("{} has no samples in named functions that pass the filters", input.source.name())
        }
    }
}
