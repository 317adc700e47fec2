//! `dwell buildid-cache`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use dwell_format::Reader;
use dwell_symbols::{Cache, Search, build_id_of};
use dwell_views::plain::{Digits, Plain};

use crate::input::Source;
use crate::options::{Stop, Table, Value, set};

#[derive(Clone, Copy)]
enum Change {
    Add,
    Remove,
    Purge,
    Update,
}

#[derive(Default)]
struct Options {
    changes: Vec<(Change, PathBuf)>,
    purge_all: bool,
    list: bool,
    missing: Option<PathBuf>,
    force: bool,
    verbose: bool,
}

impl Options {
    fn push(&mut self, change: Change, files: &Value) -> Result<()> {
        let files = files.0.as_bytes().split(|&byte| byte == b',');
        self.changes.extend(files.map(|file| (change, OsStr::from_bytes(file).into())));
        Ok(())
    }
}

fn table() -> Table<Options> {
    Table::<Options>::new("buildid-cache", "FLAGS", "Keep copies of binaries, by build id, in ~/.debug.")
        .value("-a --add FILE,...", "Add binaries, or all those of a recording", |options, files| {
            options.push(Change::Add, files)
        })
        .value("-r --remove FILE,...", "Remove the builds that these files are", |options, files| {
            options.push(Change::Remove, files)
        })
        .value("-p --purge FILE,...", "Remove every build that had these paths", |options, files| {
            options.push(Change::Purge, files)
        })
        .value(
            "-u --update FILE,...",
            "Replace the copies that have these files' build ids",
            |options, files| options.push(Change::Update, files),
        )
        .switch("-P --purge-all", "Remove everything", |options, on| options.purge_all = on)
        .switch("-l --list", "List the cache", |options, on| options.list = on)
        .value("-M --missing FILE", "List a recording's binaries that the cache lacks", |options, file| {
            set(&mut options.missing, file.path())
        })
        .switch("-f --force", "Read a recording that belongs to someone else", |options, on| {
            options.force = on
        })
        .switch("-v --verbose", "Say what is added and removed", |options, on| options.verbose = on)
        .lacking("-k --kcore, --debuginfod, --target-ns")
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut options = Options::default();
    table().parse_flags(&mut options, arguments)?;
    if options.changes.is_empty() && !options.purge_all && !options.list && options.missing.is_none() {
        bail!(Stop::Mistake("buildid-cache needs one of -a, -r, -p, -u, -P, -l and -M".into()));
    }
    let directory =
        Search::from_env().buildid_dir.context("the cache is off, or HOME is not set: give --buildid-dir")?;
    let keeper = Keeper { cache: Cache::new(directory), force: options.force, verbose: options.verbose };
    let mut status = ExitCode::SUCCESS;
    // One bad file doesn't keep the others out.
    for error in options.changes.iter().filter_map(|(change, file)| keeper.change(*change, file).err()) {
        let _ = writeln!(io::stderr(), "dwell: {error:#}");
        status = ExitCode::FAILURE;
    }
    if options.purge_all {
        keeper
            .cache
            .purge_all()?
            .iter()
            .for_each(|entry| keeper.tell("Removing", &entry.build_id, &entry.name));
    }
    if let Some(recording) = options.missing {
        super::print(&keeper.missing(&recording)?)?;
    }
    if options.list {
        for entry in keeper.cache.list()? {
            writeln!(
                io::stdout(),
                "{} {}",
                Digits(&entry.build_id),
                Plain(entry.name.as_os_str().as_bytes())
            )?;
        }
    }
    Ok(status)
}

struct Keeper {
    cache: Cache,
    force: bool,
    verbose: bool,
}

impl Keeper {
    fn change(&self, change: Change, file: &Path) -> Result<()> {
        match change {
            Change::Add if file.exists() && Reader::open(file).is_ok() => self.add_recorded(file)?,
            Change::Add => self.tell("Adding", &self.cache.add_binary(file)?, file),
            Change::Remove => {
                let id = id_of(file)?;
                ensure!(self.cache.remove(&id)?, "{} is not in the cache", file.display());
                self.tell("Removing", &id, file);
            }
            Change::Purge => self.cache.purge(file)?.iter().for_each(|id| self.tell("Removing", id, file)),
            Change::Update => {
                self.cache.remove(&id_of(file)?)?;
                self.tell("Updating", &self.cache.add_binary(file)?, file);
            }
        }
        Ok(())
    }

    fn missing(&self, recording: &Path) -> Result<Vec<dwell_format::features::BuildId>> {
        let source = Source::new(recording, self.force);
        let mut binaries = super::binaries(&source, source.open()?, false)?;
        binaries.retain(|binary| !binary.id.is_empty() && !self.cache.contains(&binary.id));
        Ok(binaries)
    }

    fn add_recorded(&self, recording: &Path) -> Result<()> {
        let wanted = self.missing(recording)?;
        let errors = dwell_capture::cache_binaries(&wanted, &Default::default(), &self.cache);
        let (added, lacking): (Vec<_>, Vec<_>) =
            wanted.iter().partition(|binary| self.cache.contains(&binary.id));
        added
            .iter()
            .for_each(|binary| self.tell("Adding", &binary.id, OsStr::from_bytes(&binary.path).as_ref()));
        let cause = errors.first().map(|error| format!(": {}", Plain(error.to_string()))).unwrap_or_default();
        ensure!(
            lacking.is_empty(),
            "{} binaries of {} are not on this machine{cause}",
            lacking.len(),
            recording.display()
        );
        Ok(())
    }

    fn tell(&self, doing: &str, id: &[u8], file: &Path) {
        if self.verbose {
            let _ =
                writeln!(io::stderr(), "{doing} {} {}: Ok", Digits(id), Plain(file.as_os_str().as_bytes()));
        }
    }
}

fn id_of(file: &Path) -> Result<Vec<u8>> {
    file.metadata().with_context(|| file.display().to_string())?;
    build_id_of(file).with_context(|| format!("{}: has no build id", file.display()))
}
