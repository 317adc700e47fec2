//! Descriptors that a parent left open for us.

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

/// A file of our own for whatever is open as `number`, sharing its position.
pub fn duplicate_descriptor(number: RawFd) -> io::Result<File> {
    // SAFETY: The kernel checks the number, and the new descriptor has no other owner.
    unsafe {
        match libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) {
            -1 => Err(io::Error::last_os_error()),
            copy => Ok(File::from_raw_fd(copy)),
        }
    }
}
