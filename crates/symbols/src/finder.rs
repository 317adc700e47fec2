//! From what a recording says about a file to a file that is provably the same.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use rustix::fs::OFlags;

use crate::bytes::{as_path, open_regular, open_regular_with, read_regular};
use crate::debug_files::{DebugFiles, ElfAt};
use crate::debuginfod::Artifact;
use crate::elf::Elf;
use crate::{
    Binary, GeneratedSymbols, KernelSymbols, Key, Missing, StandIns, build_id, running_kernel_build_id, vdso,
};

const KALLSYMS: &str = "/proc/kallsyms";

type Reading = JoinHandle<Result<KernelSymbols, Missing>>;

fn read_kallsyms(path: &Path) -> Result<KernelSymbols, Missing> {
    KernelSymbols::from_kallsyms(read_regular(path)?)
}

/// Where to look besides the recorded paths.
#[derive(Debug, Clone, Default)]
pub struct Search {
    /// The directory that stands for the recorded machine's root.
    pub symfs: Option<PathBuf>,
    /// A build-id cache in perf's layout.
    pub buildid_dir: Option<PathBuf>,
    /// A copy of the recorded kernel's /proc/kallsyms.
    pub kallsyms: Option<PathBuf>,
    /// The recorded kernel's ELF image.
    pub vmlinux: Option<PathBuf>,
    /// debuginfod servers, asked in order for what is not on this machine.
    pub debuginfod_urls: Vec<String>,
    /// The longest that one download may take, if not 90 seconds.
    pub debuginfod_time_limit: Option<Duration>,
    /// Files that are held open, or that the recording carries.
    pub stand_ins: Arc<StandIns>,
    /// Whether perf maps and jitdumps are read whoever owns them.
    pub trusts_others: bool,
}

impl Search {
    /// The cache in `PERF_BUILDID_DIR` or else `~/.debug`, the servers in `DEBUGINFOD_URLS`, and the
    /// seconds in `DEBUGINFOD_MAXTIME` or else `DEBUGINFOD_TIMEOUT`.
    pub fn from_env() -> Self {
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        // As in perf, /dev/null turns it off.
        let cache = path("PERF_BUILDID_DIR").or_else(|| Some(path("HOME")?.join(".debug")));
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        let seconds = |name| env::var(name).ok()?.parse::<u32>().ok().filter(|&seconds| seconds > 0);
        let limit = seconds("DEBUGINFOD_MAXTIME").or_else(|| seconds("DEBUGINFOD_TIMEOUT"));
        Self {
            debuginfod_time_limit: limit.map(|seconds| Duration::from_secs(seconds.into())),
            buildid_dir: cache.filter(|it| it != Path::new("/dev/null")),
            debuginfod_urls: urls
                .split_whitespace()
                .filter(|url| url.contains("://"))
                .map(Into::into)
                .collect(),
            ..Self::default()
        }
    }
}

/// What a recording knows about a mapped file. With a build id, nothing else is compared.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wanted<'a> {
    /// The path in the mapping.
    pub path: &'a [u8],
    /// The build id, which may be padded with zeros to 20 bytes.
    pub build_id: Option<&'a [u8]>,
    /// The inode number. Zero means unknown.
    pub inode: Option<u64>,
    /// The inode's generation. Zero means unknown.
    pub inode_generation: Option<u64>,
    /// When the recording ended. A file modified later is not the one that ran.
    pub recorded_at: Option<SystemTime>,
}

/// Finds binaries, kernels and the symbols of generated code.
#[derive(Clone)]
pub struct Finder {
    files: Arc<DebugFiles>,
    /// The running kernel's symbols, if they are being read ahead of need.
    early_kernel: Arc<Mutex<Option<Reading>>>,
}

impl Finder {
    /// A finder that looks in the places of `search`.
    pub fn new(search: Search) -> Self {
        Self { files: Arc::new(DebugFiles::new(search)), early_kernel: Arc::default() }
    }

    /// The recorded file, from its own path or else by its build id. The error tells what is wrong
    /// with the file at its own path.
    pub fn binary(&self, wanted: &Wanted<'_>) -> Result<Binary, Missing> {
        let id = build_id::known(wanted.build_id);
        let home = as_path(wanted.path.strip_suffix(b" (deleted)").unwrap_or(wanted.path));
        let is_vdso = matches!(wanted.path, b"[vdso]" | b"[vdso32]" | b"[vdsox32]");
        let in_place = || if is_vdso { own_vdso(home, id) } else { self.in_place(wanted, home, id) };
        let stand_in = || ElfAt::open(self.stand_in(&Key::of(wanted))?).ok();
        let file = match id {
            // Without an id nothing proves that a file here is the same.
            None => stand_in().map_or_else(in_place, Ok),
            Some(id) => in_place().or_else(|missing| {
                stand_in().or_else(|| self.by_id(id, if is_vdso { "vdso" } else { "elf" })).ok_or(missing)
            }),
        }?;
        Ok(Binary::new(file, home.to_owned(), Arc::clone(&self.files)))
    }

