//! Where a recording goes. What was there before is left alone until the recording has started, and
//! put back if it fails.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use dwell_format::checkpoint::path_beside;
use dwell_sys::{check_output, is_trusted};
use tempfile::TempPath;

/// An output that is known to be writable.
#[derive(Debug)]
pub struct Destination {
    file: File,
    is_stream: bool,
    name: Name,
}

#[derive(Debug)]
enum Name {
    /// The file was there already, and keeps its name whatever happens.
    Fixed,
    /// The file is removed unless it takes the `wanted` name.
    Staged { present: TempPath, wanted: PathBuf },
    /// The file has taken its name, perhaps from an earlier one.
    Taken { path: PathBuf, displaced: bool },
}

impl Destination {
    /// Standard output, as a stream.
    pub fn stdout() -> io::Result<Self> {
        let file = io::stdout().as_fd().try_clone_to_owned()?.into();
        Ok(Self { file, is_stream: true, name: Name::Fixed })
    }

    /// Whether standard output is a pipe.
    pub fn stdout_is_pipe() -> bool {
        Self::stdout().and_then(|out| out.file.metadata()).is_ok_and(|about| about.file_type().is_fifo())
    }

    /// A file that only its owner can read. A named pipe, a device or an empty file of ours is written in
    /// place, and a symbolic link is followed if it is ours or root's.
    pub fn path(path: &Path) -> io::Result<Self> {
        check_output(path)?;
        match fs::metadata(path) {
            Ok(about) if about.is_file() && (about.len() > 0 || !is_trusted(&about)) => {
                Self::staged(fs::canonicalize(path)?)
            }
            Ok(about) => {
                let file = File::options().read(about.is_file()).write(true).open(path)?;
                if about.is_file() {
                    file.set_permissions(Permissions::from_mode(0o600))?;
                }
                Ok(Self { file, is_stream: about.file_type().is_fifo(), name: Name::Fixed })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && names_a_file(path) => {
                Self::staged(path.to_owned())
            }
            Err(error) => Err(error),
        }
    }

    fn staged(wanted: PathBuf) -> io::Result<Self> {
        let directory = wanted.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        let create =
            |name: &Path| (File::options().read(true).write(true).create_new(true)).mode(0o600).open(name);
        let (file, present) =
            tempfile::Builder::new().prefix(".dwell-").make_in(directory, create)?.into_parts();
        Ok(Self { file, is_stream: false, name: Name::Staged { present, wanted } })
    }

    /// What to write to. A regular file can also be read.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether it cannot seek, and so takes the pipe form of perf.data.
    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// Whether what a child prints would land in the recording.
    pub fn is_stdout(&self) -> bool {
        let identity = |file: &File| {
            let about = file.metadata().ok().filter(|about| !about.file_type().is_char_device())?;
            Some((about.dev(), about.ino()))
        };
        let stdout = Self::stdout().ok().and_then(|out| identity(&out.file));
        stdout.is_some() && stdout == identity(&self.file)
    }

    /// Takes the name, and keeps an earlier file under the same name plus `.old`.
    pub fn commit(&mut self) -> io::Result<()> {
        if let Name::Staged { present, wanted } = std::mem::replace(&mut self.name, Name::Fixed) {
            let displaced = match rename(&wanted, &with_suffix(&wanted, OLD)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                renamed => renamed.is_ok(),
            };
            present.persist(&wanted)?;
            self.name = Name::Taken { path: wanted, displaced };
        }
        Ok(())
    }

    /// After a failure, gives the name back to the earlier file, so that trying again cannot push that
    /// one out. Returns where the failed recording is now.
    pub fn withdraw(self) -> Option<PathBuf> {
        let Name::Taken { path, displaced } = self.name else { return None };
        let aside = with_suffix(&path, ".partial");
        if !displaced || rename(&path, &aside).is_err() {
            return Some(path);
        }
        // If this fails too, the earlier file is still whole under its other name.
        let _ = rename(&with_suffix(&path, OLD), &path);
        Some(aside)
    }

    /// The file's own path, once it has taken it.
    pub fn taken_path(&self) -> Option<&Path> {
        if let Name::Taken { path, .. } = &self.name { Some(path) } else { None }
    }
}

/// A recording that was never finished takes its summed samples along.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    let _ = fs::rename(path_beside(from), path_beside(to));
    Ok(())
}

const OLD: &str = ".old";

fn names_a_file(path: &Path) -> bool {
    path.file_name().is_some() && !path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
