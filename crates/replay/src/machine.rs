//! The recorded machine's threads and address spaces, as its records change them.

use std::time::SystemTime;

use dwell_format::features::BuildIds;
use dwell_format::{
    Body, CpuMode, Feature, Features, FileIdentity, Ksymbol, Lineage, Misc, Mmap, Pid, Task, Tid,
};
use dwell_symbols::Search;
use hashbrown::HashMap;

use crate::dso::{KERNEL_NAME, base_name};
use crate::intern::Slices;
use crate::{DsoId, DsoKind, Dsos, Mapping, Space};

const PROT_READ: u32 = 1;
const PROT_EXEC: u32 = 4;
const MAP_PRIVATE: u32 = 2;
const MAP_HUGETLB: u32 = 0x40000;

/// A thread name's number in a [`Machine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommId(pub u32);

/// A thread at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// Its ids.
    pub task: Task,
    /// Its name, or `:TID` until one is recorded.
    pub comm: CommId,
    /// Whether a name was recorded.
    pub is_named: bool,
    /// The thread that made it, or -1.
    pub parent: Tid,
    /// Whether its exit was recorded.
    pub has_exited: bool,
}

#[derive(Default)]
struct Process {
    space: Space,
    threads: u32,
}

/// Threads, processes and binaries.
pub struct Machine {
    threads: HashMap<Tid, Thread>,
    processes: HashMap<Pid, Process>,
    kernel: Space,
    kernel_image: Option<DsoId>,
    dsos: Dsos,
    comms: Slices<u8>,
    /// For the `:TID` of a thread that was named later, that name.
    first_names: HashMap<CommId, CommId>,
    cgroups: HashMap<u64, Vec<u8>>,
    running: i32,
    arch: Option<String>,
    last_version: u32,
    empty: Space,
    /// Threads that exited since the last call of `forget_exited`, and before it.
    exited: [Vec<Task>; 2],
}

impl Machine {
    /// A machine with no threads, whose binaries are looked for as `search` says.
    pub fn new(search: Search) -> Self {
        Self {
            threads: HashMap::new(),
            processes: HashMap::new(),
            kernel: Space::default(),
            kernel_image: None,
            dsos: Dsos::new(search),
            comms: Slices::default(),
            first_names: HashMap::new(),
            cgroups: HashMap::new(),
            running: 1,
            arch: None,
            last_version: 0,
            empty: Space::default(),
            exited: Default::default(),
        }
    }

    /// Takes in what a header says of the machine and its binaries, and when the recording ended.
    pub fn learn(
        &mut self,
        features: &Features,
        ended: Option<SystemTime>,
    ) -> Result<(), dwell_format::Error> {
        self.arch = features.text(Feature::ARCH)?;
        self.dsos.release = features.text(Feature::OSRELEASE)?;
        self.dsos.recorded_at = ended;
        self.dsos.add_carried(features.get()?.unwrap_or_default());
        for entry in features.get::<BuildIds>()?.unwrap_or_default().0 {
            let is_module = entry.path.starts_with(b"[") || entry.path.windows(3).any(|part| part == b".ko");
            if entry.misc.mode() == CpuMode::Kernel && !is_module {
                self.dsos.build_ids.insert(KERNEL_NAME.to_vec(), entry.id.clone());
            }
            self.dsos.build_ids.insert(entry.path, entry.id);
        }
        Ok(())
    }

    /// Applies a record. Records must come in the order of their times.
    pub fn apply(&mut self, misc: Misc, body: &Body) {
        match *body {
            Body::Mmap(mmap) if misc.mode() == CpuMode::Kernel => self.map_kernel(&mmap),
            Body::Mmap(mmap) if misc.mode() != CpuMode::GuestKernel => self.map_user(misc, mmap),
            Body::Comm { task, name } => self.rename(misc, task, name),
            Body::Fork(lineage) => self.fork(misc, lineage),
            Body::Exit(Lineage { task, .. }) => {
                self.running = self.running.saturating_sub(1);
                if let Some(thread) = self.threads.get_mut(&task.tid) {
                    thread.has_exited = true;
                    self.exited[0].push(thread.task);
                }
            }
            Body::Switch | Body::SwitchCpuWide { .. } => {
                self.running = self.running.saturating_add(if misc.has(Misc::SWITCH_OUT) { -1 } else { 1 });
            }
            Body::Ksymbol(symbol) => self.change_kernel_code(&symbol),
            Body::Cgroup { id, path } => _ = self.cgroups.insert(id, path.to_vec()),
            _ => {}
        }
    }

    /// Forgets the threads that had exited by the time of the call before this one, and processes
    /// that have none left. A live user calls it now and then, so that late samples keep their names.
    pub fn forget_exited(&mut self) {
        self.exited.swap(0, 1);
        while let Some(task) = self.exited[0].pop() {
            if self.threads.get(&task.tid).is_some_and(|thread| thread.has_exited) {
                self.forget(task.tid);
            }
        }
    }

