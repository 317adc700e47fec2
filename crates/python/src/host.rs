//! The child process that runs a script.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{env, io};

use dwell_sys::{Signal, Signals, wait_for_input};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, kill_process};

use crate::Starting;

const HOST: &str = include_str!("../modules/host.py");
/// Where distributions put perf's scripts.
const EXEC_PATHS: [&str; 2] = ["/usr/libexec/perf-core", "/usr/lib/perf-core"];

/// The directory that holds `scripts`. A script looks it up to find its modules, which here are built in.
pub fn exec_path() -> PathBuf {
    let installed = || EXEC_PATHS.into_iter().find(|path| Path::new(path).is_dir()).unwrap_or(EXEC_PATHS[0]);
    env::var_os("PERF_EXEC_PATH").filter(|path| !path.is_empty()).unwrap_or_else(|| installed().into()).into()
}

/// Why a script can't be run, or not to the end.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("can't read the script {}: {cause}", .path.display())]
    Script { path: PathBuf, cause: io::Error },
    #[error("cannot run '{}': {cause}; install Python 3.8 or later, or name it in DWELL_PYTHON", .program.display())]
    Python { program: OsString, cause: io::Error },
    #[error("'{}' did not start as Python 3.8 or later does; name another in DWELL_PYTHON", .0.display())]
    NotPython(OsString),
    /// Its exit status tells why.
    #[error("the script has ended")]
    Ended,
    #[error("cannot talk to the script: {0}")]
    Link(#[from] io::Error),
}

/// A running script. It is killed if this is dropped first.
pub struct Host {
    child: Child,
    /// Our ends of the sockets for calls and for questions.
    sockets: [UnixStream; 2],
}

impl Host {
    /// Starts `python3`, or the program that `DWELL_PYTHON` names. Start no other process meanwhile.
    pub fn start(script: &Path, arguments: &[OsString]) -> Result<(Self, Starting), Error> {
        let unreadable = |cause| Error::Script { path: script.into(), cause };
        if script.is_dir() {
            return Err(unreadable(io::ErrorKind::IsADirectory.into()));
        }
        script
            .metadata()
            .and_then(|about| about.is_file().then(|| File::open(script)).transpose())
            .map_err(unreadable)?;
        let ((calls, their_calls), (control, their_control)) = (UnixStream::pair()?, UnixStream::pair()?);
        let program = env::var_os("DWELL_PYTHON").filter(|name| !name.is_empty()).unwrap_or("python3".into());
        let mut command = Command::new(&program);
        command.args(["-c", HOST]);
        for socket in [&their_calls, &their_control] {
            fcntl_setfd(socket, FdFlags::empty()).map_err(io::Error::from)?;
            command.arg(socket.as_raw_fd().to_string());
        }
        command.env("PERF_EXEC_PATH", exec_path());
        let sockets = [calls.try_clone()?, control.try_clone()?];
        let child = command
            .arg(script)
            .args(arguments)
            .spawn()
            .map_err(|cause| Error::Python { program: program.clone(), cause })?;
        let host = Self { child, sockets };
        drop((their_calls, their_control));
        // The host greets us with an empty line.
        control.set_read_timeout(Some(Duration::from_secs(60)))?;
        (&control).read_exact(&mut [0]).map_err(|_| Error::NotPython(program))?;
        control.set_read_timeout(None)?;
        Ok((host, Starting { calls, control }))
    }

    /// Waits for the script to end.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait()?;
        // A process that the script started may still hold the other ends.
        self.sockets.iter().try_for_each(|socket| socket.shutdown(Shutdown::Both))?;
        Ok(status)
    }

    /// As [`Self::wait`], while another thread feeds it. At the first of `signals` the script runs
    /// `trace_end`, and at the second it is killed.
    pub fn supervise(&mut self, signals: &Signals) -> io::Result<ExitStatus> {
        let mut was_asked = false;
        while self.child.try_wait()?.is_none() {
            wait_for_input(&[signals.as_fd()], Duration::from_secs(1))?;
            if signals.take()?.is_some_and(|signal| signal != Signal::CHILD) {
                kill_process(
                    Pid::from_child(&self.child),
                    if was_asked { Signal::KILL } else { Signal::TERM },
                )?;
                self.sockets[0].shutdown(Shutdown::Write)?;
                was_asked = true;
            }
        }
        self.wait()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
