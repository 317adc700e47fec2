//! The hardware, cache and software events that the kernel's ABI numbers.

use dwell_format::attr::{kind, software};
use dwell_format::{Attr, AttrFlags};

use crate::{Alias, Encoding};

/// By config: the names, the usual one first, and a description.
type Table = [(&'static [&'static str], &'static str)];

const HARDWARE: &Table = &[
    (&["cycles", "cpu-cycles"], "CPU cycles, at whatever frequency the CPU ran"),
    (&["instructions"], "Instructions retired"),
    (&["cache-references"], "Accesses to a cache, usually the last level"),
    (&["cache-misses"], "Misses in a cache, usually the last level"),
    (&["branches", "branch-instructions"], "Branch instructions retired"),
    (&["branch-misses"], "Branches that were mispredicted"),
    (&["bus-cycles"], "Cycles of the bus clock"),
    (&["stalled-cycles-frontend", "idle-cycles-frontend"], "Cycles in which no instruction was issued"),
    (&["stalled-cycles-backend", "idle-cycles-backend"], "Cycles in which no instruction was retired"),
    (&["ref-cycles"], "CPU cycles at a fixed reference frequency"),
];

const SOFTWARE: &Table = &[
    (&["cpu-clock"], "Time, by each CPU's timer"),
    (&["task-clock"], "Time for which the task ran"),
    (&["page-faults", "faults"], "Page faults of any kind"),
    (&["context-switches", "cs"], "Switches from one task to another"),
    (&["cpu-migrations", "migrations"], "Moves of a task to another CPU"),
    (&["minor-faults"], "Page faults that needed no I/O"),
    (&["major-faults"], "Page faults that needed I/O"),
    (&["alignment-faults"], "Unaligned accesses that the kernel fixed up"),
    (&["emulation-faults"], "Instructions that the kernel emulated"),
    (&["dummy"], "Counts nothing, but carries mmap, comm and task records"),
    (&["bpf-output"], "Data written by BPF programs"),
    (&["cgroup-switches"], "Switches to a task in another cgroup"),
];

/// Each cache's names, and which of load, store and prefetch apply to it.
const CACHES: [(&[&str], [bool; 3]); 7] = [
    (&["L1-dcache", "l1-d", "l1d", "L1-data"], [true, true, true]),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction"], [true, false, true]),
    (&["LLC", "L2"], [true, true, true]),
    (&["dTLB", "d-tlb", "Data-TLB"], [true, true, true]),
    (&["iTLB", "i-tlb", "Instruction-TLB"], [true, false, false]),
    (&["branch", "branches", "bpu", "btb", "bpc"], [true, false, false]),
    (&["node"], [true, true, true]),
];
/// Singular, plural, then synonyms.
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [&[&str]; 2] = [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

fn aliases(table: &'static Table, kind: u32) -> impl Iterator<Item = Alias> {
    table.iter().zip(0..).flat_map(move |(&(names, description), config)| {
        names.iter().map(move |name| Alias::new(name, Encoding::Fixed { kind, config }, description))
    })
}

pub(crate) fn software_aliases() -> impl Iterator<Item = Alias> {
    aliases(SOFTWARE, kind::SOFTWARE).map(|alias| match alias.encoding {
        Encoding::Fixed { config: software::CPU_CLOCK | software::TASK_CLOCK, .. } => {
            Alias { unit: "msec".into(), scale: 1e-6, ..alias }
        }
        Encoding::Fixed { config: software::BPF_OUTPUT, .. } => Alias { period: Some(1), ..alias },
        _ => alias,
    })
}

/// The hardware events, and each cache event under its usual name.
pub(crate) fn core_aliases() -> impl Iterator<Item = Alias> {
    let configs = (0..7).flat_map(|cache| (0..6).map(move |rest| cache | (rest / 2) << 8 | (rest % 2) << 16));
    let caches = configs.filter_map(|config| Some(cache_alias(&cache_name(config).ok()?, config)));
    aliases(HARDWARE, kind::HARDWARE).chain(caches)
}

/// A hardware or cache event by any of its names.
pub(crate) fn core_alias(name: &str) -> Option<Alias> {
    let hardware = aliases(HARDWARE, kind::HARDWARE).find(|alias| alias.name.eq_ignore_ascii_case(name));
    hardware.or_else(|| Some(cache_alias(name, cache_config(name)?)))
}

fn cache_alias(name: &str, config: u64) -> Alias {
    let [cache, operation, result, ..] = config.to_le_bytes().map(usize::from);
    let outcome = if result == 1 { " that missed" } else { "" };
    let description = format!("{} {}{outcome}", CACHES[cache].0[0], OPERATIONS[operation][1]);
    Alias::new(name, Encoding::Fixed { kind: kind::CACHE, config }, &description)
}

/// Takes one of the names, with the dash after it, and gives the index of its list.
fn take_part<'a>(rest: &mut &str, lists: impl IntoIterator<Item = &'a [&'a str]>) -> Option<usize> {
    let after = |name: &&str| {
        let (head, tail) = rest.split_at_checked(name.len())?;
        let tail =
            if tail.is_empty() { tail } else { tail.strip_prefix('-').filter(|tail| !tail.is_empty())? };
        head.eq_ignore_ascii_case(name).then_some(tail)
    };
    let (index, tail) = lists
        .into_iter()
        .enumerate()
        .find_map(|(index, names)| Some((index, names.iter().find_map(after)?)))?;
    *rest = tail;
    Some(index)
}

/// Parses `CACHE[-OPERATION][-RESULT]`, where the last two may change places.
fn cache_config(mut rest: &str) -> Option<u64> {
    let cache = take_part(&mut rest, CACHES.map(|(names, _)| names))?;
    let first = take_part(&mut rest, OPERATIONS);
    let result = take_part(&mut rest, RESULTS).unwrap_or(0);
    let operation = first.or_else(|| take_part(&mut rest, OPERATIONS)).unwrap_or(0);
    (rest.is_empty() && CACHES[cache].1[operation]).then_some((cache | operation << 8 | result << 16) as u64)
}

/// The error is perf's name for a config that means nothing.
fn cache_name(config: u64) -> Result<String, &'static str> {
    let [cache, operation, result, ..] = config.to_le_bytes().map(usize::from);
    let (names, applies) = CACHES.get(cache).ok_or("unknown-ext-hardware-cache-type")?;
    let forms = OPERATIONS.get(operation).ok_or("unknown-ext-hardware-cache-op")?;
    match result {
        2.. => Err("unknown-ext-hardware-cache-result"),
        _ if !applies[operation] => Err("invalid-cache"),
        0 => Ok(format!("{}-{}", names[0], forms[1])),
        1 => Ok(format!("{}-{}-misses", names[0], forms[0])),
    }
}

/// The name that perf gives an event whose recording has none for it, such as `cycles:u`. A
/// tracepoint's is `unknown tracepoint`: its real name is in the tracing data.
pub fn name_of(attr: &Attr) -> String {
    let usual = |table: &Table, config: u64, unknown: &str| {
        let entry = usize::try_from(config).ok().and_then(|index| table.get(index));
        entry.map_or(unknown, |(names, _)| names[0]).to_owned()
    };
    let base = match attr.kind {
        // The high half names the PMU on a hybrid machine.
        kind::HARDWARE => usual(HARDWARE, attr.config & 0xffff_ffff, "unknown-hardware"),
        kind::SOFTWARE => usual(SOFTWARE, attr.config, "unknown-software"),
        kind::CACHE => cache_name(attr.config).unwrap_or_else(String::from),
        kind::RAW => format!("raw {:#x}", attr.config),
        kind::BREAKPOINT => {
            let access = "rwx".chars().zip([1, 2, 4]).filter(|(_, bit)| attr.bp_type & bit != 0);
            format!("mem:{:#x}:{}", attr.config1, access.map(|(letter, _)| letter).collect::<String>())
        }
        kind::TRACEPOINT => return "unknown tracepoint".into(),
        other => return format!("unknown event PMU={} config={:#x}", other as i32, attr.config),
    };
    let included = |choices: &[(char, AttrFlags)]| -> String {
        let any_excluded = choices.iter().any(|&(_, flag)| attr.flags.contains(flag));
        let shown = choices.iter().filter(|&&(_, flag)| any_excluded && !attr.flags.contains(flag));
        shown.map(|&(letter, _)| letter).collect()
    };
    let modifiers = [
        included(&[
            ('k', AttrFlags::EXCLUDE_KERNEL),
            ('u', AttrFlags::EXCLUDE_USER),
            ('h', AttrFlags::EXCLUDE_HV),
        ]),
        "p".repeat(attr.precise_ip.into()),
        included(&[('H', AttrFlags::EXCLUDE_HOST), ('G', AttrFlags::EXCLUDE_GUEST)]),
    ]
    .concat();
    if modifiers.is_empty() { base } else { format!("{base}:{modifiers}") }
}
