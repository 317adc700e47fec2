//! The text of a record that is not a sample, as `script --show-*-events` and `-D` print it.

use dwell_format::{Body, FileIdentity, Kind, Lineage, Misc, Mmap, Task, Words};
use dwell_replay::Machine;

use crate::attr_text::word;
use crate::plain::{Digits, Hex, Plain, put};

const MAP_SHARED: u32 = 1;

/// Appends `PERF_RECORD_`, the record's type and what it says, and ends the line. `machine` names the
/// kernel code that a `TEXT_POKE` changed.
pub fn write(out: &mut Vec<u8>, misc: Misc, body: &Body, machine: &Machine) {
    put!(out, "PERF_RECORD_{}", body.kind().name().unwrap_or("UNKNOWN"));
    match *body {
        Body::Mmap(mmap) => write_mapping(out, misc, &mmap),
        Body::Comm { task, name } => {
            let cause = if misc.has(Misc::COMM_EXEC) { " exec" } else { "" };
            put!(out, "{cause}: {}:{}/{}", Plain(name), task.pid, task.tid);
        }
        Body::Fork(Lineage { task, parent, .. }) | Body::Exit(Lineage { task, parent, .. }) => {
            put!(out, "({}:{}):({}:{})", task.pid, task.tid, parent.pid, parent.tid);
        }
        Body::Lost { count, .. } => put!(out, " lost {count}"),
        Body::Aux { offset, size, flags } => {
            let letters = "TOPC".chars().enumerate().filter(|(bit, _)| flags >> bit & 1 != 0);
            let letters: String = letters.map(|(_, letter)| letter).collect();
            put!(out, " offset: {} size: {} flags: {} [{letters}]", Hex(offset), Hex(size), Hex(flags));
        }
        Body::ItraceStart { task } => put!(out, " pid: {} tid: {}", task.pid.0 as u32, task.tid.0 as u32),
        Body::AuxOutputHardwareId { id } => put!(out, " hw_id: {}", Hex(id)),
        Body::Switch => put!(out, " {:11}", direction(misc)),
        Body::SwitchCpuWide { other } => {
            let which = if misc.has(Misc::SWITCH_OUT) { "next" } else { "prev" };
            put!(out, " {:11}  {which} pid/tid: {:5}/{:<5}", direction(misc), other.pid, other.tid);
        }
        Body::Namespaces { task, links } => write_namespaces(out, task, links),
        Body::Ksymbol(symbol) => {
            put!(out, " addr {:x} len {} type {}", symbol.addr, symbol.length, symbol.kind);
            put!(out, " flags {:#x} name {}", symbol.flags, Plain(symbol.name));
        }
        Body::BpfEvent { kind, flags, id, .. } => put!(out, " type {kind}, flags {flags}, id {id}"),
        Body::Cgroup { id, path } => put!(out, " cgroup: {id} {}", Plain(path)),
        Body::TextPoke { addr, old, new } => {
            put!(out, " {addr:x} ");
            if let Some((symbol, address)) = machine.dsos().kernel_symbol_at(addr) {
                put!(out, "{}+{:#x}", Plain(symbol.name), address.wrapping_sub(symbol.start));
            }
            put!(out, " old len {} new len {}", old.len(), new.len());
            for (label, code) in [("Old", old), ("New", new)] {
                for line in code.chunks(16) {
                    put!(out, "\n            {label} bytes:");
                    line.iter().for_each(|byte| put!(out, " {byte:02x}"));
                }
            }
        }
        Body::Other { kind: Kind::BPF_METADATA, payload } => write_program_metadata(out, payload),
        _ => {}
    }
    out.push(b'\n');
}

fn direction(misc: Misc) -> &'static str {
    match (misc.has(Misc::SWITCH_OUT), misc.has(Misc::SWITCH_OUT_PREEMPT)) {
        (false, _) => "IN",
        (true, false) => "OUT",
        (true, true) => "OUT preempt",
    }
}

/// A mapping's rights as /proc shows them, such as `r-xp`.
pub(crate) fn permissions(protection: u32, flags: u32) -> String {
    let rights = "rwx".chars().enumerate().map(|(bit, it)| if protection >> bit & 1 != 0 { it } else { '-' });
    rights.chain([if flags & MAP_SHARED != 0 { 's' } else { 'p' }]).collect()
}

fn write_mapping(out: &mut Vec<u8>, misc: Misc, mmap: &Mmap) {
    let Mmap { task, start, length, file_offset, .. } = *mmap;
    put!(out, " {}/{}: [{}({}) @ {}", task.pid, task.tid, Hex(start), Hex(length), Hex(file_offset));
    let rights = permissions(mmap.protection, mmap.flags);
    match mmap.identity {
        FileIdentity::None => put!(out, "]: {}", if misc.has(Misc::MMAP_DATA) { 'r' } else { 'x' }),
        FileIdentity::BuildId(id) => put!(out, " <{}>]: {rights}", Digits(id)),
        FileIdentity::Inode { major, minor, number, generation } => {
            put!(out, " {major:02x}:{minor:02x} {number} {generation}]: {rights}");
        }
    }
    put!(out, " {}", Plain(mmap.path));
}

/// The payload is a program's name, a count, and that many keys and values, all of fixed sizes.
fn write_program_metadata(out: &mut Vec<u8>, payload: &[u8]) {
    const NAME: usize = 512;
    const KEY: usize = 64;
    const VALUE: usize = 256;
    fn text(field: &[u8]) -> Plain<&[u8]> {
        Plain(field.split(|&byte| byte == 0).next().unwrap_or_default())
    }
    let Some((name, rest)) = payload.split_first_chunk::<NAME>() else { return };
    let Some((count, entries)) = rest.split_first_chunk() else { return };
    put!(out, " prog {}", text(name));
    for (index, entry) in (0..u64::from_le_bytes(*count)).zip(entries.chunks_exact(KEY + VALUE)) {
        put!(out, "\n  entry {index}: {:>20} = {}", text(&entry[..KEY]), text(&entry[KEY..]));
    }
}

fn write_namespaces(out: &mut Vec<u8>, task: Task, links: Words) {
    put!(out, " {}/{} - nr_namespaces: {}\n\t\t[", task.pid, task.tid, links.len() / 2);
    for (index, link) in links.0.as_chunks::<2>().0.iter().enumerate() {
        let separator = match index {
            0 => "",
            _ if index % 4 == 0 => ", \n\t\t ",
            _ => ", ",
        };
        let [device, inode] = link.map(u64::from_le_bytes);
        let name = word("net uts ipc pid user mnt cgroup", index as u64).unwrap_or("UNKNOWN");
        put!(out, "{separator}{index}/{name}: {device}/{}", Hex(inode));
    }
    out.push(b']');
}
