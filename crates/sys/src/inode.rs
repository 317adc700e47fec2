//! What tells a file from an earlier one that had the same inode number.

use std::fs::File;
use std::os::fd::AsRawFd;

/// The generation of `file`'s inode, on file systems that keep one.
pub fn inode_generation(file: &File) -> Option<u32> {
    // The request is declared with a long, but file systems store an int at its start.
    let mut generation = [0u32; 2];
    // SAFETY: The descriptor is open, and the request writes at most a long to the buffer.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, generation.as_mut_ptr()) };
    (status == 0).then_some(generation[0])
}
