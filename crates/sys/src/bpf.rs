//! BPF programs: loading an object, attaching it, and reading its maps, rings and iterators.
//!
//! Nothing is pinned. Whatever an [`Object`] attached ends when it is dropped or the process dies.

use std::error::Error as StdError;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};

use aya::maps::{Array, HashMap, MapData, RingBuf};
use aya::programs::{BtfTracePoint, Iter, ProgramError};
use aya::{Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel};

const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";

/// A key of `K` 64-bit words, and its value of `V`.
pub type Entry<const K: usize, const V: usize> = ([u64; K], [u64; V]);

/// Why a BPF program could not be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kernel does not describe its types.
    #[error("cannot read {KERNEL_TYPES} ({0}): BPF needs a kernel built with CONFIG_DEBUG_INFO_BTF")]
    NoKernelTypes(io::Error),
    /// This process may not use BPF.
    #[error("not permitted to load BPF programs: run as root, or with CAP_BPF and CAP_PERFMON")]
    Denied,
    /// Any other failure.
    #[error("cannot {action}: {cause}")]
    Failed {
        /// What was being done.
        action: String,
        /// What the kernel or the loader said, on one line.
        cause: String,
    },
}

impl Error {
    fn new(action: String, error: &(dyn StdError + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |&error| error.source());
        if causes().any(|cause| cause.downcast_ref().and_then(io::Error::raw_os_error) == Some(libc::EPERM)) {
            return Self::Denied;
        }
        let cause = match error.downcast_ref() {
            // A verifier's log ends with its objection and a few lines of statistics.
            Some(ProgramError::LoadError { io_error, verifier_log }) => {
                let log = verifier_log.to_string();
                let is_statistic = |line: &&str| {
                    ["processed ", "verification time", "stack depth"].iter().any(|s| line.starts_with(s))
                };
                let objection = log.lines().rfind(|line| !line.is_empty() && !is_statistic(line));
                objection.map_or_else(|| io_error.to_string(), |line| format!("the verifier says: {line}"))
            }
            _ => causes().map(ToString::to_string).collect::<Vec<_>>().join(": "),
        };
        Self::Failed { action, cause }
    }
}

/// Runs one step, and names it in the error if it fails.
fn step<T>(verb: &str, name: &str, run: impl FnOnce() -> Result<T, Box<dyn StdError>>) -> Result<T, Error> {
    run().map_err(|error| Error::new(format!("{verb} {name}"), &*error))
}

const ABSENT: &str = "the object has none of that name";

/// The running kernel's description of its own types.
pub struct Kernel {
    bytes: Vec<u8>,
    types: Btf,
}

impl Kernel {
    /// Reads the description.
    pub fn probe() -> Result<Self, Error> {
        let bytes = std::fs::read(KERNEL_TYPES).map_err(Error::NoKernelTypes)?;
        let types = step("parse", KERNEL_TYPES, || Ok(Btf::parse(&bytes, Endianness::default())?))?;
        Ok(Self { bytes, types })
    }

    /// Whether programs can attach to the tracepoint `name`, such as `sched_switch`.
    pub fn has_tracepoint(&self, name: &str) -> bool {
        self.has_name(&format!("btf_trace_{name}"))
    }

    /// Whether some type, function or enumerator is called `name`.
    pub fn has_name(&self, name: &str) -> bool {
        memchr::memmem::find(&self.bytes, format!("\0{name}\0").as_bytes()).is_some()
    }
}

/// What to change in an object before it is loaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Patches<'a> {
    /// The bytes of global variables, by name. Each must have its variable's exact size.
    pub globals: &'a [(&'a str, &'a [u8])],
    /// The capacities of maps, by name: entries, or bytes for a ring.
    pub capacities: &'a [(&'a str, u32)],
}

/// A compiled BPF object whose maps exist in the kernel. Each program is verified when first used, so an
/// object may hold programs that this kernel could not run.
pub struct Object {
    inner: Ebpf,
    kernel: Kernel,
}

