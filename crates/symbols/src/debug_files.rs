//! Finds the files that a binary's debug information was moved to. Each is checked by build id or
//! checksum before it is believed.

use std::path::{Component, Path, PathBuf};

use object::Endian;

use crate::bytes::{as_path, until_nul};
use crate::debuginfod::{Artifact, Debuginfod};
use crate::elf::Elf;
use crate::{Key, Missing, Search, build_id};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// An ELF file and where it was found.
pub(crate) struct ElfAt {
    pub elf: Elf,
    pub path: PathBuf,
}

impl ElfAt {
    pub fn open(path: PathBuf) -> Result<Self, Missing> {
        Ok(Self { elf: Elf::open(&path)?, path })
    }

    pub fn has_id(&self, id: &[u8]) -> bool {
        build_id::check(Some(id), self.elf.build_id.as_deref()).is_ok()
    }
}

/// `path` as seen from `root`, even if it is absolute.
pub(crate) fn under(root: &Path, path: &Path) -> PathBuf {
    root.components().chain(path.components().filter(|part| *part != Component::RootDir)).collect()
}

fn with_suffix(path: PathBuf, suffix: &str) -> PathBuf {
    let mut path = path.into_os_string();
    path.push(suffix);
    path.into()
}

fn open_each(paths: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = ElfAt> {
    paths.into_iter().filter_map(|path| ElfAt::open(path).ok())
}

pub(crate) struct DebugFiles {
    pub search: Search,
    pub servers: Debuginfod,
}

impl DebugFiles {
    pub fn new(search: Search) -> Self {
        Self { servers: Debuginfod::new(&search), search }
    }

    /// A path of the recorded machine, on this one.
    pub fn rooted(&self, path: &Path) -> PathBuf {
        self.search.symfs.as_ref().map_or_else(|| path.to_owned(), |root| under(root, path))
    }

    /// Where caches would keep the file called `name` of the build `id`.
    pub fn cache_paths(&self, id: &[u8], name: &str) -> Vec<PathBuf> {
        let in_symfs = self.search.symfs.as_ref().map(|root| root.join(".debug"));
        let roots = self.search.buildid_dir.iter().chain(&in_symfs);
        let links =
            roots.flat_map(|root| build_id::spellings(id).map(|id| build_id::link_path(root, id, "")));
        // In the oldest layout the link leads to the file itself.
        let cached = links.map(|link| if link.is_file() { link } else { link.join(name) });
        self.search.stand_ins.path(&Key::of_build(id, name)).into_iter().chain(cached).collect()
    }

    pub fn cached(&self, id: &[u8], name: &str) -> Option<ElfAt> {
        open_each(self.cache_paths(id, name)).find(|file| file.has_id(id))
    }

    /// The debug files on this machine that are filed under `id`.
    pub fn debug_files_by_id<'a>(&self, id: &'a [u8]) -> impl Iterator<Item = ElfAt> + 'a {
        let system = Path::new(SYSTEM_DEBUG_DIR);
        let mut paths = self.cache_paths(id, "debug");
        for id in build_id::spellings(id) {
            paths.extend([&self.rooted(system), system].map(|root| build_id::link_path(root, id, ".debug")));
        }
        paths.dedup();
        open_each(paths).filter(move |file| file.has_id(id))
    }

    /// The separate debug file of `elf`, which the program knew as `home`.
    pub fn debug_file(&self, elf: &Elf, home: &Path) -> Option<ElfAt> {
        let id = elf.build_id.as_deref();
        let mirrored = self.rooted(&under(Path::new(SYSTEM_DEBUG_DIR), home));
        let by_name = open_each([with_suffix(mirrored.clone(), ".debug"), mirrored, self.rooted(home)])
            .filter(|file| id.is_some_and(|id| file.has_id(id)));
        let by_id = id.into_iter().flat_map(|id| self.debug_files_by_id(id));
        let mut symbols_only = None;
        for file in by_id.chain(self.linked_files(elf, home)).chain(by_name) {
            if file.elf.has_dwarf() {
                return Some(file);
            }
            symbols_only = symbols_only.or(Some(file).filter(|file| file.elf.has_symtab()));
        }
        symbols_only
    }

    /// The files that answer to `.gnu_debuglink`: a name, padding to four bytes, and a checksum.
    fn linked_files<'a>(&self, elf: &'a Elf, home: &Path) -> impl Iterator<Item = ElfAt> + 'a {
        let link = elf.contents(".gnu_debuglink").unwrap_or_default();
        let name = as_path(until_nul(&link));
        let checksum = link.last_chunk().map(|&bytes| elf.endian.read_u32(bytes));
        let directory = home.parent().filter(|_| checksum.is_some());
        let places = directory.into_iter().flat_map(|directory| {
            [directory.to_owned(), directory.join(".debug"), under(Path::new(SYSTEM_DEBUG_DIR), directory)]
        });
        let paths: Vec<_> = places.map(|place| self.rooted(&under(&place, name))).collect();
        open_each(paths).filter(move |file| match &elf.build_id {
            Some(id) if file.elf.build_id.is_some() => file.has_id(id),
            _ => Some(crc32fast::hash(&file.elf.image)) == checksum,
        })
    }

    /// The file into which dwz moved what `elf`, found at `path`, shares with other binaries.
    pub fn supplement(&self, elf: &Elf, path: &Path, home: &Path) -> Option<ElfAt> {
        let link = SupplementLink::of(elf)?;
        let name = as_path(&link.name);
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let paths = [self.rooted(&home.with_file_name("").join(name)), real.with_file_name("").join(name)];
        let by_name = open_each(paths).find(|file| {
            file.has_id(&link.id) || SupplementLink::of(&file.elf).is_some_and(|own| own.id == link.id)
        });
        by_name
            .or_else(|| self.debug_files_by_id(&link.id).next())
            .or_else(|| self.servers.fetch(&link.id, Artifact::DebugInfo))
    }

    /// The packages of split DWARF that may belong to a binary. Their units are matched by id.
    pub fn packages(&self, path: &Path, home: &Path) -> impl Iterator<Item = ElfAt> {
        let mirrored = self.rooted(&under(Path::new(SYSTEM_DEBUG_DIR), home));
        let mut paths = vec![self.rooted(home), path.to_owned(), mirrored];
        paths.dedup();
        open_each(paths.into_iter().map(|path| with_suffix(path, ".dwp")))
    }

    /// The files that may be the split unit `name`, which was compiled in `directory`.
    pub fn split_units(&self, directory: &Path, name: &Path, home: &Path) -> impl Iterator<Item = ElfAt> {
        let beside = home.with_file_name("");
        let flat = beside.join(name.file_name().unwrap_or_default());
        open_each([directory.join(name), beside.join(name), flat].map(|path| self.rooted(&path)))
    }
}

struct SupplementLink {
    name: Vec<u8>,
    id: Vec<u8>,
}

impl SupplementLink {
    fn of(elf: &Elf) -> Option<Self> {
        let split = |link: &[u8]| {
            let name = until_nul(link);
            Some(Self { name: name.to_vec(), id: link.get(name.len() + 1..)?.to_vec() })
        };
        if let Some(link) = elf.contents(".gnu_debugaltlink") {
            return split(&link);
        }
        // DWARF 5's form has a version and a flag before the name, and a length before the id.
        let Self { name, id } = split(elf.contents(".debug_sup")?.get(3..)?)?;
        let (&len, id) = id.split_first()?;
        Some(Self { name, id: id.get(..usize::from(len))?.to_vec() })
    }
}
