//! The optional sections of a header.
//!
//! Sections are kept as bytes, so that unknown ones survive a copy, and decoded when asked for.

mod bpf;
mod machine;
mod own;
mod pmus;
mod recording;

use std::collections::BTreeMap;

pub use bpf::{BpfFunction, BpfProgram, BpfPrograms, BpfTypeSets, BpfTypes};
pub use machine::{
    Cache, CacheLineSize, Caches, CpuDomains, CpuPlace, CpuTopology, Domain, ElfMachine, MemoryNode,
    MemoryTopology, NumaNode, NumaNodes, TotalMemory,
};
pub use own::Carried;
pub use pmus::{CpuCapabilities, HybridTopology, Pairs, PmuCapabilities, PmuMappings};
pub use recording::{
    BuildId, BuildIds, ClockReference, ClockResolution, CommandLine, Compression, CpuCounts,
    DirectoryVersion, Group, Groups, SampleTimes, TraceIndex,
};

pub use crate::header::Descriptions;
use crate::record::named_numbers;
use crate::{Cursor, Error, Malformed, Put};

/// A section's bit in the header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature(pub u8);

named_numbers! {
    Feature {
        TRACING_DATA = 1, BUILD_ID = 2, HOSTNAME = 3, OSRELEASE = 4, VERSION = 5, ARCH = 6, NRCPUS = 7,
        CPUDESC = 8, CPUID = 9, TOTAL_MEM = 10, CMDLINE = 11, EVENT_DESC = 12, CPU_TOPOLOGY = 13,
        NUMA_TOPOLOGY = 14, BRANCH_STACK = 15, PMU_MAPPINGS = 16, GROUP_DESC = 17, AUXTRACE = 18,
        STAT = 19, CACHE = 20, SAMPLE_TIME = 21, MEM_TOPOLOGY = 22, CLOCKID = 23, DIR_FORMAT = 24,
        BPF_PROG_INFO = 25, BPF_BTF = 26, COMPRESSED = 27, CPU_PMU_CAPS = 28, CLOCK_DATA = 29,
        HYBRID_TOPOLOGY = 30, PMU_CAPS = 31, CPU_DOMAIN_INFO = 32, E_MACHINE = 33, CLN_SIZE = 34,
        CARRIED = 224,
    }
}

/// The decoded form of a section.
#[allow(missing_docs)]
pub trait Section: Sized {
    const FEATURE: Feature;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed>;
    fn encode(&self, out: &mut Vec<u8>);
}

/// The sections that a header has.
#[derive(Clone, Debug, Default)]
pub struct Features {
    sections: BTreeMap<Feature, Vec<u8>>,
    /// Where each section that was read begins, for errors.
    offsets: BTreeMap<Feature, u64>,
}

impl PartialEq for Features {
    fn eq(&self, other: &Self) -> bool {
        self.sections == other.sections
    }
}

impl Eq for Features {}

impl Features {
    /// Whether the section is there.
    pub fn has(&self, feature: Feature) -> bool {
        self.sections.contains_key(&feature)
    }

    /// A section, undecoded.
    pub fn bytes(&self, feature: Feature) -> Option<&[u8]> {
        self.sections.get(&feature).map(Vec::as_slice)
    }

    /// Where a section begins in the file that it was read from.
    pub fn offset(&self, feature: Feature) -> u64 {
        self.offsets.get(&feature).copied().unwrap_or(0)
    }

    /// Every section, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Feature, &[u8])> {
        self.sections.iter().map(|(&feature, bytes)| (feature, bytes.as_slice()))
    }

    /// Decodes a section.
    pub fn get<S: Section>(&self) -> Result<Option<S>, Error> {
        self.decode(S::FEATURE, S::decode)
    }

    /// Decodes a section that is one string, such as the host name.
    pub fn text(&self, feature: Feature) -> Result<Option<String>, Error> {
        // Some old recorders leave a section empty when they have nothing to say.
        self.decode(feature, |cursor| match cursor.rest() {
            [] => Ok(String::new()),
            _ => cursor.string("a string that fits its section"),
        })
    }

    /// Decodes a section with `decode`, placing any fault in the file.
    pub fn decode<'a, T>(
        &'a self,
        feature: Feature,
        decode: impl FnOnce(&mut Cursor<'a>) -> Result<T, Malformed>,
    ) -> Result<Option<T>, Error> {
        let decoded = self.bytes(feature).map(|bytes| decode(&mut Cursor::new(bytes)));
        decoded.transpose().map_err(|fault| fault.within(self.offset(feature)))
    }

    /// Adds or replaces a section.
    pub fn set<S: Section>(&mut self, section: &S) {
        let mut bytes = Vec::new();
        section.encode(&mut bytes);
        self.set_bytes(S::FEATURE, bytes);
    }

    /// Adds or replaces a section that is one string.
    pub fn set_text(&mut self, feature: Feature, text: impl AsRef<[u8]>) {
        let mut bytes = Vec::new();
        bytes.put_text(text);
        self.set_bytes(feature, bytes);
    }

    /// Adds or replaces a section that is already encoded.
    pub fn set_bytes(&mut self, feature: Feature, bytes: Vec<u8>) {
        self.sections.insert(feature, bytes);
    }

    /// Takes a section out.
    pub fn remove(&mut self, feature: Feature) {
        self.sections.remove(&feature);
    }

    pub(crate) fn insert_read(&mut self, feature: Feature, bytes: &[u8], offset: u64) {
        self.set_bytes(feature, bytes.to_vec());
        self.offsets.insert(feature, offset);
    }

    /// Adds to the end of a section that is a list, as the build ids are.
    pub fn append(&mut self, feature: Feature, bytes: &[u8]) {
        self.sections.entry(feature).or_default().extend_from_slice(bytes);
    }
}
