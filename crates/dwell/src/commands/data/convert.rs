//! `dwell data convert`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use dwell_export::perf_json::Converter;

use crate::input::{Input, Session};
use crate::options::{Table, set};
use crate::whole::Whole;

#[derive(Default)]
struct Options {
    input: Input,
    output: Option<PathBuf>,
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let table =
        Table::<Options>::new("data convert", "[FLAGS]", "Write a recording's samples in perf's JSON.")
            .value("--to-json FILE", "Write here; an earlier file needs -f", |it, value| {
                set(&mut it.output, value.path())
            })
            .include(Input::search_flags(), |it| &mut it.input)
            .include(Input::time_flag(), |it| &mut it.input)
            .lacking("--to-ctf, --tod, --all, -v --verbose");
    let mut options = Options::default();
    table.parse_flags(&mut options, arguments)?;
    let Options { mut input, output } = options;
    let path = output.ok_or_else(|| table.mistake("give --to-json FILE"))?;
    ensure!(
        !path.is_file() || input.source.is_forced(),
        "'{}' exists; --force writes over it",
        path.display()
    );
    input.replay.intern_stacks = false;
    input.replay.max_stack = u16::MAX.into();
    let reader = input.source.open()?;
    let captured = reader.modified().unwrap_or_else(SystemTime::now);
    let (output, mut session) =
        (Whole::create(&path, &[input.source.path()])?, Session::new(&input, reader)?);
    let mut samples = 0;
    output.write(|out| {
        let mut batch = session.first_samples();
        let mut json = Converter::new(out, &session.replay, captured)?;
        while let Some(items) = batch {
            let mut wanted = items.hits().filter(|hit| session.filter.admits_moment(hit));
            wanted.try_for_each(|hit| json.add(&items, hit, &session.replay))?;
            batch = session.next_batch();
        }
        samples = json.samples;
        json.finish()
    })?;
    let (name, megabytes) =
        (input.source.path().display(), path.metadata().map_or(0, |it| it.len()) as f64 / f64::from(1 << 20));
    let _ = writeln!(
        io::stderr(),
        "[ perf data convert: Converted '{name}' into JSON data '{}' ]\n\
         [ perf data convert: Converted and wrote {megabytes:.3} MB ({samples} samples) ]",
        path.display()
    );
    session.finish().map(|()| ExitCode::SUCCESS)
}
