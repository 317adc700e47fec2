//! Holding each mapped file from when it is first seen, so that it can still be read after it has been deleted
//! or replaced, or its container has gone.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dwell_format::features::BuildId;
use dwell_format::{Body, CpuMode, Events, FileIdentity, Kind, Misc, Mmap, Pid, Record};
use dwell_symbols::{Key, StandIns, Wanted, build_id_of, build_ids_match};
use dwell_sys::procfs;
use hashbrown::{HashMap, HashSet};

/// How many containers' roots are kept open, for processes that are gone by the time that they are seen.
const MAX_ROOTS: usize = 16;
/// How many files are remembered before all are forgotten.
const MAX_SEEN: usize = 100_000;
/// Of a whole machine's binaries few will turn out to be needed, so only this many bytes are kept against a crash.
const MACHINES_STRAYS: u64 = 256 << 20;

/// Where a process in a container may write its perf map.
struct MapPlace {
    directory: File,
    /// The process's id as it knows it, and its user.
    inner_pid: u32,
    user: u32,
}

pub(crate) struct Holder {
    held: Arc<StandIns>,
    /// How many more descriptors it may take.
    room: usize,
    seen: HashSet<Key>,
    /// The latest mount namespaces, each with its root.
    roots: VecDeque<(u64, File)>,
    /// For each process that has generated code. It is `None` if its map is where readers look anyway.
    maps: HashMap<Pid, Option<MapPlace>>,
    /// The binaries that have build ids, until they are taken as strays.
    watched: Vec<Watched>,
    /// How many more bytes of strays may be taken.
    allowance: u64,
}

struct Watched {
    binary: BuildId,
    size: u64,
    /// Its device and inode, if it was at its path.
    home: Option<(u64, u64)>,
}

impl Holder {
    pub fn new(held: Arc<StandIns>, room: usize, is_system_wide: bool) -> Self {
        let (seen, roots, maps, watched) = Default::default();
        Self {
            held,
            room,
            seen,
            roots,
            maps,
            watched,
            allowance: if is_system_wide { MACHINES_STRAYS } else { u64::MAX },
        }
    }

    /// The binaries that are not at their paths now, and have not been taken before.
    pub fn take_strays(&mut self) -> Vec<BuildId> {
        let is_stray = |watched: &mut Watched| {
            watched.home.is_none()
                || identity(Path::new(OsStr::from_bytes(&watched.binary.path))) != watched.home
        };
        let fits = |watched: &Watched| {
            self.allowance.checked_sub(watched.size).map(|rest| self.allowance = rest).is_some()
        };
        self.watched.extract_if(.., is_stray).filter(fits).map(|watched| watched.binary).collect()
    }

    pub fn note(&mut self, events: &Events, records: &[u8]) {
        for record in Record::each(records).filter(|record| matches!(record.kind(), Kind::MMAP2 | Kind::EXIT))
        {
            match events.body(record).map(|(body, _)| body) {
                Ok(Body::Mmap(mmap))
                    if record.misc().mode() == CpuMode::User && !record.misc().has(Misc::MMAP_DATA) =>
                {
                    let is_file = mmap.path.starts_with(b"/")
                        && ![&b"//"[..], b"/memfd:"].iter().any(|it| mmap.path.starts_with(it));
                    if is_file {
                        self.hold(&mmap);
                    } else if mmap.path.starts_with(b"/") {
                        self.await_map(mmap.task.pid);
                    }
                }
                Ok(Body::Exit(death))
                    if death.task.is_leader() && matches!(self.maps.get(&death.task.pid), Some(None)) =>
                {
                    self.maps.remove(&death.task.pid);
                }
                _ => {}
            }
        }
    }

    /// The perf maps of processes in containers, as they are now. A map must be its process's user's, or root's.
    pub fn perf_maps(&self) -> Vec<(Key, Vec<u8>)> {
        let read = |(pid, place): (&Pid, &Option<MapPlace>)| {
            let MapPlace { directory, inner_pid, user } = place.as_ref()?;
            let file = open(&path_of(directory).join(format!("perf-{inner_pid}.map")), libc::O_NOFOLLOW)?;
            let mut text = Vec::new();
            file.metadata().ok().filter(|about| [0, *user].contains(&about.uid()))?;
            (&file).read_to_end(&mut text).ok()?;
            Some((Key::of_perf_map(pid.0.cast_unsigned()), text))
        };
        self.maps.iter().filter_map(read).collect()
    }

