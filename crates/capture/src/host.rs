//! Describes this machine in a recording's header.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use dwell_format::features::{
    Cache, CacheLineSize, Caches, CpuCapabilities, CpuCounts, CpuPlace, CpuTopology, ElfMachine,
    HybridTopology, MemoryNode, MemoryTopology, NumaNode, NumaNodes, Pairs, PmuCapabilities, PmuMappings,
    TotalMemory,
};
use dwell_format::{Feature, Features};
use dwell_sys::cpus;

const CPUS: &str = "/sys/devices/system/cpu";
const NODES: &str = "/sys/devices/system/node";
const PMUS: &str = "/sys/bus/event_source/devices";

/// Adds the sections about this machine. What it doesn't reveal is left out.
pub fn describe(features: &mut Features) {
    let system = rustix::system::uname();
    features.set_text(Feature::HOSTNAME, system.nodename().to_bytes());
    features.set_text(Feature::OSRELEASE, system.release().to_bytes());
    features.set_text(Feature::VERSION, concat!("dwell ", env!("CARGO_PKG_VERSION")));
    features.set_text(Feature::ARCH, system.machine().to_bytes());
    if let Some(machine) = elf_machine(std::env::consts::ARCH) {
        features.set(&ElfMachine { machine, flags: 0 });
    }
    describe_model(features);
    describe_cpus(features);
    describe_memory(features);
    describe_pmus(features);
}

fn elf_machine(architecture: &str) -> Option<u32> {
    let machines = [("x86", 3), ("arm", 40), ("x86_64", 62), ("aarch64", 183), ("riscv64", 243)];
    machines.into_iter().find(|machine| machine.0 == architecture).map(|machine| machine.1)
}

fn describe_model(features: &mut Features) {
    // The kernel writes each CPU's paragraph when it is asked for, so only the first is read.
    let lines = File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    let first: Vec<_> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let field = |name: &str| {
        let mut fields = first.iter().filter_map(|line| line.split_once(':'));
        fields.find(|field| field.0.trim() == name).map(|field| field.1.trim())
    };
    if let Some(model) = field("model name") {
        features.set_text(Feature::CPUDESC, Vec::from_iter(model.split_whitespace()).join(" "));
    }
    let x86: Option<Vec<_>> =
        ["vendor_id", "cpu family", "model", "stepping"].into_iter().map(field).collect();
    let arm = || text(format!("{CPUS}/cpu0/regs/identification/midr_el1"));
    if let Some(id) = x86.map(|parts| parts.join(",")).or_else(arm) {
        features.set_text(Feature::CPUID, id);
    }
}

fn describe_cpus(features: &mut Features) {
    let Ok(online) = cpus::online() else { return };
    let present = text(format!("{CPUS}/present")).and_then(|list| cpus::parse_list(&list));
    let available = present.iter().flatten().chain(&online).max().map_or(0, |last| last + 1);
    features.set(&CpuCounts { available, online: online.len() as u32 });

    let of_cpu = |cpu: u32, name: &str| format!("{CPUS}/cpu{cpu}/topology/{name}");
    let distinct = |name: &str| {
        let mut lists = Vec::new();
        online.iter().filter_map(|&cpu| text(of_cpu(cpu, name))).for_each(|list| add_new(&mut lists, list));
        lists
    };
    let place = |cpu| {
        let [core, socket, die] =
            ["core_id", "physical_package_id", "die_id"].map(|name| number(of_cpu(cpu, name)).unwrap_or(-1));
        CpuPlace { core, socket, die }
    };
    let topology = CpuTopology {
        sockets: distinct("core_siblings_list"),
        threads: distinct("thread_siblings_list"),
        dies: distinct("die_cpus_list"),
        cpus: (0..available).map(place).collect(),
    };
    topology.add_to(features);

    let caches = caches(&online);
    if let Some(innermost) = caches.first() {
        features.set(&CacheLineSize(innermost.line_size));
        features.set(&Caches(caches));
    }
}

