//! Turning the functions of jitdump files into ELF files, and mapping those where the code was.
//!
//! A runtime buffers its dump, so it is read only when the recording has ended. The new mappings are
//! therefore the last records, and no round ends between the first dump and them.

mod elf;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use dwell_format::features::BuildId;
use dwell_format::note::{Note, TimeConversion};
use dwell_format::{
    AttrFlags, Body, FileIdentity, Header, Kind, Misc, Mmap, Nanos, Pid, Record, SampleId, Task,
};
use dwell_replay::DsoKind;
use dwell_symbols::{Jitdump, JitdumpError, Missing, Placement, Search, parse_jitdump, read_shared};
use hashbrown::{HashMap, HashSet};

use crate::follower::Follower;
use crate::{Error, Files, Stage};

const PROT_READ_EXEC: u32 = 5;
const MAP_PRIVATE: u32 = 2;

/// Why generated code can't be mapped.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum JitError {
    #[error("its jitdump {path:?}: {cause}")]
    Unreadable { path: PathBuf, cause: Missing },
    #[error("its jitdump {path:?} is damaged {cause}")]
    Damaged { path: PathBuf, cause: JitdumpError },
    #[error("its times can't be compared with a jitdump's: record with -k monotonic")]
    OtherClock,
    #[error("its jitdump {0:?} counts cycles, which it can't turn into times: record without -k")]
    NoConversion(PathBuf),
    #[error("cannot write {path:?}: {cause}")]
    Unwritable { path: PathBuf, cause: io::Error },
}

/// The stage of `inject -j`.
pub struct Jit {
    follower: Follower,
    search: Search,
    lists_build_ids: bool,
    conversion: Option<TimeConversion>,
    dumps: Vec<Dump>,
    /// The processes that have a dump now.
    generating: HashSet<Pid>,
    functions: u64,
}

/// A process's mapping of a dump, which is how it announces one.
struct Dump {
    path: PathBuf,
    task: Task,
    event: usize,
    id: SampleId,
}

/// The file of one function.
struct Written {
    path: PathBuf,
    build_id: [u8; 20],
}

impl Jit {
    /// The mappings always carry their files' build ids. With `lists_build_ids`, the header does too.
    pub fn new(files: &Files, lists_build_ids: bool) -> Self {
        let (follower, dumps, generating) = (Follower::new(files), Vec::new(), HashSet::new());
        Self {
            follower,
            search: files.search.clone(),
            lists_build_ids,
            conversion: None,
            dumps,
            generating,
            functions: 0,
        }
    }

    /// Returns whether the output keeps the mapping.
    fn note_mapping(&mut self, record: Record, mmap: &Mmap, id: SampleId) -> bool {
        let Some(mapping) = self.follower.made_by(record.misc(), mmap) else { return true };
        match self.follower.machine.dsos()[mapping.dso].kind {
            DsoKind::Jitdump => {
                let (path, task) = (PathBuf::from(OsStr::from_bytes(mmap.path)), mmap.task);
                let is_it = |dump: &Dump| dump.task.pid == task.pid && dump.path == path;
                if self.generating.insert(task.pid) || !self.dumps.iter().any(is_it) {
                    let event = self.follower.events.index_of(record).unwrap_or(0);
                    self.dumps.push(Dump { path, task, event, id });
                }
                false
            }
            // The kernel reports such memory anew whenever its rights change, which would cover the functions.
            DsoKind::Generated(pid) => !self.generating.contains(&pid),
            _ => true,
        }
    }

