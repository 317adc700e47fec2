//! The tool events that describe the machine.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs};

use dwell_events::ToolEvent;
use dwell_sys::cpus;

use crate::Target;

/// The value of an event that does not grow, if this machine tells it.
pub fn fact(event: ToolEvent, target: &Target) -> Option<u64> {
    let online = cpu_list("devices/system/cpu/online").unwrap_or_else(|| target.online_cpus().to_vec());
    let distinct = |key: fn(u32) -> Option<String>| {
        online.iter().map(|&cpu| key(cpu)).collect::<Option<BTreeSet<_>>>().map(|keys| keys.len() as u64)
    };
    let siblings = |&cpu: &u32| cpus::parse_list(&core(cpu)?);
    match event {
        ToolEvent::NumCpus => cpu_list("devices/system/cpu/present").map(|cpus| cpus.len() as u64),
        ToolEvent::NumCpusOnline => Some(online.len() as u64),
        ToolEvent::NumCores => distinct(core),
        ToolEvent::NumDies => distinct(die),
        ToolEvent::NumPackages => distinct(package),
        ToolEvent::SmtOn => distinct(core).map(|cores| u64::from(cores < online.len() as u64)),
        ToolEvent::HasPmem => Some(sysfs("firmware/acpi/tables/NFIT").exists().into()),
        ToolEvent::TargetCpu => Some(target.is_system_wide().into()),
        ToolEvent::CoreWide => {
            let mut needed = target.cpus().iter().filter_map(siblings).flatten();
            Some((target.is_system_wide() && needed.all(|cpu| target.cpus().contains(&cpu))).into())
        }
        ToolEvent::Slots => fs::read_dir(sysfs("bus/event_source/devices")).ok()?.flatten().find_map(|pmu| {
            let slots = fs::read_to_string(pmu.path().join("caps/slots")).ok()?;
            u64::from_str_radix(slots.trim().trim_start_matches("0x"), 16).ok()
        }),
        ToolEvent::SystemTscFreq => time_stamp_frequency(),
        ToolEvent::DurationTime | ToolEvent::UserTime | ToolEvent::SystemTime => None,
    }
}

/// The cluster of cores that a CPU is in. A machine without clusters has one, numbered 0.
pub fn cluster_of(cpu: u32) -> i32 {
    topology(cpu, "cluster_id").and_then(|id| id.parse().ok()).map_or(0, |id: i32| id.max(0))
}

/// The first CPU of each die, for an event that every CPU of one would count alike.
pub(super) fn one_of_each_die(mut cpus: Vec<u32>) -> Vec<u32> {
    let mut seen = BTreeSet::new();
    cpus.retain(|&cpu| die(cpu).is_none_or(|die| seen.insert(die)));
    cpus
}

/// Timed against the clock and rounded to megahertz, because few CPUs state it to a guest.
fn time_stamp_frequency() -> Option<u64> {
    // Of several tries, the one that was interrupted least.
    let moment = || {
        let tries = (0..8).map(|_| (Instant::now(), dwell_sys::time_stamp_counter(), Instant::now()));
        tries.min_by_key(|&(before, _, after)| after - before).and_then(|(at, ticks, _)| Some((at, ticks?)))
    };
    let (began, first) = moment()?;
    std::thread::sleep(Duration::from_millis(5));
    let (ended, last) = moment()?;
    let megahertz = last.checked_sub(first)? as f64 / (ended - began).as_secs_f64() / 1e6;
    Some(megahertz.round() as u64 * 1_000_000)
}

fn core(cpu: u32) -> Option<String> {
    topology(cpu, "core_cpus_list").or_else(|| topology(cpu, "thread_siblings_list"))
}

fn die(cpu: u32) -> Option<String> {
    Some(format!("{} {}", package(cpu)?, topology(cpu, "die_id").unwrap_or_default()))
}

fn package(cpu: u32) -> Option<String> {
    topology(cpu, "physical_package_id")
}

fn topology(cpu: u32, file: &str) -> Option<String> {
    text(&format!("devices/system/cpu/cpu{cpu}/topology/{file}"))
}

fn cpu_list(path: &str) -> Option<Vec<u32>> {
    cpus::parse_list(&text(path)?)
}

fn text(path: &str) -> Option<String> {
    fs::read_to_string(sysfs(path)).ok().map(|text| text.trim().to_owned())
}

fn sysfs(path: &str) -> PathBuf {
    let root = env::var_os("SYSFS_PATH").filter(|root| !root.is_empty());
    PathBuf::from(root.unwrap_or_else(|| "/sys".into())).join(path)
}
