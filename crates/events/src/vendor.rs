//! Vendor events and metrics, from a directory of JSON files in perf's format.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use regex_lite::Regex;
use serde_json::{Map, Value};

use crate::metrics::Metric;
use crate::pmu::{entries, family};
use crate::pmus::load_once;
use crate::syntax::parse_number;
use crate::{Alias, Class, Encoding, Problem};

/// Keys that are a term's value, and that term.
const TERMS: [(&str, &str); 13] = [
    ("UMask", "umask"),
    ("CounterMask", "cmask"),
    ("EdgeDetect", "edge"),
    ("Invert", "inv"),
    ("AnyThread", "any"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("NodeType", "type"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];

/// The variant and revision in an Arm id, which don't change its events.
const ARM_REVISION: u64 = 0x00f0_000f;

type Object = Map<String, Value>;

#[derive(Debug)]
pub(crate) struct VendorEvent {
    /// The family of PMUs that has it, in lower case. Empty for the core's.
    unit: String,
    pub alias: Alias,
}

impl VendorEvent {
    pub fn belongs_to(&self, pmu: &str, class: Class) -> bool {
        if self.unit.is_empty() { class == Class::Core } else { is_unit(pmu, &self.unit) }
    }
}

pub(crate) fn is_unit(pmu: &str, unit: &str) -> bool {
    [pmu, family(pmu)].into_iter().any(|name| name == unit || name.strip_prefix("uncore_") == Some(unit))
}

#[derive(Debug, Default)]
struct Tables {
    events: Vec<VendorEvent>,
    metrics: Vec<Metric>,
}

/// The directory is read when a name is first sought there.
#[derive(Debug)]
pub(crate) struct Vendor {
    directory: PathBuf,
    cpu_id: Option<String>,
    sysfs: PathBuf,
    tables: OnceLock<Tables>,
}

impl Vendor {
    pub fn new(directory: PathBuf, cpu_id: Option<String>, sysfs: PathBuf) -> Self {
        Self { directory, cpu_id, sysfs, tables: OnceLock::new() }
    }

    pub fn events(&self) -> Result<&[VendorEvent], Problem> {
        Ok(&load_once(&self.tables, || self.load())?.events)
    }

    pub fn metrics(&self) -> Result<&[Metric], Problem> {
        Ok(&load_once(&self.tables, || self.load())?.metrics)
    }

    pub fn is_cpu(&self, pattern: &str) -> bool {
        let Some(id) = self.cpu_id() else { return false };
        match parse_number(pattern).zip(parse_number(&id)) {
            // A formula names the first revision of an Arm core that it holds for.
            Some((first, ours)) => (first ^ ours) & !ARM_REVISION == 0 && ours >= first,
            None => x86_matches(pattern, &id).unwrap_or(false),
        }
    }

    fn cpu_id(&self) -> Option<String> {
        self.cpu_id.clone().or_else(x86_cpu_id).or_else(|| arm_cpu_id(&self.sysfs))
    }

    fn load(&self) -> Result<Tables, Problem> {
        let map_path = self.directory.join("mapfile.csv");
        let (model, standard) = match map_path.exists() {
            true => match self.model(&map_path)? {
                Some(model) => (self.directory.join(model), objects(&self.directory)?),
                None => return Ok(Tables::default()),
            },
            false => (self.directory.clone(), Vec::new()),
        };
        let mut tables = Tables::default();
        for (path, mut object) in objects(&model)? {
            // Arm's models refer to the architecture's events, which sit beside the map.
            if let Some(name) = text(&object, "ArchStdEvent").map(str::to_owned) {
                let is_named = |base: &&Object| {
                    text(base, "EventName")
                        .or(text(base, "MetricName"))
                        .is_some_and(|it| it.eq_ignore_ascii_case(&name))
                };
                let base = standard.iter().map(|(_, base)| base).find(is_named);
                object = base.cloned().unwrap_or_default().into_iter().chain(object).collect();
            }
            if let Some(name) = text(&object, "MetricName") {
                let bad = |key: &str| Problem::file(&path, format!("metric {name} has a bad {key}"));
                tables.metrics.push(metric(name, &object).map_err(bad)?);
            }
            if let Some(name) = text(&object, "EventName") {
                let topic = path.file_stem().unwrap_or_default().to_string_lossy().replace('-', " ");
                let bad = |key: &str| Problem::file(&path, format!("event {name} has a bad {key}"));
                tables.events.push(event(name, topic, &object).map_err(bad)?);
            }
        }
        Ok(tables)
    }

    /// The subdirectory for this CPU. A line of the map is a pattern, a version, a directory and a kind.
    fn model(&self, map_path: &Path) -> Result<Option<String>, Problem> {
        let map = fs::read_to_string(map_path).map_err(|error| Problem::file(map_path, error))?;
        let Some(id) = self.cpu_id() else {
            return Err(Problem::file(map_path, "this CPU's id is not known; set PERF_CPUID"));
        };
        for line in map.lines().filter(|line| !line.starts_with('#')) {
            let [pattern, _, directory, ..] = line.split(',').collect::<Vec<_>>()[..] else { continue };
            let matches = match parse_number(pattern).zip(parse_number(&id)) {
                Some((listed, ours)) => (listed ^ ours) & !ARM_REVISION == 0,
                None => x86_matches(pattern, &id)
                    .map_err(|error| Problem::file(map_path, format!("{pattern}: {error}")))?,
            };
            if matches {
                return Ok(Some(directory.into()));
            }
        }
        Ok(None)
    }
}

/// A pattern may leave out the stepping.
fn x86_matches(pattern: &str, id: &str) -> Result<bool, regex_lite::Error> {
    Ok(Regex::new(&format!("^(?:{pattern})(?:-[[:xdigit:]]+)?$"))?.is_match(id))
}

/// Such as `GenuineIntel-6-8F-8`.
fn x86_cpu_id() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let pairs = || info.lines().filter_map(|line| line.split_once(':'));
    let field = |name: &str| pairs().find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim());
    let number = |name: &str| parse_number(field(name)?);
    Some(format!(
        "{}-{}-{:X}-{:X}",
        field("vendor_id")?,
        number("cpu family")?,
        number("model")?,
        number("stepping")?
    ))
}

