//! Finds an address in a binary's call frame information and compiles its row to a [`Rule`].

use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow, Vendor,
};

use super::Arch;
use super::rule::{Formula, General, Plain, Recovery, Rule};
use crate::Binary;
use crate::bytes::Bytes;
use crate::elf::{Elf, Machine};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub(super) type Scratch = UnwindContext<usize>;

/// A binary's frame sections, each opened only if those before it lack an address.
#[derive(Default)]
pub(crate) struct FrameTables {
    eh_frame: OnceLock<Option<FrameTable>>,
    debug_frame: OnceLock<Option<FrameTable>>,
}

struct FrameTable {
    bytes: Bytes,
    bases: BaseAddresses,
    /// `.eh_frame_hdr`, if it has the linker's search table.
    header: Option<Bytes>,
    /// Otherwise the first address and offset of each entry, sorted.
    index: OnceLock<Vec<(u64, usize)>>,
}

pub(super) fn rule_at(binary: &Binary, address: u64, arch: Arch, scratch: &mut Scratch) -> Option<Rule> {
    let (elf, tables) = (&binary.elf, &binary.frame_tables);
    let vendor = if elf.machine == Machine::Arm64 { Vendor::AArch64 } else { Vendor::Default };
    let from_eh_frame =
        tables.eh_frame.get_or_init(|| FrameTable::eh_frame(elf)).as_ref().and_then(|table| {
            let mut section = EhFrame::new(&table.bytes, LittleEndian);
            section.set_address_size(elf.address_size());
            section.set_vendor(vendor);
            table.rule_at(&section, address, arch, scratch)
        });
    from_eh_frame.or_else(|| {
        let load = || {
            let bytes = elf
                .contents(".debug_frame")
                .or_else(|| binary.local_debug_file()?.elf.contents(".debug_frame"))?;
            Some(FrameTable { bytes, bases: BaseAddresses::default(), header: None, index: OnceLock::new() })
        };
        let table = tables.debug_frame.get_or_init(load).as_ref()?;
        let mut section = DebugFrame::new(&table.bytes, LittleEndian);
        section.set_address_size(elf.address_size());
        section.set_vendor(vendor);
        table.rule_at(&section, address, arch, scratch)
    })
}

impl FrameTable {
    fn eh_frame(elf: &Elf) -> Option<Self> {
        let address_of = |name| elf.section(name).map(|section| section.address);
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(elf.eh_frame_header.unwrap_or(0))
            .set_text(address_of(".text").unwrap_or(0))
            .set_got(address_of(".got").unwrap_or(0));
        let header = elf.eh_frame_header.and_then(|address| elf.loaded_from(address));
        let parsed = header
            .as_ref()
            .and_then(|bytes| EhFrameHdr::new(bytes, LittleEndian).parse(&bases, elf.address_size()).ok());
        let (address, bytes) = match elf.section(".eh_frame") {
            Some(section) => (section.address, elf.stored(section)?),
            None => {
                let address = parsed.as_ref()?.eh_frame_ptr().direct().ok()?;
                (address, elf.loaded_from(address)?)
            }
        };
        let searchable = parsed.is_some_and(|parsed| parsed.table().is_some());
        let header = header.filter(|_| searchable);
        Some(Self { bytes, bases: bases.set_eh_frame(address), header, index: OnceLock::new() })
    }

