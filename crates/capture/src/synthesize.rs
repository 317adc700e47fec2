//! Records for what happened before the recording began, made from /proc.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use dwell_format::{AttrFlags, Body, Event, FileIdentity, Lineage, Misc, Mmap, Nanos, SampleId, Task, Words};
use dwell_replay::Machine;
use dwell_sys::Workload;
use dwell_sys::procfs::{self, Mapping, Stat};

use crate::{Synthesis, Target, Tasks, containers};

/// The owner of the kernel's mappings.
const KERNEL: Task = Task::new(-1, 0);

/// Appends the kernel's mappings, and the target's threads and mappings, all at time zero. Returns
/// warnings about what could not be read.
///
/// `first` is the recording's first event, and `tracked` has the flags of the one that follows mappings.
pub(crate) fn present_state(
    first: &Event,
    target: &Target,
    tracked: AttrFlags,
    sees_kernel: bool,
    wanted: Synthesis,
    out: &mut Vec<u8>,
) -> Vec<String> {
    let mut state = Synthesizer { first, tracked, wanted, out, build_ids: HashMap::new(), hidden: 0 };
    let mut warnings = Vec::new();
    if sees_kernel && !state.kernel() {
        warnings.push(
            "kernel frames have no names: /proc/kallsyms needs CAP_SYSLOG or kernel.kptr_restrict = 0".into(),
        );
    }
    if wanted.cgroups && tracked.contains(AttrFlags::CGROUP) && !state.cgroups() {
        warnings.push("existing control groups have no names: mount a cgroup2 file system".into());
    }
    match *target.tasks() {
        Tasks::Held(pid) => {
            let name = Workload::HELD_NAME.to_bytes();
            state.write(&Body::Comm { task: task(pid, pid), name }, Misc::NONE);
            state.namespaces(task(pid, pid));
        }
        _ if !wanted.threads => {}
        Tasks::All => {
            for pid in procfs::processes().unwrap_or_default() {
                state.process(pid, &procfs::threads(pid).unwrap_or_default());
            }
        }
        Tasks::Processes(_) | Tasks::Threads(_) => {
            for threads in target.threads().chunk_by(|a, b| a.pid == b.pid) {
                state.process(threads[0].pid, &threads.iter().map(|thread| thread.tid).collect::<Vec<_>>());
            }
        }
    }
    if state.hidden > 0 {
        warnings.push(format!(
            "frames in {} of the running processes have no names: reading their maps needs CAP_SYS_PTRACE",
            state.hidden
        ));
    }
    warnings
}

/// Appends what [`present_state`] would, for the next file of a recording that has followed `machine`.
pub(crate) fn restate(
    first: &Event,
    tracked: AttrFlags,
    sees_kernel: bool,
    machine: &Machine,
    out: &mut Vec<u8>,
) {
    let mut state = Synthesizer {
        first,
        tracked,
        wanted: Synthesis::default(),
        out,
        build_ids: HashMap::new(),
        hidden: 0,
    };
    let _ = (sees_kernel && state.kernel(), tracked.contains(AttrFlags::CGROUP) && state.cgroups());
    let mut threads: Vec<_> = machine.threads().collect();
    threads.sort_by_key(|thread| (thread.task.pid, !thread.task.is_leader(), thread.task.tid));
    for process in threads.chunk_by(|one, other| one.task.pid == other.task.pid) {
        let task = process[0].task;
        for thread in process.iter().filter(|thread| thread.is_named) {
            state.write(&Body::Comm { task: thread.task, name: machine.comm(thread.comm) }, Misc::NONE);
        }
        for mapping in machine.space(task.pid).mappings() {
            let is_code = mapping.protection & libc::PROT_EXEC as u32 != 0;
            let misc = if is_code { Misc::USER } else { Misc::USER | Misc::MMAP_DATA };
            state.write(&Body::Mmap(machine.mmap_record(task, mapping)), misc);
        }
    }
}

/// A device and an inode number on it.
type Inode = ((u32, u32), u64);

struct Synthesizer<'a> {
    first: &'a Event,
    tracked: AttrFlags,
    wanted: Synthesis,
    out: &'a mut Vec<u8>,
    build_ids: HashMap<Inode, Option<Vec<u8>>>,
    /// Processes whose mappings we may not read.
    hidden: usize,
}