    /// Writes a dump's functions, appends their mappings, and returns how many there are.
    fn map(&self, dump: &Dump, out: &mut Vec<u8>) -> Result<u64, JitError> {
        let (path, event) = (|| dump.path.clone(), &self.follower.events[dump.event]);
        let bytes = read_shared(&dump.path, &self.search)
            .map_err(|cause| JitError::Unreadable { path: path(), cause })?;
        let parsed = parse_jitdump(&bytes).map_err(|cause| JitError::Damaged { path: path(), cause })?;
        let conversion = match (parsed.counts_cycles, event.attr.flags.contains(AttrFlags::USE_CLOCKID)) {
            (false, true) if self.follower.events.are_timed() => None,
            (false, _) => return Err(JitError::OtherClock),
            (true, false) if self.conversion.is_some() => self.conversion,
            (true, _) => return Err(JitError::NoConversion(path())),
        };
        let (mut written, mut functions) = (HashMap::new(), 0);
        for placement in parsed.placements.iter().filter(|placement| placement.size > 0) {
            if !placement.is_move {
                // Some runtimes give all their functions one number.
                let copy =
                    if written.contains_key(&placement.id) { format!("-{functions}") } else { String::new() };
                let name = format!("jitted-{}-{}{copy}.so", dump.task.pid, placement.id);
                let file = write(dump, &parsed, placement, &name)?;
                if self.lists_build_ids {
                    let (id, path) = (file.build_id.to_vec(), file.path.as_os_str().as_bytes().to_vec());
                    BuildId { misc: Misc::USER, machine: Pid(-1), id, path }.write(out);
                }
                written.insert(placement.id, file);
                functions += 1;
            }
            let Some(file) = written.get(&placement.id) else { continue };
            let mmap = Mmap {
                task: dump.task,
                start: placement.start,
                length: placement.size,
                file_offset: elf::CODE_OFFSET,
                identity: FileIdentity::BuildId(&file.build_id),
                protection: PROT_READ_EXEC,
                flags: MAP_PRIVATE,
                path: file.path.as_os_str().as_bytes(),
            };
            let time = conversion.map_or(Nanos(placement.time), |it| it.time_of(placement.time));
            // Readers don't sort a record whose time is zero.
            let id = SampleId { time: time.max(dump.id.time).max(Nanos(1)), task: dump.task, ..dump.id };
            event.write_record(&Body::Mmap(mmap), Misc::USER, &id, out);
        }
        Ok(functions)
    }
}

impl Stage for Jit {
    fn begin(&mut self, header: &mut Header) -> Result<(), Error> {
        self.follower.begin(header)
    }

    fn gives_build_ids(&self) -> bool {
        true
    }

    fn take(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Error> {
        if record.kind() == Kind::TIME_CONV
            && let Some(Note::TimeConversion(conversion)) = Note::parse(record)?
        {
            self.conversion = Some(conversion);
        } else if record.kind() != Kind::SAMPLE {
            match self.follower.apply(record)? {
                (Body::Mmap(mmap), id) if !self.note_mapping(record, &mmap, id) => return Ok(()),
                (Body::Comm { task, .. }, _) if record.misc().has(Misc::COMM_EXEC) => {
                    self.generating.remove(&task.pid);
                }
                (Body::Fork(fork), _) if fork.task.is_leader() => _ = self.generating.remove(&fork.task.pid),
                _ => {}
            }
        }
        out.extend_from_slice(record.bytes());
        Ok(())
    }

    fn held_since(&self) -> Option<Nanos> {
        self.dumps.iter().map(|dump| dump.id.time).min()
    }

    fn finish(&mut self, _: &mut Header, out: &mut Vec<u8>) -> Result<(), Error> {
        self.functions = self.dumps.iter().map(|dump| self.map(dump, out)).sum::<Result<_, _>>()?;
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        vec![match self.dumps.len() {
            0 => {
                "Warning: no process mapped a jitdump. Have the runtime write one, as node --perf-prof does."
                    .into()
            }
            dumps => format!("Wrote {} functions of {dumps} jitdumps.", self.functions),
        }]
    }
}

/// Writes a function's file beside its dump.
fn write(dump: &Dump, parsed: &Jitdump, load: &Placement, name: &str) -> Result<Written, JitError> {
    let cause = JitdumpError { offset: load.offset, expected: "a code-load record that holds its code" };
    let code = load.code.ok_or_else(|| JitError::Damaged { path: dump.path.clone(), cause })?;
    let (path, build_id) = (dump.path.with_file_name(name), elf::build_id(parsed, load.name, code));
    let image =
        elf::image(parsed, load.name, code, &build_id).map_err(|fault| io::Error::other(fault.to_string()));
    match image.and_then(|image| replace(&path, &image)) {
        Ok(()) => Ok(Written { path, build_id }),
        Err(cause) => Err(JitError::Unwritable { path, cause }),
    }
}

/// By renaming, since anyone may have put a link at `path`.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new().prefix(".dwell-").tempfile_in(path.with_file_name(""))?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
