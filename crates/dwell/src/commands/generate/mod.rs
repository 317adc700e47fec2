//! `dwell generate`: man pages and completions, from the tables that parse the flags.

mod completions;
mod man;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::{COMMANDS, VERBS};
use crate::options::{Help, Stop, Table};

/// A command with the line that sums it up.
struct Topic {
    brief: &'static str,
    help: Help,
}

pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let summary = "Write the man pages into DIR, or print the completions for a shell.";
    let table = Table::new("generate", "man DIR | bash | zsh | fish", summary);
    let script = match &table.parse(&mut (), arguments)?[..] {
        [kind, directory] if kind == "man" => {
            return write_pages(directory.as_ref()).map(|()| ExitCode::SUCCESS);
        }
        [shell] if shell == "bash" => completions::bash,
        [shell] if shell == "zsh" => completions::zsh,
        [shell] if shell == "fish" => completions::fish,
        _ => bail!(table.mistake("expected man DIR, bash, zsh or fish")),
    };
    io::stdout().write_all(script(&topics()?).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(directory: &Path) -> Result<()> {
    let topics = topics()?;
    fs::create_dir_all(directory).with_context(|| format!("can't make {}", directory.display()))?;
    topics.iter().try_for_each(|topic| {
        let path = directory.join(topic.help.name("-") + ".1");
        fs::write(&path, man::page(topic, &topics)).with_context(|| format!("can't write {}", path.display()))
    })
}

/// dwell itself, and then each command. A command's table is its own, so each is asked for its help.
fn topics() -> Result<Vec<Topic>> {
    let commands = COMMANDS.iter().map(|&(name, brief, _)| (name, brief)).chain(VERBS.iter().copied());
    let topic = |(command, brief): (&'static str, &'static str)| {
        let words = command.split_whitespace().chain(["--help"]).map(OsString::from);
        match super::dispatch(words.collect()).map_err(anyhow::Error::downcast) {
            Err(Ok(Stop::Help(help))) => Ok(Topic { brief, help: Help { command, ..*help } }),
            _ => bail!("'{command}' has no help"),
        }
    };
    [("", env!("CARGO_PKG_DESCRIPTION"))].into_iter().chain(commands).map(topic).collect()
}

impl Topic {
    /// The commands that can follow it, each as its last word and its line.
    fn followers<'a>(&self, all: &'a [Self]) -> impl Iterator<Item = (&'static str, &'a Self)> {
        all.iter().filter_map(|topic| {
            let (before, last) = topic.help.command.rsplit_once(' ').unwrap_or(("", topic.help.command));
            (before == self.help.command && !last.is_empty()).then_some((last, topic))
        })
    }
}
