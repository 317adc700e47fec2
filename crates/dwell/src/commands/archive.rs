//! `dwell archive`: a recording that carries all that it takes to name its frames.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use dwell_format::Features;
use dwell_format::features::Carried;
use dwell_inject::{Amend, Pipeline};
use dwell_replay::Tables;
use dwell_symbols::pack;
use dwell_views::plain::rough_size;

use crate::input::{Input, Session};
use crate::options::{Table, set};
use crate::rewrite::Rewrite;

#[derive(Default)]
struct Options {
    input: Input,
    output: Option<PathBuf>,
}

fn table() -> Table<Options> {
    let summary =
        "Bundle a recording with its binaries, their debug files, its kernel's symbols and its JIT maps.";
    Table::<Options>::new("archive", "[FLAGS] [FILE]", summary)
        .include(Input::search_flags(), |it| &mut it.input)
        .value("-o --output FILE", "Write here [the input's name with .bundle]", |it, value| {
            set(&mut it.output, value.path())
        })
        .lacking("--all, --unpack, --exclude-buildids")
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (table, mut options) = (table(), Options::default());
    match &table.parse(&mut options, arguments)?[..] {
        [] => {}
        [path] => options.input.source.set_path(path.into()),
        [_, stray, ..] => bail!(table.mistake(format!("unexpected argument '{}'", stray.display()))),
    }
    let Options { mut input, output } = options;
    let output = output.unwrap_or_else(|| input.source.path().with_added_extension("bundle"));
    let is_stream =
        |path: &std::path::Path| path == "-" || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    ensure!(
        !is_stream(input.source.path()) && !is_stream(&output),
        "a bundle is made from a file, and into one"
    );
    input.replay.max_stack = u16::MAX.into();
    let rewrite = Rewrite::new(&input.source, &output)?;

    let mut session = Session::new(&input, input.source.open()?)?;
    while session.next_batch().is_some() {}
    let carried = carried(session.replay.tables())?;
    session.finish().context("no bundle can be made until `dwell data repair` has mended the recording")?;
    let size = carried.0.iter().map(|(_, packed)| packed.len() as u64).sum();
    let note = format!(
        "Wrote {}, which carries {} files in {}.",
        output.display(),
        carried.0.len(),
        rough_size(size)
    );
    let mut features = Features::default();
    features.set(&carried);
    rewrite.run(Pipeline::new(input.source.open()?, vec![Box::new(Amend(features))]), vec![note])
}

fn carried(tables: &Tables) -> Result<Carried> {
    let mut files = BTreeMap::new();
    for dso in tables.sampled_dsos() {
        for (key, contents) in tables.machine().dsos().files_to_carry(dso) {
            if let Entry::Vacant(entry) = files.entry(key.0) {
                entry.insert(pack(&contents)?);
            }
        }
    }
    Ok(Carried(files.into_iter().collect()))
}