impl Object {
    /// Fits the ELF file `elf` to `kernel` and creates its maps.
    pub fn load(kernel: Kernel, elf: &[u8], patches: Patches<'_>) -> Result<Self, Error> {
        // The ELF parser needs aligned bytes, which `include_bytes!` does not promise and the heap gives.
        let elf = elf.to_vec();
        let mut loader = EbpfLoader::new();
        loader.btf(Some(&kernel.types)).allow_unsupported_maps().verifier_log_level(VerifierLogLevel::DEBUG);
        for &(name, bytes) in patches.globals {
            loader.override_global(name, bytes, true);
        }
        for &(name, capacity) in patches.capacities {
            loader.map_max_entries(name, capacity);
        }
        let inner = step("load", "the BPF object", || Ok(loader.load(&elf)?))?;
        Ok(Self { inner, kernel })
    }

    /// Attaches the `tp_btf` program `name` to `tracepoint`.
    pub fn attach(&mut self, name: &str, tracepoint: &str) -> Result<(), Error> {
        step("attach the BPF program", name, || {
            let program: &mut BtfTracePoint = self.inner.program_mut(name).ok_or(ABSENT)?.try_into()?;
            if program.fd().is_err() {
                program.load(tracepoint, &self.kernel.types)?;
            }
            program.attach()?;
            Ok(())
        })
    }

    /// Has the verifier pass the iterator `name`, which visits each of a `kind` of thing, such as `task`.
    pub fn prepare_iterator(&mut self, name: &str, kind: &str) -> Result<(), Error> {
        step("load the BPF program", name, || {
            let program: &mut Iter = self.inner.program_mut(name).ok_or(ABSENT)?.try_into()?;
            Ok(program.load(kind, &self.kernel.types)?)
        })
    }

    /// Runs a prepared iterator to its end, and returns what it wrote.
    pub fn iterate(&mut self, name: &str) -> Result<Vec<u8>, Error> {
        step("run the BPF program", name, || {
            let program: &mut Iter = self.inner.program_mut(name).ok_or(ABSENT)?.try_into()?;
            let link = program.attach()?;
            let mut file = program.take_link(link)?.into_file()?;
            let mut output = Vec::new();
            loop {
                match file.read_to_end(&mut output) {
                    // The kernel pauses after a million visits with no output.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return Ok(result.map(|_| output)?),
                }
            }
        })
    }

    /// Sets an entry of the hash map `map`, whose keys and values have the sizes of these.
    pub fn insert<const K: usize, const V: usize>(
        &mut self,
        map: &str,
        key: [u8; K],
        value: [u8; V],
    ) -> Result<(), Error> {
        step("write the BPF map", map, || {
            let mut map = HashMap::try_from(self.inner.map_mut(map).ok_or(ABSENT)?)?;
            Ok(HashMap::<_, [u8; K], [u8; V]>::insert(&mut map, key, value, 0)?)
        })
    }

    /// Reads all of the hash map `map`, whose keys and values are `K` and `V` 64-bit words.
    pub fn entries<const K: usize, const V: usize>(&self, map: &str) -> Result<Vec<Entry<K, V>>, Error> {
        step("read the BPF map", map, || {
            Ok(HashMap::try_from(self.inner.map(map).ok_or(ABSENT)?)?.iter().collect::<Result<_, _>>()?)
        })
    }

    /// Reads an element of the array `map`, whose elements are `N` 64-bit words.
    pub fn element<const N: usize>(&self, map: &str, index: u32) -> Result<[u64; N], Error> {
        step("read the BPF map", map, || {
            Ok(Array::<_, [u64; N]>::try_from(self.inner.map(map).ok_or(ABSENT)?)?.get(&index, 0)?)
        })
    }

    /// Sets an element of the array `map`, whose elements are 64-bit words.
    pub fn set_element(&mut self, map: &str, index: u32, value: u64) -> Result<(), Error> {
        step("write the BPF map", map, || {
            Ok(Array::<_, u64>::try_from(self.inner.map_mut(map).ok_or(ABSENT)?)?.set(index, value, 0)?)
        })
    }

    /// Maps the ring buffer `map` for reading. It can be read after the object is dropped.
    pub fn take_ring(&mut self, map: &str) -> Result<Messages, Error> {
        step("map the BPF ring", map, || Ok(Messages(self.inner.take_map(map).ok_or(ABSENT)?.try_into()?)))
    }
}

/// The reading end of a BPF ring buffer. Its descriptor polls as readable while it holds messages.
pub struct Messages(RingBuf<MapData>);

impl Messages {
    /// Passes the oldest message to `read` and frees its room. `None` if there is none.
    pub fn take<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        self.0.next().map(|message| read(&message))
    }
}

impl AsFd for Messages {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