    fn in_place(&self, wanted: &Wanted<'_>, home: &Path, id: Option<&[u8]>) -> Result<ElfAt, Missing> {
        // Names such as `[heap]` and `//anon` are not paths.
        if wanted.path.starts_with(b"[") || wanted.path.starts_with(b"//") {
            return Err(Missing::NotFound);
        }
        let path = self.files.rooted(home);
        let file = open_regular(&path)?;
        let elf = Elf::from_file(&file)?;
        build_id::check(id, elf.build_id.as_deref())?;
        // A copy under another root has its own inode and times.
        if id.is_none() && self.files.search.symfs.is_none() && has_changed(&file, wanted)? {
            return Err(Missing::Changed);
        }
        Ok(ElfAt { elf, path })
    }

    fn by_id(&self, id: &[u8], cached_as: &str) -> Option<ElfAt> {
        let files = &self.files;
        // A debug file alone gives names and lines, but no code to unwind through.
        files
            .cached(id, cached_as)
            .or_else(|| files.servers.fetch(id, Artifact::Executable))
            .or_else(|| files.debug_files_by_id(id).next())
            .or_else(|| files.servers.fetch(id, Artifact::DebugInfo))
    }

    /// The debuginfod servers that failed or ran out of time, and were not asked again.
    pub fn unreachable_servers(&self) -> impl Iterator<Item = &str> {
        self.files.servers.given_up()
    }

    /// The symbols of the kernel with this build id, or of the running one if none was recorded.
    pub fn kernel(&self, build_id: Option<&[u8]>) -> Result<KernelSymbols, Missing> {
        let (id, search) = (build_id::known(build_id), &self.files.search);
        if let Some(path) = &search.kallsyms {
            return read_kallsyms(path);
        }
        if let Some(path) = &search.vmlinux {
            let image = ElfAt::open(self.files.rooted(path)).or_else(|_| ElfAt::open(path.clone()))?;
            build_id::check(id, image.elf.build_id.as_deref())?;
            return self.kernel_from(image);
        }
        let listed = self.kallsyms(id).and_then(|path| {
            let early = self.early_kernel.lock().ok().and_then(|mut it| it.take_if(|_| path == *KALLSYMS));
            early.and_then(|thread| thread.join().ok()).unwrap_or_else(|| read_kallsyms(&path))
        });
        listed.or_else(|missing| id.and_then(|id| self.kernel_by_id(id)).ok_or(missing))
    }

    /// Whether what [`Self::expect_kernel`] began is still being read.
    pub fn awaits_kernel(&self) -> bool {
        self.early_kernel.lock().is_ok_and(|early| early.as_ref().is_some_and(|thread| !thread.is_finished()))
    }

    /// Begins to read the running kernel's symbols for [`Self::kernel`], unless it would look elsewhere.
    pub fn expect_kernel(&self) {
        let Search { kallsyms, vmlinux, symfs, .. } = &self.files.search;
        let is_given = kallsyms.is_some() || vmlinux.is_some() || symfs.is_some() || self.carries_kernel();
        if let Ok(mut early) = self.early_kernel.lock()
            && early.is_none()
            && !is_given
        {
            *early = thread::Builder::new()
                .name("kallsyms".into())
                .spawn(|| read_kallsyms(KALLSYMS.as_ref()))
                .ok();
        }
    }

    /// The list that the recording carries, or else the running kernel's if it is that kernel.
    fn kallsyms(&self, id: Option<&[u8]>) -> Result<PathBuf, Missing> {
        if let Some(path) = self.stand_in(&Key::of_kernel()) {
            return Ok(path);
        }
        build_id::check(id, running_kernel_build_id().as_deref())?;
        // Without an id, another root means another machine.
        Ok(if id.is_some() { KALLSYMS.into() } else { self.files.rooted(KALLSYMS.as_ref()) })
    }

    fn cached_kallsyms(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.files.cache_paths(id, "kallsyms").into_iter().find_map(|path| read_regular(&path).ok())
    }

    fn kernel_by_id(&self, id: &[u8]) -> Option<KernelSymbols> {
        let listed = self.cached_kallsyms(id).and_then(|text| KernelSymbols::from_kallsyms(text).ok());
        listed.or_else(|| self.kernel_from(self.by_id(id, "elf")?).ok())
    }

