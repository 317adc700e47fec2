//! The frame that every record shares.

use crate::{Cursor, Malformed, Put};

/// The size of a record's header.
pub const HEADER_SIZE: usize = 8;
/// The most that a record's header can count.
pub const MAX_SIZE: usize = 0xfff8;

/// A record's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(pub u32);

/// Declares a number's constants along with a `name` method that spells them.
macro_rules! named_numbers {
    ($type:ident { $($name:ident = $number:expr,)* }) => {
        #[allow(missing_docs)]
        impl $type {
            $(pub const $name: Self = Self($number);)*

            /// Every known value, in order.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// perf's name for it, if it is known.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use named_numbers;

named_numbers! {
    Kind {
        MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8,
        SAMPLE = 9, MMAP2 = 10, AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14,
        SWITCH_CPU_WIDE = 15, NAMESPACES = 16, KSYMBOL = 17, BPF_EVENT = 18, CGROUP = 19,
        TEXT_POKE = 20, AUX_OUTPUT_HW_ID = 21, CALLCHAIN_DEFERRED = 22,
        ATTR = 64, EVENT_TYPE = 65, TRACING_DATA = 66, BUILD_ID = 67, FINISHED_ROUND = 68,
        ID_INDEX = 69, AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72, THREAD_MAP = 73,
        CPU_MAP = 74, STAT_CONFIG = 75, STAT = 76, STAT_ROUND = 77, EVENT_UPDATE = 78,
        TIME_CONV = 79, FEATURE = 80, COMPRESSED = 81, FINISHED_INIT = 82, COMPRESSED2 = 83,
        BPF_METADATA = 84, SCHEDSTAT_CPU = 85, SCHEDSTAT_DOMAIN = 86,
    }
}

impl Kind {
    /// Whether the kernel defines it. Only such records end with a sample id.
    #[inline]
    pub fn is_from_kernel(self) -> bool {
        self < Self::ATTR
    }

    /// Whether it carries, in a pipe, what a file keeps in its header.
    pub fn is_header(self) -> bool {
        matches!(self, Self::ATTR | Self::EVENT_TYPE | Self::TRACING_DATA | Self::BUILD_ID | Self::FEATURE)
    }

    /// Whether it holds other records.
    pub fn is_compressed(self) -> bool {
        matches!(self, Self::COMPRESSED | Self::COMPRESSED2)
    }
}

/// What the processor was running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum CpuMode {
    #[default]
    Unknown,
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

/// A record's mode and flags. A bit's meaning depends on the record's type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Misc(pub u16);

#[allow(missing_docs)]
impl Misc {
    pub const NONE: Self = Self(0);
    pub const KERNEL: Self = Self(1);
    pub const USER: Self = Self(2);
    pub const PROC_MAP_TIMEOUT: Self = Self(1 << 12);
    pub const MMAP_DATA: Self = Self(1 << 13);
    pub const COMM_EXEC: Self = Self(1 << 13);
    /// Marks a fork record that only announces a running thread.
    pub const FORK_EXEC: Self = Self(1 << 13);
    pub const SWITCH_OUT: Self = Self(1 << 13);
    pub const EXACT_IP: Self = Self(1 << 14);
    pub const SWITCH_OUT_PREEMPT: Self = Self(1 << 14);
    pub const MMAP_BUILD_ID: Self = Self(1 << 14);
    pub const BUILD_ID_SIZE: Self = Self(1 << 15);
    pub const LOST_SAMPLES_BPF: Self = Self(1 << 15);

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub fn mode(self) -> CpuMode {
        match self.0 & 7 {
            1 => CpuMode::Kernel,
            2 => CpuMode::User,
            3 => CpuMode::Hypervisor,
            4 => CpuMode::GuestKernel,
            5 => CpuMode::GuestUser,
            _ => CpuMode::Unknown,
        }
    }
}

impl std::ops::BitOr for Misc {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One whole record, with any data that trails it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a>(&'a [u8]);

impl<'a> Record<'a> {
    /// The record that `bytes` begins with, or `None` if it isn't all there.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Result<Option<Self>, Malformed> {
        Ok(extent(bytes)?.and_then(|extent| bytes.get(..extent)).map(Self))
    }

    /// The whole records that `bytes` begins with.
    #[inline]
    pub fn each(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> + Clone {
        std::iter::from_fn(move || {
            let record = Self::first(bytes).ok()??;
            bytes = &bytes[record.0.len()..];
            Some(record)
        })
    }

    /// Appends a record whose payload `fill` writes. It is padded to a multiple of 8, and must fit
    /// in [`MAX_SIZE`].
    #[inline]
    pub fn write(kind: Kind, misc: Misc, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        out.put_u32(kind.0);
        out.put_u32(misc.0.into());
        fill(out);
        let size = (out.len() - start).next_multiple_of(8);
        assert!(size <= MAX_SIZE, "a record of {size} bytes");
        out.resize(start + size, 0);
        out[start + 6..start + 8].copy_from_slice(&(size as u16).to_le_bytes());
    }

    /// Its type.
    #[inline]
    pub fn kind(self) -> Kind {
        Kind(u32::from_le_bytes([self.0[0], self.0[1], self.0[2], self.0[3]]))
    }

    /// Its mode and flags.
    #[inline]
    pub fn misc(self) -> Misc {
        Misc(u16::from_le_bytes([self.0[4], self.0[5]]))
    }

    /// The size in its header, which leaves out [`Self::attachment`].
    #[inline]
    pub fn size(self) -> usize {
        u16::from_le_bytes([self.0[6], self.0[7]]).into()
    }

    /// All of it.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// What follows the header.
    #[inline]
    pub fn payload(self) -> &'a [u8] {
        &self.0[HEADER_SIZE..self.size()]
    }

    /// A reader of the payload.
    #[inline]
    pub fn cursor(self) -> Cursor<'a> {
        Cursor::at(self.payload(), HEADER_SIZE)
    }

    /// The tracing data or hardware trace that trails it.
    pub fn attachment(self) -> &'a [u8] {
        &self.0[self.size()..]
    }
}

/// The length of the record that `bytes` begins with, once there is enough of it to tell.
#[inline]
pub(crate) fn extent(bytes: &[u8]) -> Result<Option<usize>, Malformed> {
    let Some(header) = bytes.first_chunk::<HEADER_SIZE>() else { return Ok(None) };
    let (kind, size) = (Record(header).kind(), Record(header).size());
    if size < HEADER_SIZE {
        return Err(Malformed { at: 6, expected: "a record size of at least 8" });
    }
    if !matches!(kind, Kind::TRACING_DATA | Kind::AUXTRACE) {
        return Ok(Some(size));
    }
    let Some(whole) = bytes.get(..size) else { return Ok(None) };
    let mut payload = Record(whole).cursor();
    let attached = match kind {
        Kind::AUXTRACE => payload.u64("the size of the hardware trace")?,
        _ => payload.u32("the size of the tracing data")?.into(),
    };
    Ok(Some(size.saturating_add(usize::try_from(attached).unwrap_or(usize::MAX))))
}
