//! `dwell diff`.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use dwell_analysis::diff::{self, Comparison, Method};
use dwell_analysis::histogram::{Collector, Histogram, Settings, Wishes};
use dwell_analysis::profile::{self, Choice, Detail, Profile, Unit};
use dwell_export::{folded, svg};
use dwell_replay::TimeRanges;
use dwell_views::diff::{Style, amount, write};
use dwell_views::plain::Plain;

use super::report::{fixed_keys, is_relative, separator};
use crate::input::{Input, Session};
use crate::options::{Table, set};
use crate::whole::Whole;

/// From this ratio of totals on, shares mislead.
const UNEVEN: f64 = 1.2;

#[derive(Default)]
struct Options {
    input: Input,
    /// For each file, or one for all.
    times: Vec<TimeRanges>,
    compute: Option<Method>,
    absolute: bool,
    order: Option<usize>,
    baseline_only: bool,
    sort: Option<String>,
    relative: bool,
    style: Style,
    flame_graph: Option<PathBuf>,
    choice: Option<Choice>,
}

impl Options {
    fn method(&self) -> Method {
        if self.absolute { Method::Absolute } else { self.compute.unwrap_or_default() }
    }
}

fn table() -> Table<Options> {
    let summary = "Compare recordings, by default perf.data.old and perf.data. The first is the baseline.";
    Table::<Options>::new("diff", "[FLAGS] [BASELINE [FILE]...]", summary)
        .value("-c --compute METHOD", "delta, delta-abs, ratio or wdiff:W1,W2 [delta-abs]", |it, value| {
            set(&mut it.compute, method(value.text()?)?)
        })
        .switch("--absolute", "Compare time or counts, and not shares", |it, on| it.absolute = on)
        .value("--flame-graph FILE", "Write a differential flame graph, as .svg or .folded", |it, value| {
            ensure!(
                value.path().extension().is_some_and(|it| it == "svg" || it == "folded"),
                "expected a name with .svg or .folded"
            );
            set(&mut it.flame_graph, value.path())
        })
        .value("-e --event EVENT", "For the flame graph, take this event or `wall`", |it, value| {
            set(&mut it.choice, Choice::named(value.text()?))
        })
        .switch(
            "-b --baseline-only",
            "Show only the rows that the baseline and another file have",
            |it, on| it.baseline_only = on,
        )
        .switch("-p --period", "Add the sums of periods", |it, on| it.style.periods = on)
        .switch("-F --formula", "Add how each value was worked out", |it, on| it.style.formula = on)
        .value("-o --order N", "Order by the column of file N, or with 0 by the baseline [1]", |it, value| {
            set(&mut it.order, value.parse::<usize>()?)
        })
        .value("-s --sort KEY,...", "Make a row for each value of these keys [dso,sym]", |it, value| {
            set(&mut it.sort, value.text()?.to_owned())
        })
        .value("--percentage HOW", "Of all samples (absolute), or of those kept (relative)", |it, value| {
            set(&mut it.relative, is_relative(value)?)
        })
        .value("-t --field-separator TEXT", "Put TEXT between columns", |it, value| {
            set(&mut it.style.table.separator, separator(value)?)
        })
        .switch("-q --quiet", "Show the rows alone", |it, on| it.style.table.quiet = on)
        .include(Input::search_flags().without("input"), |it| &mut it.input)
        .include(
            Input::filter_flags("-d --dsos NAME,...")
                .without("time")
                .without_letter('C')
                .with_letter("comms", 'C'),
            |it| &mut it.input,
        )
        .value("--time RANGES", "As in report, or with : between those of each file", |it, value| {
            set(&mut it.times, value.text()?.split(':').map(str::parse).collect::<Result<Vec<_>, _>>()?)
        })
        .key_for("diff.compute", "compute")
        .key_for("diff.order", "order")
        .key_for("hist.percentage", "percentage")
        .lacking("-v --verbose, -D --dump-raw-trace, -m --modules, --cycles-hist, --stream")
}

fn method(text: &str) -> Result<Method> {
    let weights = |weights: &str| {
        let (ours, theirs) = weights.split_once(',')?;
        Some(Method::Weighted(ours.parse().ok()?, theirs.parse().ok()?))
    };
    Ok(match text {
        "delta" => Method::Delta,
        "delta-abs" => Method::DeltaAbs,
        "ratio" => Method::Ratio,
        "cycles" => bail!("perf has this method, but dwell does not"),
        _ => text
            .strip_prefix("wdiff:")
            .and_then(weights)
            .context("expected delta, delta-abs, ratio or wdiff:W1,W2")?,
    })
}

/// One recording, summed.
struct Side {
    histograms: Vec<Histogram>,
    profile: Option<Profile>,
    session: Session,
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (table, mut options) = (table(), Options::default());
    let mut files = Vec::from_iter(table.parse(&mut options, arguments)?.into_iter().map(PathBuf::from));
    match files.len() {
        0 => files = vec!["perf.data.old".into(), "perf.data".into()],
        1 => files.insert(0, "perf.data.old".into()),
        _ => {}
    }
    let conflicts = [
        (options.absolute && options.compute.is_some(), "--absolute and --compute can't be used together"),
        (options.order.is_some_and(|order| order >= files.len()), "-o names a file that is not given"),
        (
            options.times.len() > 1 && options.times.len() != files.len(),
            "--time needs one range, or one for each file",
        ),
        (options.flame_graph.is_some() && files.len() > 2, "--flame-graph compares two files"),
        (options.choice.is_some() && options.flame_graph.is_none(), "--event needs --flame-graph"),
    ];
    conflicts
        .into_iter()
        .find(|conflict| conflict.0)
        .map_or(Ok(()), |conflict| Err(table.mistake(conflict.1)))?;
    options.style.files = files.iter().map(|file| file.as_os_str().as_bytes().to_vec()).collect();
    options.style.table.fixed = fixed_keys(&options.input.filter);
    options.style.table.filters_dsos = !options.input.filter.dsos.is_empty();
    let inputs = Vec::from_iter(files.iter().map(PathBuf::as_path));
    let picture = options.flame_graph.as_ref().map(|path| Whole::create(path, &inputs)).transpose()?;
    let mut sides = files
        .iter()
        .enumerate()
        .map(|(index, file)| read(file, index, &options))
        .collect::<Result<Vec<_>>>()?;

