//! The commands, one module each.

mod annotate;
mod archive;
mod buildid;
mod data;
mod diff;
mod evlist;
mod export;
mod generate;
mod inject;
mod list;
mod record;
mod report;
mod script;
mod stat;
mod top;
mod trace;
mod why;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::config::Config;
use crate::options::{Stop, Table, set, suggestion};

const BUILDID_DIR: &str = "PERF_BUILDID_DIR";

type Run = fn(Vec<OsString>) -> Result<ExitCode>;

/// Each command's name, summary and entry point.
const COMMANDS: &[(&str, &str, Run)] = &[
    ("annotate", "Show sampled functions by instruction and source line", annotate::run),
    ("archive", "Bundle a recording with all that names its frames", archive::run),
    ("buildid-cache", "Add, list and remove cached copies of binaries", buildid::cache::run),
    ("buildid-list", "List the build ids in a recording", buildid::list::run),
    ("data", "Repair a recording that was killed or cut, or convert one to JSON", data::run),
    ("diff", "Compare recordings", diff::run),
    ("evlist", "List the events of a recording", evlist::run),
    ("export", "Write a flame graph, a web page, or a profile for another tool", export::run),
    ("generate", "Write the man pages, or the completions for a shell", generate::run),
    ("help", "Show the commands, or one command's flags", help),
    ("inject", "Rewrite a recording, as by turning system calls into time", inject::run),
    ("list", "List the events and metrics of this machine", list::run),
    ("record", "Sample a command, processes or CPUs into perf.data", record::run),
    ("report", "Sum a recording's samples by function, thread or any other key", report::run),
    ("script", "Print each sample of a recording", script::run),
    ("stat", "Count the events of a command, processes or CPUs", stat::run),
    ("top", "Show where samples fall, as they come", top::run),
    ("trace", "Show system calls as they happen, or record them", trace::run),
    ("version", "Show dwell's version", version),
    ("why", "Say where the wall-clock time went, and what caused it", why::run),
];

/// The commands that have a second word, and flags of their own.
const VERBS: &[(&str, &str)] = &[
    ("data convert", "Write a recording's samples as JSON"),
    ("data repair", "Make a whole recording of one that was killed or cut"),
    ("stat record", "Count events, and keep the counts in a file"),
    ("stat report", "Show the counts that stat record kept"),
    ("trace record", "Record system calls into perf.data"),
];

/// Every command of perf's, so that one which dwell lacks is not taken for a typing mistake.
const PERF_COMMANDS: &str = "annotate archive bench buildid-cache buildid-list c2c check config daemon data \
    diff evlist ftrace inject iostat kallsyms kmem kvm kwork list lock mem probe record report sched script \
    stat test timechart top trace";

/// The flags that come before the command.
#[derive(Default)]
struct Globals {
    wants_version: bool,
    buildid_dir: Option<PathBuf>,
}

/// Runs the command that `arguments` name.
pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    // A command that has keys of its own says what is wrong with the files.
    let configured = Config::read().ok().and_then(|config| config.buildid_dir());
    match configured.filter(|_| std::env::var_os(BUILDID_DIR).is_none()) {
        Some(directory) => restart(arguments, directory),
        None => dispatch(arguments),
    }
}

/// As with perf, the variable also reaches scripts and workloads. Starting afresh is the safe way to set it.
fn restart(arguments: Vec<OsString>, buildid_dir: PathBuf) -> Result<ExitCode> {
    let error = Command::new(std::env::current_exe()?).args(arguments).env(BUILDID_DIR, buildid_dir).exec();
    Err(error).context("can't start again with the build-id cache's directory")
}

fn dispatch(arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut globals = Globals::default();
    let table = Table::<Globals>::new("", "[FLAGS] COMMAND [ARGUMENTS]", &overview())
        .switch("-v --version", "Show dwell's version", |globals, on| globals.wants_version = on)
        .value("--buildid-dir DIR", "Keep the build-id cache in DIR [~/.debug]", |globals, value| {
            set(&mut globals.buildid_dir, std::path::absolute(value.path())?)
        })
        .switch("--no-pager", "Write straight to the terminal, as dwell always does", |_, _| ())
        .lacking("-p --paginate, --exec-path, --debug, --debug-file, --list-cmds, --debugfs-dir")
        .ends_at_operand();
    let mut arguments = table.parse(&mut globals, arguments)?.into_iter();
    if globals.wants_version {
        return version(Vec::new());
    }
    if let Some(directory) = globals.buildid_dir {
        return restart(arguments.collect(), directory);
    }
    let name = arguments.next().ok_or_else(|| Stop::Help(table.help()))?;
    find(&name.to_string_lossy())?(arguments.collect())
}

fn find(name: &str) -> Result<Run, Stop> {
    let names = COMMANDS.iter().map(|command| command.0);
    match COMMANDS.iter().find(|command| command.0 == name) {
        Some(command) => Ok(command.2),
        None if PERF_COMMANDS.split(' ').any(|theirs| theirs == name) => {
            Err(Stop::Mistake(format!("perf has the command '{name}', but dwell does not")))
        }
        None => Err(Stop::Mistake(format!("unknown command '{name}'{}", suggestion(name, names, "")))),
    }
}

fn overview() -> String {
    let rows = COMMANDS.iter().map(|(name, summary, _)| format!("\n  {name:<15} {summary}"));
    format!(
        "Profile programs, and explain where their wall-clock time goes.\n\nCommands:{}",
        String::from_iter(rows)
    )
}

fn help(arguments: Vec<OsString>) -> Result<ExitCode> {
    let words = Table::new("help", "[COMMAND]", "Show the commands, or one command's flags.")
        .parse(&mut (), arguments)?;
    let is_verb = |line: String| VERBS.iter().any(|verb| verb.0 == line);
    let count = if is_verb(words.join(" ".as_ref()).display().to_string()) { 2 } else { 1 };
    dispatch(words.into_iter().take(count).chain(["--help".into()]).collect())
}

fn version(arguments: Vec<OsString>) -> Result<ExitCode> {
    Table::new("version", "", "Show dwell's version.").parse_flags(&mut (), arguments)?;
    writeln!(io::stdout(), "dwell version {}", env!("CARGO_PKG_VERSION"))?;
    Ok(ExitCode::SUCCESS)
}
