//! What the commands that read a recording share: their flags, and the life of a replay.

mod flags;
mod header;
mod session;
mod warnings;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use dwell_format::Reader;
pub use flags::{Input, names};
pub use header::HeaderFlags;
pub use session::Session;

use crate::options::{Table, set};

/// Which recording to read.
#[derive(Clone, Debug, Default)]
pub struct Source {
    path: Option<PathBuf>,
    force: bool,
}

impl Source {
    /// A recording that another flag than `-i` names.
    pub fn new(path: &Path, force: bool) -> Self {
        Self { path: Some(path.to_owned()), force }
    }

    /// `-i` and `-f`.
    pub fn flags() -> Table<Self> {
        Table::<Self>::shared()
            .value("-i --input FILE", "Read FILE, or - for standard input [perf.data]", |source, value| {
                set(&mut source.path, value.path())
            })
            .switch("-f --force", "Read a file that belongs to someone else", |source, on| source.force = on)
    }

    /// The path, which is `-` for standard input. As in perf, a pipe there is read unasked.
    pub fn path(&self) -> &Path {
        let is_piped = || stdin().and_then(|stdin| stdin.metadata()).is_ok_and(|it| it.file_type().is_fifo());
        self.path.as_deref().unwrap_or_else(|| Path::new(if is_piped() { "-" } else { "perf.data" }))
    }

    /// For a command that takes the path as an operand.
    pub fn set_path(&mut self, path: PathBuf) {
        self.path = Some(path);
    }

    /// Whether other users' files are read too.
    pub fn is_forced(&self) -> bool {
        self.force
    }

    /// What to call it in a message.
    pub fn name(&self) -> String {
        if self.path() == "-" { "standard input".to_owned() } else { self.path().display().to_string() }
    }

    /// Opens it.
    pub fn open(&self) -> Result<Reader> {
        self.reader().with_context(|| format!("can't read {}", self.name()))
    }

    fn reader(&self) -> Result<Reader> {
        if self.path() == "-" {
            if io::stdin().is_terminal() {
                bail!("it is a terminal");
            }
            return Ok(Reader::from_file(stdin()?)?);
        }
        let (owner, user) = (self.path().metadata()?.uid(), rustix::process::geteuid().as_raw());
        if owner != 0 && owner != user && !self.force {
            bail!("it belongs to neither you nor root; -f reads it anyway");
        }
        Ok(Reader::open(self.path())?)
    }
}

fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}