fn arm_cpu_id(sysfs: &Path) -> Option<String> {
    let id = fs::read_to_string(sysfs.join("devices/system/cpu/cpu0/regs/identification/midr_el1"));
    Some(id.ok()?.trim().into())
}

/// Every object in a directory's JSON files, with its file. A file is an array, or as Intel
/// publishes it, an object with one named `Events`.
fn objects(directory: &Path) -> Result<Vec<(PathBuf, Object)>, Problem> {
    fs::metadata(directory).map_err(|error| Problem::file(directory, error))?;
    let mut all = Vec::new();
    for name in entries(directory)?.iter().filter(|name| name.ends_with(".json")) {
        let path = directory.join(name);
        let bytes = fs::read(&path).map_err(|error| Problem::file(&path, error))?;
        let list = match serde_json::from_slice(&bytes).map_err(|error| Problem::file(&path, error))? {
            Value::Object(mut object) => object.remove("Events").unwrap_or_default(),
            other => other,
        };
        let Value::Array(list) = list else { continue };
        for item in list {
            let Value::Object(object) = item else { return Err(Problem::file(path, "expected objects")) };
            all.push((path.clone(), object));
        }
    }
    Ok(all)
}

fn text<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str().filter(|text| !text.is_empty())
}

/// A missing number is 0. Of a list of alternatives, the first is taken. The error is the key.
fn number(object: &Object, key: &'static str) -> Result<u64, &'static str> {
    match object.get(key) {
        None | Some(Value::Null) => Ok(0),
        Some(Value::String(text)) if text.is_empty() => Ok(0),
        Some(Value::String(text)) => {
            text.split(',').next().and_then(|first| parse_number(first.trim())).ok_or(key)
        }
        Some(other) => other.as_u64().ok_or(key),
    }
}

fn event(name: &str, topic: String, object: &Object) -> Result<VendorEvent, &'static str> {
    let name = name.to_ascii_lowercase();
    let brief = text(object, "BriefDescription").unwrap_or_default();
    let mut alias = Alias {
        long_description: text(object, "PublicDescription").unwrap_or_default().into(),
        topic,
        per_package: number(object, "PerPkg")? != 0,
        deprecated: number(object, "Deprecated")? != 0,
        period: Some(number(object, "SampleAfterValue")?).filter(|&period| period != 0),
        ..Alias::new(&name, Encoding::Terms(encoding(&name, object)?), brief)
    };
    if let Some(both) = text(object, "ScaleUnit") {
        let (scale, unit) = split_scale(both).ok_or("ScaleUnit")?;
        (alias.scale, alias.unit) = (scale, unit.into());
    }
    Ok(VendorEvent { unit: unit(object), alias })
}

