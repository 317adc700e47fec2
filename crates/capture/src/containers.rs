//! The namespaces and control groups that exist now.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// In the order of a `NAMESPACES` record.
const NAMESPACES: [&str; 7] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"];

/// A device and an inode number for each namespace of a thread, or zeros for one that is not shown.
pub(crate) fn namespaces(tid: u32) -> impl Iterator<Item = u64> {
    NAMESPACES.into_iter().flat_map(move |name| {
        fs::metadata(format!("/proc/{tid}/ns/{name}")).map_or([0; 2], |about| [about.dev(), about.ino()])
    })
}

/// The id and path of each group in the hierarchy that perf events follow, if that is mounted.
pub(crate) fn cgroups() -> Option<Vec<(u64, PathBuf)>> {
    let mounts = fs::read("/proc/self/mounts").ok()?;
    let root = hierarchy(&mounts)?;
    let (mut groups, mut unvisited) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(group) = unvisited.pop() {
        let directory = root.join(&group);
        let (Ok(about), Ok(entries)) = (directory.metadata(), directory.read_dir()) else { continue };
        let children = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        unvisited.extend(children.map(|child| group.join(child.file_name())));
        // A group's id is its directory's inode number.
        groups.push((about.ino(), Path::new("/").join(group)));
    }
    Some(groups)
}

/// An open control group, in the hierarchy that perf events follow.
#[derive(Debug)]
pub struct Cgroup {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) directory: File,
}

impl Cgroup {
    /// Opens the group at `name` below the hierarchy's root.
    pub fn open(name: &str) -> io::Result<Self> {
        let open = || {
            let mounts = fs::read("/proc/self/mounts")?;
            let root =
                hierarchy(&mounts).ok_or_else(|| io::Error::other("no cgroup file system is mounted"))?;
            let path = root.join(name.trim_start_matches('/'));
            Ok(Self { name: name.into(), directory: File::open(&path)?, path })
        };
        open().map_err(|cause: io::Error| {
            io::Error::new(cause.kind(), format!("cannot open the cgroup '{name}': {cause}"))
        })
    }

    /// The number by which the kernel knows it.
    pub(crate) fn id(&self) -> u64 {
        self.directory.metadata().map_or(0, |about| about.ino())
    }
}

/// The controller is in the unified hierarchy unless an older one has claimed it.
fn hierarchy(mounts: &[u8]) -> Option<&Path> {
    let mut unified = None;
    for line in mounts.split(|&byte| byte == b'\n') {
        let words: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        let [_, place, kind, options, ..] = words[..] else { continue };
        let place = Path::new(OsStr::from_bytes(place));
        match kind {
            b"cgroup" if options.split(|&byte| byte == b',').any(|it| it == b"perf_event") => {
                return Some(place);
            }
            b"cgroup2" => unified = unified.or(Some(place)),
            _ => {}
        }
    }
    unified
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_controllers_own_hierarchy_comes_before_the_unified_one() {
        let unified = "cgroup /v1/cpu cgroup rw,cpu 0 0\ncgroup2 /v2 cgroup2 rw 0 0\n";
        let hybrid = format!("{unified}cgroup /v1/perf cgroup rw,perf_event 0 0\n");
        assert_eq!(hierarchy(unified.as_bytes()), Some(Path::new("/v2")));
        assert_eq!(hierarchy(hybrid.as_bytes()), Some(Path::new("/v1/perf")));
        assert_eq!(hierarchy(b"proc /proc proc rw 0 0\n"), None);
    }
}
