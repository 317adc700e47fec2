//! Names for the stubs of procedure linkage tables.
//!
//! Linkers disagree on the size and order of stubs, so each is decoded to find the slot it jumps
//! through, and named by that slot's relocation.

use hashbrown::HashMap;
use object::elf::{self, Rel32, Rel64, Rela32, Rela64};
use object::pod::{Pod, slice_from_all_bytes};
use object::read::elf::{Rel, Rela};
use object::{Endian, Endianness};

use super::{Elf, Machine, Section};
use crate::bytes::until_nul;

pub(super) struct Stub {
    pub start: u64,
    pub size: u64,
    pub name: Vec<u8>,
}

/// What a slot of the global offset table is filled with.
#[derive(Clone, Copy)]
enum Target {
    /// A dynamic symbol, by index.
    Import(u32),
    /// Whatever the resolver at this address picks.
    Indirect(u64),
}

pub(super) fn sections(elf: &Elf) -> impl Iterator<Item = &Section> {
    [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| elf.section(name))
}

impl Elf {
    /// The procedure linkage table that holds `address`.
    pub fn plt_at(&self, address: u64) -> Option<&Section> {
        sections(self).find(|section| section.addresses().contains(&address))
    }
}

/// Covers every table with stubs. Code that belongs to no function takes its section's name.
pub(super) fn stubs(elf: &Elf, name_at: impl Fn(u64) -> Option<Vec<u8>>) -> Vec<Stub> {
    let targets = targets(elf);
    let table = table_in_ebx(elf, &targets);
    let mut stubs: Vec<Stub> = Vec::new();
    for section in sections(elf) {
        let Some(code) = elf.stored(section) else { continue };
        let mut at = 0;
        let mut in_filler = false;
        while at < code.len() {
            let start = section.address.wrapping_add(at as u64);
            let (size, slot) = match elf.machine {
                Machine::X86_64 | Machine::X86 => decode_x86(elf, section, &code[at..], start, table),
                Machine::Arm64 => decode_arm64(&code[at..], start),
                Machine::Arm => decode_arm(&code[at..], start),
                Machine::Other(_) => return Vec::new(),
            };
            let name = slot.and_then(|slot| match *targets.get(&slot)? {
                Target::Import(index) => import_name(elf, index),
                // Where a stub stands for the function's address, lld moves the function's name onto it.
                Target::Indirect(resolver) if elf.name_of(section) == b".iplt" => {
                    name_at(start).or_else(|| name_at(resolver))
                }
                Target::Indirect(resolver) => name_at(resolver),
            });
            let size = size.min(code.len() - at);
            at += size;
            let continues_filler = std::mem::replace(&mut in_filler, name.is_none()) && name.is_none();
            match stubs.last_mut() {
                Some(filler) if continues_filler => filler.size += size as u64,
                _ => {
                    let name =
                        name.map_or(elf.name_of(section).to_vec(), |name| [&name, &b"@plt"[..]].concat());
                    stubs.push(Stub { start, size: size as u64, name });
                }
            }
        }
    }
    stubs
}

/// The table that position-independent i386 stubs count their slots from. mold uses another than the
/// other linkers and says so nowhere, so this is the one from which most jumps reach a slot.
fn table_in_ebx(elf: &Elf, targets: &HashMap<u64, Target>) -> Option<u64> {
    let hits = |&table: &u64| -> usize {
        let is_hit = |jump: &&[u8]| match **jump {
            [0xff, 0xa3, a, b, c, d] => {
                targets.contains_key(&table.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
            }
            _ => false,
        };
        let code = sections(elf).filter_map(|section| elf.stored(section));
        code.map(|code| code.windows(6).filter(is_hit).count()).sum()
    };
    let tables = [".got", ".got.plt"].into_iter().filter(|_| elf.machine == Machine::X86);
    tables.filter_map(|name| Some(elf.section(name)?.address)).max_by_key(hits)
}

/// The length of the stub that `code` begins with, and the slot it jumps through.
fn decode_x86(
    elf: &Elf,
    section: &Section,
    code: &[u8],
    address: u64,
    table: Option<u64>,
) -> (usize, Option<u64>) {
    // A bare jump with two bytes of padding is the only short form.
    let short = section.entry_size == 8
        || matches!(code, [0xff, _, _, _, _, _, 0x66 | 0xcc, 0x90 | 0xcc, ..])
            && elf.name_of(section) != b".iplt"
            && code.get(8) != Some(&0xcc);
    let size = if short { 8 } else { 16 };
    let mut at = 0;
    let slot = loop {
        match *code.get(at..size.min(code.len())).unwrap_or_default() {
            [0xf3, 0x0f, 0x1e, ..] => at += 4, // endbr
            [0x41, 0xbb, ..] => at += 6,       // mov $index, %r11d
            [0xb9, ..] => at += 5,             // mov $index, %ecx
            [0xf2, ..] => at += 1,             // bnd
            [0xff, mode @ (0x25 | 0xa3), a, b, c, d, ..] => {
                let base = match (elf.machine, mode) {
                    (Machine::X86_64, _) => Some(address.wrapping_add(at as u64 + 6)),
                    (_, 0x25) => Some(0),
                    _ => table,
                };
                let slot = base.map(|base| base.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()));
                break slot.map(|slot| if elf.is_64 { slot } else { slot & 0xffff_ffff });
            }
            _ => break None,
        }
    };
    (size, slot)
}

