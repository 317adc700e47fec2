//! One open perf event.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

/// What one counter watches. The kernel needs a thread, a CPU, or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    /// `None` is every thread, and 0 is the caller.
    pub tid: Option<u32>,
    /// `None` is whichever CPU the thread runs on.
    pub cpu: Option<u32>,
}

/// An event opened with perf_event_open(2). Dropping it stops the event.
#[derive(Debug)]
pub struct Counter(File);

const FLAG_PID_CGROUP: libc::c_ulong = 1 << 2;
const FLAG_FD_CLOEXEC: libc::c_ulong = 1 << 3;
const PERF_IOCTL: u32 = b'$' as u32;
const ENABLE: libc::Ioctl = libc::_IO(PERF_IOCTL, 0);
const DISABLE: libc::Ioctl = libc::_IO(PERF_IOCTL, 1);
const SET_OUTPUT: libc::Ioctl = libc::_IO(PERF_IOCTL, 5);
const SET_FILTER: libc::Ioctl = libc::_IOW::<*const libc::c_char>(PERF_IOCTL, 6);
const SET_BPF: libc::Ioctl = libc::_IOW::<u32>(PERF_IOCTL, 8);
const PAUSE_OUTPUT: libc::Ioctl = libc::_IOW::<u32>(PERF_IOCTL, 9);
const ID: libc::Ioctl = libc::_IOR::<*mut u64>(PERF_IOCTL, 7);

impl Counter {
    /// Opens the event that the encoded `perf_event_attr` describes, in `leader`'s group if given.
    pub fn open(attr: &[u8], scope: Scope, leader: Option<&Counter>) -> io::Result<Self> {
        Self::open_with(attr, scope, leader, FLAG_FD_CLOEXEC)
    }

    /// Opens an event that counts on `cpu` while a thread of the cgroup whose directory is given runs.
    pub fn open_in_cgroup(
        attr: &[u8],
        cgroup: &File,
        cpu: Option<u32>,
        leader: Option<&Counter>,
    ) -> io::Result<Self> {
        let scope = Scope { tid: Some(cgroup.as_raw_fd().cast_unsigned()), cpu };
        Self::open_with(attr, scope, leader, FLAG_FD_CLOEXEC | FLAG_PID_CGROUP)
    }

    fn open_with(
        attr: &[u8],
        scope: Scope,
        leader: Option<&Counter>,
        flags: libc::c_ulong,
    ) -> io::Result<Self> {
        let stated = attr.get(4..8).and_then(|size| size.try_into().ok()).map(u32::from_ne_bytes);
        if attr.len() < 64 || stated != u32::try_from(attr.len()).ok() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the attr's size is not its length"));
        }
        let number = |value: Option<u32>| {
            value.map_or(Ok(-1), libc::c_int::try_from).map_err(|_| io::Error::from_raw_os_error(libc::ESRCH))
        };
        let (tid, cpu) = (number(scope.tid)?, number(scope.cpu)?);
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        // The kernel writes its own size into an attr that it finds too large.
        let mut attr = attr.to_vec();
        // SAFETY: The kernel touches only as many bytes of `attr` as it states, checked above.
        let fd =
            unsafe { libc::syscall(libc::SYS_perf_event_open, attr.as_mut_ptr(), tid, cpu, leader, flags) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: The descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(fd as libc::c_int) }))
    }

    /// Starts counting, in the copies that children inherited too.
    pub fn enable(&self) -> io::Result<()> {
        self.control(ENABLE, 0)
    }

    /// Stops counting. Stopping a leader stops its group.
    pub fn disable(&self) -> io::Result<()> {
        self.control(DISABLE, 0)
    }

    /// Sends this event's records to the ring of `owner`, which must be on the same CPU and clock.
    pub fn set_output(&self, owner: &Counter) -> io::Result<()> {
        self.control(SET_OUTPUT, owner.0.as_raw_fd())
    }

    /// While it is paused, the kernel writes nothing to this event's ring.
    pub fn pause_output(&self, is_paused: bool) -> io::Result<()> {
        self.control(PAUSE_OUTPUT, is_paused.into())
    }

    /// Keeps only the tracepoint hits that match `filter`.
    pub fn set_filter(&self, filter: &str) -> io::Result<()> {
        let filter = CString::new(filter)?;
        // SAFETY: This request reads one terminated string, which outlives the call.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), SET_FILTER, filter.as_ptr()) })
    }

    /// Keeps only the samples for which a BPF program returns other than 0.
    pub fn set_program(&self, program: impl AsFd) -> io::Result<()> {
        self.control(SET_BPF, program.as_fd().as_raw_fd())
    }

    /// The number that marks this event's records.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: This request writes one u64.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), ID, &raw mut id) }).map(|()| id)
    }

    /// Reads the count, laid out as the attr's `read_format` says, and returns the filled part of
    /// `words`. That is empty for a pinned event that could not be scheduled.
    pub fn read<'a>(&self, words: &'a mut [u64]) -> io::Result<&'a [u64]> {
        let mut bytes = vec![0; size_of_val(words)];
        let length = (&self.0).read(&mut bytes)?;
        for (word, bytes) in words.iter_mut().zip(bytes[..length].as_chunks().0) {
            *word = u64::from_ne_bytes(*bytes);
        }
        Ok(&words[..length / 8])
    }

    fn control(&self, request: libc::Ioctl, number: libc::c_int) -> io::Result<()> {
        // SAFETY: Callers pass only requests whose argument is a number.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, number as libc::c_long) })
    }
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
