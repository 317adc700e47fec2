//! The flags of `record` that narrow whom it watches, and say how the rings are laid out.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use dwell_capture::{Cgroup, Drainer, Synthesis, Target, Tasks};
use dwell_sys::limits::{self, Capability};
use dwell_sys::{Workload, cpus, procfs};

use crate::live::Subject;
use crate::options::{Table, Value, set};

/// The flags as they were given.
#[derive(Debug, Default)]
pub struct Scope {
    cgroups: Vec<String>,
    user: Option<u32>,
    pub per_thread: bool,
    pub drainers: Vec<Drainer>,
    pub synthesis: Synthesis,
}

impl Scope {
    pub fn flags() -> Table<Self> {
        Table::<Self>::shared()
            .value(
                "-G --cgroup NAMES",
                "Watch these cgroups, one for each event or one for all",
                |it, value| {
                    it.cgroups.extend(value.text()?.split(',').map(String::from));
                    Ok(())
                },
            )
            .value("-u --uid USER", "Watch this user's processes", |it, value| {
                set(&mut it.user, user(value.text()?)?)
            })
            .switch("--per-thread", "Give each thread a ring, and leave out new threads", |it, on| {
                it.per_thread = on
            })
            .attached(
                "--threads LAYOUT",
                "Empty the rings by cpu (default), core, package, numa or CPUS/CPUS:...",
                |it, value| set(&mut it.drainers, drainers(value)?),
            )
            .value(
                "--synth KINDS",
                "What to read from /proc at the start: task, mmap, cgroup, all or no",
                |it, value| set(&mut it.synthesis, synthesis(value.text()?)?),
            )
    }

    pub fn conflict(&self, subject: &Subject) -> Option<&'static str> {
        let is_of_cpus =
            subject.all_cpus || subject.cpus.is_some() || !self.cgroups.is_empty() || self.user.is_some();
        let conflicts = [
            (
                (!self.cgroups.is_empty() || self.user.is_some()) && subject.attaches(),
                "-G and -u take no -p or -t",
            ),
            (self.per_thread && is_of_cpus, "--per-thread takes no -a, -C, -G or -u"),
            (
                self.per_thread && !self.drainers.is_empty(),
                "--threads goes by CPU, so it takes no --per-thread",
            ),
            (self.per_thread && subject.inherit == Some(true), "--per-thread can't follow new threads"),
        ];
        conflicts.into_iter().find_map(|(holds, conflict)| holds.then_some(conflict))
    }

    pub fn target(&self, subject: &Subject, workload: Option<&Workload>) -> Result<Target> {
        let may_watch_all =
            limits::has_capability(Capability::Perfmon) || limits::paranoid_level() <= Some(0);
        let on_cpus = |tasks| Target::new(tasks, subject.cpus.clone());
        let target = match self.user {
            Some(user) if may_watch_all || !self.cgroups.is_empty() => on_cpus(Tasks::All)?.of_user(user),
            Some(user) => {
                let is_alive =
                    |&pid: &u32| procfs::Stat::of_process(pid).is_ok_and(|stat| !stat.has_exited());
                let is_users = |&pid: &u32| procfs::user_of(pid) == Some(user) && pid != std::process::id();
                let all = procfs::processes()?.into_iter().filter(is_users).filter(is_alive);
                let (pids, closed): (Vec<_>, Vec<_>) = all.partition(|&pid| procfs::is_open_to_us(pid));
                let remedy = "CAP_PERFMON or kernel.perf_event_paranoid <= 0";
                ensure!(
                    !pids.is_empty() || closed.is_empty(),
                    "watching the processes of user {user} needs {remedy}"
                );
                ensure!(!pids.is_empty(), "user {user} has no process running");
                if !closed.is_empty() {
                    let count = closed.len();
                    let _ = writeln!(
                        io::stderr(),
                        "Warning: {count} protected processes are left out: they need {remedy}"
                    );
                }
                on_cpus(Tasks::Processes(pids))?
            }
            None if !self.cgroups.is_empty() => on_cpus(Tasks::All)?,
            None => subject.target(workload)?,
        };
        ensure!(!self.per_thread || !target.is_system_wide(), "--per-thread needs a command, -p or -t");
        Ok(if self.per_thread { target.per_thread() } else { target })
    }

    /// The cgroup of each of so many events. An empty name is none.
    pub fn cgroups(&self, events: usize) -> Result<Vec<Option<Arc<Cgroup>>>> {
        ensure!(self.cgroups.len() <= events, "-G names {} cgroups for {events} events", self.cgroups.len());
        let open = |name: &String| (!name.is_empty()).then(|| Cgroup::open(name).map(Arc::new)).transpose();
        let cgroups: Vec<_> = self.cgroups.iter().map(open).collect::<Result<_, _>>()?;
        Ok(if let [only] = &cgroups[..] { vec![only.clone(); events] } else { cgroups })
    }
}

fn user(name: &str) -> Result<u32> {
    let listed = || {
        let users = fs::read_to_string("/etc/passwd").ok()?;
        users
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split(':').nth(1)?.parse().ok())
    };
    name.parse().ok().or_else(listed).context("expected a number, or a name in /etc/passwd")
}

fn synthesis(kinds: &str) -> Result<Synthesis> {
    let mut wanted = Synthesis { threads: false, mappings: false, cgroups: false };
    for kind in kinds.split(',') {
        match kind {
            "no" | "none" => {}
            "task" => wanted.threads = true,
            "mmap" => (wanted.threads, wanted.mappings) = (true, true),
            "cgroup" => wanted.cgroups = true,
            "all" => wanted = Synthesis::default(),
            _ => bail!("expected task, mmap, cgroup, all or no"),
        }
    }
    Ok(wanted)
}

fn drainers(layout: Option<&Value>) -> Result<Vec<Drainer>> {
    let online = cpus::online()?;
    let list = |path: String| cpus::parse_list(fs::read_to_string(path).ok()?.trim());
    let siblings = |name| {
        online
            .iter()
            .filter_map(|cpu| list(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}")))
            .collect()
    };
    let nodes = || list("/sys/devices/system/node/online".into()).unwrap_or_default().into_iter();
    let sets: BTreeSet<Vec<u32>> = match layout.map_or(Ok(""), Value::text)? {
        "" | "cpu" => online.iter().map(|&cpu| vec![cpu]).collect(),
        "core" => siblings("thread_siblings_list"),
        "package" => siblings("core_siblings_list"),
        "numa" => {
            nodes().filter_map(|node| list(format!("/sys/devices/system/node/node{node}/cpulist"))).collect()
        }
        masks => return masked_drainers(masks, &online),
    };
    Ok(sets.into_iter().map(|cpus| Drainer { affinity: cpus.clone(), cpus }).collect())
}

fn masked_drainers(masks: &str, online: &[u32]) -> Result<Vec<Drainer>> {
    let some_online =
        |list| cpus::parse_list(list).filter(|cpus| cpus.iter().any(|cpu| online.contains(cpu)));
    let drainer = |pair| {
        str::split_once(pair, '/')
            .and_then(|(cpus, own)| Some(Drainer { cpus: some_online(cpus)?, affinity: some_online(own)? }))
    };
    let drainers: Vec<_> = masks
        .split(':')
        .map(drainer)
        .collect::<Option<_>>()
        .context("expected cpu, core, package, numa, or online CPUs as in 0-1/0:2-3/2")?;
    let mut seen = BTreeSet::new();
    ensure!(
        drainers.iter().flat_map(|it| &it.cpus).all(|cpu| seen.insert(cpu)),
        "a CPU can have only one thread"
    );
    Ok(drainers)
}