impl Synthesizer<'_> {
    /// Returns false if the kernel's addresses are hidden.
    fn kernel(&mut self) -> bool {
        let Some((symbol, text)) = dwell_symbols::kernel_text_range() else { return false };
        let id =
            dwell_symbols::running_kernel_build_id().filter(|_| self.tracked.contains(AttrFlags::BUILD_ID));
        let path = format!("[kernel.kallsyms]{symbol}");
        let kernel = Mmap {
            task: KERNEL,
            start: text.start,
            length: text.end - text.start,
            // For the kernel this is the address of the symbol that the path ends with.
            file_offset: text.start,
            identity: id.as_deref().map_or(FileIdentity::None, FileIdentity::BuildId),
            path: path.as_bytes(),
            ..Mmap::default()
        };
        self.write(&Body::Mmap(kernel), Misc::KERNEL);
        let mut modules = procfs::modules();
        modules.retain(|module| module.address != 0);
        modules.sort_by_key(|module| module.address);
        for (index, module) in modules.iter().enumerate() {
            // A module's size includes its data, which newer kernels keep apart from its code.
            let room = modules.get(index + 1).map_or(u64::MAX, |next| next.address - module.address);
            let path = format!("[{}]", module.name);
            let (start, length) = (module.address, module.size.min(room));
            let mmap = Mmap { task: KERNEL, start, length, path: path.as_bytes(), ..Mmap::default() };
            self.write(&Body::Mmap(mmap), Misc::KERNEL);
        }
        true
    }

    /// Returns false if no hierarchy is mounted.
    fn cgroups(&mut self) -> bool {
        let Some(groups) = containers::cgroups() else { return false };
        for (id, path) in groups {
            self.write(&Body::Cgroup { id, path: path.as_os_str().as_bytes() }, Misc::NONE);
        }
        true
    }

    /// Describes the main thread, the mappings, and then the rest of `tids`.
    fn process(&mut self, pid: u32, tids: &[u32]) {
        let Ok(stat) = Stat::of_thread(pid) else { return };
        self.thread(task(pid, pid), task(stat.parent, stat.parent), &stat.comm);
        if self.wanted.mappings && !stat.is_kernel_thread {
            // A main thread that has exited shows no mappings, so ask the threads that are watched.
            for &tid in tids {
                match procfs::mappings(tid) {
                    Ok(mappings) if !mappings.is_empty() => {
                        mappings.iter().for_each(|mapping| self.mapping(pid, tid, mapping));
                        break;
                    }
                    Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                        self.hidden += 1;
                        break;
                    }
                    _ => {}
                }
            }
        }
        for &tid in tids.iter().filter(|&&tid| tid != pid) {
            if let Ok(stat) = Stat::of_thread(tid) {
                self.thread(task(pid, tid), task(pid, pid), &stat.comm);
            }
        }
    }

    fn thread(&mut self, task: Task, parent: Task, name: &[u8]) {
        self.write(&Body::Fork(Lineage { task, parent, time: Nanos(0) }), Misc::FORK_EXEC);
        // /proc appends its work to a kernel worker's name. The kernel's own records have 15 bytes.
        self.write(&Body::Comm { task, name: &name[..name.len().min(15)] }, Misc::NONE);
        self.namespaces(task);
    }

    fn namespaces(&mut self, task: Task) {
        if self.tracked.contains(AttrFlags::NAMESPACES) {
            let links = Words::pack(containers::namespaces(task.tid.0 as u32));
            self.write(&Body::Namespaces { task, links: Words(&links) }, Misc::NONE);
        }
    }

    fn mapping(&mut self, pid: u32, tid: u32, mapping: &Mapping) {
        let is_readable_data = self.tracked.contains(AttrFlags::MMAP_DATA) && mapping.protection != 0;
        if !mapping.is_executable() && !is_readable_data {
            return;
        }
        let wants_id = self.tracked.contains(AttrFlags::BUILD_ID) && mapping.inode != 0;
        let id = wants_id.then(|| self.build_id(tid, mapping)).flatten();
        let (major, minor) = mapping.device;
        let inode = FileIdentity::Inode { major, minor, number: mapping.inode, generation: 0 };
        let mmap = Mmap {
            task: task(pid, pid),
            start: mapping.start,
            length: mapping.end - mapping.start,
            file_offset: mapping.offset,
            identity: id.as_deref().map_or(inode, FileIdentity::BuildId),
            protection: mapping.protection,
            flags: if mapping.is_shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE } as u32,
            path: if mapping.path.is_empty() { b"//anon" } else { &mapping.path },
        };
        self.write(
            &Body::Mmap(mmap),
            if mapping.is_executable() { Misc::USER } else { Misc::USER | Misc::MMAP_DATA },
        );
    }

    /// The id of the file that is mapped, which need not be the one that now has its path.
    fn build_id(&mut self, tid: u32, mapping: &Mapping) -> Option<Vec<u8>> {
        let read = || {
            let mapped =
                PathBuf::from(format!("/proc/{tid}/map_files/{:x}-{:x}", mapping.start, mapping.end));
            let named = [format!("/proc/{tid}/root").as_bytes(), &mapping.path].concat();
            let named = PathBuf::from(OsStr::from_bytes(&named));
            // Opening a device can have effects, and following map_files takes a privilege.
            let path = match mapped.metadata() {
                Ok(about) => about.is_file().then_some(mapped),
                Err(_) => named
                    .metadata()
                    .is_ok_and(|it| it.is_file() && it.ino() == mapping.inode)
                    .then_some(named),
            };
            dwell_symbols::build_id_of(&path?)
        };
        self.build_ids.entry((mapping.device, mapping.inode)).or_insert_with(read).clone()
    }

    fn write(&mut self, body: &Body, misc: Misc) {
        let trailer = SampleId { task: Task::new(0, 0), cpu: Some(0), ..SampleId::default() };
        self.first.write_record(body, misc, &trailer, self.out);
    }
}

fn task(pid: u32, tid: u32) -> Task {
    Task::new(pid as i32, tid as i32)
}
