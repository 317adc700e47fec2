//! `perf_event_attr`: what an event counts, and what its records hold.

use bitflags::bitflags;

/// Values of [`Attr::kind`] that are the same on every machine.
#[allow(missing_docs)]
pub mod kind {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;
}

/// Values of [`Attr::config`] for software events.
#[allow(missing_docs)]
pub mod software {
    pub const CPU_CLOCK: u64 = 0;
    pub const TASK_CLOCK: u64 = 1;
    pub const PAGE_FAULTS: u64 = 2;
    pub const CONTEXT_SWITCHES: u64 = 3;
    pub const CPU_MIGRATIONS: u64 = 4;
    pub const MINOR_FAULTS: u64 = 5;
    pub const MAJOR_FAULTS: u64 = 6;
    pub const ALIGNMENT_FAULTS: u64 = 7;
    pub const EMULATION_FAULTS: u64 = 8;
    pub const DUMMY: u64 = 9;
    pub const BPF_OUTPUT: u64 = 10;
    pub const CGROUP_SWITCHES: u64 = 11;
}

/// Declares flags by bit number, as the kernel's header lists them.
macro_rules! numbered_flags {
    ($(#[$doc:meta])* $name:ident { $($flag:ident = $bit:expr,)* }) => {
        bitflags! {
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            pub struct $name: u64 {
                $(#[doc = concat!("Bit ", stringify!($bit), ".")] const $flag = 1 << $bit;)*
                const _ = !0;
            }
        }
    };
}

numbered_flags! {
    /// The fields of each sample.
    SampleType {
        IP = 0, TID = 1, TIME = 2, ADDR = 3, READ = 4, CALLCHAIN = 5, ID = 6, CPU = 7, PERIOD = 8,
        STREAM_ID = 9, RAW = 10, BRANCH_STACK = 11, REGS_USER = 12, STACK_USER = 13, WEIGHT = 14,
        DATA_SRC = 15, IDENTIFIER = 16, TRANSACTION = 17, REGS_INTR = 18, PHYS_ADDR = 19, AUX = 20,
        CGROUP = 21, DATA_PAGE_SIZE = 22, CODE_PAGE_SIZE = 23, WEIGHT_STRUCT = 24,
    }
}

numbered_flags! {
    /// The fields of a counter reading.
    ReadFormat { TOTAL_TIME_ENABLED = 0, TOTAL_TIME_RUNNING = 1, ID = 2, GROUP = 3, LOST = 4, }
}

numbered_flags! {
    /// Which branches a branch stack holds, and what is kept of each.
    BranchSampleType {
        USER = 0, KERNEL = 1, HV = 2, ANY = 3, ANY_CALL = 4, ANY_RETURN = 5, IND_CALL = 6,
        ABORT_TX = 7, IN_TX = 8, NO_TX = 9, COND = 10, CALL_STACK = 11, IND_JUMP = 12, CALL = 13,
        NO_FLAGS = 14, NO_CYCLES = 15, TYPE_SAVE = 16, HW_INDEX = 17, PRIV_SAVE = 18, COUNTERS = 19,
    }
}

numbered_flags! {
    /// The one-bit options. Bits 15 and 16 are [`Attr::precise_ip`].
    AttrFlags {
        DISABLED = 0, INHERIT = 1, PINNED = 2, EXCLUSIVE = 3, EXCLUDE_USER = 4, EXCLUDE_KERNEL = 5,
        EXCLUDE_HV = 6, EXCLUDE_IDLE = 7, MMAP = 8, COMM = 9, FREQ = 10, INHERIT_STAT = 11,
        ENABLE_ON_EXEC = 12, TASK = 13, WATERMARK = 14, MMAP_DATA = 17, SAMPLE_ID_ALL = 18,
        EXCLUDE_HOST = 19, EXCLUDE_GUEST = 20, EXCLUDE_CALLCHAIN_KERNEL = 21,
        EXCLUDE_CALLCHAIN_USER = 22, MMAP2 = 23, COMM_EXEC = 24, USE_CLOCKID = 25,
        CONTEXT_SWITCH = 26, WRITE_BACKWARD = 27, NAMESPACES = 28, KSYMBOL = 29, BPF_EVENT = 30,
        AUX_OUTPUT = 31, CGROUP = 32, TEXT_POKE = 33, BUILD_ID = 34, INHERIT_THREAD = 35,
        REMOVE_ON_EXEC = 36, SIGTRAP = 37, DEFER_CALLCHAIN = 38, DEFER_OUTPUT = 39,
    }
}

/// An event's attributes, with the kernel's field names. See perf_event_open(2).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Attr {
    /// The kernel's `type`: a value from [`kind`], or a PMU's number.
    pub kind: u32,
    /// The size that was read from a file, or 0 for an attr made here.
    pub size: u32,
    pub config: u64,
    /// The period, or with [`AttrFlags::FREQ`] the frequency.
    pub sample_period: u64,
    pub sample_type: SampleType,
    pub read_format: ReadFormat,
    pub flags: AttrFlags,
    /// 0 to 3.
    pub precise_ip: u8,
    /// A count of samples, or with [`AttrFlags::WATERMARK`] of bytes.
    pub wakeup: u32,
    pub bp_type: u32,
    /// Also a breakpoint's address.
    pub config1: u64,
    /// Also a breakpoint's length.
    pub config2: u64,
    pub branch_sample_type: BranchSampleType,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
    pub config4: u64,
    /// What a later kernel added, less trailing zeros.
    pub unknown: Vec<u8>,
}

const PRECISE_SHIFT: u32 = 15;
const PRECISE_MASK: u64 = 3 << PRECISE_SHIFT;

impl Attr {
    /// The size of the first published attr.
    pub const MIN_SIZE: usize = 64;
    /// The largest size that perf 6.1 reads.
    pub const PORTABLE_SIZE: usize = 128;
    /// The size of all the fields known here.
    pub const KNOWN_SIZE: usize = 144;

    /// An attr with only its type and config set.
    pub fn new(kind: u32, config: u64) -> Self {
        Self { kind, config, ..Self::default() }
    }

    /// Whether this is the given event from [`software`].
    pub fn is_software(&self, config: u64) -> bool {
        self.kind == kind::SOFTWARE && self.config == config
    }

    /// Decodes a little-endian attr of any size. Fields past the end of `bytes` are zero.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (known, later) = bytes.split_at(bytes.len().min(Self::KNOWN_SIZE));
        let mut padded = [0; Self::KNOWN_SIZE];
        padded[..known.len()].copy_from_slice(known);
        let words = padded.as_chunks::<8>().0;
        let word = |index: usize| u64::from_le_bytes(words[index]);
        let low = |index: usize| word(index) as u32;
        let high = |index: usize| (word(index) >> 32) as u32;
        Self {
            kind: low(0),
            size: high(0),
            config: word(1),
            sample_period: word(2),
            sample_type: SampleType::from_bits_retain(word(3)),
            read_format: ReadFormat::from_bits_retain(word(4)),
            flags: AttrFlags::from_bits_retain(word(5) & !PRECISE_MASK),
            precise_ip: ((word(5) & PRECISE_MASK) >> PRECISE_SHIFT) as u8,
            wakeup: low(6),
            bp_type: high(6),
            config1: word(7),
            config2: word(8),
            branch_sample_type: BranchSampleType::from_bits_retain(word(9)),
            sample_regs_user: word(10),
            sample_stack_user: low(11),
            clockid: high(11) as i32,
            sample_regs_intr: word(12),
            aux_watermark: low(13),
            sample_max_stack: high(13) as u16,
            aux_sample_size: low(14),
            aux_action: high(14),
            sig_data: word(15),
            config3: word(16),
            config4: word(17),
            unknown: later[..significant(later)].to_vec(),
        }
    }

    /// Encodes the attr, for the kernel or a file. One that was read keeps its size and one made
    /// here has [`Self::PORTABLE_SIZE`], unless a field in use needs more.
    pub fn to_bytes(&self) -> Vec<u8> {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = [
            pair(self.kind, 0),
            self.config,
            self.sample_period,
            self.sample_type.bits(),
            self.read_format.bits(),
            self.flags.bits() | u64::from(self.precise_ip & 3) << PRECISE_SHIFT,
            pair(self.wakeup, self.bp_type),
            self.config1,
            self.config2,
            self.branch_sample_type.bits(),
            self.sample_regs_user,
            pair(self.sample_stack_user, self.clockid as u32),
            self.sample_regs_intr,
            pair(self.aux_watermark, self.sample_max_stack.into()),
            pair(self.aux_sample_size, self.aux_action),
            self.sig_data,
            self.config3,
            self.config4,
        ];
        let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        bytes.extend_from_slice(&self.unknown);
        let asked = if self.size == 0 { Self::PORTABLE_SIZE } else { self.size as usize };
        let size = asked.max(significant(&bytes).next_multiple_of(8)).max(Self::MIN_SIZE);
        bytes.resize(size, 0);
        bytes[4..8].copy_from_slice(&(size as u32).to_le_bytes());
        bytes
    }
}

/// The length of `bytes` without trailing zeros.
fn significant(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}
