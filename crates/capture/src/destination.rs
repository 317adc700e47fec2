//! Where a recording goes. What was there before is left alone until the recording has started.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// An output that is known to be writable but has displaced nothing yet.
#[derive(Debug)]
pub struct Destination {
    file: File,
    is_stream: bool,
    /// The file's present name, and the one it takes when the recording starts.
    staged: Option<(TempPath, PathBuf)>,
}

impl Destination {
    /// Standard output, as a stream.
    pub fn stdout() -> io::Result<Self> {
        Ok(Self { file: io::stdout().as_fd().try_clone_to_owned()?.into(), is_stream: true, staged: None })
    }

    /// Whether standard output is a pipe.
    pub fn stdout_is_pipe() -> bool {
        Self::stdout().and_then(|out| out.file.metadata()).is_ok_and(|about| about.file_type().is_fifo())
    }

    /// A file that only its owner can read. A named pipe, a device or an empty file is written in
    /// place.
    pub fn path(path: &Path) -> io::Result<Self> {
        match fs::metadata(path) {
            Ok(about) if !about.is_file() || about.len() == 0 => {
                let file = File::options().read(about.is_file()).write(true).open(path)?;
                if about.is_file() {
                    file.set_permissions(Permissions::from_mode(0o600))?;
                }
                return Ok(Self { file, is_stream: about.file_type().is_fifo(), staged: None });
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        if path.file_name().is_none() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::NotFound.into());
        }
        let directory = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        let create =
            |name: &Path| (File::options().read(true).write(true).create_new(true)).mode(0o600).open(name);
        let (file, name) =
            tempfile::Builder::new().prefix(".dwell-").make_in(directory, create)?.into_parts();
        Ok(Self { file, is_stream: false, staged: Some((name, path.to_owned())) })
    }

    /// Whether it cannot seek, and so takes the pipe form of perf.data.
    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// Takes the name, and keeps an earlier file under the same name plus `.old`. A regular file can
    /// be read back through what is returned.
    pub fn commit(self) -> io::Result<File> {
        if let Some((name, path)) = self.staged {
            let mut old = path.clone().into_os_string();
            old.push(".old");
            match fs::rename(&path, old) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => name.persist(&path)?,
            }
        }
        Ok(self.file)
    }
}
