//! An ELF file of either class and byte order, reduced to what a profiler asks of it.

mod names;
mod plt;

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endian, Endianness, Object, ObjectSection, SectionIndex};

use crate::Missing;
use crate::bytes::{Bytes, open_regular, until_nul};

pub(crate) use names::symbol_table;

/// No compressed section is inflated beyond this many times its size: zlib's own ceiling, and far above
/// what debug information reaches.
pub(crate) const MAX_INFLATION: u64 = 1032;

/// The instruction set of a binary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Machine {
    /// x86-64.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm.
    Arm64,
    /// 32-bit Arm.
    Arm,
    /// Any other, by its ELF machine number.
    Other(u16),
}

pub(crate) struct Section {
    name: u32,
    pub kind: elf::SectionType,
    pub allocated: bool,
    pub compressed: bool,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: usize,
    pub entry_size: u64,
}

impl Section {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

struct Segment {
    address: u64,
    offset: u64,
    file_size: u64,
    memory_size: u64,
    align: u64,
    executable: bool,
}

pub(crate) struct Elf {
    pub image: Bytes,
    pub is_64: bool,
    pub endian: Endianness,
    pub machine: Machine,
    /// An object file, such as a kernel module, whose sections have no addresses yet.
    pub relocatable: bool,
    pub entry_point: u64,
    pub build_id: Option<Vec<u8>>,
    /// The address of `.eh_frame_hdr`, known even when the section headers are stripped.
    pub eh_frame_header: Option<u64>,
    pub sections: Vec<Section>,
    section_names: Bytes,
    segments: Vec<Segment>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self, Missing> {
        Self::from_file(&open_regular(path)?)
    }

    pub fn from_file(file: &File) -> Result<Self, Missing> {
        Self::parse(Bytes::map(file)?)
    }

    pub fn parse(image: Bytes) -> Result<Self, Missing> {
        match *image {
            [0x7f, b'E', b'L', b'F', 1, ..] => Self::parse_as::<FileHeader32<Endianness>>(image),
            [0x7f, b'E', b'L', b'F', 2, ..] => Self::parse_as::<FileHeader64<Endianness>>(image),
            _ => Err(Missing::NotElf),
        }
    }

    fn parse_as<H: FileHeader<Endian = Endianness>>(image: Bytes) -> Result<Self, Missing> {
        let data = &*image;
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let programs = header.program_headers(endian, data)?;
        let headers = header.section_headers(endian, data)?;

        let notes = programs.iter().filter_map(|program| program.notes(endian, data).ok()?);
        let section_notes = headers.iter().filter_map(|section| section.notes(endian, data).ok()?);
        let sections: Vec<_> = headers.iter().map(|section| read_section(section, endian)).collect();
        let names = header.shstrndx(endian, data).ok().and_then(|index| sections.get(index as usize));
        let of_kind = |kind| programs.iter().filter(move |program| program.p_type(endian) == kind);
        let mut elf = Self {
            is_64: header.is_type_64(),
            endian,
            machine: match header.e_machine(endian) {
                elf::EM_X86_64 => Machine::X86_64,
                elf::EM_386 => Machine::X86,
                elf::EM_AARCH64 => Machine::Arm64,
                elf::EM_ARM => Machine::Arm,
                other => Machine::Other(other.0),
            },
            relocatable: header.e_type(endian) == elf::ET_REL,
            entry_point: header.e_entry(endian).into(),
            build_id: section_notes.chain(notes).find_map(|notes| build_id_in_notes(notes, endian)),
            eh_frame_header: of_kind(elf::PT_GNU_EH_FRAME).next().map(|found| found.p_vaddr(endian).into()),
            section_names: names.and_then(|names| image.slice(names.offset, names.size)).unwrap_or_default(),
            segments: of_kind(elf::PT_LOAD).map(|program| read_segment(program, endian)).collect(),
            sections,
            image: image.clone(),
        };
        if !elf.has_code() {
            elf.restore_segment_offsets();
        }
        Ok(elf)
    }

    /// False for a separate debug file, which keeps only the outline of the program.
    pub fn has_code(&self) -> bool {
        self.section(".text").is_none_or(|text| text.kind != elf::SHT_NOBITS)
    }

