//! The running kernel's tracepoints.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use dwell_sys::{Mount, mounts};
use glob::Pattern;
use rustix::mount::{MountFlags, mount};

use crate::{Error, Format};

const USUAL_PLACE: &str = "/sys/kernel/tracing";

/// A tracepoint's two-part name, shown as `sched:sched_switch`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tracepoint {
    /// The part before the colon.
    pub system: String,
    /// The part after it.
    pub name: String,
}

impl fmt::Display for Tracepoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.system, self.name)
    }
}

/// A mounted tracefs, or a directory laid out like one.
#[derive(Clone, Debug)]
pub struct Tracefs {
    root: PathBuf,
}

impl Tracefs {
    /// Finds tracefs, and mounts it in its usual place if it is mounted nowhere.
    pub fn find() -> Result<Self, Error> {
        let mut denied = None;
        let elsewhere = std::iter::once_with(mount_points).flatten();
        for root in std::iter::once(PathBuf::from(USUAL_PLACE)).chain(elsewhere) {
            let events = root.join("events");
            match fs::read_dir(&events) {
                Ok(_) => return Ok(Self { root }),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    denied.get_or_insert(events);
                }
                Err(_) => {}
            }
        }
        if let Some(path) = denied {
            return Err(Error::Permission { path });
        }
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        match mount("tracefs", USUAL_PLACE, "tracefs", flags, None::<&CStr>) {
            // Busy means that another process has just mounted it.
            Ok(()) | Err(rustix::io::Errno::BUSY) => Ok(Self::at(USUAL_PLACE)),
            Err(errno) => Err(Error::NotMounted { cause: errno.into() }),
        }
    }

    /// Uses the directory that holds `events`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The directory that holds `events`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The names of all systems, sorted.
    pub fn systems(&self) -> Result<Vec<String>, Error> {
        subdirectories(&self.root.join("events"))
    }

    /// Every tracepoint that can be opened, sorted.
    pub fn list(&self) -> Result<Vec<Tracepoint>, Error> {
        self.glob("*", "*")
    }

    /// The tracepoints that match two shell patterns, sorted.
    pub fn glob(&self, system: &str, name: &str) -> Result<Vec<Tracepoint>, Error> {
        let events = self.root.join("events");
        let mut found = Vec::new();
        for system in matching(&events, system)? {
            for name in matching(&events.join(&system), name)? {
                // Most of ftrace's own record types have a format but no id, and can't be opened.
                if exists(&events.join(&system).join(&name).join("id"))? {
                    found.push(Tracepoint { system: system.clone(), name });
                }
            }
        }
        Ok(found)
    }

    /// The number that is a tracepoint's `config`.
    pub fn id(&self, system: &str, name: &str) -> Result<u64, Error> {
        let text = self.event_file(system, name, "id")?;
        text.trim().parse().map_err(|_| Error::Format { system: system.into(), line: 1, expected: "an id" })
    }

    /// A tracepoint's `format` file.
    pub fn format_text(&self, system: &str, name: &str) -> Result<String, Error> {
        self.event_file(system, name, "format")
    }

    /// A tracepoint's parsed format. One from [`crate::TracingData`] also knows the kernel's
    /// constant strings.
    pub fn format(&self, system: &str, name: &str) -> Result<Format, Error> {
        Format::parse(system, &self.format_text(system, name)?)
    }

    /// The tracepoints with the given ids, sorted, each once.
    pub fn with_ids(&self, ids: impl IntoIterator<Item = u64>) -> Result<Vec<Tracepoint>, Error> {
        let mut wanted: std::collections::BTreeSet<u64> = ids.into_iter().collect();
        let mut found = Vec::new();
        // Each look costs a file, and the systems usually asked for (sched, syscalls, raw_syscalls)
        // come after the file systems' hundreds of tracepoints in any plain order.
        let mut systems = self.systems()?;
        systems.sort_by_key(|system| ["sched", "raw_syscalls", "syscalls"].map(|usual| usual != system));
        for system in systems {
            if wanted.is_empty() {
                break;
            }
            for name in subdirectories(&self.root.join("events").join(&system))? {
                match self.id(&system, &name) {
                    Ok(id) if wanted.remove(&id) => found.push(Tracepoint { system: system.clone(), name }),
                    Ok(_) | Err(Error::UnknownName(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        found.sort();
        wanted.first().map_or(Ok(found), |&id| Err(Error::UnknownId(id)))
    }

    pub(crate) fn read(&self, relative: &str) -> Result<Vec<u8>, Error> {
        let path = self.root.join(relative);
        // The header files answer only their first read, so that one must have room for all.
        let mut bytes = Vec::with_capacity(8192);
        let read =
            fs::File::open(&path).and_then(|mut file| std::io::Read::read_to_end(&mut file, &mut bytes));
        read.map(|_| bytes).map_err(|cause| io_error(&path, cause))
    }

    fn event_file(&self, system: &str, name: &str, file: &str) -> Result<String, Error> {
        let unknown = || Error::UnknownName(format!("{system}:{name}"));
        if !is_plain_name(system) || !is_plain_name(name) {
            return Err(unknown());
        }
        match self.read(&format!("events/{system}/{name}/{file}")) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(Error::Io { cause, .. }) if is_absent(&cause) => Err(unknown()),
            Err(error) => Err(error),
        }
    }
}

/// Where tracefs is mounted, by itself or under debugfs.
fn mount_points() -> Vec<PathBuf> {
    let place = |Mount { place, kind, .. }| match kind.as_str() {
        "tracefs" => Some(place),
        "debugfs" => Some(place.join("tracing")),
        _ => None,
    };
    mounts().into_iter().filter_map(place).collect()
}

fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\0'])
}

fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | InvalidFilename)
}

fn io_error(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => Error::Permission { path: path.into() },
        _ => Error::Io { path: path.into(), cause },
    }
}

fn exists(path: &Path) -> Result<bool, Error> {
    match fs::metadata(path) {
        Ok(_) => Ok(true),
        Err(error) if is_absent(&error) => Ok(false),
        Err(error) => Err(io_error(path, error)),
    }
}

fn subdirectories(path: &Path) -> Result<Vec<String>, Error> {
    let entries = match fs::read_dir(path) {
        Ok(entries) => entries,
        // A probe's directory can go at any moment.
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        Err(error) => return Err(io_error(path, error)),
    };
    let directories = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut names: Vec<String> =
        directories.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

/// The names in `directory` that match. A name with no wildcard is passed through unchecked.
fn matching(directory: &Path, pattern: &str) -> Result<Vec<String>, Error> {
    if !pattern.contains(['*', '?', '[']) {
        return Ok(is_plain_name(pattern).then(|| pattern.to_owned()).into_iter().collect());
    }
    let compiled = Pattern::new(pattern)
        .map_err(|error| Error::Pattern { pattern: pattern.into(), reason: error.msg })?;
    Ok(subdirectories(directory)?.into_iter().filter(|name| compiled.matches(name)).collect())
}
