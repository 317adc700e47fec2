//! `dwell buildid-list`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use dwell_symbols::{build_id_of, kernel_text_range, module_build_id, running_kernel_build_id};
use dwell_views::plain::{Digits, Plain};

use crate::input::Source;
use crate::options::Table;

#[derive(Default)]
struct Options {
    source: Source,
    only_sampled: bool,
    kernel: bool,
    kernel_maps: bool,
}

fn table() -> Table<Options> {
    Table::<Options>::new(
        "buildid-list",
        "[FLAGS]",
        "List the build ids in a recording, or show an ELF file's.",
    )
    .include(Source::flags(), |options| &mut options.source)
    .switch("-H --with-hits", "List only binaries that samples are in", |options, on| {
        options.only_sampled = on
    })
    .switch("-k --kernel", "Show the running kernel's build id", |options, on| options.kernel = on)
    .switch(
        "-m --kernel-maps",
        "Show the running kernel and its modules, with their addresses",
        |options, on| options.kernel_maps = on,
    )
    .lacking("-v --verbose")
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut options = Options::default();
    table().parse_flags(&mut options, arguments)?;
    let Options { source, only_sampled, kernel, kernel_maps } = options;
    if kernel {
        let id = running_kernel_build_id().context("/sys/kernel/notes gives no build id")?;
        writeln!(io::stdout(), "{}", Digits(&id))?;
    } else if kernel_maps {
        print_kernel_maps()?;
    } else if let Some(id) = build_id_of(source.path()) {
        writeln!(io::stdout(), "{}", Digits(&id))?;
    } else {
        let binaries = super::binaries(&source, source.open()?, only_sampled);
        super::print(&binaries.with_context(|| format!("can't list the binaries of {}", source.name()))?)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_kernel_maps() -> Result<()> {
    let (_, text) = kernel_text_range().context("the kernel's addresses are hidden: run as root")?;
    let mut modules = dwell_sys::procfs::modules();
    modules.sort_by_key(|module| module.address);
    let modules = modules.iter().map(|module| {
        (module_build_id(&module.name), module.address..module.address + module.size, module.name.as_str())
    });
    for (id, range, name) in [(running_kernel_build_id(), text, "kernel.kallsyms")].into_iter().chain(modules)
    {
        let id = id.unwrap_or_default();
        writeln!(io::stdout(), "{:40} {:16x} {:16x} [{}]", Digits(&id), range.start, range.end, Plain(name))?;
    }
    Ok(())
}
