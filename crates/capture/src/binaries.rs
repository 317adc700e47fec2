//! The binaries that a recording needs, listed by build id and copied into the cache.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use dwell_format::features::BuildId;
use dwell_format::{Misc, Pid, Reader, SampleType};
use dwell_replay::{DsoId, DsoKind, Dsos, Options, Replay};
use dwell_symbols::{Cache, CacheError, Search};

const VDSO: &[u8] = b"[vdso]";

/// Which binaries to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listed {
    /// Those that a sample or its call chain is in.
    Sampled,
    /// Every one that was mapped.
    Mapped,
}

/// The build ids of the binaries in a recording just made on this machine, which need not be
/// finished. Where stack copies hide the callers, every mapped binary is listed.
pub fn build_ids(recording: File, listed: Listed) -> Result<Vec<BuildId>, dwell_replay::Error> {
    let reader = Reader::from_file(recording)?;
    let has_copies =
        reader.header().events.iter().any(|it| it.attr.sample_type.contains(SampleType::STACK_USER));
    let all = has_copies || listed == Listed::Mapped;
    let max_stack = if all { 0 } else { usize::from(u16::MAX) };
    let mut replay =
        Replay::new(reader, Options { search: Search::default(), max_stack, ..Options::default() })?;
    // After the last record comes the complaint that the file is not finished.
    while let Ok(Some(_)) = replay.next_batch() {}
    let tables = replay.tables();
    let sampled = tables.sampled_dsos();
    let dsos = tables.machine().dsos();
    let wanted = dsos.iter().map(|(id, _)| id).filter(|id| all || sampled.contains(id));
    let mut seen = BTreeSet::new();
    Ok(wanted
        .filter_map(|id| entry(dsos, id))
        .filter(|it| seen.insert((it.path.clone(), it.id.clone())))
        .collect())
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
pub fn cache_binaries(binaries: &[BuildId], cache: &Cache) -> Vec<CacheError> {
    let add = |binary: &BuildId| {
        let path = Path::new(OsStr::from_bytes(&binary.path));
        match binary.path.as_slice() {
            _ if binary.misc == Misc::KERNEL => cache.add_kallsyms(),
            VDSO => cache.add_vdso(),
            _ => cache.add_binary_as(path, path, Some(&binary.id)),
        }
    };
    let lacking = binaries.iter().filter(|binary| !cache.contains(&binary.id));
    lacking.filter_map(|binary| add(binary).err()).collect()
}
