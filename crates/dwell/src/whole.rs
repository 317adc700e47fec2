//! Writing a file that takes its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use tempfile::TempPath;

/// An output that is known to be writable. Unless it is committed, what had its name is left alone.
pub struct Whole {
    file: File,
    name: PathBuf,
    /// Where it is, and where it will be. A pipe or a device is written in place.
    staged: Option<(TempPath, PathBuf)>,
}

impl Whole {
    /// `-` is standard output. None of `inputs` may be written over.
    pub fn create(name: &Path, inputs: &[&Path]) -> Result<Self> {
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
        let Some((present, wanted)) = self.staged else { return Ok(()) };
        present.persist(wanted).map_err(|failed| failed.error).with_context(|| failure(&self.name))
    }
}

fn failure(name: &Path) -> String {
    if name == "-" {
        "cannot write to standard output".into()
    } else {
        format!("cannot write '{}'", name.display())
    }
}

fn open(name: &Path, inputs: &[&Path]) -> Result<(File, Option<(TempPath, PathBuf)>)> {
    if name == "-" {
        return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
    }
    dwell_sys::check_output(name)?;
    let (wanted, mode) = match fs::metadata(name) {
        Ok(about) if about.is_file() => {
            let is_it = |input: &&Path| {
                input.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (about.dev(), about.ino()))
            };
            ensure!(!inputs.iter().any(is_it), "the input would be lost");
            (fs::canonicalize(name)?, about.mode() & 0o777)
        }
        Ok(_) => return Ok((File::options().write(true).open(name)?, None)),
        Err(_) => (std::path::absolute(name)?, 0o666),
    };
    let directory = wanted.parent().context("it names no file")?;
    let create = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
    let (file, present) = tempfile::Builder::new().prefix(".dwell-").make_in(directory, create)?.into_parts();
    Ok((file, Some((present, wanted))))
}
