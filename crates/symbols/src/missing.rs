//! Why a binary has no names.

use std::io;

/// The reason why no trustworthy file was found. The text reads well after the binary's name and a colon.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Missing {
    /// There is no such file.
    #[error("not found")]
    NotFound,
    /// The path is a directory, a device, a pipe or a socket.
    #[error("not a regular file")]
    NotRegular,
    /// The file exists but can't be read.
    #[error("can't be read: {0}")]
    Unreadable(io::ErrorKind),
    /// The file is of some other format.
    #[error("not an ELF file")]
    NotElf,
    /// The file's contents contradict its format.
    #[error("damaged: {0}")]
    Damaged(String),
    /// The file is another build than the recorded one.
    #[error("its build id is {}, but {recorded} was recorded", found.as_deref().unwrap_or("absent"))]
    BuildIdDiffers {
        /// The recording's id, in hexadecimal.
        recorded: String,
        /// The file's id, in hexadecimal.
        found: Option<String>,
    },
    /// The recording has no build id for the file, which has been replaced or written to since.
    #[error("changed since the recording")]
    Changed,
    /// The kernel's symbol list has only zeros for addresses.
    #[error("kernel addresses are hidden; run as root or lower kernel.kptr_restrict")]
    KernelAddressesHidden,
    /// A file in a shared directory that anyone could have put there.
    #[error("a symbolic link, which root does not follow in a shared directory")]
    Untrusted,
    /// A file in a shared directory that is neither ours nor root's.
    #[error("it belongs to another user, and is read only with -f")]
    Foreign,
}

impl From<io::Error> for Missing {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::NotFound,
            kind => Self::Unreadable(kind),
        }
    }
}

impl From<object::Error> for Missing {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