    /// objcopy empties a debug file's segments. Linkers pack segments in order, each at an offset
    /// congruent to its address, which gives the original offsets back.
    fn restore_segment_offsets(&mut self) {
        if self.segments.iter().any(|segment| segment.executable && segment.file_size == segment.memory_size)
        {
            return;
        }
        let mut end = 0u64;
        for segment in &mut self.segments {
            segment.offset = end.saturating_add(segment.address.wrapping_sub(end) % segment.align.max(1));
            segment.file_size = segment.memory_size;
            end = segment.offset.saturating_add(segment.file_size);
        }
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        if self.relocatable {
            return Some(offset);
        }
        let find = |size: fn(&Segment) -> u64| {
            self.segments.iter().find_map(|segment| {
                let within = offset.checked_sub(segment.offset).filter(|&within| within < size(segment))?;
                segment.address.checked_add(within)
            })
        };
        // Zeroed data begins in the last page that is mapped from the file.
        find(|segment| segment.file_size).or_else(|| find(|segment| segment.memory_size))
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        if self.relocatable {
            return Some(address);
        }
        let (segment, within) = self.segment_at(address)?;
        segment.offset.checked_add(within)
    }

    /// The bytes from `address` to the end of its segment.
    pub fn loaded_from(&self, address: u64) -> Option<Bytes> {
        let (segment, within) = self.segment_at(address).filter(|_| self.has_code())?;
        self.image.slice(segment.offset.checked_add(within)?, segment.file_size - within)
    }

    fn segment_at(&self, address: u64) -> Option<(&Segment, u64)> {
        self.segments.iter().find_map(|segment| {
            Some((
                segment,
                address.checked_sub(segment.address).filter(|&within| within < segment.file_size)?,
            ))
        })
    }

    pub fn name_of(&self, section: &Section) -> &[u8] {
        until_nul(self.section_names.get(section.name as usize..).unwrap_or_default())
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| self.name_of(section) == name.as_bytes())
    }

    pub fn section_of_kind(&self, kind: elf::SectionType) -> Option<&Section> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    /// A section's bytes as the file stores them.
    pub fn stored(&self, section: &Section) -> Option<Bytes> {
        self.image.slice(section.offset, section.size).filter(|_| section.kind != elf::SHT_NOBITS)
    }

    /// The contents of the section called `name`, inflated if it is compressed.
    pub fn contents(&self, name: &str) -> Option<Bytes> {
        let position = |name: &str| self.sections.iter().position(|it| self.name_of(it) == name.as_bytes());
        let index = match position(name) {
            Some(index) if !self.sections[index].compressed => return self.stored(&self.sections[index]),
            Some(index) => index,
            None => position(&format!(".zdebug_{}", name.strip_prefix(".debug_")?))?,
        };
        let file = object::File::parse(&*self.image).ok()?;
        let packed = file.section_by_index(SectionIndex(index)).ok()?.compressed_data().ok()?;
        if packed.uncompressed_size > packed.data.len() as u64 * MAX_INFLATION {
            return None;
        }
        Some(packed.decompress().ok()?.into_owned().into())
    }

    pub fn has_symtab(&self) -> bool {
        self.section_of_kind(elf::SHT_SYMTAB).is_some()
    }

    pub fn has_dwarf(&self) -> bool {
        let found = self.section(".debug_info").or_else(|| self.section(".zdebug_info"));
        // An object file's DWARF means nothing until it is relocated.
        !self.relocatable && found.is_some_and(|section| section.kind != elf::SHT_NOBITS && section.size > 0)
    }

    pub fn dwarf_endian(&self) -> gimli::RunTimeEndian {
        if self.endian.is_big_endian() { gimli::RunTimeEndian::Big } else { gimli::RunTimeEndian::Little }
    }

    pub fn address_size(&self) -> u8 {
        if self.is_64 { 8 } else { 4 }
    }
}

fn read_section<S: SectionHeader>(section: &S, endian: S::Endian) -> Section {
    Section {
        name: section.sh_name(endian),
        kind: section.sh_type(endian),
        allocated: section.sh_flags(endian).contains(elf::SHF_ALLOC),
        compressed: section.sh_flags(endian).contains(elf::SHF_COMPRESSED),
        address: section.sh_addr(endian).into(),
        offset: section.sh_offset(endian).into(),
        size: section.sh_size(endian).into(),
        link: section.sh_link(endian) as usize,
        entry_size: section.sh_entsize(endian).into(),
    }
}

fn read_segment<P: ProgramHeader>(program: &P, endian: P::Endian) -> Segment {
    Segment {
        address: program.p_vaddr(endian).into(),
        offset: program.p_offset(endian).into(),
        file_size: program.p_filesz(endian).into(),
        memory_size: program.p_memsz(endian).into(),
        align: program.p_align(endian).into(),
        executable: program.p_flags(endian).contains(elf::PF_X),
    }
}

pub(crate) fn build_id_in_notes<H: FileHeader>(
    mut notes: NoteIterator<'_, H>,
    endian: H::Endian,
) -> Option<Vec<u8>> {
    while let Some(note) = notes.next().ok()? {
        if note.name() == b"GNU" && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
            return Some(note.desc().to_vec()).filter(|id| !id.is_empty());
        }
    }
    None
}
