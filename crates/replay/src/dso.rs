//! The binaries that a recording maps, and loading each when it is first needed.

use std::borrow::Cow;
use std::ops::Index;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use dwell_format::features::Carried;
use dwell_format::{FileIdentity, Pid};
use dwell_symbols::{
    Binary, Binding, Finder, GeneratedSymbols, KernelSymbols, Key, Missing, Search, Symbol, Wanted,
};
use hashbrown::HashMap;

pub(crate) const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

/// A binary's number in [`Dsos`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DsoId(pub u32);

/// What sort of thing is mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DsoKind {
    /// A file, or the vDSO.
    File,
    /// Code that this process generated, which its perf map names.
    Generated(Pid),
    /// The file in which a process describes the code that it generated.
    Jitdump,
    /// Memory that holds no code, such as a stack.
    Memory,
    /// The kernel's image.
    Kernel,
    /// A kernel module.
    Module,
    /// One function that the kernel generated, such as a BPF program.
    #[allow(missing_docs)]
    KernelCode { start: u64, length: u64 },
}

/// Which file of those that have had a path is meant. What isn't known is zero or empty.
#[derive(Clone, Debug, Default)]
struct Identity {
    device: (u32, u32),
    inode: u64,
    generation: u64,
    build_id: Vec<u8>,
}

impl Identity {
    fn of(identity: FileIdentity) -> Self {
        match identity {
            FileIdentity::None => Self::default(),
            FileIdentity::BuildId(id) => Self { build_id: id.to_vec(), ..Self::default() },
            FileIdentity::Inode { major, minor, number, generation } => {
                Self { device: (major, minor), inode: number, generation, build_id: Vec::new() }
            }
        }
    }

    fn may_be(&self, other: &Self) -> bool {
        let agree = |ours: u64, theirs: u64| ours == 0 || theirs == 0 || ours == theirs;
        agree(self.inode, other.inode)
            && agree(self.generation, other.generation)
            && (self.build_id.is_empty() || other.build_id.is_empty() || self.build_id == other.build_id)
    }
}

/// Something that is mapped. The name is perf's: it need not be a shared object.
pub struct Dso {
    /// What sort of thing it is.
    pub kind: DsoKind,
    /// Its long name, which `script` shows.
    pub path: Vec<u8>,
    /// Its short name, which `report` shows.
    pub name: Vec<u8>,
    identity: Identity,
    /// Whether it is the vDSO of a 32-bit process.
    is_narrow: bool,
    binary: OnceLock<Result<Arc<Binary>, Missing>>,
    generated: OnceLock<Result<GeneratedSymbols, Missing>>,
}

impl Dso {
    /// Whether it is in the kernel's address space. Offsets in it are then addresses.
    pub fn is_kernel(&self) -> bool {
        matches!(self.kind, DsoKind::Kernel | DsoKind::Module | DsoKind::KernelCode { .. })
    }

    /// The path that a mapping's record gave it.
    pub fn mapped_path(&self) -> &[u8] {
        if matches!(self.kind, DsoKind::Generated(_)) { b"//anon" } else { &self.path }
    }

    /// How a mapping's record identified it.
    pub fn identity(&self) -> FileIdentity<'_> {
        let Identity { device: (major, minor), inode: number, generation, build_id } = &self.identity;
        match build_id.is_empty() {
            true => {
                FileIdentity::Inode { major: *major, minor: *minor, number: *number, generation: *generation }
            }
            false => FileIdentity::BuildId(build_id),
        }
    }
}

/// The running kernel's symbols, and how far they are from the recorded kernel's.
struct Kernel {
    symbols: KernelSymbols,
    shift: u64,
}

/// Every binary of a recording.
pub struct Dsos {
    list: Vec<Dso>,
    by_path: HashMap<Vec<u8>, Vec<DsoId>>,
    finder: Arc<Finder>,
    /// The header's build ids, by path.
    pub(crate) build_ids: HashMap<Vec<u8>, Vec<u8>>,
    pub(crate) recorded_at: Option<SystemTime>,
    /// The recorded kernel's release, if the header gives it.
    pub(crate) release: Option<String>,
    /// A symbol, and where the recorded kernel had it.
    pub(crate) kernel_anchor: Option<(Vec<u8>, u64)>,
    kernel_was_given: bool,
    kernel: OnceLock<Result<Kernel, Missing>>,
}

