//! The flags that say what a recording holds.

use anyhow::{Context, Result, bail, ensure};
use dwell_capture::{CallGraph, Level, RegisterSet, Settings};
use dwell_format::{AttrFlags, BranchSampleType, SampleType};
use dwell_sys::{Clock, limits};

use crate::options::{Table, Value, set};

pub fn table() -> Table<Settings> {
    Table::<Settings>::shared()
        .switch("--strict-freq", "Fail if the kernel allows no such frequency", |it, on| {
            it.strict_frequency = on
        })
        .switch("-n --no-samples", "Count the events without sampling them", |it, on| it.no_samples = on)
        .checked("--all-user", "Sample only in user space", |it, on| choose(&mut it.level, Level::User, on))
        .checked("--all-kernel", "Sample only in the kernel", |it, on| {
            choose(&mut it.level, Level::Kernel, on)
        })
        .value("-m --mmap-pages SIZE", "Each CPU's ring, in pages or with a unit as in 4M", |it, value| {
            set(&mut it.ring_pages, ring_pages(value.text()?)?)
        })
        .switch("--no-buffering", "Write each sample at once", |it, on| it.no_buffering = on)
        .include(caller_flags(), |it| it)
        .include(field_flags(), |it| it)
        .include(memory_flags(), |it| it)
        .include(sideband_flags(), |it| it)
}

fn caller_flags() -> Table<Settings> {
    Table::<Settings>::shared()
        .value(
            "--call-graph MODE",
            "Record callers: fp[,FRAMES], dwarf[,BYTES] or unwind[,BYTES]",
            |it, value| set(&mut it.call_graph, value.parse::<CallGraph>()?),
        )
        .negated(|it| it.call_graph = None)
        .checked("--user-callchains", "Keep only the callers in user space", |it, on| {
            choose(&mut it.chain_level, Level::User, on)
        })
        .checked("--kernel-callchains", "Keep only the callers in the kernel", |it, on| {
            choose(&mut it.chain_level, Level::Kernel, on)
        })
        .switch("-b --branch-any", "Record the last branches taken", |it, on| {
            it.branches = if on { BranchSampleType::ANY } else { BranchSampleType::empty() }
        })
        .value(
            "-j --branch-filter KINDS",
            "Record the last branches of kinds such as any_call,u",
            |it, value| {
                let filter = dwell_events::branch_filter(value.text()?);
                set(
                    &mut it.branches,
                    filter.context("expected filters such as any, any_call, any_ret, cond or u")?,
                )
            },
        )
}

fn field_flags() -> Table<Settings> {
    Table::<Settings>::shared()
        .switch("-R --raw-samples", "Record every event's raw payload", |it, on| {
            it.extra_fields.set(SampleType::RAW | SampleType::CPU, on);
        })
        .switch("-T --timestamp", "Record times (default)", |it, on| force(it, SampleType::TIME, on))
        .switch("-P --period", "Record periods, even fixed ones", |it, on| force(it, SampleType::PERIOD, on))
        .switch("--sample-cpu", "Record each sample's CPU", |it, on| it.extra_fields.set(SampleType::CPU, on))
        .switch("--sample-identifier", "Begin each sample with its event's id", |it, on| {
            it.extra_fields.set(SampleType::IDENTIFIER, on);
        })
        .switch("--transaction", "Record the flags of hardware transactions", |it, on| {
            it.extra_fields.set(SampleType::TRANSACTION, on);
        })
        .attached("--user-regs NAMES", "Record these registers of user space, or all", |it, value| {
            set(&mut it.user_registers, registers(value)?)
        })
        .attached("-I --intr-regs NAMES", "Record these registers as interrupted, or all", |it, value| {
            set(&mut it.interrupt_registers, registers(value)?)
        })
        .switch("--running-time", "Record running times with the counts of :S", |it, on| it.running_time = on)
        .value(
            "-k --clockid CLOCK",
            "Take times from monotonic, monotonic_raw, realtime or boottime",
            |it, value| set(&mut it.clock, clock(value.text()?)?),
        )
        .negated(|it| it.clock = None)
}