fn instruction(code: &[u8], index: usize) -> u32 {
    code.as_chunks().0.get(index).map_or(0, |&word| u32::from_le_bytes(word))
}

/// `[bti c;] adrp x16, page; ldr x17, [x16, offset]; add; [autia1716;] br x17; [nop]`
fn decode_arm64(code: &[u8], address: u64) -> (usize, Option<u64>) {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;
    const NOP: u32 = 0xd503_201f;
    let first = usize::from(instruction(code, 0) == BTI_C);
    let (adrp, ldr) = (instruction(code, first), instruction(code, first + 1));
    let branch = (first + 2..first + 5).find(|&index| instruction(code, index) == BR_X17);
    let Some(branch) = branch.filter(|_| adrp & 0x9f00_001f == 0x9000_0010 && ldr >> 22 == 0x3e5) else {
        return (4, None);
    };
    let pages = ((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3).cast_signed() << 11 >> 11;
    let page = (address.wrapping_add(4 * first as u64) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    let words = branch + 1 + usize::from(instruction(code, branch + 1) == NOP);
    (words * 4, Some(page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8)))
}

/// `add ip, pc, #high; add ip, ip, #middle; ldr pc, [ip, #low]!`
fn decode_arm(code: &[u8], address: u64) -> (usize, Option<u64>) {
    let [high, middle, low] = [0, 1, 2].map(|index| instruction(code, index));
    if [high >> 12, middle >> 12, low >> 12] != [0xe28fc, 0xe28cc, 0xe5bcf] {
        return (4, None);
    }
    let immediate = |add: u32| u64::from((add & 0xff).rotate_right((add >> 8 & 0xf) * 2));
    (12, Some(address.wrapping_add(8 + immediate(high) + immediate(middle) + u64::from(low & 0xfff))))
}

/// The relocations of the slots that stubs can jump through, by the slot's address.
fn targets(elf: &Elf) -> HashMap<u64, Target> {
    let tables: Vec<_> = [".got", ".got.plt"].into_iter().filter_map(|name| elf.section(name)).collect();
    let mut targets = HashMap::new();
    let mut add = |slot: u64, symbol: u32, addend: Option<i64>| {
        if tables.iter().any(|table| table.addresses().contains(&slot)) {
            let stored = || Some(elf.endian.read_u32(*elf.loaded_from(slot)?.first_chunk()?).into());
            let indirect = || addend.or_else(stored).map(|address| Target::Indirect(address.cast_unsigned()));
            targets.extend(
                (symbol != 0).then_some(Target::Import(symbol)).or_else(indirect).map(|it| (slot, it)),
            );
        }
    };
    for section in elf.sections.iter().filter(|section| section.allocated) {
        let Some(bytes) = elf.stored(section) else { continue };
        match (section.kind, elf.is_64) {
            (elf::SHT_RELA, true) => each_rela::<Rela64<_>>(&bytes, elf.endian, &mut add),
            (elf::SHT_RELA, false) => each_rela::<Rela32<_>>(&bytes, elf.endian, &mut add),
            (elf::SHT_REL, true) => each_rel::<Rel64<_>>(&bytes, elf.endian, &mut add),
            (elf::SHT_REL, false) => each_rel::<Rel32<_>>(&bytes, elf.endian, &mut add),
            _ => {}
        }
    }
    targets
}

fn each_rela<R>(bytes: &[u8], endian: Endianness, add: &mut impl FnMut(u64, u32, Option<i64>))
where
    R: Rela<Endian = Endianness> + Pod,
{
    for rela in slice_from_all_bytes::<R>(bytes).unwrap_or_default() {
        add(rela.r_offset(endian).into(), rela.r_sym(endian, false), Some(rela.r_addend(endian).into()));
    }
}

fn each_rel<R>(bytes: &[u8], endian: Endianness, add: &mut impl FnMut(u64, u32, Option<i64>))
where
    R: Rel<Endian = Endianness> + Pod,
{
    for rel in slice_from_all_bytes::<R>(bytes).unwrap_or_default() {
        add(rel.r_offset(endian).into(), rel.r_sym(endian), None);
    }
}

fn import_name(elf: &Elf, index: u32) -> Option<Vec<u8>> {
    let table = elf.section_of_kind(elf::SHT_DYNSYM)?;
    // In both classes a symbol begins with the offset of its name.
    let at = (index as usize).checked_mul(if elf.is_64 { 24 } else { 16 })?;
    let name = elf.endian.read_u32(*elf.stored(table)?.get(at..)?.first_chunk()?);
    Some(until_nul(elf.stored(elf.sections.get(table.link)?)?.get(name as usize..)?).to_vec())
}