fn metric(name: &str, object: &Object) -> Result<Metric, &'static str> {
    let field = |key: &str| text(object, key).unwrap_or_default().to_owned();
    Ok(Metric {
        name: name.into(),
        groups: field("MetricGroup").split(';').filter(|it| !it.is_empty()).map(String::from).collect(),
        expression: text(object, "MetricExpr").ok_or("MetricExpr")?.into(),
        threshold: field("MetricThreshold"),
        scale_unit: field("ScaleUnit"),
        description: field("BriefDescription"),
        long_description: field("PublicDescription"),
        pmu: Some(unit(object)).filter(|unit| !unit.is_empty()),
    })
}

/// The scale is the longest start that is a number: `6.1e-5MiB`, `1events`.
pub(crate) fn split_scale(both: &str) -> Option<(f64, &str)> {
    let split = |at: usize| {
        both.split_at_checked(at).and_then(|(scale, unit)| Some((scale.parse().ok()?, unit.trim())))
    };
    (1..=both.len().min(64)).rev().find_map(split)
}

/// The kernel's name for an object's family of PMUs. Empty for the core's.
fn unit(object: &Object) -> String {
    let unit = text(object, "Unit").unwrap_or_default().to_ascii_lowercase();
    let renamed = match unit.as_str() {
        "cpu" | "core" | "default_core" => "",
        "cbo" => "cbox",
        "sbo" => "sbox",
        "qpi ll" => "qpi",
        "upi ll" => "upi",
        "imph-u" => "arb",
        "l3pmc" => "amd_l3",
        "dfpmc" => "amd_df",
        "umcpmc" => "amd_umc",
        other => other,
    };
    renamed.replace(',', "_")
}

fn encoding(name: &str, object: &Object) -> Result<String, &'static str> {
    // Intel lists these by their fixed counter. The kernel knows them by their architectural codes.
    match name {
        "inst_retired.any" => return Ok("event=0xc0".into()),
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" => return Ok("event=0x3c".into()),
        "cpu_clk_unhalted.thread_any" => return Ok("event=0x3c,any=1".into()),
        _ => {}
    }
    let mut terms = vec![match object.contains_key("ConfigCode") {
        true => format!("config={:#x}", number(object, "ConfigCode")?),
        false => format!("event={:#x}", number(object, "EventCode")? | number(object, "ExtSel")? << 8),
    }];
    for (key, term) in TERMS {
        let value = number(object, key)? | if key == "UMask" { number(object, "UMaskExt")? << 8 } else { 0 };
        terms.extend((value != 0).then(|| format!("{term}={value:#x}")));
    }
    let register = match number(object, "MSRIndex")? {
        0 => None,
        0x1a6 | 0x1a7 | 0x3e0..=0x3e3 => Some("offcore_rsp"),
        0x3f6 => Some("ldlat"),
        0x3f7 => Some("frontend"),
        _ => Some("config1"),
    };
    if let Some(term) = register {
        terms.push(format!("{term}={:#x}", number(object, "MSRValue")?));
    }
    terms.extend(text(object, "Filter").filter(|filter| filter.contains('=')).map(String::from));
    Ok(terms.join(","))
}
