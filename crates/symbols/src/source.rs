//! Source lines and inlined frames, from DWARF.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};
use typed_arena::Arena;

use crate::bytes::{Bytes, as_path};
use crate::debug_files::DebugFiles;
use crate::elf::Elf;

/// One function active at an address, which may have been inlined into the next.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// The linkage name if there is one, not demangled.
    pub function: Option<String>,
    /// The source file, with the directory it was compiled in.
    pub file: Option<String>,
    /// The line being run, or for an outer frame the line of the inlined call.
    pub line: Option<u32>,
}

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

struct Parsed<'a> {
    context: Context<Reader<'a>>,
    packages: Vec<DwarfPackage<Reader<'a>>>,
}

self_cell::self_cell!(
    /// Parsed DWARF and the sections it borrows, which grow as split units are loaded.
    struct Loaded {
        owner: Sections,
        #[not_covariant]
        dependent: Parsed,
    }
);

#[derive(Default)]
struct Sections(Arena<Bytes>);

impl Sections {
    fn load<'a>(&'a self, elf: &Elf, id: SectionId, name: Option<&str>) -> gimli::Result<Reader<'a>> {
        // These describe variables and macros, and inflating them would only cost time.
        use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
        let unused =
            matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes);
        // A package's index is checked against all of its sections.
        let wanted = name.filter(|name| !unused || name.ends_with(".dwo"));
        let bytes = wanted.and_then(|name| elf.contents(name)).unwrap_or_default();
        Ok(Reader::new(self.0.alloc(bytes), elf.dwarf_endian()))
    }

    fn dwarf<'a>(&'a self, elf: &Elf) -> gimli::Result<Dwarf<Reader<'a>>> {
        Dwarf::load(|id| self.load(elf, id, Some(id.name())))
    }
}

pub(crate) struct Source {
    /// Units are parsed on first use, which needs exclusive access.
    loaded: Mutex<Loaded>,
    files: Arc<DebugFiles>,
    home: PathBuf,
}

impl Source {
    /// Indexes the DWARF in `elf`, read from `path`, for the binary that the program knew as `home`.
    pub fn load(elf: &Elf, path: &Path, home: &Path, files: &Arc<DebugFiles>) -> Option<Self> {
        let loaded = Loaded::try_new(Sections::default(), |sections| {
            let mut dwarf = sections.dwarf(elf)?;
            if let Some(supplement) = files.supplement(elf, path, home) {
                dwarf.set_sup(sections.dwarf(&supplement.elf)?);
            }
            dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
            let packages = files.packages(path, home).filter_map(|package| {
                let empty = Reader::new(&[], elf.dwarf_endian());
                DwarfPackage::load(|id| sections.load(&package.elf, id, id.dwo_name()), empty).ok()
            });
            Ok::<_, gimli::Error>(Parsed {
                context: Context::from_dwarf(dwarf)?,
                packages: packages.collect(),
            })
        });
        Some(Self { loaded: Mutex::new(loaded.ok()?), files: Arc::clone(files), home: home.to_owned() })
    }

    pub fn frames_at(&self, address: u64) -> Vec<SourceFrame> {
        let Ok(loaded) = self.loaded.lock() else { return Vec::new() };
        loaded.with_dependent(|sections, parsed| {
            let mut lookup = parsed.context.find_frames(address);
            let found = loop {
                match lookup {
                    LookupResult::Output(found) => break found,
                    LookupResult::Load { load, continuation } => {
                        lookup = continuation.resume(self.split_unit(sections, parsed, &load).map(Arc::new));
                    }
                }
            };
            let mut frames = Vec::new();
            if let Ok(mut found) = found {
                while let Ok(Some(frame)) = found.next() {
                    let name = frame.function.map(|function| function.name.to_string_lossy().into_owned());
                    frames.push(source_frame(name, frame.location));
                }
            }
            // The line table stands alone, so it may be good where the functions are not.
            if frames.is_empty()
                && let Ok(location @ Some(_)) = parsed.context.find_location(address)
            {
                frames.push(source_frame(None, location));
            }
            frames
        })
    }

    fn split_unit<'a>(
        &self,
        sections: &'a Sections,
        parsed: &Parsed<'a>,
        load: &SplitDwarfLoad<Reader<'a>>,
    ) -> Option<Dwarf<Reader<'a>>> {
        let packaged =
            parsed.packages.iter().find_map(|package| package.find_cu(load.dwo_id, &load.parent).ok()?);
        packaged.or_else(|| {
            let directory = as_path(load.comp_dir.map_or(&[], |directory| directory.slice()));
            self.files.split_units(directory, as_path(load.path?.slice()), &self.home).find_map(|file| {
                let mut dwarf = Dwarf::load(|id| sections.load(&file.elf, id, id.dwo_name())).ok()?;
                dwarf.make_dwo(&load.parent);
                let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
                (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
            })
        })
    }
}

fn source_frame(function: Option<String>, location: Option<addr2line::Location<'_>>) -> SourceFrame {
    let (file, line) = location.map_or((None, None), |location| (location.file, location.line));
    SourceFrame { function, file: file.map(str::to_owned), line }
}
