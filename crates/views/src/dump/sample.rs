//! Every field of a sample.

use dwell_format::{
    Attr, BranchSampleType, Branches, ReadFormat, Reading, Registers, Sample, SampleType, Words, context,
};

use crate::attr_text::word;
use crate::hardware::{branch_kind, page_size, register_name, speculation};
use crate::plain::{Hex, put};

/// `arch` is the recorded machine's, which names the registers.
pub(super) fn write(out: &mut Vec<u8>, attr: &Attr, sample: &Sample, arch: &str) {
    let has = |field| attr.sample_type.intersects(field);
    let Sample { misc, task, ip, period, addr, .. } = *sample;
    put!(out, "PERF_RECORD_SAMPLE(IP, {:#x}): {}/{}: ", misc.0, task.pid, task.tid);
    put!(out, "{} period: {} addr: {}\n", Hex(ip), period as i64, Hex(addr));
    let has_calls = attr.branch_sample_type.contains(BranchSampleType::CALL_STACK);
    if has(SampleType::CALLCHAIN) {
        if has_calls {
            write_hardware_chain(out, sample);
        }
        write_chain(out, sample.callchain);
        if sample.deferred_cookie().is_some() {
            put!(out, "...... (deferred)\n");
        }
    }
    if has(SampleType::BRANCH_STACK) {
        if has_calls { write_calls(out, sample.branches) } else { write_branches(out, sample.branches) }
    }
    write_registers(out, "user", sample.user_registers, attr.sample_regs_user, arch);
    write_registers(out, "intr", sample.interrupt_registers, attr.sample_regs_intr, arch);
    if has(SampleType::STACK_USER) {
        put!(out, "... ustack: size {}, offset {:#x}\n", sample.user_stack.len(), sample.stack_offset(attr));
    }
    write_measures(out, attr, sample);
    if has(SampleType::READ) {
        write_reading(out, sample.reading);
    }
}

fn write_measures(out: &mut Vec<u8>, attr: &Attr, sample: &Sample) {
    let has = |field| attr.sample_type.intersects(field);
    let (weight, second, third) = sample.weights(attr);
    if has(SampleType::WEIGHT_STRUCT) {
        put!(out, "... weight: {weight},{second:#x},{third:#x}\n");
    } else if has(SampleType::WEIGHT) {
        put!(out, "... weight: {weight}\n");
    }
    if has(SampleType::DATA_SRC) {
        put!(out, " . data_src: {:#x}\n", sample.data_source);
    }
    if has(SampleType::PHYS_ADDR) {
        put!(out, " .. phys_addr: {:#x}\n", sample.physical_addr);
    }
    if has(SampleType::DATA_PAGE_SIZE) {
        put!(out, " .. data page size: {}\n", page_size(sample.data_page_size));
    }
    if has(SampleType::CODE_PAGE_SIZE) {
        put!(out, " .. code page size: {}\n", page_size(sample.code_page_size));
    }
    if has(SampleType::TRANSACTION) {
        put!(out, "... transaction: {:x}\n", sample.transaction);
    }
}

pub(super) fn write_chain(out: &mut Vec<u8>, chain: Words) {
    put!(out, "... FP chain: nr:{}\n", chain.len());
    for (index, address) in chain.iter().enumerate() {
        let marker = match address {
            context::HYPERVISOR => " (PERF_CONTEXT_HV)",
            context::KERNEL => " (PERF_CONTEXT_KERNEL)",
            context::USER => " (PERF_CONTEXT_USER)",
            context::USER_DEFERRED => " (PERF_CONTEXT_USER_DEFERRED)",
            context::GUEST => " (PERF_CONTEXT_GUEST)",
            context::GUEST_KERNEL => " (PERF_CONTEXT_GUEST_KERNEL)",
            context::GUEST_USER => " (PERF_CONTEXT_GUEST_USER)",
            _ => "",
        };
        put!(out, "..... {index:2}: {address:016x}{marker}\n");
    }
}

