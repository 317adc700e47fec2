//! A command that is forked at once but held before exec, so that events can be attached first.

use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{mem, ptr};

use crate::family::Descendants;
use crate::signals::{self, Signal, Signals};

/// How long a command has to end after `SIGTERM` when its run went well.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same when it is dropped.
const GRACE: Duration = Duration::from_secs(2);

/// Why a command did not run.
#[derive(Debug, thiserror::Error)]
#[error("cannot run '{program}': {cause}")]
pub struct SpawnError {
    /// The command's first word.
    pub program: String,
    /// What fork or exec answered.
    pub cause: io::Error,
}

/// Where a command's standard output goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadOutput {
    /// To ours.
    Inherit,
    /// To standard error, because our standard output carries data.
    Stderr,
}

/// How a command ended, and what it and the descendants that it waited for used.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// Its exit code or signal.
    pub status: ExitStatus,
    /// CPU time in user mode.
    pub user_time: Duration,
    /// CPU time in the kernel.
    pub system_time: Duration,
}

/// A child process. It is ended when this is dropped, and sent `SIGTERM` if the thread that
/// spawned it dies.
#[derive(Debug)]
pub struct Workload {
    pid: libc::pid_t,
    program: String,
    /// Until release: the pipe that the child waits on, and the one that brings back exec's errno.
    held: Option<(PipeWriter, PipeReader)>,
    exit: Option<Exit>,
    /// Those that descended from it when it was asked to end.
    descendants: Descendants,
}

impl Workload {
    /// The child's name until it execs.
    pub const HELD_NAME: &std::ffi::CStr = c"dwell-exec";

    /// Forks a child that will run `command`, searching `PATH`, once it is released. The child keeps
    /// the limits of this moment, so spawn it before raising any.
    pub fn spawn(command: &[OsString], output: WorkloadOutput) -> Result<Self, SpawnError> {
        let program = command.first().map(|word| word.to_string_lossy().into_owned()).unwrap_or_default();
        match fork_held(command, output) {
            Ok((pid, pipes)) => {
                Ok(Self { pid, program, held: Some(pipes), exit: None, descendants: Descendants::default() })
            }
            Err(cause) => Err(SpawnError { program, cause }),
        }
    }

    /// The child's process id.
    pub fn pid(&self) -> u32 {
        self.pid as u32
    }

    /// Lets the child exec, and returns once it has.
    pub fn release(&mut self) -> Result<(), SpawnError> {
        let Some((mut gate, mut failure)) = self.held.take() else { return Ok(()) };
        let mut errno = Vec::new();
        let answer = gate.write_all(&[1]).and_then(|()| failure.read_to_end(&mut errno));
        let cause = match (answer, <[u8; 4]>::try_from(errno)) {
            (Err(error), _) => error,
            (Ok(_), Ok(errno)) => io::Error::from_raw_os_error(i32::from_ne_bytes(errno)),
            (Ok(_), Err(_)) => return Ok(()),
        };
        Err(SpawnError { program: self.program.clone(), cause })
    }

    /// Whether the child has ended. It is not reaped, so /proc still tells of it.
    pub fn has_ended(&self) -> bool {
        use rustix::process::{Pid, WaitId, WaitIdOptions as Options, waitid};
        let peek = |pid| waitid(WaitId::Pid(pid), Options::EXITED | Options::NOHANG | Options::NOWAIT);
        self.exit.is_some() || !matches!(Pid::from_raw(self.pid).map(peek), Some(Ok(None)))
    }

