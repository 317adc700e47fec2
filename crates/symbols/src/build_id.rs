//! GNU build ids.

use std::path::{Path, PathBuf};

use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;

use crate::Missing;
use crate::elf::{Elf, build_id_in_notes};

/// The room that perf.data has for a build id. Longer ids are cut to it and shorter ones may be padded.
pub(crate) const RECORDED_LEN: usize = 20;

/// The build id of the ELF file at `path`. Only its headers and notes are read.
pub fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    Elf::open(path).ok()?.build_id
}

/// The build id of the running kernel.
pub fn running_kernel_build_id() -> Option<Vec<u8>> {
    in_notes_file("/sys/kernel/notes")
}

/// The build id of a module that the running kernel has loaded.
pub fn module_build_id(name: &str) -> Option<Vec<u8>> {
    in_notes_file(&format!("/sys/module/{name}/notes/.note.gnu.build-id"))
}

fn in_notes_file(path: &str) -> Option<Vec<u8>> {
    let notes = std::fs::read(path).ok()?;
    let endian = Endianness::default();
    build_id_in_notes(NoteIterator::<FileHeader64<Endianness>>::new(endian, 4, &notes).ok()?, endian)
}

/// Whether two ids name the same build, allowing for the padding and cutting that perf.data does.
pub fn build_ids_match(a: &[u8], b: &[u8]) -> bool {
    let padded = |id: &[u8], at: usize| id.get(at).copied().unwrap_or(0);
    let cut = a.len() == RECORDED_LEN || b.len() == RECORDED_LEN;
    a == b || cut && (0..RECORDED_LEN).all(|at| padded(a, at) == padded(b, at))
}

/// A build id as tools print it.
pub fn build_id_hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Treats an empty or all-zero id as no id.
pub(crate) fn known(id: Option<&[u8]>) -> Option<&[u8]> {
    id.filter(|id| id.iter().any(|&byte| byte != 0))
}

/// Fails if an id was recorded and `found` is not it.
pub(crate) fn check(recorded: Option<&[u8]>, found: Option<&[u8]>) -> Result<(), Missing> {
    match recorded {
        Some(recorded) if !found.is_some_and(|found| build_ids_match(recorded, found)) => {
            Err(Missing::BuildIdDiffers { recorded: build_id_hex(recorded), found: found.map(build_id_hex) })
        }
        _ => Ok(()),
    }
}

/// The ids under which a file may be stored: `id`, and what it was before any padding or cutting.
pub(crate) fn spellings(id: &[u8]) -> impl Iterator<Item = &[u8]> {
    let shorter = [RECORDED_LEN, 16, 8].into_iter().filter(|&len| len < id.len()).map(|len| &id[..len]);
    std::iter::once(id).chain(shorter.filter(|short| build_ids_match(id, short)))
}

/// `root/.build-id/ab/cdef…` followed by `suffix`.
pub(crate) fn link_path(root: &Path, id: &[u8], suffix: &str) -> PathBuf {
    let (first, rest) = id.split_at(id.len().min(1));
    root.join(".build-id").join(build_id_hex(first)).join(build_id_hex(rest) + suffix)
}
