//! Writing a file that takes its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use dwell_sys::{Signal, Signals};
use rustix::fs::{AtFlags, CWD, OFlags, linkat};
use tempfile::TempPath;

/// An output that is known to be writable. Unless it is committed, what had its name is left alone.
pub struct Whole {
    file: File,
    name: PathBuf,
    /// A pipe or a device is written in place.
    staged: Option<Staged>,
}

struct Staged {
    /// It has no name if the file system allows that, so that not even a kill leaves it behind.
    present: Option<TempPath>,
    wanted: PathBuf,
}

impl Whole {
    /// `-` is standard output. None of `inputs` may be written over.
    pub fn create(name: &Path, inputs: &[&Path]) -> Result<Self> {
        // A write past `ulimit -f` then fails like any other.
        Signals::catch(&[Signal::XFSZ])?;
        let (file, staged) = open(name, inputs).with_context(|| failure(name))?;
        Ok(Self { file, name: name.to_owned(), staged })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    pub fn writer(&self) -> BufWriter<&File> {
        BufWriter::with_capacity(1 << 16, &self.file)
    }

    /// Writes all of it, and commits.
    pub fn write(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut out = self.writer();
        write(&mut out).and_then(|()| out.flush()).map_err(|error| self.fault(error))?;
        drop(out);
        self.commit()
    }

    /// Names the file in an error, unless that only means that the reader of a pipe has left.
    pub fn fault(&self, error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::BrokenPipe {
            error.into()
        } else {
            Error::from(error).context(failure(&self.name))
        }
    }

    /// Gives it its name.
    pub fn commit(self) -> Result<()> {
        let Some(Staged { present, wanted }) = self.staged else { return Ok(()) };
        let link = |path: &Path| Ok(linkat(CWD, path_of(&self.file), CWD, path, AtFlags::SYMLINK_FOLLOW)?);
        let present = present.map_or_else(|| beside(&wanted, link).map(|((), present)| present), Ok);
        present.and_then(|it| Ok(it.persist(wanted)?)).with_context(|| failure(&self.name))
    }
}

fn failure(name: &Path) -> String {
    if name == "-" {
        "cannot write to standard output".into()
    } else {
        format!("cannot write '{}'", name.display())
    }
}

fn open(name: &Path, inputs: &[&Path]) -> Result<(File, Option<Staged>)> {
    if name == "-" {
        return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
    }
    dwell_sys::check_output(name)?;
    let (wanted, mode) = match fs::metadata(name) {
        Ok(about) if about.is_file() => {
            let is_it = |input: &&Path| {
                let input = if *input == "-" { Path::new("/dev/stdin") } else { input };
                input.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (about.dev(), about.ino()))
            };
            ensure!(!inputs.iter().any(is_it), "the input would be lost");
            (fs::canonicalize(name)?, about.mode() & 0o777)
        }
        Ok(_) => return Ok((File::options().write(true).open(name)?, None)),
        Err(_) => (std::path::absolute(name)?, 0o666),
    };
    let directory = wanted.parent().context("it names no file")?;
    let nameless = File::options()
        .write(true)
        .mode(mode)
        .custom_flags(OFlags::TMPFILE.bits().cast_signed())
        .open(directory);
    if let Some(file) = nameless.ok().filter(|file| path_of(file).exists()) {
        return Ok((file, Some(Staged { present: None, wanted })));
    }
    let (file, present) =
        beside(&wanted, |path| File::options().write(true).create_new(true).mode(mode).open(path))?;
    Ok((file, Some(Staged { present: Some(present), wanted })))
}

/// Makes a file under an unused name, in the directory of another.
fn beside<T>(other: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new()
        .prefix(".dwell-")
        .make_in(other.parent().unwrap_or(other), make)?
        .into_parts())
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
