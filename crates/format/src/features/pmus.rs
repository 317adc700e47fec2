//! Sections about the recorded machine's PMUs.

use super::Section;
use crate::{Cursor, Feature, Malformed, Put};

/// Each PMU's number, which attrs have as their type, and its name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PmuMappings(pub Vec<(u32, String)>);

impl PmuMappings {
    /// The name of the PMU that has a number.
    pub fn name_of(&self, number: u32) -> Option<&str> {
        self.0.iter().find(|pmu| pmu.0 == number).map(|pmu| pmu.1.as_str())
    }
}

impl Section for PmuMappings {
    const FEATURE: Feature = Feature::PMU_MAPPINGS;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let pmu = |cursor: &mut Cursor| Ok((cursor.u32("a PMU's number")?, cursor.string("a PMU's name")?));
        cursor.list("a count of PMUs", pmu).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_list(&self.0, |out, (number, name)| {
            out.put_u32(*number);
            out.put_text(name);
        });
    }
}

/// Names with their values.
pub type Pairs = Vec<(String, String)>;

fn pairs(cursor: &mut Cursor) -> Result<Pairs, Malformed> {
    cursor.list("a count of names", |cursor| Ok((cursor.string("a name")?, cursor.string("a value")?)))
}

fn put_pairs(out: &mut Vec<u8>, pairs: &Pairs) {
    out.put_list(pairs, |out, (name, value)| {
        out.put_text(name);
        out.put_text(value);
    });
}

/// What the PMU named `cpu` can do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuCapabilities(pub Pairs);

impl Section for CpuCapabilities {
    const FEATURE: Feature = Feature::CPU_PMU_CAPS;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        pairs(cursor).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_pairs(out, &self.0);
    }
}

/// The other PMUs' names, and what each can do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PmuCapabilities(pub Vec<(String, Pairs)>);

impl Section for PmuCapabilities {
    const FEATURE: Feature = Feature::PMU_CAPS;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let pmu = |cursor: &mut Cursor| {
            let capabilities = pairs(cursor)?;
            Ok((cursor.string("a PMU's name")?, capabilities))
        };
        cursor.list("a count of PMUs", pmu).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_list(&self.0, |out, (name, capabilities)| {
            put_pairs(out, capabilities);
            out.put_text(name);
        });
    }
}

/// On a machine with several kinds of core, each kind's PMU and its list of CPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HybridTopology(pub Pairs);

impl Section for HybridTopology {
    const FEATURE: Feature = Feature::HYBRID_TOPOLOGY;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        pairs(cursor).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_pairs(out, &self.0);
    }
}
