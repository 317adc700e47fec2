//! perf's configuration files. Each command's [table](crate::options::Table) says what its keys do.

mod syntax;

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::options::Value;

const MOST_BYTES: u64 = 1 << 20;

/// One line of a file.
pub struct Entry {
    /// As in `report.children`.
    pub key: String,
    pub value: Value,
    /// `FILE:LINE`.
    pub place: String,
}

/// The entries of all files. A later one overrides an earlier.
#[derive(Default)]
pub struct Config {
    pub entries: Vec<Entry>,
    /// The files that were not read, because they belong to someone else.
    foreign: Vec<PathBuf>,
}

impl Config {
    pub fn read() -> Result<Self> {
        let mut config = Self::default();
        for path in paths() {
            config.add(&path).with_context(|| format!("can't read {}", path.display()))?;
        }
        Ok(config)
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        let file = match File::open(path) {
            // `su` and containers often leave a HOME that is closed to the user.
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
                return Ok(());
            }
            opened => opened?,
        };
        // It can name programs to run.
        if !dwell_sys::is_trusted(&file.metadata()?) {
            self.foreign.push(path.into());
            return Ok(());
        }
        let mut text = Vec::new();
        file.take(MOST_BYTES + 1).read_to_end(&mut text)?;
        ensure!(text.len() as u64 <= MOST_BYTES, "it is larger than 1 MB");
        self.entries.extend(syntax::parse(&text)?.into_iter().map(|(line, key, value)| Entry {
            key,
            value: Value(OsStringExt::from_vec(value)),
            place: format!("{}:{line}", path.display()),
        }));
        Ok(())
    }

    /// The directory of the build-id cache.
    pub fn buildid_dir(&self) -> Option<PathBuf> {
        let path = self.entries.iter().rfind(|entry| entry.key == "buildid.dir")?.value.path();
        match (path.strip_prefix("~"), env::var_os("HOME")) {
            (Ok(rest), Some(home)) => Some(Path::new(&home).join(rest)),
            _ => std::path::absolute(path).ok(),
        }
    }

    /// Says what has no effect on a command: files, and the keys of its section that it doesn't know.
    pub fn warn(&self, section: &str, is_known: impl Fn(&str) -> bool) {
        for path in &self.foreign {
            let _ = writeln!(
                io::stderr(),
                "Warning: {} belongs to someone else, so it is not read.",
                path.display()
            );
        }
        let is_unknown = |key: &&str| key.split('.').next() == Some(section) && !is_known(key);
        let keys = Vec::from_iter(self.entries.iter().map(|entry| entry.key.as_str()).filter(is_unknown));
        if !keys.is_empty() {
            let _ = writeln!(
                io::stderr(),
                "Warning: perfconfig sets {}, which dwell does not have.",
                keys.join(", ")
            );
        }
    }
}

fn paths() -> Vec<PathBuf> {
    if let Some(only) = env::var_os("PERF_CONFIG") {
        return vec![only.into()];
    }
    let is_wanted = |veto| env::var_os(veto).is_none_or(|value| !Value(value).is_true().unwrap_or(true));
    let system = is_wanted("PERF_CONFIG_NOSYSTEM").then(|| "/etc/perfconfig".into());
    let home = env::var_os("HOME").filter(|home| !home.is_empty() && is_wanted("PERF_CONFIG_NOGLOBAL"));
    system.into_iter().chain(home.map(|home| Path::new(&home).join(".perfconfig"))).collect()
}