impl Dsos {
    pub(crate) fn new(search: Search) -> Self {
        Self {
            list: Vec::new(),
            by_path: HashMap::new(),
            kernel_was_given: search.kallsyms.is_some() || search.vmlinux.is_some(),
            finder: Arc::new(Finder::new(search)),
            build_ids: HashMap::new(),
            recorded_at: None,
            release: None,
            kernel_anchor: None,
            kernel: OnceLock::new(),
        }
    }

    /// Every binary, in the order in which they were first mapped.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (DsoId, &Dso)> {
        self.list.iter().enumerate().map(|(index, dso)| (DsoId(index as u32), dso))
    }

    /// The recorded build id of a binary.
    pub fn build_id(&self, id: DsoId) -> Option<&[u8]> {
        let dso = &self[id];
        let own = Some(&dso.identity.build_id).filter(|id| !id.is_empty());
        own.or_else(|| self.build_ids.get(dso.lookup_path())).map(Vec::as_slice)
    }

    /// The recorded build id of a binary, or else that of the one on this machine, if it is the one that ran.
    pub fn find_build_id(&self, id: DsoId) -> Option<Vec<u8>> {
        let dso = &self[id];
        self.build_id(id).map(<[u8]>::to_vec).or_else(|| match dso.kind {
            DsoKind::File => Some(self.binary(id)?.build_id()?.to_vec()),
            DsoKind::Kernel | DsoKind::Module if self.is_of_another_kernel() => None,
            DsoKind::Kernel => dwell_symbols::running_kernel_build_id(),
            DsoKind::Module => {
                let name = str::from_utf8(&dso.name).ok()?.trim_matches(['[', ']']);
                dwell_symbols::module_build_id(name)
            }
            _ => None,
        })
    }

    /// Whether the header lists a binary among its build ids.
    pub fn is_listed(&self, id: DsoId) -> bool {
        self.build_ids.contains_key(self[id].lookup_path())
    }

    /// The file behind a [`DsoKind::File`], if the one that ran can be found.
    #[inline]
    pub fn binary(&self, id: DsoId) -> Option<&Binary> {
        self.shared_binary(id).map(Arc::as_ref)
    }

    /// Begins to load a binary's symbols, and the source lines around some offsets, on another thread.
    pub(crate) fn load_early(&self, id: DsoId, offsets: Vec<u64>) {
        if let Some(binary) = self.shared_binary(id).cloned() {
            rayon::spawn(move || binary.load(&offsets));
        }
    }

    fn shared_binary(&self, id: DsoId) -> Option<&Arc<Binary>> {
        let dso = Some(&self[id]).filter(|dso| dso.kind == DsoKind::File)?;
        let find = || {
            let wanted = self.wanted(id);
            let is_unknown = wanted.build_id.is_none() && !self.finder.stand_ins().has(&Key::of(&wanted));
            if dso.path == b"[vdso]" && is_unknown && self.is_of_another_kernel() {
                return Err(Missing::NotFound);
            }
            self.finder.binary(&wanted).map(Arc::new)
        };
        dso.binary.get_or_init(find).as_ref().ok()
    }

    /// What a machine without this binary needs to name its frames: files, each with what it stands for.
    pub fn files_to_carry(&self, id: DsoId) -> Vec<(Key, Cow<'_, [u8]>)> {
        let (wanted, owned) = (self.wanted(id), |(key, bytes): (Key, Vec<u8>)| (key, Cow::Owned(bytes)));
        let file = match self[id].kind {
            DsoKind::File => {
                let Some((own, debug)) = self.binary(id).map(Binary::contents) else { return Vec::new() };
                return [(Key::of(&wanted), own)]
                    .into_iter()
                    .chain(debug)
                    .map(|(key, it)| (key, it.into()))
                    .collect();
            }
            DsoKind::Generated(Pid(pid)) => {
                self.finder.perf_map_text(pid as u32).ok().map(|text| (Key::of_perf_map(pid as u32), text))
            }
            DsoKind::Jitdump => {
                self.finder.jitdump_bytes(&wanted).ok().map(|bytes| (Key::of(&wanted), bytes))
            }
            DsoKind::Kernel | DsoKind::Module => {
                self.kernel().and_then(|_| self.finder.kernel_to_carry(self.kernel_id()))
            }
            DsoKind::KernelCode { .. } | DsoKind::Memory => None,
        };
        Vec::from_iter(file.map(owned))
    }

    /// Takes in the files that a recording carries.
    pub(crate) fn add_carried(&self, Carried(files): Carried) {
        files.into_iter().for_each(|(key, packed)| self.finder.stand_ins().add_packed(Key(key), packed));
    }

    fn wanted(&self, id: DsoId) -> Wanted<'_> {
        let dso = &self[id];
        Wanted {
            path: dso.lookup_path(),
            build_id: self.build_id(id),
            inode: Some(dso.identity.inode),
            inode_generation: Some(dso.identity.generation),
            recorded_at: self.recorded_at,
        }
    }

    fn kernel_id(&self) -> Option<&[u8]> {
        self.iter().find(|(_, dso)| dso.kind == DsoKind::Kernel).and_then(|(id, _)| self.build_id(id))
    }

    /// The function at an offset in a binary, and that offset as one of the symbol's addresses.
    /// `time` chooses among generated functions that had the same address.
    pub fn symbol_at(&self, id: DsoId, offset: u64, time: Option<u64>) -> Option<(Symbol<'_>, u64)> {
        let dso = &self[id];
        match dso.kind {
            DsoKind::File => {
                let binary = self.binary(id)?;
                let address = binary.address_of(offset)?;
                Some((binary.symbol_at(address)?, address))
            }
            DsoKind::Generated(_) | DsoKind::Jitdump => {
                Some((self.generated(id)?.symbol_at(offset, time)?, offset))
            }
            DsoKind::Kernel | DsoKind::Module => self.kernel_symbol_at(offset),
            DsoKind::KernelCode { start, length } => Some((
                Symbol { index: 0, start, size: length, binding: Binding::Global, name: &dso.name },
                offset,
            )),
            DsoKind::Memory => None,
        }
    }

    /// The kernel's function at a recorded address, and that address as one of the symbol's.
    pub fn kernel_symbol_at(&self, address: u64) -> Option<(Symbol<'_>, u64)> {
        let kernel = self.kernel()?;
        let address = address.wrapping_add(kernel.shift);
        Some((kernel.symbols.symbol_at(address)?, address))
    }

    /// The file that holds the code at an offset, and the code's address in it.
    pub fn code_at(&self, id: DsoId, offset: u64) -> Option<(&Binary, u64)> {
        if self[id].kind == DsoKind::Kernel {
            let kernel = self.kernel()?;
            return Some((kernel.symbols.image()?, offset.wrapping_add(kernel.shift)));
        }
        let binary = self.binary(id)?;
        Some((binary, binary.address_of(offset)?))
    }

    /// The jitdump files that were needed and could not be read, each with the reason.
    pub fn unread_jitdumps(&self) -> impl Iterator<Item = (&Dso, &Missing)> {
        let dumps = self.list.iter().filter(|dso| dso.kind == DsoKind::Jitdump);
        dumps.filter_map(|dso| Some((dso, dso.generated.get()?.as_ref().err()?)))
    }

    /// The debuginfod servers that failed or ran out of time.
    pub fn unreachable_servers(&self) -> impl Iterator<Item = &str> {
        self.finder.unreachable_servers()
    }

    /// How loading a binary's names went, if it was tried.
    pub fn outcome(&self, id: DsoId) -> Option<Result<(), &Missing>> {
        fn outcome<T>(loaded: &OnceLock<Result<T, Missing>>) -> Option<Result<(), &Missing>> {
            loaded.get().map(|result| result.as_ref().map(|_| ()))
        }
        match self[id].kind {
            DsoKind::Kernel | DsoKind::Module => outcome(&self.kernel),
            _ => outcome(&self[id].binary).or(outcome(&self[id].generated)),
        }
    }

    pub(crate) fn add(
        &mut self,
        kind: DsoKind,
        path: &[u8],
        identity: FileIdentity,
        is_narrow: bool,
    ) -> DsoId {
        let identity = Identity::of(identity);
        let same_path = self.by_path.entry_ref(path).or_default();
        let is_it =
            |dso: &Dso| dso.kind == kind && dso.is_narrow == is_narrow && dso.identity.may_be(&identity);
        // A path that is rebuilt again and again is most likely its latest build.
        if let Some(&id) = same_path.iter().rev().take(64).find(|id| is_it(&self.list[id.0 as usize])) {
            return id;
        }
        let id = DsoId(self.list.len() as u32);
        same_path.push(id);
        let (binary, generated) = (OnceLock::new(), OnceLock::new());
        let name = short_name(kind, path);
        self.list.push(Dso { kind, path: path.to_vec(), name, identity, is_narrow, binary, generated });
        id
    }

    fn generated(&self, id: DsoId) -> Option<&GeneratedSymbols> {
        let dso = &self[id];
        let find = || match dso.kind {
            DsoKind::Generated(pid) => self.finder.perf_map(pid.0 as u32),
            _ => self.finder.jitdump(&self.wanted(id)),
        };
        dso.generated.get_or_init(find).as_ref().ok()
    }

    /// Whether naming a frame of the kernel would now have to wait for another thread.
    pub fn awaits_kernel(&self) -> bool {
        self.finder.awaits_kernel()
    }

    pub(crate) fn expect_kernel(&self) {
        if self.kernel.get().is_none() && !self.is_of_another_release() {
            self.finder.expect_kernel();
        }
    }

    fn kernel(&self) -> Option<&Kernel> {
        self.kernel.get_or_init(|| self.load_kernel()).as_ref().ok()
    }

    /// Whether the running kernel's vDSO can't stand for the recorded one's.
    fn is_of_another_kernel(&self) -> bool {
        let only_anchor_tells = self.release.is_none() && self.kernel_anchor.is_some();
        self.is_of_another_release() || only_anchor_tells && self.kernel().is_none()
    }

    fn is_of_another_release(&self) -> bool {
        let running = || std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        self.release.as_ref().is_some_and(|release| release != running().trim_end())
    }

    fn load_kernel(&self) -> Result<Kernel, Missing> {
        let build_id = self.kernel_id();
        let is_vouched_for = build_id.is_some() || self.kernel_was_given || self.finder.carries_kernel();
        if !is_vouched_for && self.is_of_another_release() {
            return Err(Missing::NotFound);
        }
        let symbols = self.finder.kernel(build_id)?;
        let anchor = self.kernel_anchor.as_ref().filter(|(_, address)| *address != 0);
        let shift =
            anchor.and_then(|(name, address)| Some(symbols.address_of_name(name)?.wrapping_sub(*address)));
        // With neither a build id nor a release, only an unmoved anchor shows that it is this kernel.
        if !is_vouched_for && self.release.is_none() && anchor.is_some() && shift != Some(0) {
            return Err(Missing::NotFound);
        }
        Ok(Kernel { symbols, shift: shift.unwrap_or(0) })
    }
}

impl Dso {
    /// The path that a list of build ids knows it by.
    pub fn lookup_path(&self) -> &[u8] {
        if self.is_narrow { b"[vdso32]" } else { &self.path }
    }
}

impl Index<DsoId> for Dsos {
    type Output = Dso;

    #[inline]
    fn index(&self, id: DsoId) -> &Dso {
        &self.list[id.0 as usize]
    }
}

pub(crate) fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').find(|part| !part.is_empty()).unwrap_or(path)
}

fn short_name(kind: DsoKind, path: &[u8]) -> Vec<u8> {
    let base = base_name(path);
    match (kind, base.windows(3).rposition(|part| part == b".ko")) {
        (DsoKind::Generated(pid), _) => format!("[JIT] tid {pid}").into_bytes(),
        (DsoKind::Module, Some(end)) => {
            let stem = base[..end].iter().map(|&byte| if byte == b'-' { b'_' } else { byte });
            [b'['].into_iter().chain(stem).chain([b']']).collect()
        }
        _ => base.to_vec(),
    }
}
