//! Sections about the recorded machine's CPUs and memory.

use super::{CpuCounts, Section};
use crate::{Cursor, Error, Feature, Features, Malformed, Put};

/// Declares a section that is one number.
macro_rules! number_section {
    ($(#[$doc:meta])* $name:ident($type:ident, $put:ident) = $feature:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name(pub $type);

        impl Section for $name {
            const FEATURE: Feature = Feature::$feature;

            fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
                cursor.$type("a number that fits its section").map(Self)
            }

            fn encode(&self, out: &mut Vec<u8>) {
                out.$put(self.0);
            }
        }
    };
}
pub(super) use number_section;

number_section! {
    /// The machine's memory, in KiB.
    TotalMemory(u64, put_u64) = TOTAL_MEM
}

number_section! {
    /// The size of a cache line, in bytes.
    CacheLineSize(u32, put_u32) = CLN_SIZE
}

/// The machine, as an ELF header would name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ElfMachine {
    pub machine: u32,
    pub flags: u32,
}

impl Section for ElfMachine {
    const FEATURE: Feature = Feature::E_MACHINE;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        Ok(Self { machine: cursor.u32("an ELF machine")?, flags: cursor.u32("ELF flags")? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.machine);
        out.put_u32(self.flags);
    }
}

/// Which CPUs share a socket, a die and a core. Each string is a list of CPUs, such as `0-3,8`.
///
/// It is not a [`Section`], since its layout depends on [`CpuCounts`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct CpuTopology {
    pub sockets: Vec<String>,
    pub threads: Vec<String>,
    /// Empty in old recordings, and on machines that have no dies.
    pub dies: Vec<String>,
    /// One for each available CPU, or none in the oldest recordings.
    pub cpus: Vec<CpuPlace>,
}

/// Where a CPU is. An id is -1 where it is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct CpuPlace {
    pub core: i32,
    pub socket: i32,
    pub die: i32,
}

impl CpuTopology {
    /// Decodes the section.
    pub fn of(features: &Features) -> Result<Option<Self>, Error> {
        let cpus = features.get::<CpuCounts>()?.unwrap_or_default().available;
        features.decode(Feature::CPU_TOPOLOGY, |cursor| {
            let lists = |cursor: &mut Cursor| cursor.list("a count of CPU lists", cpu_list);
            let id = |cursor: &mut Cursor| cursor.u32("a CPU's place").map(|id| id as i32);
            // A pipe pads its sections, so a few bytes more don't make a later revision.
            let goes_on = |cursor: &Cursor| cursor.rest().len() >= 8;
            let mut topology = Self { sockets: lists(cursor)?, threads: lists(cursor)?, ..Self::default() };
            if goes_on(cursor) {
                let place = |_| Ok(CpuPlace { core: id(cursor)?, socket: id(cursor)?, die: -1 });
                topology.cpus = (0..cpus).map(place).collect::<Result<_, _>>()?;
            }
            if goes_on(cursor) {
                topology.dies = lists(cursor)?;
            }
            for cpu in topology.cpus.iter_mut().filter(|_| !topology.dies.is_empty()) {
                cpu.die = id(cursor)?;
            }
            Ok(topology)
        })
    }

    /// Adds or replaces the section.
    pub fn add_to(&self, features: &mut Features) {
        let mut out = Vec::new();
        out.put_list(&self.sockets, |out, list| out.put_text(list));
        out.put_list(&self.threads, |out, list| out.put_text(list));
        self.cpus.iter().flat_map(|cpu| [cpu.core, cpu.socket]).for_each(|id| out.put_u32(id as u32));
        if !self.dies.is_empty() {
            out.put_list(&self.dies, |out, list| out.put_text(list));
            self.cpus.iter().for_each(|cpu| out.put_u32(cpu.die as u32));
        }
        features.set_bytes(Feature::CPU_TOPOLOGY, out);
    }
}

fn cpu_list(cursor: &mut Cursor) -> Result<String, Malformed> {
    cursor.string("a list of CPUs")
}

/// A NUMA node, with its memory in KiB.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct NumaNode {
    pub id: u32,
    pub total: u64,
    pub free: u64,
    pub cpus: String,
}

/// The NUMA nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NumaNodes(pub Vec<NumaNode>);

impl Section for NumaNodes {
    const FEATURE: Feature = Feature::NUMA_TOPOLOGY;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let node = |cursor: &mut Cursor| {
            Ok(NumaNode {
                id: cursor.u32("a node's number")?,
                total: cursor.u64("a node's memory")?,
                free: cursor.u64("a node's free memory")?,
                cpus: cpu_list(cursor)?,
            })
        };
        cursor.list("a count of nodes", node).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_list(&self.0, |out, node| {
            out.put_u32(node.id);
            out.put_u64(node.total);
            out.put_u64(node.free);
            out.put_text(&node.cpus);
        });
    }
}

