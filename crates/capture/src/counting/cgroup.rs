//! Finding a cgroup by name.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::CountError;

/// An open cgroup, in the hierarchy that perf events follow.
#[derive(Debug)]
pub struct Cgroup {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) directory: File,
}

impl Cgroup {
    /// Opens the cgroup at `name` below the hierarchy's root.
    pub fn open(name: &str) -> Result<Self, CountError> {
        let open = || {
            let mounts = String::from_utf8_lossy(&fs::read("/proc/mounts")?).into_owned();
            let root = root(&mounts).ok_or_else(|| io::Error::other("no cgroup file system is mounted"))?;
            let path = Path::new(root).join(name.trim_start_matches('/'));
            Ok(Self { name: name.into(), directory: File::open(&path)?, path })
        };
        open().map_err(|cause| CountError::Cgroup { name: name.into(), cause })
    }
}

/// The controller belongs to version 2 unless a version 1 hierarchy has claimed it.
fn root(mounts: &str) -> Option<&str> {
    let mut unified = None;
    for line in mounts.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [_, path, "cgroup", options, ..] if options.split(',').any(|it| it == "perf_event") => {
                return Some(path);
            }
            [_, path, "cgroup2", ..] => unified = unified.or(Some(path)),
            _ => {}
        }
    }
    unified
}