    fn hold(&mut self, mmap: &Mmap) {
        let (build_id, inode) = match mmap.identity {
            FileIdentity::BuildId(id) => (Some(id), None),
            FileIdentity::Inode { number, .. } => (None, Some(number)),
            FileIdentity::None => return,
        };
        let key = Key::of(&Wanted { path: mmap.path, build_id, inode, ..Wanted::default() });
        if self.seen.len() == MAX_SEEN {
            self.seen.clear();
        }
        if self.room == 0 || self.seen.contains(&key) {
            return;
        }
        let (process, path) =
            (PathBuf::from(format!("/proc/{}", mmap.task.tid)), Path::new(OsStr::from_bytes(mmap.path)));
        let is_it = |file: &File| match build_id {
            Some(id) => build_id_of(&path_of(file)).is_some_and(|own| build_ids_match(id, &own)),
            // Overlay file systems put a layer number in the high bits.
            None => file.metadata().is_ok_and(|about| Some(about.ino() as u32) == inode.map(|it| it as u32)),
        };
        let at_home = open(path, 0).filter(is_it);
        if at_home.is_none() {
            self.keep_root(&process);
        }
        let mapped =
            process.join(format!("map_files/{:x}-{:x}", mmap.start, mmap.start.wrapping_add(mmap.length)));
        let roots =
            [process.join("root")].into_iter().chain(self.roots.iter().map(|(_, root)| path_of(root)));
        let inside = roots.map(|root| root.join(path.strip_prefix("/").unwrap_or(path)));
        let mut elsewhere = [mapped, process.join("exe")].into_iter().chain(inside);
        let is_stray = at_home.is_none();
        // Another process may yet give a way to it.
        let Some(file) = at_home.or_else(|| elsewhere.find_map(|path| open(&path, 0).filter(is_it))) else {
            return;
        };

        let own_id = build_id.map(Vec::from).or_else(|| build_id_of(&path_of(&file)));
        // The kernel gives an inode when the id is not in memory.
        if let Some((id, copy)) = own_id.as_deref().filter(|_| build_id.is_none()).zip(file.try_clone().ok())
        {
            self.held.hold(Key::of(&Wanted { build_id: Some(id), ..Wanted::default() }), copy);
            self.room = self.room.saturating_sub(1);
        }
        let binary =
            own_id.map(|id| BuildId { misc: Misc::USER, machine: Pid(-1), id, path: mmap.path.into() });
        let (size, home) =
            (file.metadata().map_or(0, |about| about.len()), identity(&path_of(&file)).filter(|_| !is_stray));
        self.watched.extend(binary.map(|binary| Watched { binary, size, home }));
        self.held.hold(key.clone(), file);
        self.seen.insert(key);
        self.room = self.room.saturating_sub(1);
    }

    fn keep_root(&mut self, process: &Path) {
        let namespace = mount_namespace(process).filter(|it| self.roots.iter().all(|(known, _)| known != it));
        if let Some(root) = namespace.zip(File::open(process.join("root")).ok()) {
            self.roots.truncate(MAX_ROOTS - 1);
            self.roots.push_front(root);
        }
    }

    fn await_map(&mut self, pid: Pid) {
        let find = || {
            let process = PathBuf::from(format!("/proc/{pid}"));
            let inner_pid = procfs::innermost_id(pid.0.cast_unsigned())?;
            let temporary = process.join("root/tmp");
            let is_at_home =
                inner_pid == pid.0.cast_unsigned() && identity(&temporary) == identity("/tmp".as_ref());
            let user = fs::metadata(&process).ok().filter(|_| !is_at_home && self.room > 0)?.uid();
            let directory =
                File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(temporary);
            self.room -= 1;
            Some(MapPlace { directory: directory.ok()?, inner_pid, user })
        };
        self.maps.entry(pid).or_insert_with(find);
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|about| (about.dev(), about.ino()))
}

fn mount_namespace(process: &Path) -> Option<u64> {
    fs::metadata(process.join("ns/mnt")).ok().map(|about| about.ino())
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Only a regular file, since opening a device or a FIFO can have effects.
fn open(path: &Path, flags: i32) -> Option<File> {
    let place = File::options().read(true).custom_flags(libc::O_PATH | flags).open(path).ok()?;
    place.metadata().ok().filter(|about| about.is_file()).and_then(|_| File::open(path_of(&place)).ok())
}
