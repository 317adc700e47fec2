//! Gathers a binary's symbol tables into one.

use std::io::Read;

use memchr::memmem;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use object::{Endianness, Object, ObjectSymbol};

use super::{Elf, MAX_INFLATION, Machine, Section, plt};
use crate::bytes::Bytes;
use crate::table::{Binding, Entry, Table, sort_and_size};

/// The names in `code`, with those of its separate `debug` file if it has one.
pub(crate) fn symbol_table(code: &Elf, debug: Option<&Elf>) -> Table {
    let mut names = Names::default();
    match debug.into_iter().chain([code]).find(|elf| elf.has_symtab()) {
        Some(full) => names.add(full, elf::SHT_SYMTAB),
        None => mini_debug_info(code).iter().for_each(|mini| names.add(mini, elf::SHT_SYMTAB)),
    }
    names.entries.sort_by_key(|entry| entry.start);
    names.add(code, elf::SHT_DYNSYM);
    sort_and_size(&mut names.entries);
    if !names.entries.is_empty() {
        names.add_stubs(code);
    }
    Table::new(names.entries, names.pools)
}

#[derive(Default)]
struct Names {
    entries: Vec<Entry>,
    pools: Vec<Bytes>,
}

impl Names {
    /// Adds the symbols at addresses that have none yet. `self.entries` must be sorted.
    fn add(&mut self, elf: &Elf, kind: elf::SectionType) {
        let Some(section) = elf.section_of_kind(kind) else { return };
        let strings = elf.sections.get(section.link).and_then(|strings| elf.stored(strings));
        let (Some(symbols), Some(strings)) = (elf.stored(section), strings) else { return };
        if elf.is_64 {
            self.add_as::<Sym64<Endianness>>(elf, &symbols, &strings);
        } else {
            self.add_as::<Sym32<Endianness>>(elf, &symbols, &strings);
        }
        self.pools.push(strings);
    }

    fn add_as<S: Sym<Endian = Endianness>>(&mut self, elf: &Elf, symbols: &[u8], strings: &[u8]) {
        let symbols: &[S] = object::pod::slice_from_all_bytes(symbols).unwrap_or_default();
        let (earlier, pool) = (self.entries.len(), self.pools.len() as u8);
        let admits: Vec<_> = elf.sections.iter().map(|section| Admits::of(elf, section)).collect();
        self.entries.reserve(symbols.len());
        for symbol in symbols {
            let section = usize::from(symbol.st_shndx(elf.endian).0);
            let label = symbol.st_type() == elf::STT_NOTYPE;
            let wanted = match (admits.get(section), symbol.st_type()) {
                (None | Some(Admits::Nothing), _) => false,
                (_, elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT) => true,
                (Some(Admits::Labels), elf::STT_NOTYPE) => is_name_label(symbol, elf, strings),
                _ => false,
            };
            let name = symbol.st_name(elf.endian);
            if !wanted || name == 0 {
                continue;
            }
            let mut start: u64 = symbol.st_value(elf.endian).into();
            if elf.machine == Machine::Arm && symbol.st_type() == elf::STT_FUNC {
                start &= !1; // The low bit marks Thumb code.
            }
            if self.entries[..earlier].binary_search_by_key(&start, |entry| entry.start).is_ok() {
                continue;
            }
            let binding = match symbol.st_bind() {
                elf::STB_GLOBAL => Binding::Global,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Local,
            };
            let size = symbol.st_size(elf.endian).into();
            self.entries.push(Entry { start, size, name, pool, binding, label });
        }
    }

    /// Replaces whatever covers the procedure linkage tables with a name for each stub.
    fn add_stubs(&mut self, elf: &Elf) {
        let stubs = plt::stubs(elf, |address| {
            let first = self.entries.partition_point(|entry| entry.start < address);
            let last = self.entries.partition_point(|entry| entry.start <= address);
            let aliases = Table::new(self.entries[first..last].to_vec(), self.pools.clone());
            aliases.symbol_at(address).map(|symbol| symbol.name.to_vec())
        });
        if stubs.is_empty() {
            return;
        }
        for table in plt::sections(elf).map(Section::addresses) {
            self.entries.retain_mut(|entry| {
                if entry.start < table.start {
                    entry.size = entry.size.min(table.start - entry.start);
                }
                !table.contains(&entry.start)
            });
        }
        let (mut strings, pool) = (Vec::new(), self.pools.len() as u8);
        for plt::Stub { start, size, name } in stubs {
            let at = strings.len() as u32;
            self.entries.push(Entry { start, size, name: at, pool, binding: Binding::Global, label: false });
            strings.extend(name);
            strings.push(0);
        }
        self.pools.push(strings.into());
        self.entries.sort_by_key(|entry| entry.start);
    }
}

/// Which of a section's symbols can name a sample.
enum Admits {
    Nothing,
    Definitions,
    Labels,
}

impl Admits {
    fn of(elf: &Elf, section: &Section) -> Self {
        let name = elf.name_of(section);
        // A kernel module's mapping starts at its `.text`; where the other sections went is not recorded.
        if !section.allocated || elf.relocatable && name != b".text" {
            Self::Nothing
        } else if memmem::find(name, b"text").or_else(|| memmem::find(name, b"data")).is_some() {
            Self::Labels
        } else {
            Self::Definitions
        }
    }
}

/// False for hidden markers, and for the `$x` and `$d` that Arm and RISC-V put between code and data.
fn is_name_label<S: Sym<Endian = Endianness>>(symbol: &S, elf: &Elf, strings: &[u8]) -> bool {
    let is_mapping = !matches!(elf.machine, Machine::X86 | Machine::X86_64)
        && strings.get(symbol.st_name(elf.endian) as usize) == Some(&b'$');
    !is_mapping && !matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL)
}

/// The xz-compressed symbol table that some distributions leave in stripped binaries.
fn mini_debug_info(elf: &Elf) -> Option<Elf> {
    let packed = elf.contents(".gnu_debugdata")?;
    let mut image = Vec::new();
    let limit = packed.len() as u64 * MAX_INFLATION;
    lzma_rust2::XzReader::new(&*packed, false).take(limit).read_to_end(&mut image).ok()?;
    Elf::parse(image.into()).ok()
}

impl Elf {
    pub fn address_of_name(&self, name: &[u8]) -> Option<u64> {
        let file = object::File::parse(&*self.image).ok()?;
        let mut defined = file.symbols().chain(file.dynamic_symbols()).filter(|it| !it.is_undefined());
        defined.find(|symbol| symbol.name_bytes() == Ok(name)).map(|symbol| symbol.address())
    }
}
