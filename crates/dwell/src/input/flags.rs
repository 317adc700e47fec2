//! The flags that say how to name frames and which samples to keep.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use dwell_format::{Pid, Tid};
use dwell_replay::{Filter, Options, TimeRanges};
use dwell_symbols::{Finder, Missing, Search};

use super::Source;
use crate::options::{Table, Value, set};

/// A recording, and how to replay it.
#[derive(Clone, Debug, Default)]
pub struct Input {
    pub source: Source,
    pub replay: Options,
    /// Whether inlined functions are frames, if the command line says.
    pub inline: Option<bool>,
    /// All but the windows of time, which need the header.
    pub filter: Filter,
    pub times: Option<TimeRanges>,
    pub times_as_given: Option<String>,
}

impl Input {
    /// The flags that say where a recording and its binaries are.
    pub fn search_flags() -> Table<Self> {
        Table::<Self>::shared()
            .include(Source::flags(), |input| &mut input.source)
            .value("--symfs DIR", "Look for binaries under DIR", |input, value| {
                ensure!(value.path().is_dir(), "it is not a directory");
                set(&mut input.replay.search.symfs, value.path())
            })
            .value("--kallsyms FILE", "Name the kernel from this copy of /proc/kallsyms", |input, value| {
                check_kernel(Search { kallsyms: Some(existing(value)?), ..Search::default() })?;
                set(&mut input.replay.search.kallsyms, value.path())
            })
            .value("-k --vmlinux FILE", "Name the kernel from this image", |input, value| {
                check_kernel(Search { vmlinux: Some(existing(value)?), ..Search::default() })?;
                set(&mut input.replay.search.vmlinux, value.path())
            })
    }

    /// The flags of every command that names frames.
    pub fn flags() -> Table<Self> {
        Self::search_flags()
            .value("--max-stack N", "Keep N frames of each call chain [127]", |input, value| {
                set(&mut input.replay.max_stack, value.parse::<usize>()?)
            })
            .switch("--inline", "Show inlined functions as frames", |input, on| input.inline = Some(on))
            .include(Self::demangling_flags(), |input| input)
            .value(
                "--unwind-style STYLE",
                "libdw or libunwind: each selects dwell's own unwinder",
                |_, value| {
                    let is_known = |style| matches!(style, "libdw" | "dw" | "libunwind" | "unwind");
                    ensure!(value.text()?.split(',').all(is_known), "expected libdw or libunwind");
                    Ok(())
                },
            )
            .attached("--itrace HOW", "Only as --no-itrace: hardware trace is never decoded", |_, _| {
                bail!("dwell does not decode hardware trace")
            })
            .negated(|_| ())
    }

    pub fn demangling_flags() -> Table<Self> {
        Table::<Self>::shared()
            .switch("--demangle", "Demangle symbols [on]", |input, on| input.replay.demangle = on)
            .switch("--demangle-kernel", "Demangle the kernel's symbols", |input, on| {
                input.replay.demangle_kernel = on
            })
    }

    /// Whether any flag chooses among the samples.
    pub fn has_filters(&self) -> bool {
        let Filter { cpus, comms, pids, tids, dsos, symbols, .. } = &self.filter;
        self.times.is_some()
            || [cpus.len(), comms.len(), pids.len(), tids.len(), dsos.len(), symbols.len()] != [0; 6]
    }

    /// The flags that choose samples. `dsos` spells the one whose letter differs among commands.
    pub fn filter_flags(dsos: &'static str) -> Table<Self> {
        Table::<Self>::shared()
            .value("-c --comms NAME,...", "Keep threads with these names", |input, value| {
                set(&mut input.filter.comms, names(value)?)
            })
            .value("--pid PID,...", "Keep these processes", |input, value| {
                set(&mut input.filter.pids, Vec::from_iter(value.list()?.into_iter().map(Pid)))
            })
            .value("--tid TID,...", "Keep these threads", |input, value| {
                set(&mut input.filter.tids, Vec::from_iter(value.list()?.into_iter().map(Tid)))
            })
            .value(dsos, "Keep samples in these binaries", |input, value| {
                set(&mut input.filter.dsos, names(value)?)
            })
            .value("-S --symbols NAME,...", "Keep samples in these functions", |input, value| {
                set(&mut input.filter.symbols, names(value)?)
            })
            .value("-C --cpu LIST", "Keep samples on these CPUs, such as 0,2-3", |input, value| {
                let cpus = dwell_sys::cpus::parse_list(value.text()?);
                set(&mut input.filter.cpus, cpus.context("expected a list of CPUs such as 0,2-3")?)
            })
            .include(Self::time_flag(), |input| input)
    }

    pub fn time_flag() -> Table<Self> {
        Table::<Self>::shared().value(
            "--time RANGES",
            "Keep START,STOP in seconds, or shares such as 10%/2 or 0%-10%",
            |input, value| {
                input.times_as_given = Some(value.text()?.to_owned());
                set(&mut input.times, value.parse::<TimeRanges>()?)
            },
        )
    }
}

fn existing(value: &Value) -> Result<PathBuf> {
    value.path().metadata()?;
    Ok(value.path())
}

/// Refuses a file of the wrong kind. /dev/null passes, since it is the custom for leaving the kernel unnamed.
fn check_kernel(search: Search) -> Result<()> {
    match Finder::new(search).kernel(None) {
        Err(fault @ (Missing::Damaged(_) | Missing::NotElf)) => Err(fault.into()),
        _ => Ok(()),
    }
}

/// A list with commas, in which `file://PATH` stands for the lines of that file.
pub fn names(value: &Value) -> Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    for name in value.0.as_bytes().split(|&byte| byte == b',') {
        let Some(path) = name.strip_prefix(b"file://") else {
            names.push(name.to_vec());
            continue;
        };
        let text = std::fs::read(std::ffi::OsStr::from_bytes(path))?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        names.extend(lines.filter(|line| !line.is_empty()).map(<[u8]>::to_vec));
    }
    ensure!(!names.is_empty(), "it holds no names");
    Ok(names)
}