    /// Whether the recording carries its kernel's symbols.
    pub fn carries_kernel(&self) -> bool {
        self.files.search.stand_ins.has(&Key::of_kernel())
    }

    /// What stands in for the kernel with this build id on another machine.
    pub fn kernel_to_carry(&self, build_id: Option<&[u8]>) -> Option<(Key, Vec<u8>)> {
        let id = build_id::known(build_id);
        let listed = self.kallsyms(id).and_then(|path| read_regular(&path));
        let usable = listed.ok().filter(|text| KernelSymbols::from_kallsyms(text.clone()).is_ok());
        Some((Key::of_kernel(), usable.or_else(|| self.cached_kallsyms(id?))?))
    }

    /// The stand-ins that it looks in.
    pub fn stand_ins(&self) -> &StandIns {
        &self.files.search.stand_ins
    }

    fn stand_in(&self, key: &Key) -> Option<PathBuf> {
        self.stand_ins().path(key)
    }

    fn kernel_from(&self, image: ElfAt) -> Result<KernelSymbols, Missing> {
        let home = image.path.clone();
        KernelSymbols::from_image(Binary::new(image, home, Arc::clone(&self.files)))
    }

    /// The names that process `pid` wrote to `/tmp/perf-PID.map`.
    pub fn perf_map(&self, pid: u32) -> Result<GeneratedSymbols, Missing> {
        Ok(GeneratedSymbols::from_perf_map(&self.perf_map_text(pid)?))
    }

    /// The text of that file.
    pub fn perf_map_text(&self, pid: u32) -> Result<Vec<u8>, Missing> {
        let path = PathBuf::from(format!("/tmp/perf-{pid}.map"));
        match self.shared(&Key::of_perf_map(pid), &path) {
            Err(Missing::NotFound) if self.files.search.symfs.is_some() => {
                read_shared(&path, &self.files.search)
            }
            text => text,
        }
    }

    /// The names in a jitdump file that a process mapped.
    pub fn jitdump(&self, wanted: &Wanted<'_>) -> Result<GeneratedSymbols, Missing> {
        let dump = self.jitdump_bytes(wanted)?;
        GeneratedSymbols::from_jitdump(&dump).map_err(|error| Missing::Damaged(error.to_string()))
    }

    /// The bytes of that file.
    pub fn jitdump_bytes(&self, wanted: &Wanted<'_>) -> Result<Vec<u8>, Missing> {
        self.shared(&Key::of(wanted), as_path(wanted.path))
    }

    fn shared(&self, key: &Key, path: &Path) -> Result<Vec<u8>, Missing> {
        self.stand_in(key)
            .map_or_else(|| read_shared(&self.files.rooted(path), &self.files.search), |it| read_regular(&it))
    }
}

fn own_vdso(name: &Path, id: Option<&[u8]>) -> Result<ElfAt, Missing> {
    let elf = match name.to_str() {
        Some("[vdso]") => vdso::own_vdso(),
        Some("[vdso32]") => vdso::narrow_vdso(),
        _ => None,
    };
    let elf = elf.ok_or(Missing::NotFound)?;
    build_id::check(id, elf.build_id.as_deref())?;
    Ok(ElfAt { elf, path: name.to_owned() })
}

fn has_changed(file: &File, wanted: &Wanted<'_>) -> Result<bool, Missing> {
    let metadata = file.metadata()?;
    // Overlay file systems put a layer number in the high bits of what they report.
    let differs = |recorded: Option<u64>, now: Option<u32>| {
        recorded.zip(now).is_some_and(|(recorded, now)| recorded != 0 && recorded as u32 != now)
    };
    Ok(wanted.path.ends_with(b" (deleted)")
        || differs(wanted.inode, Some(metadata.ino() as u32))
        || differs(wanted.inode_generation, dwell_sys::inode_generation(file))
        || wanted.recorded_at.zip(metadata.modified().ok()).is_some_and(|(then, modified)| modified > then))
}

/// Reads from a directory where any user may have planted false names, or a link to a file that only root can read.
pub fn read_shared(path: &Path, search: &Search) -> Result<Vec<u8>, Missing> {
    let is_root = rustix::process::geteuid().is_root();
    if is_root && fs::symlink_metadata(path)?.is_symlink() {
        return Err(Missing::Untrusted);
    }
    let mut contents = Vec::new();
    let flags = if is_root { OFlags::NOFOLLOW } else { OFlags::empty() };
    let mut file = open_regular_with(path, flags)?;
    if !search.trusts_others && ![0, rustix::process::geteuid().as_raw()].contains(&file.metadata()?.uid()) {
        return Err(Missing::Foreign);
    }
    file.read_to_end(&mut contents)?;
    Ok(contents)
}
