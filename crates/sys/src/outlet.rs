//! Outputs that others have a hand in: pipes that nobody empties, and names that another user laid.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::Signals;

/// How long a full pipe may keep a signal waiting.
const PATIENCE: Duration = Duration::from_secs(2);

/// A pipe whose reader can't keep us from ending. Writing waits while it is full, but fails once a signal that
/// asks us to end has gone unheeded for two seconds. Any other file is written as usual.
#[derive(Debug)]
pub struct Outlet {
    file: File,
    endings: Signals,
}

impl Outlet {
    /// The signals must have been [caught](Signals::catch_endings) already.
    pub fn new(file: File) -> io::Result<Self> {
        // Opened anew, since whoever shares the descriptor would find it non-blocking too.
        let reopen = || {
            File::options()
                .write(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(format!("/proc/self/fd/{}", file.as_raw_fd()))
        };
        let own = file.metadata()?.file_type().is_fifo().then(reopen).and_then(Result::ok);
        Ok(Self { file: own.unwrap_or(file), endings: Signals::catch(&Signals::requests_to_end())? })
    }

    fn wait(&self) -> io::Result<()> {
        let mut both = [PollFd::new(&self.file, PollFlags::OUT), PollFd::new(&self.endings, PollFlags::IN)];
        let patience = Timespec::try_from(PATIENCE).ok();
        match poll(&mut both, None).and_then(|_| poll(&mut both[..1], patience.as_ref())) {
            Ok(0) => Err(io::Error::new(io::ErrorKind::TimedOut, "its reader has stopped reading")),
            result => Ok(result.map(drop)?),
        }
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.file.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.wait()?,
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Whether a file is ours or root's.
pub fn is_trusted(about: &fs::Metadata) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&about.uid())
}

/// Refuses to write to another user's symbolic link, or through a link or a FIFO that one has laid in a
/// directory such as /tmp.
pub fn check_output(path: &Path) -> io::Result<()> {
    let whole = std::path::absolute(path)?;
    for (step, directory) in whole.ancestors().zip(whole.ancestors().skip(1)) {
        let Some(kind) =
            fs::symlink_metadata(step).ok().filter(|it| !is_trusted(it)).map(|it| it.file_type())
        else {
            continue;
        };
        let is_shared = fs::metadata(directory).is_ok_and(|about| about.mode() & libc::S_ISVTX != 0);
        let what = match (kind.is_symlink(), step == whole) {
            (true, true) => "it is a symbolic link",
            (true, false) if is_shared => "its way leads through a symbolic link",
            _ if is_shared && kind.is_fifo() => "it is a FIFO",
            _ => continue,
        };
        return Err(io::Error::other(format!("{what} that belongs to another user")));
    }
    Ok(())
}