    /// A thread, if any record has told of it.
    pub fn thread(&self, tid: Tid) -> Option<&Thread> {
        self.threads.get(&tid)
    }

    /// Every known thread, in no order.
    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.values()
    }

    /// A thread, which is added if it is new.
    pub fn ensure_thread(&mut self, task: Task) -> Thread {
        match self.threads.get(&task.tid).copied() {
            Some(thread) if thread.task.pid.0 != -1 || task.pid.0 == -1 => thread,
            Some(thread) => self.add(Thread { task, ..thread }),
            None => self.add_unnamed(task),
        }
    }

    /// A process's address space as it is now.
    pub fn space(&self, pid: Pid) -> &Space {
        self.processes.get(&pid).map_or(&self.empty, |process| &process.space)
    }

    /// The kernel's address space as it is now.
    pub fn kernel_space(&self) -> &Space {
        &self.kernel
    }

    /// The binaries.
    pub fn dsos(&self) -> &Dsos {
        &self.dsos
    }

    /// A thread name.
    pub fn comm(&self, id: CommId) -> &[u8] {
        self.comms.get(id.0)
    }

    /// A thread name or, in place of `:TID`, the first that the thread was given later.
    pub fn comm_in_hindsight(&self, id: CommId) -> &[u8] {
        self.comm(self.first_names.get(&id).copied().unwrap_or(id))
    }

    /// How many threads are on a CPU, going by the switch records of a command and its descendants.
    /// The first thread has none for its start, and no thread has one for its end.
    pub fn running(&self) -> i32 {
        self.running
    }

    /// A cgroup's path.
    pub fn cgroup(&self, id: u64) -> Option<&[u8]> {
        self.cgroups.get(&id).map(Vec::as_slice)
    }

    /// The machine's architecture as `uname -m` gives it, if it was recorded.
    pub fn arch(&self) -> Option<&str> {
        self.arch.as_deref()
    }

    /// The record that makes a process's mapping again.
    pub fn mmap_record(&self, task: Task, mapping: &Mapping) -> Mmap<'_> {
        let dso = &self.dsos[mapping.dso];
        Mmap {
            task,
            start: mapping.start,
            length: mapping.end - mapping.start,
            file_offset: mapping.recorded_offset,
            identity: dso.identity(),
            protection: mapping.protection,
            flags: mapping.flags,
            path: dso.mapped_path(),
        }
    }

    /// The kernel's own binary, once it has been mapped.
    pub fn kernel_image(&self) -> Option<DsoId> {
        self.kernel_image
    }

    fn add_unnamed(&mut self, task: Task) -> Thread {
        let is_named = task.tid.0 == 0;
        let name = if is_named { "swapper".to_owned() } else { format!(":{}", task.tid) };
        let comm = CommId(self.comms.intern(name.as_bytes()));
        self.add(Thread { task, comm, is_named, parent: Tid(-1), has_exited: false })
    }

    /// Adds a thread, in place of any that had its id.
    fn add(&mut self, thread: Thread) -> Thread {
        self.processes.entry(thread.task.pid).or_default().threads += 1;
        self.forget(thread.task.tid);
        self.threads.insert(thread.task.tid, thread);
        thread
    }

    fn forget(&mut self, tid: Tid) {
        let Some(pid) = self.threads.remove(&tid).map(|thread| thread.task.pid) else { return };
        let process = self.processes.entry(pid).or_default();
        process.threads -= 1;
        if process.threads == 0 {
            self.processes.remove(&pid);
        }
    }

    fn rename(&mut self, misc: Misc, task: Task, name: &[u8]) {
        let known = self.threads.get(&task.tid).map_or(Tid(-1), |thread| thread.parent);
        let comm = CommId(self.comms.intern(name));
        let unnamed = self.threads.get(&task.tid).filter(|thread| !thread.is_named);
        self.first_names.extend(unnamed.map(|thread| (thread.comm, comm)));
        self.add(Thread { task, comm, is_named: true, parent: known, has_exited: false });
        // The old mappings stay until new ones cover them: the thread is still inside its `execve`,
        // under the old program's frames.
        if misc.has(Misc::COMM_EXEC) && self.space(task.pid).jitdump().is_some() {
            let (space, version) = self.changing_space(task.pid);
            space.set_jitdump(None, version);
        }
    }

    fn fork(&mut self, misc: Misc, Lineage { task, parent, time }: Lineage) {
        let parent = self.ensure_thread(parent);
        let thread = if parent.is_named {
            Thread { task, has_exited: false, ..parent }
        } else {
            self.add_unnamed(task)
        };
        self.add(Thread { parent: parent.task.tid, ..thread });
        // A record that only announces a running process says nothing of its mappings.
        let is_real = time.0 != 0 && !misc.has(Misc::FORK_EXEC);
        let is_empty = self.space(task.pid).version() == 0;
        if task.pid != parent.task.pid
            && (is_real && task.is_leader() || is_empty && !misc.has(Misc::FORK_EXEC))
        {
            let inherited = self.space(parent.task.pid).clone();
            self.processes.entry(task.pid).or_default().space = inherited;
        }
    }

    fn changing_space(&mut self, pid: Pid) -> (&mut Space, u32) {
        self.last_version += 1;
        (&mut self.processes.entry(pid).or_default().space, self.last_version)
    }

    fn map_user(&mut self, misc: Misc, mut mmap: Mmap) {
        if mmap.identity == FileIdentity::None {
            mmap.protection = if misc.has(Misc::MMAP_DATA) { PROT_READ } else { PROT_READ | PROT_EXEC };
            mmap.flags = MAP_PRIVATE;
        }
        let pid = self.ensure_thread(mmap.task).task.pid;
        let begins =
            |prefixes: &[&str]| prefixes.iter().any(|prefix| mmap.path.starts_with(prefix.as_bytes()));
        let is_memory =
            begins(&["//anon", "/dev/zero", "/anon_hugepage", "[stack", "/SYSV", "[heap]", "[anon"])
                || mmap.flags & MAP_HUGETLB != 0;
        let is_code = mmap.protection & PROT_EXEC != 0;
        let is_vdso = mmap.path == b"[vdso]";
        let is_narrow =
            is_vdso && mmap.start <= u32::MAX.into() && self.arch().is_none_or(|it| it.contains("64"));
        let name = base_name(mmap.path);
        let (dso, offset) = if is_code && (is_memory || begins(&["/memfd:"])) {
            let path = format!("/tmp/perf-{pid}.map");
            (self.dsos.add(DsoKind::Generated(pid), path.as_bytes(), FileIdentity::None, false), mmap.start)
        } else if is_memory {
            (self.dsos.add(DsoKind::Memory, mmap.path, FileIdentity::None, false), mmap.start)
        } else {
            let is_dump = name.starts_with(b"jit-") && name.ends_with(b".dump");
            let kind = if is_dump { DsoKind::Jitdump } else { DsoKind::File };
            (
                self.dsos.add(kind, mmap.path, mmap.identity, is_narrow),
                if is_vdso { 0 } else { mmap.file_offset },
            )
        };
        let is_dump = self.dsos[dso].kind == DsoKind::Jitdump;
        let (space, version) = self.changing_space(pid);
        space.insert(mapping_of(&mmap, dso, offset), version);
        if is_vdso {
            space.is_narrow = is_narrow;
        }
        if is_dump {
            space.set_jitdump(Some(dso), version);
        }
    }

    fn map_kernel(&mut self, mmap: &Mmap) {
        let mapping = if let Some(anchor) = mmap.path.strip_prefix(&KERNEL_NAME[..KERNEL_NAME.len() - 1]) {
            let dso = self.dsos.add(DsoKind::Kernel, KERNEL_NAME, mmap.identity, false);
            self.kernel_image = Some(dso);
            self.dsos.kernel_anchor = Some((anchor.get(1..).unwrap_or_default().to_vec(), mmap.file_offset));
            let mapping = mapping_of(mmap, dso, mmap.start);
            // A recorder that was shown no addresses writes an empty range.
            Mapping { end: if mapping.end == 0 { u64::MAX } else { mapping.end }, ..mapping }
        } else if mmap.path.starts_with(b"/") || mmap.path.starts_with(b"[") {
            mapping_of(mmap, self.dsos.add(DsoKind::Module, mmap.path, mmap.identity, false), mmap.start)
        } else if let Some(image) = self.kernel_image {
            // An entry trampoline: a second view of some of the image.
            mapping_of(mmap, image, mmap.file_offset)
        } else {
            return;
        };
        self.last_version += 1;
        self.kernel.insert(mapping, self.last_version);
    }

    fn change_kernel_code(&mut self, symbol: &Ksymbol) {
        let (start, length) = (symbol.addr, u64::from(symbol.length));
        let is_code = |mapping: &Mapping| matches!(self.dsos[mapping.dso].kind, DsoKind::KernelCode { .. });
        let there = self.kernel.find(start).map(|mapping| (is_code(mapping), mapping.start, mapping.end));
        self.last_version += 1;
        match there {
            Some((true, start, end)) if symbol.is_removed() => {
                self.kernel.remove(start, end, self.last_version)
            }
            _ if symbol.is_removed() => {}
            _ => {
                let dso = self.dsos.add(
                    DsoKind::KernelCode { start, length },
                    symbol.name,
                    FileIdentity::None,
                    false,
                );
                let mmap = Mmap { start, length, protection: PROT_EXEC, ..Mmap::default() };
                self.kernel.insert(mapping_of(&mmap, dso, start), self.last_version);
            }
        }
    }
}

fn mapping_of(mmap: &Mmap, dso: DsoId, offset: u64) -> Mapping {
    let Mmap { start, length, file_offset: recorded_offset, protection, flags, .. } = *mmap;
    Mapping { start, end: start.saturating_add(length), offset, recorded_offset, dso, protection, flags }
}
