//! Processes that a test starts.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Long enough for a loaded machine. Only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(180);

/// Waits until `check` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, what, check)
}

#[track_caller]
fn within<T>(patience: Duration, what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < patience, "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
}

/// A process in a group of its own, which is killed when this is dropped.
pub struct Running {
    line: String,
    child: Child,
    out: File,
    err: File,
}

impl Running {
    pub fn start(line: &str, mut command: Command) -> Self {
        let capture = || {
            let file = tempfile::NamedTempFile::new().unwrap();
            (File::options().append(true).open(&file).unwrap(), file.reopen().unwrap())
        };
        let ((to_out, out), (to_err, err)) = (capture(), capture());
        let child =
            command.stdin(Stdio::null()).stdout(to_out).stderr(to_err).process_group(0).spawn().unwrap();
        Self { line: line.to_owned(), child, out, err }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// What it has written to its standard output so far.
    pub fn out(&self) -> String {
        text_of(&self.out)
    }

    #[track_caller]
    pub fn wait(self) -> Finished {
        self.wait_patiently(1)
    }

    /// Waits for up to so many times as long as usual.
    #[track_caller]
    pub fn wait_patiently(mut self, factor: u32) -> Finished {
        let status = within(factor * PATIENCE, &self.line, || self.child.try_wait().unwrap());
        Finished { line: self.line.clone(), status, out: self.out(), err: text_of(&self.err) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

fn text_of(mut file: &File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[derive(Debug)]
pub struct Finished {
    line: String,
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "`{}` ended with {}:\n{}", self.line, self.status, self.err);
        self
    }

    /// Asserts an orderly failure whose message holds `cause`.
    #[track_caller]
    pub fn assert_refused(&self, cause: &str) {
        let Self { line, status, err, .. } = self;
        assert!(status.code().is_some_and(|code| code != 0), "`{line}` ended with {status}:\n{err}");
        assert!(err.contains(cause) && !err.contains("panicked"), "`{line}` didn't say {cause:?}:\n{err}");
    }
}
