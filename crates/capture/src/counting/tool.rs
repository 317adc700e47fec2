//! Readers of tool events and sensors. None of them opens a kernel event.

use std::path::{Path, PathBuf};
use std::{fs, io};

use dwell_events::{Source, ToolEvent};
use dwell_format::counts::{Count, Counted, Place};
use dwell_format::{Nanos, Tid};
use dwell_sys::{Exit, procfs};

use super::cpu_time::CpuTime;
use super::process_tree::ProcessTree;
use super::{Reader, Settings, Split, Wanted, facts};
use crate::Cgroup;
use crate::{Target, Tasks, Thread};

/// Makes readers for all that the kernel does not count. `events` describes the events of `wanted`.
pub(super) fn open(
    wanted: &[Wanted],
    events: &mut [Counted],
    target: &Target,
    settings: Settings,
) -> io::Result<Vec<Box<dyn Reader>>> {
    let mut readers: Vec<Box<dyn Reader>> = Vec::new();
    // User and system time come from one reading, so that they agree.
    let mut times: Vec<(Option<&Cgroup>, Vec<_>)> = Vec::new();
    let all = wanted
        .iter()
        .flat_map(|it| it.selection.group.events.iter().map(|event| (event, it.cgroup.as_ref())));
    for (index, (event, cgroup)) in all.enumerate() {
        let gauge = match &event.source {
            Source::Kernel => continue,
            &Source::Tool(part @ (ToolEvent::UserTime | ToolEvent::SystemTime)) => {
                match times
                    .iter_mut()
                    .find(|(other, _)| other.map(|it| &it.name) == cgroup.map(|it| &it.name))
                {
                    Some((_, parts)) => parts.push((index, part)),
                    None => times.push((cgroup, vec![(index, part)])),
                }
                continue;
            }
            Source::Tool(ToolEvent::DurationTime) => Ok(Gauge::Clock),
            &Source::Tool(fact) => {
                facts::fact(fact, target).map(Gauge::Fact).ok_or("this machine does not tell it")
            }
            Source::Sensor(sensor) => {
                Gauge::sensor(sensor.input.clone(), event.snapshot).ok_or("the sensor gives no reading")
            }
        };
        match gauge {
            Ok(gauge) => {
                readers.push(Box::new(Single { gauge, last: Count { event: index, ..Count::default() } }))
            }
            Err(reason) => events[index].unsupported = Some(reason.into()),
        }
    }
    for (cgroup, parts) in times {
        let accounts = match cgroup {
            Some(cgroup) => cgroup_account(cgroup, target, settings),
            None => Ok(accounts(target, settings)?),
        };
        match accounts {
            Ok(accounts) => {
                let from_birth = target.waits_for_exec() && !settings.is_delayed;
                readers.push(Box::new(Times { parts, accounts, from_birth }));
            }
            Err(reason) => {
                parts.iter().for_each(|&(index, _)| events[index].unsupported = Some(reason.into()))
            }
        }
    }
    Ok(readers)
}

/// What has one value, however many CPUs and threads are counted.
enum Gauge {
    Clock,
    Fact(u64),
    /// A sensor's file.
    Level(PathBuf),
    /// The file of a sensor that counts up, and its last reading.
    Meter(PathBuf, i64),
}

impl Gauge {
    fn sensor(input: PathBuf, is_level: bool) -> Option<Self> {
        let reading = sensor_reading(&input)?;
        Some(if is_level { Self::Level(input) } else { Self::Meter(input, reading) })
    }
}

fn sensor_reading(input: &Path) -> Option<i64> {
    fs::read_to_string(input).ok()?.trim().parse().ok()
}

struct Single {
    gauge: Gauge,
    last: Count,
}

impl Reader for Single {
    fn start(&mut self) -> io::Result<()> {
        if let Gauge::Meter(input, last) = &mut self.gauge {
            *last = sensor_reading(input).unwrap_or(*last);
        }
        Ok(())
    }

    fn read(&mut self, elapsed: Nanos, counts: &mut Vec<Count>) -> io::Result<()> {
        let value = match &mut self.gauge {
            Gauge::Clock => Some(elapsed.0),
            Gauge::Fact(value) => Some(*value),
            Gauge::Level(input) => sensor_reading(input).map(i64::cast_unsigned),
            Gauge::Meter(input, last) => sensor_reading(input).map(|now| {
                // A meter that went back has started again from zero.
                let before = std::mem::replace(last, now);
                self.last.value.saturating_add(if now < before {
                    now.max(0).cast_unsigned()
                } else {
                    now.abs_diff(before)
                })
            }),
        };
        match value {
            Some(value) => self.last = Count { value, enabled: elapsed, running: elapsed, ..self.last },
            None if matches!(self.gauge, Gauge::Level(_)) => self.last.running = Nanos(0),
            None => {}
        }
        counts.push(self.last);
        Ok(())
    }
}

