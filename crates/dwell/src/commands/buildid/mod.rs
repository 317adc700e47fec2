//! `dwell buildid-list` and `dwell buildid-cache`.

pub mod cache;
pub mod list;

use std::io::{self, Write};

use anyhow::Result;
use dwell_format::features::{BuildId, BuildIds};
use dwell_format::{Misc, Pid, Reader};
use dwell_replay::Options;
use dwell_symbols::Search;
use dwell_views::plain::{Digits, Plain};

use crate::input::{Input, Session, Source};

/// The binaries of a recording, in the order of their paths: those that its header lists, or if it
/// lists none or `only_sampled` is asked, those that samples are in. An id may then be empty.
fn binaries(source: &Source, mut reader: Reader, only_sampled: bool) -> Result<Vec<BuildId>> {
    let listed = reader.header().features.get::<BuildIds>()?;
    let mut binaries = match listed.filter(|_| !only_sampled && *reader.form() != dwell_format::Form::Pipe) {
        Some(BuildIds(listed)) => reader.close().map(|()| listed)?,
        None => sampled(source, reader)?,
    };
    binaries.sort_by(|a, b| (&a.path, &a.id).cmp(&(&b.path, &b.id)));
    binaries.dedup_by(|a, b| (&a.path, &a.id) == (&b.path, &b.id));
    Ok(binaries)
}

fn sampled(source: &Source, reader: Reader) -> Result<Vec<BuildId>> {
    // Listing must not set off downloads.
    let search = Search { debuginfod_urls: Vec::new(), ..Search::from_env() };
    let replay = Options { search, max_stack: u16::MAX.into(), ..Options::default() };
    let mut session = Session::new(&Input { source: source.clone(), replay, ..Input::default() }, reader)?;
    while session.next_batch().is_some() {}
    let tables = session.replay.tables();
    let dsos = tables.machine().dsos();
    let entry = |id| BuildId {
        misc: if dsos[id].is_kernel() { Misc::KERNEL } else { Misc::USER },
        machine: Pid(-1),
        id: dsos.build_id(id).unwrap_or_default().to_vec(),
        path: dsos[id].path.clone(),
    };
    let binaries = tables.sampled_dsos().into_iter().map(entry).collect();
    session.finish_quietly()?;
    Ok(binaries)
}

fn print<'a>(binaries: impl IntoIterator<Item = &'a BuildId>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    binaries
        .into_iter()
        .try_for_each(|binary| writeln!(out, "{:40} {}", Digits(&binary.id), Plain(&binary.path)))
}