    /// The offset of the last entry that starts at or before `address`.
    fn entry_near<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        address: u64,
        arch: Arch,
    ) -> Option<usize> {
        if let Some(header) = &self.header {
            if let Some(entry) = search_usual(header, self.bases.eh_frame_hdr.section?, address) {
                return entry.checked_sub(self.bases.eh_frame.section?)?.try_into().ok();
            }
            let header = EhFrameHdr::new(header, LittleEndian).parse(&self.bases, arch.word()).ok()?;
            let entry = header.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
            return entry.checked_sub(self.bases.eh_frame.section?)?.try_into().ok();
        }
        let index = self.index.get_or_init(|| {
            let (mut index, mut entries) = (Vec::new(), section.entries(&self.bases));
            while let Ok(Some(entry)) = entries.next() {
                // The entries of discarded functions are left at address zero.
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(entry) = partial.parse(S::cie_from_offset)
                    && entry.initial_address() != 0
                    && entry.len() != 0
                {
                    index.push((entry.initial_address(), entry.offset()));
                }
            }
            index.sort_unstable();
            index
        });
        Some(index[index.partition_point(|entry| entry.0 <= address).checked_sub(1)?].1)
    }

    fn rule_at<'a, S>(&self, section: &S, address: u64, arch: Arch, scratch: &mut Scratch) -> Option<Rule>
    where
        S: UnwindSection<Reader<'a>>,
    {
        let offset = self.entry_near(section, address, arch)?;
        let entry = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        if !entry.contains(address) {
            return None;
        }
        let row = entry.unwind_info_for_address(section, &self.bases, scratch, address).ok()?;
        self.compile(row, entry.cie().return_address_register(), entry.is_signal_trampoline(), arch)
    }

    fn compile(
        &self,
        row: &UnwindTableRow<usize>,
        link: Register,
        is_signal: bool,
        arch: Arch,
    ) -> Option<Rule> {
        match row.register(link) {
            Some(RegisterRule::Undefined) => return Some(Rule::Outermost),
            // Only arm64 leaves a return address in a register without saying so.
            None if arch != Arch::Arm64 => return Some(Rule::Outermost),
            _ => {}
        }
        let number = |register: Register| u8::try_from(register.0).ok().filter(|&number| number <= arch.ip());
        let expression = |code: &UnwindExpression<usize>| {
            Some(Formula::Expression(self.bytes.get(code.offset..)?.get(..code.length)?.into()))
        };
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Formula::Register(number(*register)?, *offset),
            CfaRule::Expression(code) => expression(code)?,
        };
        let mut registers = Vec::new();
        for (register, rule) in row.registers() {
            let Some(register) = number(*register) else { continue };
            let recovery = match rule {
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => Recovery::SavedAt(Formula::Cfa(*offset)),
                RegisterRule::ValOffset(offset) => Recovery::Is(Formula::Cfa(*offset)),
                RegisterRule::Register(other) => {
                    number(*other).map_or(Recovery::Lost, |other| Recovery::Is(Formula::Register(other, 0)))
                }
                RegisterRule::Expression(code) => Recovery::SavedAt(expression(code)?),
                RegisterRule::ValExpression(code) => Recovery::Is(expression(code)?),
                _ => Recovery::Lost,
            };
            registers.push((register, recovery));
        }
        let general = General { cfa, link: number(link)?, registers, is_signal };
        Some(as_plain(&general, arch).map_or_else(|| Rule::General(Box::new(general)), Rule::Plain))
    }
}

/// Searches an `.eh_frame_hdr` at `base` that has the layout which all linkers write: a count, and then pairs of
/// 32-bit distances from `base`. gimli takes any layout, and several times as long.
fn search_usual(header: &[u8], base: u64, address: u64) -> Option<u64> {
    let [1, 0x1b, 0x03, 0x3b, _, _, _, _, rest @ ..] = header else { return None };
    let (count, table) = rest.split_first_chunk()?;
    let pairs = table.as_chunks::<4>().0.as_chunks::<2>().0.get(..u32::from_le_bytes(*count) as usize)?;
    let absolute = |distance| base.wrapping_add_signed(i32::from_le_bytes(distance).into());
    let after = pairs.partition_point(|&[start, _]| absolute(start) <= address);
    Some(absolute(pairs.get(after.saturating_sub(1))?[1]))
}

fn as_plain(rule: &General, arch: Arch) -> Option<Plain> {
    let (Formula::Register(base, offset), false) = (&rule.cfa, rule.is_signal) else { return None };
    let plain = Plain::new(*base, (*offset).try_into().ok()?, rule.link);
    rule.registers.iter().try_fold(plain, |plain, (register, recovery)| match recovery {
        Recovery::SavedAt(Formula::Cfa(offset)) if *register != arch.sp() => plain.saving(*register, *offset),
        _ => None,
    })
}
