//! Sensors under `class/hwmon`, each chip a PMU.

use std::path::{Path, PathBuf};

use super::{Alias, Class, Encoding, Pmu, entries, read_text};
use crate::{Problem, Source};

/// The type that perf gives the events of `hwmon0`. Each later chip adds one.
const FIRST_KIND: u32 = 0xffff_0000;

/// A kind of sensor: its files' prefix, its number in a config, its unit, and the scale from hwmon's unit.
type SensorKind = (&'static str, u64, &'static str, f64);

const KINDS: [SensorKind; 7] = [
    ("curr", 2, "A", 1e-3),
    ("energy", 3, "J", 1e-6),
    ("fan", 4, "rpm", 1.0),
    ("humidity", 5, "%", 1e-3),
    ("in", 6, "V", 1e-3),
    ("power", 8, "W", 1e-6),
    ("temp", 10, "'C", 1e-3),
];

/// One sensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sensor {
    /// The file that holds its reading, a signed decimal number.
    pub input: PathBuf,
}

#[derive(Debug)]
pub(crate) struct HwmonPmu {
    name: String,
    path: PathBuf,
    kind: u32,
}

impl HwmonPmu {
    /// Every chip that has a name.
    pub fn load_all(sysfs: &Path) -> Result<Vec<Self>, Problem> {
        let class = sysfs.join("class/hwmon");
        let chip = |entry: &String| {
            let number: u32 = entry.strip_prefix("hwmon")?.parse().ok()?;
            let path = class.join(entry);
            // A chip that doesn't answer must not stop the others from being used.
            let name = format!("hwmon_{}", identifier(&read_text(&path.join("name")).ok()??));
            Some(Self { name, path, kind: FIRST_KIND.checked_add(number)? })
        };
        Ok(entries(&class)?.iter().filter_map(chip).collect())
    }
}

/// Turns `Package id 0` into `package_id_0`.
fn identifier(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' }).collect()
}

impl Pmu for HwmonPmu {
    fn name(&self) -> &str {
        &self.name
    }

    fn kind(&self) -> u32 {
        self.kind
    }

    fn class(&self) -> Class {
        Class::Hwmon
    }

    fn aliases(&self) -> Result<Vec<Alias>, Problem> {
        let mut all = Vec::new();
        for file in entries(&self.path)? {
            let Some(name) = file.strip_suffix("_input") else { continue };
            let numbered = |kind: SensorKind| Some((kind, name.strip_prefix(kind.0)?.parse::<u16>().ok()?));
            let Some(((prefix, code, unit, scale), number)) = KINDS.into_iter().find_map(numbered) else {
                continue;
            };
            let label = read_text(&self.path.join(format!("{name}_label"))).ok().flatten();
            let encoding = Encoding::Fixed { kind: self.kind, config: code << 16 | u64::from(number) };
            let description = format!("Sensor {} of {}", label.as_deref().unwrap_or(name), self.name);
            let snapshot = prefix != "energy";
            let alias =
                Alias { unit: unit.into(), scale, snapshot, ..Alias::new(name, encoding, &description) };
            all.extend(
                label
                    .map(|label| Alias { name: format!("{prefix}_{}", identifier(&label)), ..alias.clone() }),
            );
            all.push(alias);
        }
        Ok(all)
    }

    fn source(&self, config: u64) -> Option<Source> {
        let (prefix, ..) = KINDS.into_iter().find(|&(_, code, ..)| code == config >> 16)?;
        let input = self.path.join(format!("{prefix}{}_input", config as u16));
        input.exists().then_some(Source::Sensor(Sensor { input }))
    }
}
