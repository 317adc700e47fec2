//! Waiting on several descriptors.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

/// What [`wait_for_input`] found on one descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Nothing yet.
    Idle,
    /// There is something to read.
    Readable,
    /// The other end is gone. For a counter with a ring: its thread, and all that inherited it.
    HungUp,
}

/// Waits until one of `fds` is not idle, or for `timeout`, and returns the state of each.
pub fn wait_for_input(fds: &[BorrowedFd<'_>], timeout: Duration) -> io::Result<Vec<Readiness>> {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    match rustix::event::poll(&mut polled, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let readiness = |fd: &PollFd<'_>| match fd.revents() {
        events if events.intersects(PollFlags::HUP | PollFlags::ERR) => Readiness::HungUp,
        events if events.is_empty() => Readiness::Idle,
        _ => Readiness::Readable,
    };
    Ok(polled.iter().map(readiness).collect())
}
