//! The one interface to everything that has events: the kernel's PMUs, the tool, and hwmon.

mod hwmon;
mod kernel;
mod term_format;
mod tool;

use std::fmt::Debug;
use std::path::Path;
use std::{fs, io};

pub(crate) use hwmon::HwmonPmu;
pub use hwmon::Sensor;
pub(crate) use kernel::{KernelPmu, SoftwarePmu};
pub use term_format::TermFormat;
pub use tool::ToolEvent;
pub(crate) use tool::ToolPmu;

use crate::{Problem, Source};

/// What kind of thing a PMU is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A CPU's own counters. A hybrid machine has one for each kind of core.
    Core,
    /// Counters shared by several CPUs. Its events count a CPU, never a task.
    Uncore,
    /// Needs no counter, so its events may join any group.
    Software,
    /// Any other PMU of the kernel's, such as `ibs_op` or `intel_pt`.
    Other,
    /// The tool's own events.
    Tool,
    /// A chip with sensors.
    Hwmon,
}

/// How a named event becomes an attr.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Terms of its PMU, such as `event=0xc0,umask=1`. A value of `?` is for the user to give.
    Terms(String),
    /// A type and a config.
    #[allow(missing_docs)]
    Fixed { kind: u32, config: u64 },
}

/// An event that a PMU has a name for.
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    /// Matched without regard to case.
    pub name: String,
    /// What it stands for.
    pub encoding: Encoding,
    /// One line, or nothing.
    pub description: String,
    /// The vendor's full text, or nothing.
    pub long_description: String,
    /// The vendor's heading, such as `cache`, or nothing.
    pub topic: String,
    /// See [`crate::Event::unit`].
    pub unit: String,
    /// See [`crate::Event::scale`].
    pub scale: f64,
    /// See [`crate::Event::per_package`].
    pub per_package: bool,
    /// See [`crate::Event::snapshot`].
    pub snapshot: bool,
    /// See [`crate::Event::default_period`].
    pub period: Option<u64>,
    /// Whether the vendor advises against it.
    pub deprecated: bool,
}

impl Alias {
    pub(crate) fn new(name: &str, encoding: Encoding, description: &str) -> Self {
        Self {
            name: name.into(),
            encoding,
            description: description.into(),
            long_description: String::new(),
            topic: String::new(),
            unit: String::new(),
            scale: 1.0,
            per_package: false,
            snapshot: false,
            period: None,
            deprecated: false,
        }
    }
}

/// Something that has events.
pub trait Pmu: Debug + Send + Sync {
    /// As in `name/event/`.
    fn name(&self) -> &str;

    /// The `type` of its events' attrs.
    fn kind(&self) -> u32;

    /// What it is.
    fn class(&self) -> Class;

    /// Whether it only stands in for a core PMU that the machine lacks.
    fn is_stand_in(&self) -> bool {
        false
    }

    /// The CPUs on which its events are opened, if not all.
    fn cpus(&self) -> Option<&[u32]> {
        None
    }

    /// The terms that set bits of its events' configs, by name.
    fn term_formats(&self) -> Result<Vec<TermFormat>, Problem> {
        Ok(Vec::new())
    }

    /// All its named events.
    fn aliases(&self) -> Result<Vec<Alias>, Problem>;

    /// The event with this name.
    fn alias(&self, name: &str) -> Result<Option<Alias>, Problem> {
        Ok(self.aliases()?.into_iter().find(|alias| alias.name.eq_ignore_ascii_case(name)))
    }

    /// How to read the event with this config, or `None` if there is known to be no such event.
    fn source(&self, _config: u64) -> Option<Source> {
        Some(Source::Kernel)
    }
}

/// Parses a list such as `0-3,8`, into rising order. A PMU whose CPUs are all offline has an empty one.
pub(crate) fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    if text.is_empty() { Some(Vec::new()) } else { dwell_sys::cpus::parse_list(text) }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// A sysfs file's trimmed text, or `None` if there is no such file.
fn read_text(path: &Path) -> Result<Option<String>, Problem> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned())),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(Problem::file(path, error)),
    }
}

/// A sysfs file's value, or `None` if there is no such file.
fn read_value<T>(
    path: &Path,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Problem> {
    let bad = || Problem::file(path, format!("expected {expected}"));
    read_text(path)?.map(|text| parse(&text).ok_or_else(bad)).transpose()
}

/// The names in a directory, sorted. A missing directory has none.
pub(crate) fn entries(path: &Path) -> Result<Vec<String>, Problem> {
    let mut names: Vec<String> = match fs::read_dir(path) {
        Ok(entries) => entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect(),
        Err(error) if is_absent(&error) => Vec::new(),
        Err(error) => return Err(Problem::file(path, error)),
    };
    names.sort();
    Ok(names)
}

/// A PMU's name without the number of its unit: `uncore_imc` for `uncore_imc_2`. Some drivers use
/// an address in hexadecimal as the number.
pub(crate) fn family(name: &str) -> &str {
    let is_address = |suffix: &str| suffix.len() > 2 && suffix.chars().all(|c| c.is_ascii_hexdigit());
    match name.rsplit_once('_') {
        Some((stem, suffix)) if is_address(suffix) => stem,
        _ => name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_'),
    }
}
