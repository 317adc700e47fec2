//! The PMUs of perf_event_open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use dwell_format::attr::kind;

use super::{Alias, Class, Encoding, Pmu, TermFormat, entries, parse_cpu_list, read_text, read_value};
use crate::vendor::Vendor;
use crate::{Problem, legacy};

const STAND_IN: &str = "default_core";

/// Files that sit beside an event's and say more of it.
const SIDE_FILES: [&str; 4] = [".unit", ".scale", ".per-pkg", ".snapshot"];

/// Every kernel has this PMU, and sysfs says nothing of its events.
#[derive(Debug)]
pub(crate) struct SoftwarePmu;

impl Pmu for SoftwarePmu {
    fn name(&self) -> &str {
        "software"
    }

    fn kind(&self) -> u32 {
        kind::SOFTWARE
    }

    fn class(&self) -> Class {
        Class::Software
    }

    fn aliases(&self) -> Result<Vec<Alias>, Problem> {
        Ok(legacy::software_aliases().collect())
    }
}

/// A directory of `bus/event_source/devices`. Its events and formats are read when asked for.
#[derive(Debug)]
pub(crate) struct KernelPmu {
    name: String,
    path: PathBuf,
    kind: u32,
    class: Class,
    cpus: Option<Vec<u32>>,
    vendor: Option<Arc<Vendor>>,
}

impl KernelPmu {
    /// Gives `None` for a directory with no `type`.
    pub fn load(devices: &Path, name: &str, vendor: Option<Arc<Vendor>>) -> Result<Option<Self>, Problem> {
        let path = devices.join(name);
        let Some(kind) = read_value(&path.join("type"), "a number", |text| text.parse().ok())? else {
            return Ok(None);
        };
        let cpu_list = |file: &str| read_value(&path.join(file), "a list of CPUs", parse_cpu_list);
        let (class, cpus) = match name {
            "tracepoint" | "breakpoint" | "kprobe" | "uprobe" | "msr" => (Class::Software, None),
            _ => match (cpu_list("cpus")?, cpu_list("cpumask")?) {
                (None, None) if !matches!(name, "cpu" | "cpum_cf") => (Class::Other, None),
                (None, mask @ Some(_)) => (Class::Uncore, mask),
                (cpus, _) => (Class::Core, cpus),
            },
        };
        Ok(Some(Self { name: name.into(), path, kind, class, cpus, vendor }))
    }

    /// Stands in where sysfs shows no core PMU, so that `cycles` parses and the kernel has the last word.
    pub fn default_core(devices: &Path) -> Self {
        let name = String::from(STAND_IN);
        Self {
            path: devices.join(&name),
            name,
            kind: kind::RAW,
            class: Class::Core,
            cpus: None,
            vendor: None,
        }
    }

    fn event_names(&self) -> Result<Vec<String>, Problem> {
        let mut names = entries(&self.path.join("events"))?;
        names.retain(|name| !SIDE_FILES.iter().any(|suffix| name.ends_with(suffix)));
        Ok(names)
    }

    fn sysfs_alias(&self, name: &str) -> Result<Alias, Problem> {
        let file = |suffix: &str| self.path.join("events").join(format!("{name}{suffix}"));
        let flag = |suffix: &str| read_text(&file(suffix)).map(|text| text.is_some_and(|text| text != "0"));
        let scale = |text: &str| text.parse().ok().filter(|scale: &f64| scale.is_finite());
        let generic = legacy::core_alias(name).filter(|_| self.class == Class::Core);
        let terms = Encoding::Terms(read_text(&file(""))?.unwrap_or_default());
        Ok(Alias {
            unit: read_text(&file(".unit"))?.unwrap_or_default(),
            scale: read_value(&file(".scale"), "a number", scale)?.unwrap_or(1.0),
            per_package: flag(".per-pkg")?,
            snapshot: flag(".snapshot")?,
            ..Alias::new(name, terms, &generic.map(|alias| alias.description).unwrap_or_default())
        })
    }

    fn vendor_aliases(&self) -> Result<impl Iterator<Item = &Alias>, Problem> {
        let events = self.vendor.as_ref().map(|vendor| vendor.events()).transpose()?.unwrap_or_default();
        Ok(events.iter().filter(|event| event.belongs_to(&self.name, self.class)).map(|event| &event.alias))
    }
}

impl Pmu for KernelPmu {
    fn name(&self) -> &str {
        &self.name
    }

    fn kind(&self) -> u32 {
        self.kind
    }

    fn class(&self) -> Class {
        self.class
    }

    fn is_stand_in(&self) -> bool {
        self.name == STAND_IN
    }

    fn cpus(&self) -> Option<&[u32]> {
        self.cpus.as_deref()
    }

    fn term_formats(&self) -> Result<Vec<TermFormat>, Problem> {
        let directory = self.path.join("format");
        let read = |name: &String| {
            let expected = "bits such as config:0-7";
            read_value(&directory.join(name), expected, |text| TermFormat::parse(name, text)).transpose()
        };
        entries(&directory)?.iter().filter_map(read).collect()
    }

    fn aliases(&self) -> Result<Vec<Alias>, Problem> {
        let mut all: Vec<Alias> =
            self.event_names()?.iter().map(|name| self.sysfs_alias(name)).collect::<Result<_, _>>()?;
        all.extend(legacy::core_aliases().filter(|_| self.class == Class::Core));
        all.extend(self.vendor_aliases()?.cloned());
        // The sort is stable, so of two with one name the one that `alias` finds is kept.
        all.sort_by_cached_key(|alias| alias.name.to_ascii_lowercase());
        all.dedup_by(|later, first| later.name.eq_ignore_ascii_case(&first.name));
        Ok(all)
    }

    fn alias(&self, name: &str) -> Result<Option<Alias>, Problem> {
        if let Some(file) = self.event_names()?.iter().find(|file| file.eq_ignore_ascii_case(name)) {
            return self.sysfs_alias(file).map(Some);
        }
        match legacy::core_alias(name).filter(|_| self.class == Class::Core) {
            Some(alias) => Ok(Some(alias)),
            None => Ok(self.vendor_aliases()?.find(|alias| alias.name.eq_ignore_ascii_case(name)).cloned()),
        }
    }
}
