//! Files that stand in for recorded ones which can't be reached by their paths: those that a recorder holds
//! open, and those that travel inside a recording.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashbrown::HashMap;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::{Wanted, build_id, build_id_hex};

/// The most that one carried file may expand to.
const MAX_SIZE: u64 = 4 << 30;

/// What a file stands for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub Vec<u8>);

impl Key {
    /// A recorded binary or jitdump: by its build id, or else by its path and inode.
    pub fn of(wanted: &Wanted<'_>) -> Self {
        let by_path = || Self([wanted.path, format!("@{}", wanted.inode.unwrap_or(0)).as_bytes()].concat());
        build_id::known(wanted.build_id).map_or_else(by_path, |id| Self::of_build(id, "elf"))
    }

    /// The perf map of the process that the recording knows as `pid`.
    pub fn of_perf_map(pid: u32) -> Self {
        Self(format!("perf-{pid}.map").into())
    }

    /// The file that a cache would call `name`, of the build `id`, however that is padded.
    pub(crate) fn of_build(id: &[u8], name: &str) -> Self {
        let id = &id[..id.len().min(build_id::RECORDED_LEN)];
        Self(format!("{}/{name}", build_id_hex(id).trim_end_matches('0')).into())
    }

    pub(crate) fn of_kernel() -> Self {
        Self(b"kallsyms".into())
    }
}

#[derive(Debug)]
enum StandIn {
    Open(File),
    /// Expanded into memory when it is first needed.
    Packed(Vec<u8>),
}

/// Stand-ins by what they stand for. They can be added while others are in use.
#[derive(Debug, Default)]
pub struct StandIns(Mutex<HashMap<Key, StandIn>>);

impl StandIns {
    /// Keeps a file open.
    pub fn hold(&self, key: Key, file: File) {
        self.all().entry(key).or_insert(StandIn::Open(file));
    }

    /// Takes in what [`pack`] made.
    pub fn add_packed(&self, key: Key, packed: Vec<u8>) {
        self.all().entry(key).or_insert(StandIn::Packed(packed));
    }

    /// Whether there is one for `key`.
    pub fn has(&self, key: &Key) -> bool {
        self.all().contains_key(key)
    }

    /// A path by which this process can open the file.
    pub fn path(&self, key: &Key) -> Option<PathBuf> {
        let mut all = self.all();
        let stand_in = all.get_mut(key)?;
        if let StandIn::Packed(packed) = stand_in {
            *stand_in = StandIn::Open(expand(packed).ok()?);
        }
        let StandIn::Open(file) = stand_in else { return None };
        Some(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
    }

    fn all(&self) -> MutexGuard<'_, HashMap<Key, StandIn>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A file's contents as a recording carries them.
pub fn pack(contents: &[u8]) -> io::Result<Vec<u8>> {
    zstd::bulk::compress(contents, zstd::DEFAULT_COMPRESSION_LEVEL)
}

fn expand(packed: &[u8]) -> io::Result<File> {
    let size =
        zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().filter(|&size| size <= MAX_SIZE);
    let mut file = File::from(memfd_create("carried", MemfdFlags::CLOEXEC)?);
    io::copy(&mut zstd::Decoder::new(packed)?.take(size.ok_or(io::ErrorKind::FileTooLarge)?), &mut file)?;
    Ok(file)
}