/// One cache, as sysfs describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Cache {
    pub level: u32,
    pub line_size: u32,
    pub sets: u32,
    pub ways: u32,
    pub kind: String,
    pub size: String,
    pub cpus: String,
}

/// The caches, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caches(pub Vec<Cache>);

impl Section for Caches {
    const FEATURE: Feature = Feature::CACHE;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let fault = cursor.fault("version 1 of the caches' description");
        if cursor.u32(fault.expected)? != 1 {
            return Err(fault);
        }
        let cache = |cursor: &mut Cursor| {
            Ok(Cache {
                level: cursor.u32("a cache's level")?,
                line_size: cursor.u32("a cache's line size")?,
                sets: cursor.u32("a cache's sets")?,
                ways: cursor.u32("a cache's ways")?,
                kind: cursor.string("a cache's type")?,
                size: cursor.string("a cache's size")?,
                cpus: cpu_list(cursor)?,
            })
        };
        cursor.list("a count of caches", cache).map(Self)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(1);
        out.put_list(&self.0, |out, cache| {
            [cache.level, cache.line_size, cache.sets, cache.ways].into_iter().for_each(|it| out.put_u32(it));
            [&cache.kind, &cache.size, &cache.cpus].into_iter().for_each(|it| out.put_text(it));
        });
    }
}

/// Which blocks of physical memory each node has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct MemoryTopology {
    pub block_size: u64,
    pub nodes: Vec<MemoryNode>,
}

/// One node's blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct MemoryNode {
    pub id: u64,
    /// A bit for each block of the machine.
    pub bitmap: Vec<u64>,
}

impl MemoryNode {
    /// Gives the node a block.
    pub fn insert(&mut self, block: usize) {
        self.bitmap.resize(self.bitmap.len().max(block / 64 + 1), 0);
        self.bitmap[block / 64] |= 1 << (block % 64);
    }

    /// Its blocks, in order.
    pub fn blocks(&self) -> impl Iterator<Item = usize> {
        (0..64 * self.bitmap.len()).filter(|block| self.bitmap[block / 64] >> (block % 64) & 1 != 0)
    }
}

impl Section for MemoryTopology {
    const FEATURE: Feature = Feature::MEM_TOPOLOGY;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let fault = cursor.fault("version 1 of the memory map");
        if cursor.u64(fault.expected)? != 1 {
            return Err(fault);
        }
        let (block_size, count) = (cursor.u64("a block size")?, cursor.u64("a count of nodes")?);
        let node = |_| {
            let id = cursor.u64("a node's number")?;
            // The size is given twice.
            let bits = cursor.u64("a node's size").and_then(|_| cursor.u64("a node's size"))?;
            let bitmap = cursor.words(bits.div_ceil(64), "a node's blocks")?.iter().collect();
            Ok(MemoryNode { id, bitmap })
        };
        Ok(Self { block_size, nodes: (0..count).map(node).collect::<Result<_, _>>()? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        [1, self.block_size, self.nodes.len() as u64].into_iter().for_each(|word| out.put_u64(word));
        for node in &self.nodes {
            let bits = 64 * node.bitmap.len() as u64;
            [node.id, bits, bits].iter().chain(&node.bitmap).for_each(|&word| out.put_u64(word));
        }
    }
}

/// The scheduler's domains.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuDomains {
    /// That of /proc/schedstat. Domains have names from [`Self::NAMED`] on.
    pub version: u32,
    /// The most domains that any CPU has.
    pub most: u32,
    /// Each CPU's number and domains.
    pub cpus: Vec<(u32, Vec<Domain>)>,
}

/// A scheduler domain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Domain {
    pub id: u32,
    pub name: String,
    pub mask: String,
    pub cpus: String,
}

impl CpuDomains {
    /// The first version whose domains have names.
    pub const NAMED: u32 = 17;
}

impl Section for CpuDomains {
    const FEATURE: Feature = Feature::CPU_DOMAIN_INFO;

    fn decode(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let (version, most) = (cursor.u32("a schedstat version")?, cursor.u32("a count of domains")?);
        let domain = |cursor: &mut Cursor| {
            Ok(Domain {
                id: cursor.u32("a domain's number")?,
                name: if version >= Self::NAMED { cursor.string("a domain's name")? } else { String::new() },
                mask: cursor.string("a mask of CPUs")?,
                cpus: cpu_list(cursor)?,
            })
        };
        let mut cpus = Vec::new();
        while cursor.rest().len() >= 8 {
            cpus.push((cursor.u32("a CPU")?, cursor.list("a count of domains", domain)?));
        }
        Ok(Self { version, most, cpus })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.version);
        out.put_u32(self.most);
        for (cpu, domains) in &self.cpus {
            out.put_u32(*cpu);
            out.put_list(domains, |out, domain| {
                out.put_u32(domain.id);
                if self.version >= Self::NAMED {
                    out.put_text(&domain.name);
                }
                out.put_text(&domain.mask);
                out.put_text(&domain.cpus);
            });
        }
    }
}
