//! What a test needs of the machine.

use std::path::PathBuf;

/// The value of one of this module's functions. Without it the test says so and returns, or in CI
/// fails.
macro_rules! need {
    ($what:ident) => {
        match $crate::support::needs::$what() {
            Ok(value) => value,
            Err(lack) => return $crate::support::needs::skip(lack),
        }
    };
}

pub fn skip(lack: &str) {
    use std::io::Write;
    assert!(std::env::var_os("CI").is_none(), "CI lacks {lack}");
    // Written past the harness, which hides what passing tests print.
    let test = std::thread::current();
    let _ = writeln!(std::io::stderr(), "skipped {}: it needs {lack}", test.name().unwrap_or("a test"));
}

pub fn root() -> Result<(), &'static str> {
    rustix::process::geteuid().is_root().then_some(()).ok_or("root")
}

/// The kernel's default, under which a user may watch their own processes in user space.
pub fn usual_paranoia() -> Result<(), &'static str> {
    (dwell_sys::limits::paranoid_level() == Some(2)).then_some(()).ok_or("kernel.perf_event_paranoid = 2")
}

/// A temporary directory whose files take a while to sync.
pub fn disk() -> Result<(), &'static str> {
    const TMPFS: u64 = 0x0102_1994;
    let is_on_disk =
        rustix::fs::statfs(std::env::temp_dir()).is_ok_and(|system| system.f_type as u64 != TMPFS);
    is_on_disk.then_some(()).ok_or("a TMPDIR on a disk")
}

/// A current perf, which a sandbox's command lines call `perf`.
pub fn reference_perf() -> Result<PathBuf, &'static str> {
    path_in("REFERENCE_PERF").ok_or("a current perf, named by REFERENCE_PERF")
}

/// The distribution's perf, which a sandbox's command lines call `old-perf`.
pub fn old_perf() -> Result<PathBuf, &'static str> {
    Some(PathBuf::from("/usr/bin/perf")).filter(|path| path.exists()).ok_or("the distribution's perf")
}

/// The directory of public recordings.
pub fn corpus() -> Result<PathBuf, &'static str> {
    path_in("DWELL_CORPUS").ok_or("public recordings, named by DWELL_CORPUS")
}

/// The programs that read exports, which `scripts/test` installs.
pub fn consumers() -> Result<PathBuf, &'static str> {
    path_in("DWELL_CONSUMERS").ok_or("the readers of exports, named by DWELL_CONSUMERS")
}

fn path_in(variable: &str) -> Option<PathBuf> {
    std::fs::canonicalize(std::env::var_os(variable)?).ok()
}