/// The addresses of a branch stack that holds calls, leaf first.
fn calls(branches: Branches<'_>) -> impl Iterator<Item = u64> {
    let leaf = branches.iter().next().map(|branch| branch.to);
    leaf.into_iter().chain(branches.iter().map(|branch| branch.from))
}

fn write_addresses(out: &mut Vec<u8>, addresses: impl Iterator<Item = u64>) {
    addresses.enumerate().for_each(|(index, address)| put!(out, "..... {index:2}: {address:016x}\n"));
}

/// The kernel's frames, followed by the user frames that the processor kept.
fn write_hardware_chain(out: &mut Vec<u8>, sample: &Sample) {
    let user = sample.callchain.iter().position(|address| address == context::USER);
    if let Some(user) = user.filter(|_| !sample.branches.entries.is_empty()) {
        let chain = || sample.callchain.iter().take(user + 1).chain(calls(sample.branches));
        put!(out, "... LBR call chain: nr:{}\n", chain().count());
        write_addresses(out, chain());
    }
}

fn write_calls(out: &mut Vec<u8>, branches: Branches) {
    put!(out, "... branch callstack: nr:{}\n", branches.iter().len() + 1);
    write_addresses(out, calls(branches));
}

fn write_branches(out: &mut Vec<u8>, branches: Branches) {
    put!(out, "... branch stack: nr:{}\n", branches.iter().len());
    for (index, branch) in branches.iter().enumerate() {
        let flags = [branch.mispredicted, branch.predicted, branch.aborted, branch.in_transaction];
        let flags: String =
            "MPAT".chars().zip(flags).map(|(letter, is_set)| if is_set { letter } else { ' ' }).collect();
        put!(
            out,
            "..... {index:2}: {:016x} -> {:016x} {} cycles {flags} ",
            branch.from,
            branch.to,
            branch.cycles
        );
        put!(out, "{:x} {} {}\n", branch.reserved, branch_kind(&branch), speculation(&branch).unwrap_or(""));
    }
    if !branches.counters.is_empty() {
        put!(out, "... branch stack counters: nr:{}\n", branches.counters.len());
        write_addresses(out, branches.counters.iter());
    }
}

fn write_registers(out: &mut Vec<u8>, which: &str, registers: Registers, mask: u64, arch: &str) {
    if registers.abi == 0 {
        return;
    }
    let abi = word("none 32-bit 64-bit", registers.abi).unwrap_or("unknown");
    put!(out, "... {which} regs: mask {mask:#x} ABI {abi}\n");
    for (number, value) in registers.numbered(mask) {
        put!(out, ".... {:5} 0x{value:016x}\n", register_name(arch, number));
    }
}

fn write_reading(out: &mut Vec<u8>, reading: Reading) {
    put!(out, "... sample_read:\n");
    for (label, time) in [("enabled", reading.time_enabled()), ("running", reading.time_running())] {
        time.inspect(|time| put!(out, "...... time {label} {time:016x}\n"));
    }
    if reading.format.contains(ReadFormat::GROUP) {
        put!(out, ".... group nr {}\n", reading.counters().count());
    }
    for counter in reading.counters() {
        put!(out, "..... id {:016x}, value {:016x}", counter.id.unwrap_or(0), counter.value);
        counter.lost.inspect(|lost| put!(out, ", lost {lost}"));
        out.push(b'\n');
    }
}

/// The reading of a `READ` record, which a thread leaves when it exits.
pub(super) fn write_final_reading(out: &mut Vec<u8>, reading: Reading) {
    let counter = reading.counters().next().unwrap_or_default();
    put!(out, "{}\n", counter.value);
    let fields = [
        ("time enabled", reading.time_enabled()),
        ("time running", reading.time_running()),
        ("id", counter.id),
        ("lost", counter.lost),
    ];
    for (label, value) in fields {
        value.inspect(|value| put!(out, "... {label:12} : {value}\n"));
    }
}
