//! One executable or shared library, with whatever debug files belong to it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::debug_files::{DebugFiles, ElfAt};
use crate::debuginfod::Artifact;
use crate::elf::{Elf, Machine, symbol_table};
use crate::source::{Source, SourceFrame};
use crate::table::{Symbol, Table};
use crate::unwind::FrameTables;
use crate::{Key, Missing, Search};

/// An ELF file. Addresses are those it was linked at, as `nm` prints them.
pub struct Binary {
    pub(crate) elf: Elf,
    /// Where the file was read from, which may be a cache.
    path: PathBuf,
    /// Where the program had it, next to which its debug files lie.
    home: PathBuf,
    files: Arc<DebugFiles>,
    debug: OnceLock<Option<ElfAt>>,
    downloaded: OnceLock<Option<ElfAt>>,
    symbols: OnceLock<Table>,
    source: OnceLock<Option<Source>>,
    pub(crate) frame_tables: FrameTables,
}

impl Binary {
    /// Opens the file at `path`. Its debug files are looked for beside it and in the system's directory.
    pub fn open(path: &Path) -> Result<Self, Missing> {
        let files = Arc::new(DebugFiles::new(Search::default()));
        Ok(Self::new(ElfAt::open(path.to_owned())?, std::path::absolute(path)?, files))
    }

    pub(crate) fn new(ElfAt { elf, path }: ElfAt, home: PathBuf, files: Arc<DebugFiles>) -> Self {
        let (debug, downloaded, symbols, source, frame_tables) = Default::default();
        Self { elf, path, home, files, debug, downloaded, symbols, source, frame_tables }
    }

    /// The file that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The id in the file's notes.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf.build_id.as_deref()
    }

    /// The file's contents, and what its debug file stands for with its contents, if it has one.
    pub fn contents(&self) -> (&[u8], Option<(Key, &[u8])>) {
        let debug = self.build_id().filter(|_| !self.elf.has_dwarf()).zip(self.debug_file());
        (&self.elf.image, debug.map(|(id, debug)| (Key::of_build(id, "debug"), &debug.elf.image[..])))
    }

    /// The instruction set.
    pub fn machine(&self) -> Machine {
        self.elf.machine
    }

    /// The address at which the byte at `file_offset` is linked. For a kernel module, offsets and
    /// addresses both count from the start of its `.text`.
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.elf.address_of(file_offset)
    }

    /// The inverse of [`address_of`](Self::address_of).
    pub fn file_offset_of(&self, address: u64) -> Option<u64> {
        self.elf.offset_of(address)
    }

    /// `len` bytes of the file. `None` if it is shorter, or if only its debug file was found.
    pub fn bytes_at(&self, file_offset: u64, len: usize) -> Option<&[u8]> {
        let base = if self.elf.relocatable { self.elf.section(".text")?.offset } else { 0 };
        let start = usize::try_from(base.checked_add(file_offset)?).ok()?;
        self.elf.image.get(start..)?.get(..len).filter(|_| self.elf.has_code())
    }

    /// The function, object or stub that covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        self.table().symbol_at(address)
    }

    /// All symbols in order of address, one of each set of aliases.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.table().symbols()
    }

    /// The address of the symbol stored as `name`, even if an alias is preferred to it. This reads through the whole table.
    pub fn address_of_name(&self, name: &[u8]) -> Option<u64> {
        let debug = || self.local_debug_file()?.elf.address_of_name(name);
        self.elf.address_of_name(name).or_else(debug)
    }

    /// Whether the binary or a debug file of it has DWARF.
    pub fn has_debug_info(&self) -> bool {
        self.elf.has_dwarf() || self.debug_file().is_some_and(|debug| debug.elf.has_dwarf())
    }

    /// The source position of `address`: the innermost inlined function first, and last the function
    /// that holds the code. Empty where there is no debug information.
    pub fn source_at(&self, address: u64) -> Vec<SourceFrame> {
        self.source().map_or_else(Vec::new, |source| source.frames_at(address))
    }

    /// Does now what the first lookup of a symbol would, and those of the source at these file offsets.
    pub fn load(&self, offsets: &[u64]) {
        if !self.table().is_empty() {
            offsets.iter().filter_map(|&at| self.address_of(at)).for_each(|at| _ = self.source_at(at));
        }
    }

    fn source(&self) -> Option<&Source> {
        let load = || {
            if self.elf.has_dwarf() {
                return Source::load(&self.elf, &self.path, &self.home, &self.files);
            }
            let debug = self.debug_file().filter(|debug| debug.elf.has_dwarf())?;
            Source::load(&debug.elf, &debug.path, &self.home, &self.files)
        };
        self.source.get_or_init(load).as_ref()
    }

    pub(crate) fn table(&self) -> &Table {
        self.symbols.get_or_init(|| {
            let debug = match (self.elf.has_symtab(), self.elf.has_dwarf()) {
                (true, true) => None,
                (true, false) => self.local_debug_file(),
                (false, _) => self.local_debug_file().or_else(|| self.debug_file()),
            };
            symbol_table(&self.elf, debug.map(|debug| &debug.elf))
        })
    }

    /// The best debug file, from a server if this machine has none with DWARF.
    fn debug_file(&self) -> Option<&ElfAt> {
        let local = self.local_debug_file();
        let fetch = || self.files.servers.fetch(self.build_id()?, Artifact::DebugInfo);
        local
            .filter(|file| file.elf.has_dwarf())
            .or_else(|| self.downloaded.get_or_init(fetch).as_ref())
            .or(local)
    }

    pub(crate) fn local_debug_file(&self) -> Option<&ElfAt> {
        self.debug.get_or_init(|| self.files.debug_file(&self.elf, &self.home)).as_ref()
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Binary").field("path", &self.path).finish_non_exhaustive()
    }
}
