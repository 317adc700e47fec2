//! Signals as a descriptor to poll, so that no handler and no global is needed.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::{mem, ptr};

pub use rustix::process::Signal;

/// Signals that are queued for reading instead of being acted on.
///
/// They stay blocked after this is dropped, so that a late one cannot cut short the work that an
/// earlier one asked for.
#[derive(Debug)]
pub struct Signals(File);

impl Signals {
    /// Catches the signals that ask a program to end, and `SIGCHLD`. `SIGHUP` stays ignored under
    /// nohup(1). With `SIGXFSZ` caught, a write past `ulimit -f` fails like any other.
    pub fn catch_endings() -> io::Result<Self> {
        Self::catch_endings_and(&[])
    }

    /// As [`Self::catch_endings`], with `others` too.
    pub fn catch_endings_and(others: &[Signal]) -> io::Result<Self> {
        Self::catch(&[&Self::requests_to_end()[..], &[Signal::XFSZ, Signal::CHILD], others].concat())
    }

    pub(crate) fn requests_to_end() -> Vec<Signal> {
        [Signal::INT, Signal::TERM]
            .into_iter()
            .chain((!is_ignored(Signal::HUP)).then_some(Signal::HUP))
            .collect()
    }

    /// Catches `signals`. Call it before starting any thread: only later threads block them too.
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let set = set_of(signals);
        // SAFETY: `set` is initialised, and the new descriptor has no other owner.
        unsafe {
            let fd = libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if fd < 0 {
                return Err(io::Error::last_os_error());
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            Ok(Self(File::from_raw_fd(fd)))
        }
    }

    /// Takes the next signal that has arrived, without waiting.
    pub fn take(&self) -> io::Result<Option<Signal>> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        match (&self.0).read(&mut info) {
            Ok(_) => Ok(Signal::from_named_raw(i32::from_ne_bytes([info[0], info[1], info[2], info[3]]))),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Ends this process by the signal numbered `signal`, so that its parent sees why. It leaves no
/// core file.
pub fn die_by(signal: i32) -> ! {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let mut set = set_of(&[]);
    // SAFETY: `set` is initialised, and the default action runs none of our code.
    unsafe {
        libc::sigaddset(&mut set, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::raise(signal);
    }
    // The first process of a pid namespace is deaf to its own signals.
    std::process::exit(128 + signal)
}

pub(crate) fn set_of(signals: &[Signal]) -> libc::sigset_t {
    // SAFETY: A sigset_t is plain bits, and these calls write only to it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal.as_raw());
        }
        set
    }
}

pub(crate) fn is_ignored(signal: Signal) -> bool {
    // SAFETY: A zeroed sigaction is valid, and without a new action this only reads the old one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.as_raw(), ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
