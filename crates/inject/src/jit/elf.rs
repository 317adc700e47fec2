//! An ELF file that holds one generated function.

use dwell_symbols::Jitdump;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endian, Endianness, elf};
use sha2::{Digest, Sha256};

/// Where the code is in the file, which is also its address there.
pub(super) const CODE_OFFSET: u64 = 0x100;
const NOTE_OFFSET: u64 = 0xc0;
/// The number of the code's section.
const TEXT: u32 = 1;

/// The same for the same file, and for no other.
pub(super) fn build_id(dump: &Jitdump, name: &[u8], code: &[u8]) -> [u8; 20] {
    let digest = Sha256::new().chain_update(dump.machine.to_le_bytes()).chain_update(name).chain_update([0]);
    let digest = digest.chain_update(code).finalize();
    std::array::from_fn(|index| digest[index])
}

/// A shared object for the machine that wrote `dump`, whose one symbol covers `code`.
pub(super) fn image(dump: &Jitdump, name: &[u8], code: &[u8], id: &[u8]) -> object::write::Result<Vec<u8>> {
    let endian = if dump.is_big_endian { Endianness::Big } else { Endianness::Little };
    let machine = elf::Machine(dump.machine);
    let is_64 = !matches!(machine, elf::EM_386 | elf::EM_ARM | elf::EM_PPC);
    let fields = [4, id.len() as u32, elf::NT_GNU_BUILD_ID.0].map(|field| endian.write_u32(field));
    let note = [fields.as_flattened(), b"GNU\0", id].concat();
    let (code_size, note_size) = (code.len() as u64, note.len() as u64);
    let segment = |p_type, p_flags, offset, size, p_align| ProgramHeader {
        p_type,
        p_flags,
        p_offset: offset,
        p_vaddr: offset,
        p_paddr: offset,
        p_filesz: size,
        p_memsz: size,
        p_align,
    };

    let mut image = Vec::new();
    let mut writer = Writer::new(endian, is_64, &mut image);
    writer.reserve_file_header();
    writer.reserve_program_headers(2);
    writer.reserve_until(CODE_OFFSET + code_size);
    let names = [&b".text"[..], b".note.gnu.build-id"].map(|name| {
        writer.reserve_section_index();
        writer.add_section_name(name)
    });
    let name = writer.add_string(if name.is_empty() { b"[unnamed]" } else { name });
    writer.reserve_symbol_index(Some(object::write::elf::SectionIndex(TEXT)));
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab()?;
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();

    writer.write_file_header(&FileHeader {
        e_type: elf::ET_DYN,
        e_machine: machine,
        ..FileHeader::default()
    })?;
    writer.write_align_program_headers();
    writer.write_program_header(&segment(
        elf::PT_LOAD,
        elf::PF_R | elf::PF_X,
        0,
        CODE_OFFSET + code_size,
        16,
    ));
    writer.write_program_header(&segment(elf::PT_NOTE, elf::PF_R, NOTE_OFFSET, note_size, 4));
    writer.pad_until(NOTE_OFFSET);
    writer.write(&note);
    writer.pad_until(CODE_OFFSET);
    writer.write(code);
    writer.write_null_symbol();
    writer.write_symbol(&Sym {
        section: Some(TEXT),
        st_name: writer.string_offset(Some(name)),
        st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
        st_value: CODE_OFFSET,
        st_size: code_size,
        st_other: elf::STV_DEFAULT.into(),
        st_shndx: elf::SHN_UNDEF,
    });
    writer.write_strtab();
    writer.write_shstrtab();

    writer.write_null_section_header();
    let sections = [
        (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, CODE_OFFSET, code_size, 16),
        (elf::SHT_NOTE, elf::SHF_ALLOC, NOTE_OFFSET, note_size, 4),
    ];
    for (name, (sh_type, sh_flags, offset, sh_size, sh_addralign)) in names.into_iter().zip(sections) {
        writer.write_section_header(&SectionHeader {
            sh_name: writer.section_name_offset(Some(name)),
            sh_type,
            sh_flags,
            sh_addr: offset,
            sh_offset: offset,
            sh_size,
            sh_addralign,
            ..SectionHeader::default()
        });
    }
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(image)
}
