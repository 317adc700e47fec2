//! The scripts under `PERF_EXEC_PATH`. Each has two shell wrappers, `NAME-record` and `NAME-report`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use dwell_python::exec_path;
use dwell_sys::{Signal, Signals, wait_for_input};
use rustix::process::{Pid, kill_process};

use crate::live::end_like;
use crate::options::suggestion;

fn directory() -> PathBuf {
    exec_path().join("scripts/python/bin")
}

/// The names of the scripts, in order.
fn names() -> Result<Vec<String>> {
    let directory = directory();
    let entries = fs::read_dir(&directory).with_context(|| {
        format!(
            "can't read {}; set PERF_EXEC_PATH to the directory that holds `scripts`",
            directory.display()
        )
    })?;
    let name = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix("-report")?.to_owned());
    let mut names: Vec<_> = entries.flatten().filter_map(name).collect();
    names.sort();
    Ok(names)
}

/// What a script's wrapper says in a comment such as `# args: [comm]`.
fn comment(name: &str, key: &str) -> String {
    let text = fs::read(directory().join(format!("{name}-report"))).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let value = text.lines().find_map(|line| line.trim().strip_prefix('#')?.trim().strip_prefix(key));
    value.unwrap_or_default().trim().replace(char::is_control, " ")
}

/// `script -l`.
pub fn list() -> Result<ExitCode> {
    let mut text = String::from("List of available trace scripts:\n");
    for name in names()? {
        let usage = format!("{} {}", name.escape_debug(), comment(&name, "args:"));
        text += &format!("  {usage:<36} {}\n", comment(&name, "description:"));
    }
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// `script record NAME`, `script report NAME`, or `script NAME`, which pipes the one into the other.
pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let is = |step: &str| words[0].to_str().is_some_and(|word| word.len() >= 3 && step.starts_with(word));
    let step = ["record", "report"].into_iter().find(|step| is(step));
    let Some((name, arguments)) = words[usize::from(step.is_some())..].split_first() else {
        bail!("name a script; `dwell script -l` lists them");
    };
    let name = name.to_string_lossy();
    let names = names().with_context(|| format!("there is no script '{}'", name.escape_debug()))?;
    let hint = suggestion(&name, names.iter().map(String::as_str), "");
    let has_wrapper = directory().join(format!("{name}-{}", step.unwrap_or("report"))).is_file();
    ensure!(has_wrapper, "there is no script '{}' in {}{hint}", name.escape_debug(), directory().display());

    // The wrappers call `perf`, which is to be dwell.
    let shim = tempfile::tempdir().context("cannot make a temporary directory")?;
    symlink(env::current_exe()?, shim.path().join("perf"))?;
    let wrapper = |step| wrapper(&directory().join(format!("{name}-{step}")), shim.path());
    let start = |command: &mut Command| command.spawn().with_context(|| format!("cannot run '{name}'"));
    let children = match step {
        Some(step) => vec![start(wrapper(step)?.args(arguments))?],
        None => {
            let (for_report, for_record) = split_arguments(&name, arguments)?;
            let stream = ["-q", "-o", "-"];
            let mut record = start(wrapper("record")?.args(stream).args(for_record).stdout(Stdio::piped()))?;
            let records = record.stdout.take().context("the recorder has no output")?;
            vec![record, start(wrapper("report")?.args(for_report).args(["-i", "-"]).stdin(records))?]
        }
    };
    let status = wait(children)?;
    drop(shim);
    Ok(end_like(status))
}

/// A script that refreshes a screen takes all arguments. Any other takes one for each `<…>` that it lists.
fn split_arguments<'a>(name: &str, arguments: &'a [OsString]) -> Result<(&'a [OsString], &'a [OsString])> {
    let listed = comment(name, "args:");
    let count = if name.ends_with("top") { arguments.len() } else { listed.matches('<').count() };
    arguments.split_at_checked(count).with_context(|| format!("the script '{name}' takes {listed}"))
}

fn wrapper(path: &Path, shim: &Path) -> Result<Command> {
    let is_executable = path.metadata().is_ok_and(|about| about.permissions().mode() & 0o111 != 0);
    let mut command = Command::new(if is_executable { path.as_os_str() } else { OsStr::new("/bin/sh") });
    command.args((!is_executable).then_some(path));
    let inherited = env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    command.env("PATH", env::join_paths([shim.to_owned()].into_iter().chain(env::split_paths(&inherited)))?);
    command.env("PERF_EXEC_PATH", exec_path());
    Ok(command)
}

/// Waits for all, and returns the status of the last that failed. Ctrl-C reaches them by itself.
fn wait(mut children: Vec<Child>) -> Result<std::process::ExitStatus> {
    let (signals, mut worst) = (Signals::catch_endings()?, Default::default());
    for child in &mut children {
        while child.try_wait()?.is_none() {
            wait_for_input(&[signals.as_fd()], Duration::from_millis(200))?;
            if let Some(signal) = signals.take()?.filter(|&it| it != Signal::CHILD && it != Signal::INT) {
                kill_process(Pid::from_child(child), signal)?;
            }
        }
        worst = Some(child.wait()?).filter(|status| !status.success()).unwrap_or(worst);
    }
    Ok(worst)
}