/// Whose CPU time is read.
enum Holder {
    Cpu(u32),
    Cgroup(PathBuf),
    Thread { tid: u32, start_ticks: Option<u64> },
    Tree(ProcessTree),
}

struct Account {
    holder: Holder,
    place: Place,
    at_start: CpuTime,
    /// It stays when a thread exits or a CPU goes offline.
    latest: CpuTime,
    /// The last count given out.
    shown: CpuTime,
}

impl Account {
    fn new(holder: Holder, place: Place) -> Self {
        let (at_start, latest, shown) = Default::default();
        Self { holder, place, at_start, latest, shown }
    }

    fn update(&mut self, cpus: &[(u32, CpuTime)]) {
        let now = match &mut self.holder {
            Holder::Cpu(cpu) => cpus.iter().find(|(number, _)| number == cpu).map(|&(_, time)| time),
            Holder::Cgroup(directory) => CpuTime::of_cgroup(directory),
            Holder::Thread { tid, start_ticks } => CpuTime::of_thread(*tid)
                .filter(|&(_, started)| *start_ticks.get_or_insert(started) == started)
                .map(|(time, _)| time),
            Holder::Tree(tree) => Some(tree.read()),
        };
        self.latest = now.unwrap_or(self.latest);
    }
}

fn accounts(target: &Target, settings: Settings) -> io::Result<Vec<Account>> {
    let whole = |tree| vec![Account::new(Holder::Tree(tree), Place::default())];
    let of_cpu = |&cpu: &u32| Account::new(Holder::Cpu(cpu), Place { cpu: Some(cpu), tid: None });
    let of_thread = |&Thread { pid, tid }: &Thread| {
        // The kernel doesn't say which thread a reaped child came from, unless there is only one.
        let has_children = !settings.no_inherit && procfs::threads(pid).is_ok_and(|all| all == [tid]);
        let holder = match has_children {
            true => Holder::Tree(ProcessTree::attached(&[pid])),
            false => Holder::Thread { tid, start_ticks: None },
        };
        Account::new(holder, Place { cpu: None, tid: Some(Tid(tid.cast_signed())) })
    };
    let is_whole = !settings.no_inherit && settings.split != Split::Threads;
    Ok(match target.tasks() {
        Tasks::All => target.cpus().iter().map(of_cpu).collect(),
        &Tasks::Held(pid) if !settings.no_inherit => whole(ProcessTree::launched(pid)?),
        Tasks::Processes(pids) if is_whole => whole(ProcessTree::attached(pids)),
        _ => target.threads().iter().map(of_thread).collect(),
    })
}

fn cgroup_account(
    cgroup: &Cgroup,
    target: &Target,
    settings: Settings,
) -> Result<Vec<Account>, &'static str> {
    if target.omits_cpus() || settings.split != Split::Nothing {
        return Err("the kernel does not keep a cgroup's time by CPU");
    }
    CpuTime::of_cgroup(&cgroup.path).ok_or("only a version 2 cgroup tells its time")?;
    Ok(vec![Account::new(Holder::Cgroup(cgroup.path.clone()), Place::default())])
}

/// `user_time` and `system_time`.
struct Times {
    /// Each event's index, and which of the two it is.
    parts: Vec<(usize, ToolEvent)>,
    accounts: Vec<Account>,
    /// Whether nothing is to be taken off, so that a command's counts are wait4's.
    from_birth: bool,
}

impl Times {
    fn update(&mut self) -> io::Result<()> {
        let has_cpus = self.accounts.iter().any(|account| account.place.cpu.is_some());
        let cpus = if has_cpus { CpuTime::of_cpus()? } else { Vec::new() };
        self.accounts.iter_mut().for_each(|account| account.update(&cpus));
        Ok(())
    }
}

impl Reader for Times {
    fn start(&mut self) -> io::Result<()> {
        if !self.from_birth {
            self.update()?;
            self.accounts.iter_mut().for_each(|account| account.at_start = account.latest);
        }
        Ok(())
    }

    fn watch(&mut self) {
        self.accounts.iter_mut().for_each(|account| account.update(&[]));
    }

    fn command_ended(&mut self, exit: &Exit) {
        for account in &mut self.accounts {
            if let Holder::Tree(tree) = &mut account.holder {
                tree.command_ended(exit);
            }
        }
    }

    fn read(&mut self, elapsed: Nanos, counts: &mut Vec<Count>) -> io::Result<()> {
        self.update()?;
        for Account { place, at_start, latest, shown, .. } in &mut self.accounts {
            *shown = shown.advanced_to(*latest - *at_start);
            counts.extend(self.parts.iter().map(|&(event, part)| Count {
                event,
                place: *place,
                value: if part == ToolEvent::UserTime { shown.user } else { shown.system },
                enabled: elapsed,
                running: elapsed,
            }));
        }
        Ok(())
    }
}
