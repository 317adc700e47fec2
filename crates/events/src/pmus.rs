//! A machine's PMUs, loaded as far as the events asked for need them.

use std::env;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use dwell_tracepoint::Tracefs;

use crate::error::Located;
use crate::metrics::Metrics;
use crate::pmu::{HwmonPmu, KernelPmu, SoftwarePmu, ToolPmu, entries};
use crate::syntax::{Item, parse_list};
use crate::vendor::{Vendor, is_unit};
use crate::{Class, Error, Group, Pmu, Problem, regroup, resolve};

/// The PMUs that need nothing read.
pub(crate) const BUILT_IN: [&dyn Pmu; 2] = [&SoftwarePmu, &ToolPmu];

/// All that can be counted on a machine. Making one reads nothing.
#[derive(Debug)]
pub struct Pmus {
    sysfs: PathBuf,
    vendor: Option<Arc<Vendor>>,
    tracefs: OnceLock<Tracefs>,
    kernel: OnceLock<Vec<KernelPmu>>,
    hwmon: OnceLock<Vec<HwmonPmu>>,
}

impl Pmus {
    /// The PMUs under a sysfs root, such as `/sys`.
    pub fn new(sysfs_root: impl Into<PathBuf>) -> Self {
        let (tracefs, kernel, hwmon) = Default::default();
        Self { sysfs: sysfs_root.into(), vendor: None, tracefs, kernel, hwmon }
    }

    /// The PMUs under `$SYSFS_PATH` or `/sys`, with the vendor events of `$DWELL_EVENTS_DIR` for the
    /// CPU that `$PERF_CPUID` names, or this one.
    pub fn from_env() -> Self {
        let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let pmus = Self::new(variable("SYSFS_PATH").unwrap_or_else(|| "/sys".into()));
        match variable("DWELL_EVENTS_DIR") {
            Some(directory) => pmus.with_vendor_events(directory, env::var("PERF_CPUID").ok()),
            None => pmus,
        }
    }

    /// Adds the events of a directory of perf-format JSON. If it has a `mapfile.csv`, that picks a
    /// subdirectory for `cpu_id`, or else for this machine's CPU.
    pub fn with_vendor_events(self, directory: impl Into<PathBuf>, cpu_id: Option<String>) -> Self {
        let vendor = Vendor::new(directory.into(), cpu_id, self.sysfs.clone());
        Self { vendor: Some(vendor.into()), kernel: OnceLock::new(), ..self }
    }

    /// Takes tracepoints from the given tracefs in place of the machine's.
    pub fn with_tracefs(self, tracefs: Tracefs) -> Self {
        Self { tracefs: tracefs.into(), ..self }
    }

    /// Parses the value of one `-e`.
    pub fn parse(&self, text: &str) -> Result<Vec<Group>, Error> {
        self.groups(text).map_err(|located| located.within(text))
    }

    fn groups(&self, text: &str) -> Result<Vec<Group>, Located> {
        let mut groups = Vec::new();
        for item in parse_list(text)? {
            match item {
                Item::Event(syntax) => {
                    let events = resolve::events(&syntax, self)?;
                    groups.extend(events.into_iter().map(|event| Group { name: None, events: vec![event] }));
                }
                Item::Group { name, events, modifiers } => {
                    let members: Result<Vec<_>, _> =
                        events.iter().map(|one| resolve::events(one, self)).collect();
                    for mut events in regroup::by_pmu(members?.concat()) {
                        regroup::add_modifiers(&mut events, modifiers)?;
                        groups.push(Group { name: name.map(String::from), events });
                    }
                }
            }
        }
        Ok(groups)
    }

    /// Every PMU: `software`, `tool`, the kernel's others by name, then hwmon's. With
    /// [`Pmu::aliases`] and [`Self::tracefs`], this lists every named event.
    pub fn all(&self) -> Result<Vec<&dyn Pmu>, Problem> {
        let sensors = load_once(&self.hwmon, || HwmonPmu::load_all(&self.sysfs))?;
        let kernel = self.kernel()?.iter().map(|pmu| pmu as &dyn Pmu);
        Ok(BUILT_IN.into_iter().chain(kernel).chain(sensors.iter().map(|pmu| pmu as &dyn Pmu)).collect())
    }

    /// The PMU with exactly this name.
    pub fn find(&self, name: &str) -> Result<Option<&dyn Pmu>, Problem> {
        Ok(self.all()?.into_iter().find(|pmu| pmu.name() == name))
    }

    /// The CPUs' own PMUs: at least one, and more on a hybrid machine.
    pub fn core(&self) -> Result<Vec<&dyn Pmu>, Problem> {
        Ok(self
            .kernel()?
            .iter()
            .filter(|pmu| pmu.class() == Class::Core)
            .map(|pmu| pmu as &dyn Pmu)
            .collect())
    }

    /// The built-in metrics and the vendor's.
    pub fn metrics(&self) -> Result<Metrics<'_>, Problem> {
        Metrics::new(self, self.vendor.as_ref().map_or(Ok(&[][..]), |vendor| vendor.metrics())?)
    }

    /// Whether some PMU is what the vendor's files call `unit`.
    pub(crate) fn has_unit(&self, unit: &str) -> Result<bool, Problem> {
        Ok(self.kernel()?.iter().any(|pmu| is_unit(pmu.name(), unit)))
    }

    /// Whether a CPU id in the vendor's files stands for this machine's.
    pub(crate) fn is_cpu(&self, id: &str) -> bool {
        self.vendor.as_ref().is_some_and(|vendor| vendor.is_cpu(id))
    }

    /// Where tracepoints come from.
    pub fn tracefs(&self) -> Result<&Tracefs, dwell_tracepoint::Error> {
        load_once(&self.tracefs, Tracefs::find)
    }

    fn kernel(&self) -> Result<&Vec<KernelPmu>, Problem> {
        load_once(&self.kernel, || {
            let devices = self.sysfs.join("bus/event_source/devices");
            let mut pmus = Vec::new();
            for name in entries(&devices)?.iter().filter(|name| *name != SoftwarePmu.name()) {
                pmus.extend(KernelPmu::load(&devices, name, self.vendor.clone())?);
            }
            // By length second, so that `uncore_cha_10` follows `uncore_cha_9`.
            pmus.sort_by_cached_key(|pmu| {
                (pmu.name().trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(), pmu.name().len())
            });
            if pmus.iter().all(|pmu| pmu.class() != Class::Core) {
                pmus.push(KernelPmu::default_core(&devices));
            }
            Ok(pmus)
        })
    }
}

/// Fills a cell on first use. A failure is not kept.
pub(crate) fn load_once<T, E>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    match cell.get() {
        Some(value) => Ok(value),
        None => load().map(|value| cell.get_or_init(|| value)),
    }
}
