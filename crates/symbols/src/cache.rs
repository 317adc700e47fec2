//! The build-id cache, in perf's layout so that either tool can use the other's:
//!
//! ```text
//! usr/bin/ls/<id>/elf, debug       a binary and its debug file
//! [kernel.kallsyms]/<id>/kallsyms
//! [vdso]/<id>/vdso
//! .build-id/ab/cdef…               a relative link to the directory of id abcdef…
//! ```

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use crate::build_id::{self, RECORDED_LEN, link_path};
use crate::bytes::{open_regular, parse_hex, read_regular};
use crate::debug_files::{DebugFiles, under};
use crate::elf::Elf;
use crate::{KernelSymbols, Missing, Search, build_id_hex, running_kernel_build_id, vdso};

/// Why the cache could not be changed.
#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    /// The file to add is not usable.
    #[error("{}: {reason}", path.display())]
    Source {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: Missing,
    },
    /// The file has nothing to be filed under.
    #[error("{}: has no build id", .0.display())]
    NoBuildId(PathBuf),
    /// The cache itself can't be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The place in the cache.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
}

/// One build in the cache.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CacheEntry {
    /// The id it is filed under.
    pub build_id: Vec<u8>,
    /// The path it was added from, or a name in brackets.
    pub name: PathBuf,
}

/// A directory of binaries filed by build id. Files appear whole or not at all, so several processes
/// may add at once.
#[derive(Debug, Clone)]
pub struct Cache {
    dir: PathBuf,
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> CacheError {
    move |source| CacheError::Io { path: path.to_owned(), source }
}

fn unusable(path: &Path) -> impl FnOnce(Missing) -> CacheError {
    move |reason| CacheError::Source { path: path.to_owned(), reason }
}

fn filed_id(id: Option<&[u8]>, name: &Path) -> Result<Vec<u8>, CacheError> {
    let id = id.filter(|id| id.len() > 1).ok_or_else(|| CacheError::NoBuildId(name.to_owned()))?;
    Ok(id[..id.len().min(RECORDED_LEN)].to_vec())
}

impl Cache {
    /// The cache in `dir`, which is made when something is first added.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// Whether the build `id` is in the cache.
    pub fn contains(&self, id: &[u8]) -> bool {
        id.len() > 1 && build_id::spellings(id).any(|id| link_path(&self.dir, id, "").exists())
    }

    /// Adds the ELF file at `path` and its separate debug file, and returns the build id.
    pub fn add_binary(&self, path: &Path) -> Result<Vec<u8>, CacheError> {
        let name = path.canonicalize().map_err(Missing::from).map_err(unusable(path))?;
        self.add_binary_as(path, &name, None)
    }

    /// Adds the file at `source` under the path `name`, as when it is reached through `/proc/PID/root`.
    /// It is refused unless it has the `expected` build id.
    pub fn add_binary_as(
        &self,
        source: &Path,
        name: &Path,
        expected: Option<&[u8]>,
    ) -> Result<Vec<u8>, CacheError> {
        let file = open_regular(source).map_err(unusable(source))?;
        let elf = Elf::from_file(&file).map_err(unusable(source))?;
        build_id::check(build_id::known(expected), elf.build_id.as_deref()).map_err(unusable(source))?;
        let id = filed_id(elf.build_id.as_deref(), source)?;
        // A copy, since a hard link would change with a file that is overwritten in place.
        self.store(name, &id, "elf", |copy| io::copy(&mut &file, copy).map(drop))?;
        if !elf.has_dwarf()
            && let Some(debug) = DebugFiles::new(Search::default()).debug_file(&elf, name)
            && !debug.elf.has_code()
        {
            // These are large, and are replaced rather than overwritten.
            let linked = fs::canonicalize(&debug.path)
                .and_then(|real| fs::hard_link(real, self.dir.join(entry_dir(name, &id)).join("debug")));
            if linked.is_err() {
                self.store(name, &id, "debug", |copy| copy.write_all(&debug.elf.image))?;
            }
        }
        Ok(id)
    }

    /// Adds the running kernel's symbol list, unless it is there already, and returns the build id.
    pub fn add_kallsyms(&self) -> Result<Vec<u8>, CacheError> {
        let (name, source) = (Path::new("[kernel.kallsyms]"), Path::new("/proc/kallsyms"));
        let id = filed_id(running_kernel_build_id().as_deref(), name)?;
        if !link_path(&self.dir, &id, "").join("kallsyms").exists() {
            let text = read_regular(source).map_err(unusable(source))?;
            // A list of zeros would stand in the way of a good one later.
            KernelSymbols::from_kallsyms(text.clone()).map_err(unusable(source))?;
            self.store(name, &id, "kallsyms", |copy| copy.write_all(&text))?;
        }
        Ok(id)
    }

    /// Adds the running kernel's vDSO and returns its build id.
    pub fn add_vdso(&self) -> Result<Vec<u8>, CacheError> {
        let name = Path::new("[vdso]");
        let elf = vdso::own_vdso().ok_or(Missing::NotFound).map_err(unusable(name))?;
        let id = filed_id(elf.build_id.as_deref(), name)?;
        self.store(name, &id, "vdso", |copy| copy.write_all(&elf.image))?;
        Ok(id)
    }

