//! The namespaces and control groups that exist now.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use dwell_sys::{Mount, mounts};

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
    let root = hierarchy(mounts())?;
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
            let root =
                hierarchy(mounts()).ok_or_else(|| io::Error::other("no cgroup file system is mounted"))?;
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
fn hierarchy(mounts: Vec<Mount>) -> Option<PathBuf> {
    let own = mounts.iter().find(|it| it.kind == "cgroup" && it.options.iter().any(|it| it == "perf_event"));
    own.or_else(|| mounts.iter().find(|it| it.kind == "cgroup2")).map(|it| it.place.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_controllers_own_hierarchy_comes_before_the_unified_one() {
        let unified = "cgroup /v1/cpu cgroup rw,cpu 0 0\ncgroup2 /v2 cgroup2 rw 0 0\n";
        let hybrid = format!("{unified}cgroup /v1/perf cgroup rw,perf_event 0 0\n");
        let found =
            |table: &str| hierarchy(table.lines().filter_map(|it| Mount::parse(it.as_bytes())).collect());
        assert_eq!(found(unified), Some("/v2".into()));
        assert_eq!(found(&hybrid), Some("/v1/perf".into()));
        assert_eq!(found("proc /proc proc rw 0 0"), None);
    }
}
