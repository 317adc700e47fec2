//! The binaries that a recording needs, listed by build id and copied into the cache.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use dwell_format::features::BuildId;
use dwell_format::{FileIdentity, Misc, Pid, Reader, SampleType};
use dwell_replay::{Dso, DsoId, DsoKind, Dsos, Options, Replay};
use dwell_symbols::{Cache, CacheError, Key, Search, StandIns, Wanted};

const VDSO: &[u8] = b"[vdso]";

/// Which binaries to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listed {
    /// Those that a sample or its call chain is in.
    Sampled,
    /// Every one that was mapped.
    Mapped,
}

/// What a recording needs in order to be named later.
#[derive(Debug, Default)]
pub struct Needs {
    /// The binaries that have build ids.
    pub build_ids: Vec<BuildId>,
    /// The files that no cache can keep, and that are no longer at their paths. Each has what it stands for.
    pub to_carry: Vec<(Key, Vec<u8>)>,
}

/// The needs of a recording just made on this machine, which need not be finished. Where stack copies hide
/// the callers, every mapped binary is listed.
pub fn needs_of(recording: File, listed: Listed, held: Arc<StandIns>) -> Result<Needs, dwell_replay::Error> {
    let reader = Reader::from_file(recording)?;
    let has_copies = reader.header().events.sample_fields().contains(SampleType::STACK_USER);
    let all = has_copies || listed == Listed::Mapped;
    let max_stack = if all { 0 } else { usize::from(u16::MAX) };
    let search = Search { stand_ins: held, ..Search::default() };
    let mut replay = Replay::new(reader, Options { search, max_stack, ..Options::default() })?;
    // After the last record comes the complaint that the file is not finished.
    while let Ok(Some(_)) = replay.next_batch() {}
    let tables = replay.tables();
    let sampled = tables.sampled_dsos();
    let dsos = tables.machine().dsos();
    let (mut needs, mut seen) = (Needs::default(), BTreeSet::new());
    for (id, dso) in dsos.iter().filter(|(id, _)| all || sampled.contains(id)) {
        match entry(dsos, id) {
            Some(entry) => {
                needs.build_ids.extend(seen.insert((entry.path.clone(), entry.id.clone())).then_some(entry))
            }
            None if matches!(dso.kind, DsoKind::File | DsoKind::Jitdump) && !is_at_its_path(dso) => {
                needs
                    .to_carry
                    .extend(dsos.files_to_carry(id).into_iter().map(|(key, file)| (key, file.into_owned())));
            }
            None => {}
        }
    }
    Ok(needs)
}

fn is_at_its_path(dso: &Dso) -> bool {
    let FileIdentity::Inode { number, .. } = dso.identity() else { return true };
    !dso.path.starts_with(b"/")
        || std::fs::metadata(OsStr::from_bytes(&dso.path)).is_ok_and(|it| it.ino() as u32 == number as u32)
}

fn entry(dsos: &Dsos, id: DsoId) -> Option<BuildId> {
    let dso = &dsos[id];
    let (misc, build_id) = match dso.kind {
        DsoKind::Kernel => (Misc::KERNEL, dwell_symbols::running_kernel_build_id()?),
        DsoKind::File => {
            let of_file = || dsos.binary(id)?.build_id();
            (Misc::USER, dsos.build_id(id).or_else(of_file)?.to_vec())
        }
        _ => return None,
    };
    Some(BuildId { misc, machine: Pid(-1), id: build_id, path: dso.path.clone() })
}

/// Copies into `cache` the binaries that it lacks, and returns what went wrong with any.
pub fn cache_binaries(binaries: &[BuildId], held: &StandIns, cache: &Cache) -> Vec<CacheError> {
    let add = |binary: &BuildId| {
        let path = Path::new(OsStr::from_bytes(&binary.path));
        match binary.path.as_slice() {
            _ if binary.misc == Misc::KERNEL => cache.add_kallsyms(),
            VDSO => cache.add_vdso(),
            _ => {
                let source = held.path(&Key::of(&Wanted { build_id: Some(&binary.id), ..Wanted::default() }));
                cache.add_binary_as(source.as_deref().unwrap_or(path), path, Some(&binary.id))
            }
        }
    };
    let lacking = binaries.iter().filter(|binary| !cache.contains(&binary.id));
    lacking.filter_map(|binary| add(binary).err()).collect()
}
