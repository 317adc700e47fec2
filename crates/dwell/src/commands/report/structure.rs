//! The reports that show how a recording is made up, in place of its profile.

use std::io::{self, Write};

use anyhow::{Result, bail};
use dwell_format::Reader;
use dwell_replay::Census;
use dwell_views::census;
use dwell_views::dump::{Command, Dump};
use dwell_views::header::HINT;

use super::options::Options;
use crate::input::Session;
use crate::options::{Stop, Table};

/// Which of them were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Structure {
    dump: bool,
    stats: bool,
    tasks: bool,
    mappings: bool,
}

impl Structure {
    pub fn flags() -> Table<Self> {
        Table::<Self>::shared()
            .switch("-D --dump-raw-trace", "Show every record's bytes and fields", |it, on| it.dump = on)
            .switch("--stats", "Count the records of each type", |it, on| it.stats = on)
            .switch("--tasks", "Show the tree of threads", |it, on| it.tasks = on)
            .switch("--mmaps", "Show the tree of threads with their mappings", |it, on| it.mappings = on)
    }

    pub fn is_wanted(self) -> bool {
        self != Self::default()
    }
}

pub fn run(options: Options, reader: Reader) -> Result<()> {
    let Structure { dump, stats, tasks, mappings } = options.structure;
    let mut input = options.input;
    if input.has_filters() {
        bail!(Stop::Mistake(
            "-D, --stats, --tasks and --mmaps show the whole recording, and take no filters".into()
        ));
    }
    (input.replay.max_stack, input.replay.merge_deferred) = (0, false);
    (input.replay.sideband, input.replay.keep_exited) = (dump, true);
    let mut session = Session::new(&input, reader)?.streaming();
    let mut dump = dump.then(|| Dump::new(Command::Report, input.source.path(), &session.replay));
    if dump.is_some() && !options.header.is_shown() && !options.style.quiet {
        io::stdout().write_all(HINT.as_bytes())?;
    }
    let mut counts = Census::default();
    while let Some(batch) = session.next_batch() {
        counts.add(&batch);
        if let Some(dump) = &mut dump {
            dump.write(&batch, session.replay.tables(), io::stdout(), |_, _| ())?;
        }
    }
    let mut text = Vec::new();
    if stats || dump.is_some() {
        census::write_counts(&mut text, &counts, session.replay.header(), !options.settings.skip_empty);
    }
    if tasks || mappings {
        census::write_tasks(&mut text, session.replay.tables().machine(), mappings);
    }
    io::stdout().write_all(&text)?;
    session.finish_quietly()?;
    Ok(dump.map_or(Ok(()), Dump::finish)?)
}
