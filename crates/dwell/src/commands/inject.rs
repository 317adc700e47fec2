//! `dwell inject`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use dwell_inject::{
    BuildIds, Callchains, Carrier, Files, Identified, Jit, Pipeline, Sleeps, Stage, Syscalls,
};
use dwell_symbols::Search;

use crate::input::Source;
use crate::options::{Table, set};
use crate::rewrite::Rewrite;

#[derive(Default)]
struct Options {
    source: Source,
    output: Option<PathBuf>,
    merges_syscalls: bool,
    merges_sleeps: bool,
    lists_sampled: bool,
    lists_all: bool,
    maps_sampled: bool,
    maps_all: bool,
    maps_jitted: bool,
    converts_stacks: bool,
}

const LACKING: &str = "-k --vmlinux, -v --verbose, --guest-data, --guestmount, --ignore-vmlinux, --itrace, \
    --kallsyms, --known-build-ids, --strip, --vm-time-correlation";

fn table() -> Table<Options> {
    Table::<Options>::new("inject", "[FLAGS]", "Rewrite a recording. With no flag, only decompress it.")
        .include(Source::flags(), |it| &mut it.source)
        .value("-o --output FILE", "Write here [standard output]", |it, value| {
            set(&mut it.output, value.path())
        })
        .switch("-t --trace", "Merge each system call into one sample, whose period is its time", |it, on| {
            it.merges_syscalls = on
        })
        .switch("-s --sched-stat", "Make each sleep one sample, whose period is its time", |it, on| {
            it.merges_sleeps = on
        })
        .switch("-b --build-ids", "List the build ids of the sampled files", |it, on| it.lists_sampled = on)
        .switch("--buildid-all", "List the build ids of all mapped files", |it, on| it.lists_all = on)
        .switch("-B --mmap2-buildids", "Keep only sampled mappings of files, with build ids", |it, on| {
            it.maps_sampled = on
        })
        .switch("--mmap2-buildid-all", "Put build ids into all mappings", |it, on| it.maps_all = on)
        .switch("-j --jit", "Write and map an ELF file for each function of a jitdump", |it, on| {
            it.maps_jitted = on
        })
        .switch("--convert-callchain", "Unwind stack copies into plain call chains", |it, on| {
            it.converts_stacks = on
        })
        .lacking(LACKING)
}

fn stages(options: &Options, files: &Files) -> Vec<Box<dyn Stage>> {
    let mut stages: Vec<Box<dyn Stage>> = Vec::new();
    if options.converts_stacks {
        stages.push(Box::new(Callchains::new(files)));
    }
    let carriers = [
        (Carrier::List, options.lists_sampled, options.lists_all),
        (Carrier::Mappings, options.maps_sampled, options.maps_all),
    ];
    for (carrier, _, all) in carriers.into_iter().filter(|&(_, sampled, all)| sampled || all) {
        let identified = if all { Identified::Mapped } else { Identified::Sampled };
        stages.push(Box::new(BuildIds::new(files, identified, carrier)));
    }
    // The rest give some records out of order, each of a kind that the later ones only pass on.
    if options.maps_jitted {
        stages.push(Box::new(Jit::new(files, options.lists_sampled || options.lists_all)));
    }
    if options.merges_sleeps {
        stages.push(Box::new(Sleeps::default()));
    }
    if options.merges_syscalls {
        stages.push(Box::new(Syscalls::default()));
    }
    stages
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut options = Options::default();
    table().parse_flags(&mut options, arguments)?;
    let output = options.output.as_deref().unwrap_or(Path::new("-"));
    let rewrite = Rewrite::new(&options.source, output)?;
    let reader = options.source.open()?;
    let search = Search { trusts_others: options.source.is_forced(), ..Search::from_env() };
    let files = Files { search, recorded_at: reader.modified() };
    rewrite.run(Pipeline::new(reader, stages(&options, &files)), Vec::new())
}