    write_tables(&mut sides, &options)?;
    if let (Some(picture), [Side { profile: Some(before), .. }, Side { profile: Some(after), .. }]) =
        (picture, &sides[..])
    {
        let names = [&before.name, &after.name].map(Plain);
        ensure!(
            before.unit == after.unit,
            "{} and {} can't be compared: choose an event with -e",
            names[0],
            names[1]
        );
        let is_svg =
            options.flame_graph.as_ref().is_some_and(|path| path.extension().is_some_and(|it| it == "svg"));
        picture.write(|out| match is_svg {
            true => svg::write_differential(out, before, after, options.method() == Method::Absolute),
            false => folded::write_differential(out, before, after),
        })?;
    }
    let finish = |side: Side| {
        if options.style.table.quiet { side.session.finish_quietly() } else { side.session.finish() }
    };
    sides.into_iter().try_for_each(finish).map(|()| ExitCode::SUCCESS)
}

fn read(file: &Path, index: usize, options: &Options) -> Result<Side> {
    let mut input = options.input.clone();
    input.source.set_path(file.to_owned());
    input.times = options.times.get(index).or(options.times.first()).cloned();
    input.replay.keep_exited = true;
    let mut session = Session::new(&input, input.source.open()?)?;
    let settings = Settings {
        wishes: Wishes {
            sort: Some(options.sort.clone().unwrap_or_else(|| "dso,sym".into())),
            ..Wishes::default()
        },
        filter: session.filter.clone(),
        relative: options.relative,
        children: Some(false),
        graphs: None,
        branches: Some(false),
        group: Some(false),
        ..Settings::default()
    };
    let mut collector = Collector::new(settings, &session.replay)?;
    let whole_stacks = profile::Settings {
        detail: Detail { inline: true, lines: false },
        filter: session.filter.clone(),
        keeps_times: false,
    };
    let mut stacks = options.flame_graph.is_some().then(|| profile::Collector::new(whole_stacks));
    if collector.ignores_stacks() && stacks.is_none() {
        session.replay.skip_stacks();
    }
    while let Some(batch) = session.next_batch() {
        collector.add(&batch, &mut session.replay);
        stacks.iter_mut().for_each(|stacks| stacks.add(&batch, session.replay.tables()));
    }
    let profile = stacks
        .map(|stacks| stacks.finish(options.choice.as_ref().unwrap_or(&Choice::First), &session.replay));
    let profile = profile.transpose().with_context(|| format!("can't draw {}", input.source.name()))?;
    Ok(Side { histograms: collector.finish(&session.replay).histograms, profile, session })
}

fn write_tables(sides: &mut [Side], options: &Options) -> Result<()> {
    let Some((baseline, others)) = sides.split_first_mut() else { return Ok(()) };
    let settings = diff::Settings {
        method: options.method(),
        order: options.order.unwrap_or(1),
        baseline_only: options.baseline_only,
    };
    let (mut out, mut written) = (BufWriter::new(io::stdout().lock()), 0);
    for histogram in std::mem::take(&mut baseline.histograms) {
        let (member, event) =
            (&histogram.events[0], &baseline.session.replay.header().events[histogram.events[0].index]);
        let unit = Unit::of(event, member.total.own.period != member.total.own.samples);
        let matching = Vec::from_iter(
            others
                .iter()
                .map(|side| diff::counterpart(event, &side.histograms, side.session.replay.header())),
        );
        if matching.iter().all(Option::is_none) || !profile::is_profiled(event) {
            continue;
        }
        let comparison = Comparison::new(histogram, &matching, settings);
        out.write_all(if written == 0 || options.style.table.quiet { b"" } else { b"\n" })?;
        write(&mut out, &comparison, unit, &options.style)?;
        out.flush()?;
        written += 1;
        let (before, is_by_shares) =
            (comparison.totals[0] as f64, matches!(options.method(), Method::Delta | Method::DeltaAbs));
        let is_uneven = |&after: &f64| after > 0.0 && !(1.0 / UNEVEN..UNEVEN).contains(&(after / before));
        let uneven = comparison.totals.iter().map(|&total| total as f64).find(is_uneven);
        if let Some(after) = uneven.filter(|_| is_by_shares && !options.style.table.quiet) {
            let [before, after] = [before, after].map(|total| amount(total, unit, false));
            let name = Plain(&event.name);
            let _ = writeln!(
                io::stderr(),
                "Warning: {name} went from {before} to {after} in all, so a share can grow with no change in its code. --absolute compares the amounts."
            );
        }
    }
    ensure!(written > 0, "no event has samples both in the baseline and in another file");
    Ok(())
}
