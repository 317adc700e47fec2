//! The header's lines about the recorded machine.

use dwell_format::features::{
    CacheLineSize, Caches, CpuCapabilities, CpuCounts, CpuDomains, CpuTopology, ElfMachine, HybridTopology,
    MemoryTopology, NumaNodes, Pairs, PmuCapabilities, PmuMappings, TotalMemory,
};
use dwell_format::{Error, Feature, Features};

use crate::plain::{Plain, joined, put, ranges, rough_size};

/// The sections that are one string, with their labels.
const TEXTS: [(Feature, &str); 6] = [
    (Feature::HOSTNAME, "hostname"),
    (Feature::OSRELEASE, "os release"),
    (Feature::VERSION, "perf version"),
    (Feature::ARCH, "arch"),
    (Feature::CPUDESC, "cpudesc"),
    (Feature::CPUID, "cpuid"),
];

/// The sections that only `-I` shows.
const LONG: [Feature; 6] = [
    Feature::CPU_TOPOLOGY,
    Feature::NUMA_TOPOLOGY,
    Feature::CACHE,
    Feature::MEM_TOPOLOGY,
    Feature::HYBRID_TOPOLOGY,
    Feature::CPU_DOMAIN_INFO,
];

pub(super) fn write(
    out: &mut Vec<u8>,
    features: &Features,
    feature: Feature,
    full: bool,
) -> Result<(), Error> {
    if let Some((_, label)) = TEXTS.iter().find(|text| text.0 == feature) {
        put!(out, "# {label} : {}\n", Plain(features.text(feature)?.unwrap_or_default()));
    }
    match feature {
        _ if LONG.contains(&feature) && !full => {
            put!(out, "# {} info available, use -I to display\n", feature.name().unwrap_or_default());
        }
        Feature::NRCPUS => {
            let CpuCounts { available, online } = features.get()?.unwrap_or_default();
            put!(out, "# nrcpus online : {online}\n# nrcpus avail : {available}\n");
        }
        Feature::TOTAL_MEM => {
            put!(out, "# total memory : {} kB\n", features.get::<TotalMemory>()?.unwrap_or_default().0);
        }
        Feature::CPU_TOPOLOGY => write_topology(out, &CpuTopology::of(features)?.unwrap_or_default()),
        Feature::NUMA_TOPOLOGY => {
            for node in features.get::<NumaNodes>()?.unwrap_or_default().0 {
                put!(
                    out,
                    "# node{} meminfo  : total = {} kB, free = {} kB\n",
                    node.id,
                    node.total,
                    node.free
                );
                put!(out, "# node{} cpu list : {}\n", node.id, Plain(node.cpus));
            }
        }
        Feature::PMU_MAPPINGS => {
            let PmuMappings(pmus) = features.get()?.unwrap_or_default();
            let each = pmus.iter().map(|(number, name)| format!("{} = {number}", Plain(name)));
            put!(out, "# pmu mappings: {}\n", list_or_none(each));
        }
        Feature::CACHE => {
            put!(out, "# CPU cache info:\n");
            for cache in features.get::<Caches>()?.unwrap_or_default().0 {
                let (kind, size, cpus) = (Plain(cache.kind), Plain(cache.size), Plain(cache.cpus));
                put!(out, "#  L{} {kind:<15} {size:>8} [{cpus}]\n", cache.level);
            }
        }
        Feature::MEM_TOPOLOGY => {
            let MemoryTopology { block_size, nodes } = features.get()?.unwrap_or_default();
            put!(out, "# memory nodes (nr {}, block size {block_size:#x}):\n", nodes.len());
            for node in nodes {
                let size = rough_size(block_size.saturating_mul(node.blocks().count() as u64));
                put!(out, "#  {:3} [{size}]: {}\n", node.id, ranges(node.blocks().map(|block| block as i64)));
            }
        }
        Feature::CPU_PMU_CAPS => {
            write_capabilities(out, "cpu", &features.get::<CpuCapabilities>()?.unwrap_or_default().0);
        }
        Feature::PMU_CAPS => {
            for (pmu, capabilities) in features.get::<PmuCapabilities>()?.unwrap_or_default().0 {
                write_capabilities(out, &pmu, &capabilities);
            }
        }
        Feature::HYBRID_TOPOLOGY => {
            put!(out, "# hybrid cpu system:\n");
            for (pmu, cpus) in features.get::<HybridTopology>()?.unwrap_or_default().0 {
                put!(out, "# {} cpu list : {}\n", Plain(pmu), Plain(cpus));
            }
        }
        Feature::CPU_DOMAIN_INFO => write_domains(out, &features.get()?.unwrap_or_default()),
        Feature::E_MACHINE => {
            let ElfMachine { machine, flags } = features.get()?.unwrap_or_default();
            put!(out, "# e_machine : {machine}\n#   e_flags : {flags}\n");
        }
        Feature::CLN_SIZE => {
            put!(out, "# cacheline size: {}\n", features.get::<CacheLineSize>()?.unwrap_or_default().0);
        }
        _ => {}
    }
    Ok(())
}

fn write_topology(out: &mut Vec<u8>, topology: &CpuTopology) {
    for (label, lists) in
        [("sockets", &topology.sockets), ("dies", &topology.dies), ("threads", &topology.threads)]
    {
        lists.iter().for_each(|list| put!(out, "# sibling {label:<7} : {}\n", Plain(list)));
    }
    if topology.cpus.is_empty() {
        put!(out, "# Core ID and Socket ID information is not available\n");
    }
    for (number, cpu) in topology.cpus.iter().enumerate() {
        let die = if topology.dies.is_empty() { String::new() } else { format!(" Die ID {},", cpu.die) };
        put!(out, "# CPU {number}: Core ID {},{die} Socket ID {}\n", cpu.core, cpu.socket);
    }
}

fn write_capabilities(out: &mut Vec<u8>, pmu: &str, capabilities: &Pairs) {
    let each = capabilities.iter().map(|(name, value)| format!("{}={}", Plain(name), Plain(value)));
    put!(out, "# {} pmu capabilities: {}\n", Plain(pmu), list_or_none(each));
}

fn list_or_none(items: impl ExactSizeIterator<Item = String>) -> String {
    if items.len() == 0 { "not available".into() } else { joined(items, ", ") }
}

fn write_domains(out: &mut Vec<u8>, all: &CpuDomains) {
    put!(out, "# schedstat version\t: {}\n# Maximum sched domains\t: {}\n", all.version, all.most);
    for (cpu, domains) in &all.cpus {
        put!(out, "# cpu\t\t: {cpu}\n# nr_domains\t: {}\n", domains.len());
        for domain in domains {
            put!(out, "# Domain\t\t: {}\n", domain.id);
            if all.version >= CpuDomains::NAMED {
                put!(out, "# Domain name      : {}\n", Plain(&domain.name));
            }
            put!(out, "# Domain cpu map   : {}\n", Plain(&domain.mask));
            put!(out, "# Domain cpu list  : {}\n", Plain(&domain.cpus));
        }
    }
}