fn caches(online: &[u32]) -> Vec<Cache> {
    let mut caches: Vec<Cache> = Vec::new();
    for (_, directory) in online.iter().flat_map(|cpu| numbered(format!("{CPUS}/cpu{cpu}/cache"), "index")) {
        let size_of = |name| number(directory.join(name)).unwrap_or(0);
        let text_of = |name| text(directory.join(name)).unwrap_or_default();
        let (level, kind, cpus) = (size_of("level"), text_of("type"), text_of("shared_cpu_list"));
        if !caches.iter().any(|seen| seen.level == level && seen.kind == kind && seen.cpus == cpus) {
            let [line_size, sets, ways] =
                ["coherency_line_size", "number_of_sets", "ways_of_associativity"].map(size_of);
            caches.push(Cache { level, line_size, sets, ways, kind, size: text_of("size"), cpus });
        }
    }
    caches.sort_by_key(|cache| cache.level);
    caches
}

fn describe_memory(features: &mut Features) {
    if let Some(total) = text("/proc/meminfo").and_then(|table| kibibytes(&table, "MemTotal:")) {
        features.set(&TotalMemory(total));
    }
    let nodes = numbered(NODES, "node");
    let describe = |(id, directory): &(u32, PathBuf)| {
        let table = text(directory.join("meminfo"))?;
        let (total, free) = (kibibytes(&table, "MemTotal:")?, kibibytes(&table, "MemFree:")?);
        Some(NumaNode { id: *id, total, free, cpus: text(directory.join("cpulist"))? })
    };
    let described: Vec<_> = nodes.iter().filter_map(describe).collect();
    if described.is_empty() {
        return;
    }
    features.set(&NumaNodes(described));
    let block_size = text("/sys/devices/system/memory/block_size_bytes");
    if let Some(block_size) = block_size.and_then(|size| u64::from_str_radix(&size, 16).ok()) {
        let blocks = |(id, directory): &(u32, PathBuf)| {
            let mut node = MemoryNode { id: (*id).into(), bitmap: Vec::new() };
            numbered(directory, "memory").iter().for_each(|block| node.insert(block.0 as usize));
            node
        };
        features.set(&MemoryTopology { block_size, nodes: nodes.iter().map(blocks).collect() });
    }
}

fn kibibytes(table: &str, name: &str) -> Option<u64> {
    table.split_once(name)?.1.split_whitespace().next()?.parse().ok()
}

fn describe_pmus(features: &mut Features) {
    let mut pmus = entries(PMUS);
    let is_core = |(name, directory): &(String, PathBuf)| name == "cpu" || directory.join("cpus").exists();
    pmus.sort_by_cached_key(|pmu| !is_core(pmu));
    let numbers =
        pmus.iter().filter_map(|(name, directory)| Some((number(directory.join("type"))?, name.clone())));
    features.set(&PmuMappings(numbers.collect()));

    let cores: Pairs = pmus
        .iter()
        .filter_map(|(name, directory)| Some((name.clone(), text(directory.join("cpus"))?)))
        .collect();
    if cores.len() > 1 {
        features.set(&HybridTopology(cores));
    }
    let mut others = Vec::new();
    for (name, directory) in pmus {
        let files = entries(directory.join("caps")).into_iter();
        let capabilities: Pairs = files.filter_map(|(name, path)| Some((name, text(path)?))).collect();
        if name == "cpu" {
            features.set(&CpuCapabilities(capabilities));
        } else if !capabilities.is_empty() {
            others.push((name, capabilities));
        }
    }
    if !others.is_empty() {
        features.set(&PmuCapabilities(others));
    }
}

fn add_new(lists: &mut Vec<String>, list: String) {
    if !lists.contains(&list) {
        lists.push(list);
    }
}

fn text(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

/// A directory's entries, by name.
fn entries(directory: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    let found = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        found.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect();
    entries.sort();
    entries
}

/// A directory's entries whose names are `prefix` and a number, by number.
fn numbered(directory: impl AsRef<Path>, prefix: &str) -> Vec<(u32, PathBuf)> {
    let number = |(name, path): (String, PathBuf)| Some((name.strip_prefix(prefix)?.parse().ok()?, path));
    let mut entries: Vec<_> = entries(directory).into_iter().filter_map(number).collect();
    entries.sort();
    entries
}
