//! `dwell report`.

mod call_graph;
mod options;
mod structure;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
pub use call_graph::percentage;
use dwell_analysis::histogram::Collector;
use dwell_analysis::thread_counts::ThreadCounts;
use dwell_format::{AttrFlags, Reader};
use dwell_replay::Batch;
use dwell_tui::Styles;
use dwell_views::{header, report};
use options::Options;
pub use options::{fixed_keys, is_relative, layout_flags, separator, summing_flags};

use crate::browse::browse;
use crate::input::Session;

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let options = Options::parse(arguments)?;
    match options.header.open(&options.input.source)? {
        Some(reader) if options.structure.is_wanted() => structure::run(options, reader)?,
        Some(reader) => profile(options, reader)?,
        None => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn profile(options: Options, reader: Reader) -> Result<()> {
    let Options { input, mut settings, mut style, thread_counts, browser, .. } = options;
    let mut session = Session::new(&input, reader)?;
    if let Some(styles) = browser {
        return browse(session, settings, Styles { table: style, ..styles }, false);
    }
    let mut counts = thread_counts.then(ThreadCounts::default);
    let has_counts =
        session.replay.header().events.iter().any(|it| it.attr.flags.contains(AttrFlags::INHERIT_STAT));
    ensure!(has_counts || !thread_counts, "-T needs a recording with counts for each thread; record with -s");
    settings.filter = session.filter.clone();
    let mut collector = Collector::new(settings, &session.replay)?;
    collector.economize(&mut session.replay);
    let mut count = |batch: &Batch| counts.iter_mut().for_each(|counts| counts.add(batch));
    if collector.counts_branches() {
        while let Some(batch) = session.next_batch() {
            collector.add(&batch, &mut session.replay);
            count(&batch);
        }
    } else {
        session.each_batch(|batch, replay| {
            collector.add_samples(batch, replay);
            count(batch);
            Ok(())
        })?;
    }
    style.children = collector.settings().has_children();
    let summed = collector.finish(&session.replay);

    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    if !style.quiet && !options.header.is_shown() {
        out.write_all(header::HINT.as_bytes())?;
    }
    report::write(&mut out, &summed, session.replay.quality().lost_samples, &style)?;
    counts.iter().try_for_each(|counts| report::write_thread_counts(&mut out, counts))?;
    out.flush()?;
    if summed.histograms.iter().all(|histogram| histogram.rows.is_empty()) {
        let cause = if session.replay.quality().samples == 0 {
            "has no samples"
        } else {
            "has no samples that pass the filters"
        };
        let _ =
            writeln!(io::stderr(), "Warning: there are no rows, because {} {cause}.", input.source.name());
    }
    // Freeing each row would only put off the exit.
    std::mem::forget(summed);
    session.finish()
}