fn memory_flags() -> Table<Settings> {
    Table::<Settings>::shared()
        .switch("-d --data", "Record data addresses", |it, on| {
            it.extra_fields.set(SampleType::ADDR | SampleType::DATA_SRC, on);
        })
        .switch("--sample-mem-info", "Record where data came from", |it, on| {
            it.extra_fields.set(SampleType::DATA_SRC, on);
        })
        .switch("-W --weight", "Record each sample's cost, where the CPU gives one", |it, on| {
            it.extra_fields.set(SampleType::WEIGHT_STRUCT, on);
        })
        .switch("--phys-data", "Record physical addresses", |it, on| {
            it.extra_fields.set(SampleType::PHYS_ADDR, on);
        })
        .switch("--data-page-size", "Record the size of the data's page", |it, on| {
            it.extra_fields.set(SampleType::DATA_PAGE_SIZE, on);
        })
        .switch("--code-page-size", "Record the size of the code's page", |it, on| {
            it.extra_fields.set(SampleType::CODE_PAGE_SIZE, on);
        })
}

fn sideband_flags() -> Table<Settings> {
    Table::<Settings>::shared()
        .switch("-s --stat", "Record each new thread's count as it exits", |it, on| it.thread_counts = on)
        .switch("--switch-events", "Record context switches", |it, on| {
            it.extra_records.set(AttrFlags::CONTEXT_SWITCH, on);
        })
        .switch("--latency", "The same, for report --latency", |it, on| {
            it.extra_records.set(AttrFlags::CONTEXT_SWITCH, on);
        })
        .switch("--namespaces", "Record each thread's namespaces", |it, on| {
            it.extra_records.set(AttrFlags::NAMESPACES, on);
        })
        .switch("--all-cgroups", "Record each sample's control group", |it, on| {
            it.extra_records.set(AttrFlags::CGROUP, on);
            it.extra_fields.set(SampleType::CGROUP, on);
        })
        .switch("--data-mmap", "Record mappings that hold no code", |it, on| {
            it.extra_records.set(AttrFlags::MMAP_DATA, on);
            it.omitted_records.set(AttrFlags::MMAP_DATA, !on);
        })
        .switch("--no-bpf-event", "Leave out the loading of BPF programs", |it, on| {
            it.omitted_records.set(AttrFlags::BPF_EVENT, on);
        })
        .switch("--buildid-mmap", "Name mapped files by build id (default)", |it, on| {
            it.omitted_records.set(AttrFlags::BUILD_ID, !on);
        })
}

/// Of two flags that exclude each other, the later one holds.
fn choose(chosen: &mut Option<Level>, level: Level, on: bool) -> Result<()> {
    let other = chosen.filter(|&other| other != level);
    ensure!(!on || other.is_none(), "user space and the kernel can't both be chosen alone");
    *chosen = if on { Some(level) } else { other };
    Ok(())
}

fn force(settings: &mut Settings, field: SampleType, on: bool) {
    settings.extra_fields.set(field, on);
    settings.omitted_fields.set(field, !on);
}

fn registers(names: Option<&Value>) -> Result<RegisterSet> {
    names.map_or(Ok(RegisterSet::all()), Value::parse)
}

fn clock(text: &str) -> Result<Clock> {
    let name = text.to_ascii_lowercase();
    let name = match name.trim_start_matches("clock_") {
        "mono" => "monotonic",
        "raw" => "monotonic_raw",
        "real" => "realtime",
        "boot" => "boottime",
        name => name,
    };
    let found =
        Clock::NAMED.iter().find(|&&(known, clock)| known == name || name.parse() == Ok(clock as u32));
    found.map(|&(_, clock)| clock).context("expected monotonic, monotonic_raw, realtime or boottime")
}

/// Rounds up to a power of two, which the kernel needs.
pub fn ring_pages(text: &str) -> Result<usize> {
    const LARGEST: usize = 2 << 30;
    let page = limits::page_size();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit {
        "" => page,
        "B" => 1,
        "K" => 1 << 10,
        "M" => 1 << 20,
        "G" => 1 << 30,
        _ => bail!("expected a number of pages, or a size in B, K, M or G"),
    };
    let bytes = digits.parse::<usize>().ok().and_then(|count| count.checked_mul(unit));
    let bytes =
        bytes.filter(|bytes| (1..=LARGEST).contains(bytes)).context("expected from one page to 2G")?;
    Ok(bytes.div_ceil(page).next_power_of_two())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_ring_is_the_least_power_of_two_that_holds_the_size(bits in 0..40, raw: u64, unit in 0..4usize) {
            let count = raw >> (63 - bits);
            let bytes = u128::from(count) << (10 * unit);
            match ring_pages(&format!("{count}{}", ["B", "K", "M", "G"][unit])) {
                Ok(pages) => {
                    let size = (pages * limits::page_size()) as u128;
                    prop_assert!(pages.is_power_of_two() && size >= bytes && (pages == 1 || size / 2 < bytes));
                }
                Err(_) => prop_assert!(bytes == 0 || bytes > 2 << 30),
            }
        }
    }
}