    /// How the child ended, if it has.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        self.reap(libc::WNOHANG)
    }

    /// Waits for the child to end.
    pub fn wait(&mut self) -> io::Result<Exit> {
        loop {
            if let Some(exit) = self.reap(0)? {
                return Ok(exit);
            }
        }
    }

    /// Sends `signal` to the child, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        if let (None, Some(pid)) = (self.exit, rustix::process::Pid::from_raw(self.pid)) {
            // The pid is ours until it is reaped. Only a child that changed user can refuse.
            let _ = rustix::process::kill_process(pid, signal);
        }
    }

    /// Sends the child `SIGTERM`. Whatever it then leaves behind is ended once it has been waited for.
    pub fn ask_to_end(&mut self) {
        if self.exit.is_none() {
            self.descendants.add_those_of(self.pid());
        }
        self.signal(Signal::TERM);
    }

    /// Ends the child: by `SIGTERM`, and by `SIGKILL` if it is still there two seconds later.
    pub fn terminate(&mut self) -> io::Result<Exit> {
        if self.held.is_none() {
            self.ask_to_end();
            let asked = Instant::now();
            while self.try_wait()?.is_none() && asked.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        self.kill()
    }

    /// Waits for a child that has been asked to end. It is killed after ten seconds, or when one of
    /// `signals` other than `SIGCHLD` and `SIGUSR2` arrives.
    pub fn wait_or_kill(&mut self, signals: &Signals) -> io::Result<Exit> {
        let (asked, is_harmless) = (Instant::now(), |signal| [Signal::CHILD, Signal::USR2].contains(&signal));
        while self.try_wait()?.is_none() && signals.take()?.is_none_or(is_harmless) {
            let Some(left) = PATIENCE.checked_sub(asked.elapsed()) else { break };
            // Taking a signal just above may have taken the one that tells of the child's end.
            if self.try_wait()?.is_none() {
                crate::wait_for_input(&[signals.as_fd()], left)?;
            }
        }
        self.kill()
    }

    fn kill(&mut self) -> io::Result<Exit> {
        self.signal(Signal::KILL);
        let exit = self.wait();
        std::mem::take(&mut self.descendants).end(GRACE);
        exit
    }

    fn reap(&mut self, options: libc::c_int) -> io::Result<Option<Exit>> {
        if self.exit.is_none() {
            self.exit = reap(self.pid, options)?;
        }
        Ok(self.exit)
    }
}

pub(crate) fn reap(pid: libc::pid_t, options: libc::c_int) -> io::Result<Option<Exit>> {
    let mut status = 0;
    // SAFETY: A zeroed rusage is valid, and wait4 writes only to the two values it is given.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        (libc::wait4(pid, &mut status, options, &mut usage), usage)
    };
    if reaped < 0 {
        let error = io::Error::last_os_error();
        return if error.kind() == io::ErrorKind::Interrupted { Ok(None) } else { Err(error) };
    }
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok((reaped != 0).then(|| Exit {
        status: ExitStatus::from_raw(status),
        user_time: duration(usage.ru_utime),
        system_time: duration(usage.ru_stime),
    }))
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = self.terminate();
    }
}

fn fork_held(
    command: &[OsString],
    output: WorkloadOutput,
) -> io::Result<(libc::pid_t, (PipeWriter, PipeReader))> {
    let words = command.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let program = words.first().ok_or(io::ErrorKind::NotFound)?;
    let argv: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
    let (gate_reader, gate) = io::pipe()?;
    let (failure, failure_writer) = io::pipe()?;
    let no_signals = signals::set_of(&[]);
    if signals::is_ignored(Signal::CHILD) {
        // SAFETY: The default action runs none of our code. Ignoring would discard the exit status.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
    // SAFETY: The child neither allocates nor takes a lock, uses only memory prepared above, and
    // leaves by exec or _exit.
    unsafe {
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::close(gate.as_raw_fd());
                libc::prctl(libc::PR_SET_NAME, Workload::HELD_NAME.as_ptr());
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
                if output == WorkloadOutput::Stderr {
                    libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                }
                let mut go = 0u8;
                if libc::read(gate_reader.as_raw_fd(), (&raw mut go).cast(), 1) == 1 {
                    // Rust ignores SIGPIPE and we block signals. Both would outlive exec.
                    libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                    libc::sigprocmask(libc::SIG_SETMASK, &no_signals, ptr::null_mut());
                    libc::execvp(program.as_ptr(), argv.as_ptr());
                    let errno = *libc::__errno_location();
                    libc::write(failure_writer.as_raw_fd(), (&raw const errno).cast(), size_of_val(&errno));
                }
                libc::_exit(127)
            }
            pid => Ok((pid, (gate, failure))),
        }
    }
}
