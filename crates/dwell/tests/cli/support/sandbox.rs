//! A directory and an environment for one test.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Finished, Running, needs};

/// A home and working directory in which `dwell`, `perf` and `old-perf` are on the path.
pub struct Sandbox {
    directory: TempDir,
    _machine: File,
}

impl Sandbox {
    /// A sandbox for a test that can share the machine.
    pub fn new() -> Self {
        Self::locked(File::lock_shared)
    }

    /// A sandbox for a test that measures time or records whole CPUs. No other exists while it does.
    pub fn alone() -> Self {
        Self::locked(File::lock)
    }

    fn locked(lock: fn(&File) -> std::io::Result<()>) -> Self {
        let open = |name| File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)).unwrap();
        // Everyone passes the turnstile, so those who share can't starve one who wants to be alone.
        let (turnstile, machine) = (open("turnstile.lock"), open("machine.lock"));
        turnstile.lock().unwrap();
        lock(&machine).unwrap();
        turnstile.unlock().unwrap();

        let sandbox = Self { directory: tempfile::tempdir().unwrap(), _machine: machine };
        fs::create_dir(sandbox.path("bin")).unwrap();
        let ours = Ok(PathBuf::from(env!("CARGO_BIN_EXE_dwell")));
        for (name, program) in
            [("dwell", ours), ("perf", needs::reference_perf()), ("old-perf", needs::old_perf())]
        {
            program.iter().for_each(|program| symlink(program, sandbox.path("bin").join(name)).unwrap());
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Compiles a C, C++ or Rust file of `tests/workloads` with optimisation, into the program `./STEM`.
    #[track_caller]
    pub fn build(&self, source: &str, flags: &str) -> &Self {
        let (stem, extension) = source.rsplit('/').next().and_then(|name| name.rsplit_once('.')).unwrap();
        let compiler = match extension {
            "c" => "gcc -O2 -pthread",
            "cc" => "g++ -O2 -pthread",
            _ => "rustc -O --edition 2024",
        };
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/workloads").join(source);
        // Compilers are found through the real home.
        let home = std::env::var("HOME").unwrap_or_default();
        self.run(&format!("HOME='{home}' {compiler} '{}' -o {stem} {flags}", source.display()));
        self
    }

    /// Starts a bash command line. With one simple command, the process is that command's.
    pub fn start(&self, line: &str) -> Running {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.args(["-o", "pipefail", "-c", line]).current_dir(&self.directory);
        command.env("HOME", self.directory.path()).env("PATH", path).env("LC_ALL", "C").env("TZ", "UTC");
        command.env("DEBUGINFOD_URLS", "").env("PERF_CONFIG", "/dev/null").env_remove("BASH_ENV");
        Running::start(line, command)
    }

    #[track_caller]
    pub fn try_run(&self, line: &str) -> Finished {
        self.start(line).wait()
    }

    /// Runs a command line that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        self.try_run(line).succeeded()
    }

    /// Opens the sandbox to all, and returns the words that run a command as `nobody`.
    pub fn as_nobody(&self) -> &'static str {
        fs::set_permissions(&self.directory, Permissions::from_mode(0o777)).unwrap();
        // The build directory may be closed to other users.
        self.run("if [ -L bin/dwell ]; then cp bin/dwell bin/copy && mv bin/copy bin/dwell; fi");
        "setpriv --reuid=65534 --regid=65534 --clear-groups"
    }
}