    fn store(
        &self,
        name: &Path,
        id: &[u8],
        file_name: &str,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), CacheError> {
        let relative = entry_dir(name, id);
        let dir = self.dir.join(&relative);
        let path = dir.join(file_name);
        if !path.exists() {
            fs::create_dir_all(&dir).map_err(at(&dir))?;
            // Kernel addresses and private programs are no one else's to read.
            let mode = Permissions::from_mode(if file_name == "elf" { 0o700 } else { 0o600 });
            let mut copy = tempfile::Builder::new().permissions(mode).tempfile_in(&dir).map_err(at(&dir))?;
            write(copy.as_file_mut()).map_err(at(&path))?;
            copy.persist(&path).map_err(|error| at(&path)(error.error))?;
        }
        let link = link_path(&self.dir, id, "");
        if link.join(file_name).exists() {
            return Ok(());
        }
        let links = link.with_file_name("");
        fs::create_dir_all(&links).map_err(at(&links))?;
        let target = Path::new("../..").join(relative);
        let fresh = tempfile::Builder::new().make_in(&links, |path| symlink(&target, path));
        fresh.map_err(at(&link))?.persist(&link).map_err(|error| at(&link)(error.error))
    }

    /// Every build in the cache, in order of id.
    pub fn list(&self) -> Result<Vec<CacheEntry>, CacheError> {
        let mut entries = Vec::new();
        for group in children(&self.dir.join(".build-id"))? {
            entries.extend(children(&group)?.iter().filter_map(|link| {
                let hex =
                    [group.file_name()?.as_encoded_bytes(), link.file_name()?.as_encoded_bytes()].concat();
                let name = link_target(link).filter(|_| link.exists())?.parent()?.to_owned();
                let bracketed = name.as_os_str().as_encoded_bytes().starts_with(b"[");
                let name = if bracketed { name } else { Path::new("/").join(name) };
                Some(CacheEntry { build_id: parse_id(&hex)?, name })
            }));
        }
        entries.sort();
        Ok(entries)
    }

    /// Removes the build `id`, and tells whether it was there.
    pub fn remove(&self, id: &[u8]) -> Result<bool, CacheError> {
        let mut links = build_id::spellings(id).map(|id| link_path(&self.dir, id, ""));
        let Some(link) = links.find(|link| link.is_symlink()) else { return Ok(false) };
        if let Some(target) = link_target(&link) {
            remove_entry(&self.dir.join(target))?;
        }
        fs::remove_file(&link).map_err(at(&link))?;
        Ok(true)
    }

    /// Removes every build that was added from `path`, which need no longer exist, and returns their ids.
    pub fn purge(&self, path: &Path) -> Result<Vec<Vec<u8>>, CacheError> {
        let bracketed = path.as_os_str().as_encoded_bytes().starts_with(b"[");
        let absolute = || std::path::absolute(path).ok().filter(|_| !bracketed);
        let name = path.canonicalize().ok().or_else(absolute).unwrap_or_else(|| path.to_owned());
        let mut removed = Vec::new();
        for entry in children(&self.dir.join(entry_dir(&name, &[])))? {
            let id = entry.file_name().and_then(|name| parse_id(name.as_encoded_bytes()));
            // When `path` is a directory, what it holds may only look like ids.
            let is_build = ["elf", "vdso", "kallsyms"].iter().any(|file| entry.join(file).is_file());
            let Some(id) = id.filter(|_| is_build) else { continue };
            self.remove(&id)?;
            remove_entry(&entry)?;
            removed.push(id);
        }
        Ok(removed)
    }

    /// Removes every build, and returns what they were.
    pub fn purge_all(&self) -> Result<Vec<CacheEntry>, CacheError> {
        let entries = self.list()?;
        entries.iter().try_for_each(|entry| self.remove(&entry.build_id).map(drop))?;
        Ok(entries)
    }
}

/// An entry's directory within the cache. Whatever `name` holds, it can't lead outside.
fn entry_dir(name: &Path, id: &[u8]) -> PathBuf {
    let name: PathBuf = name.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    under(&name, Path::new(&build_id_hex(id)))
}

/// Where a link leads within the cache, if that is an entry's directory.
fn link_target(link: &Path) -> Option<PathBuf> {
    let target = fs::read_link(link).ok()?.strip_prefix("../..").ok()?.to_owned();
    let inside = target.components().all(|part| matches!(part, Component::Normal(_)));
    parse_id(target.file_name()?.as_encoded_bytes()).filter(|_| inside).map(|_| target)
}

fn parse_id(hex: &[u8]) -> Option<Vec<u8>> {
    let (pairs @ [_, _, ..], []) = hex.as_chunks::<2>() else { return None };
    pairs.iter().map(|pair| parse_hex(pair).map(|byte| byte as u8)).collect()
}

fn children(dir: &Path) -> Result<Vec<PathBuf>, CacheError> {
    match fs::read_dir(dir) {
        Ok(entries) => entries.map(|entry| Ok(entry.map_err(at(dir))?.path())).collect(),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        Err(error) => Err(at(dir)(error)),
    }
}

fn remove_entry(path: &Path) -> Result<(), CacheError> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(path)(error)),
        _ => Ok(()),
    }
}
