//! `dwell export`.

mod format;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dwell_analysis::profile::{self, Choice, Collector, Detail, Profile, Settings, Stream};
use dwell_analysis::why;
use dwell_export::{Origin, Rows, firefox, folded, html, jsonl, parquet, perfetto, pprof, speedscope, svg};
use dwell_views::plain::{Plain, joined};
use format::Format;

use crate::input::{Input, Session};
use crate::options::{Table, set};
use crate::whole::Whole;

#[derive(Default)]
struct Options {
    input: Input,
    format: Option<Format>,
    output: Option<PathBuf>,
    choice: Option<Choice>,
}

fn table() -> Table<Options> {
    let summary = format!(
        "Write a recording as a flame graph, a web page, or for another tool.\n\nFormats: {}.",
        Format::names()
    );
    Table::<Options>::new("export", "[FLAGS]", &summary)
        .value("-o --output FILE", "Write here [standard output]", |it, value| {
            set(&mut it.output, value.path())
        })
        .value("--format FORMAT", "Write this format [by the end of the output's name]", |it, value| {
            set(&mut it.format, Format::named(value.text()?)?)
        })
        .value("-e --event EVENT", "Take this event, or with `wall` time on and off the CPU", |it, value| {
            set(&mut it.choice, Choice::named(value.text()?))
        })
        .include(Input::flags(), |it| &mut it.input)
        .include(Input::filter_flags("-d --dsos NAME,..."), |it| &mut it.input)
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (table, mut options) = (table(), Options::default());
    options.input.replay = Collector::replay_options();
    table.parse_flags(&mut options, arguments)?;
    let Options { mut input, format, output, choice } = options;
    let output = output.unwrap_or_else(|| "-".into());
    let format = format.or_else(|| Format::of_path(&output));
    let format =
        format.ok_or_else(|| table.mistake(format!("give --format, which is one of {}", Format::names())))?;
    let reader = input.source.open()?;
    let output = Whole::create(&output, &[input.source.path()])?;
    ensure!(
        format.is_text() || !output.is_terminal(),
        "this format is not text: name a file with -o, or use a pipe"
    );

    // The answer of `why` is about the whole recording.
    let mut explainer = (format.explains() && !input.has_filters()).then(why::Collector::default);
    input.replay.sideband = explainer.is_some();
    // Interned stacks would take memory that rows don't need.
    input.replay.intern_stacks = !format.has_rows();
    let detail = Detail { inline: input.inline.unwrap_or(true), lines: format.has_lines() };
    let mut session = Session::new(&input, reader)?;
    let failure = || format!("can't export {}", input.source.name());
    session.replay.expect_naming();
    if format.has_rows() {
        let stream = Stream::new(choice, detail, session.filter.clone());
        return write_rows(session.streaming(), stream, format, output, failure).map(|()| ExitCode::SUCCESS);
    }

    let mut collector =
        Collector::new(Settings { detail, filter: session.filter.clone(), keeps_times: format.has_times() });
    session.each_batch(|batch, replay| {
        collector.add(batch, replay.tables());
        explainer.take_if(|explainer| explainer.add(batch, replay).is_err());
        Ok(())
    })?;
    let default = if format.explains() { Choice::Fullest } else { Choice::First };
    let (replay, profile) =
        (&session.replay, collector.finish(choice.as_ref().unwrap_or(&default), &session.replay));
    let (origin, history) = (Origin::of(replay.header()), explainer.take_if(|_| format == Format::Perfetto));
    let history = history.map(|explainer| explainer.into_history(replay)).unwrap_or_default();
    let profile = match profile {
        Err(profile::Error::NoSamples) if !history.threads.is_empty() => {
            output.write(|out| perfetto::write(out, None, &history))?;
            return session.finish().map(|()| ExitCode::SUCCESS);
        }
        Err(error) => return session.finish_quietly().and(Err(error).with_context(failure)),
        Ok(profile) => profile,
    };
    output.write(|out| match format {
        Format::Svg => svg::write(out, &profile),
        Format::Speedscope => speedscope::write(out, &profile),
        Format::Firefox => firefox::write(out, &profile, &origin),
        Format::Pprof => pprof::write(out, &profile, &origin, replay.tables()),
        Format::Perfetto => perfetto::write(out, Some(&profile), &history),
        Format::Html => {
            write_page(out, &profile, explainer.and_then(|it| it.finish(replay).ok()).as_ref(), &session)
        }
        _ => folded::write(out, &profile),
    })?;
    if choice.is_none() && !profile.left_out.is_empty() {
        let others = joined(profile.left_out.iter().map(Plain), ", ");
        let wall = if Choice::Wall.fits(&replay.header().events) && profile.name != "wall" {
            ", or `wall`"
        } else {
            ""
        };
        let _ = writeln!(
            io::stderr(),
            "This is {} alone. --event also takes {others}{wall}.",
            Plain(&profile.name)
        );
    }
    session.finish().map(|()| ExitCode::SUCCESS)
}

/// The web page, of a replay that has ended.
pub fn write_page(
    out: &mut dyn Write,
    profile: &Profile,
    answer: Option<&why::Answer>,
    session: &Session,
) -> io::Result<()> {
    let notes = html::Notes {
        why: answer.map(|answer| dwell_views::why::text(answer, false)),
        warnings: session.warnings(),
        recorded: session.replay.ended(),
    };
    html::write(out, profile, &Origin::of(session.replay.header()), notes)
}

fn write_rows(
    mut session: Session,
    mut stream: Stream,
    format: Format,
    output: Whole,
    failure: impl Fn() -> String,
) -> Result<()> {
    let mut rows: Box<dyn Rows> = match format {
        Format::Parquet => {
            Box::new(parquet::Table::new(output.writer()).map_err(|error| output.fault(error))?)
        }
        _ => Box::new(jsonl::Lines::new(output.writer())),
    };
    while let Some(batch) = session.next_batch() {
        let origin = Origin::of(batch.header());
        let added = stream.each(&batch, session.replay.tables(), |sample| rows.add(sample, &origin));
        added.with_context(&failure)?.map_err(|error| output.fault(error))?;
    }
    rows.finish().map_err(|error| output.fault(error))?;
    output.commit()?;
    session.finish()
}
