//! The records that are not samples.

use crate::{Cursor, Kind, Malformed, Misc, Nanos, Pid, Put, Task, Tid, Words};

/// The longest name that is written: the kernel's `PATH_MAX`, less its NUL.
const MAX_NAME: usize = 4095;
const MAX_BUILD_ID: usize = 20;

/// What a record says, apart from its header and sample id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Body<'a> {
    Mmap(Mmap<'a>),
    Comm {
        task: Task,
        name: &'a [u8],
    },
    Fork(Lineage),
    Exit(Lineage),
    Lost {
        id: u64,
        count: u64,
    },
    LostSamples {
        count: u64,
    },
    Throttle(Throttling),
    Unthrottle(Throttling),
    /// `values` is a [`crate::Reading`] in the event's read format.
    Read {
        task: Task,
        values: &'a [u8],
    },
    Aux {
        offset: u64,
        size: u64,
        flags: u64,
    },
    ItraceStart {
        task: Task,
    },
    /// The direction is in [`Misc::SWITCH_OUT`].
    Switch,
    /// `other` is the next thread for a switch out, and the last one for a switch in.
    SwitchCpuWide {
        other: Task,
    },
    /// A device and an inode number for each kind of namespace.
    Namespaces {
        task: Task,
        links: Words<'a>,
    },
    Ksymbol(Ksymbol<'a>),
    BpfEvent {
        kind: u16,
        flags: u16,
        id: u32,
        tag: [u8; 8],
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    TextPoke {
        addr: u64,
        old: &'a [u8],
        new: &'a [u8],
    },
    AuxOutputHardwareId {
        id: u64,
    },
    DeferredChain {
        cookie: u64,
        chain: Words<'a>,
    },
    FinishedRound,
    FinishedInit,
    /// Any other record, undecoded.
    Other {
        kind: Kind,
        payload: &'a [u8],
    },
}

/// A new mapping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Mmap<'a> {
    pub task: Task,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub identity: FileIdentity<'a>,
    pub protection: u32,
    pub flags: u32,
    pub path: &'a [u8],
}

/// How a mapping names its file, beyond the path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FileIdentity<'a> {
    /// The record is an MMAP, which has no protection or flags either.
    #[default]
    None,
    Inode {
        major: u32,
        minor: u32,
        number: u64,
        generation: u64,
    },
    BuildId(&'a [u8]),
}

/// A thread's birth or death.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Lineage {
    pub task: Task,
    pub parent: Task,
    pub time: Nanos,
}

/// The moment when the kernel paused or resumed an event that fired too often.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Throttling {
    pub time: Nanos,
    pub id: u64,
    pub stream_id: u64,
}

/// Code that the kernel generated or freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Ksymbol<'a> {
    pub addr: u64,
    pub length: u32,
    pub kind: u16,
    pub flags: u16,
    pub name: &'a [u8],
}

impl Ksymbol<'_> {
    /// Whether the code is gone.
    pub fn is_removed(&self) -> bool {
        self.flags & 1 != 0
    }
}

impl<'a> Body<'a> {
    /// Decodes a payload whose sample id has been cut off.
    pub(crate) fn parse(kind: Kind, misc: Misc, mut cursor: Cursor<'a>) -> Result<Self, Malformed> {
        let cursor = &mut cursor;
        Ok(match kind {
            Kind::MMAP | Kind::MMAP2 => Self::Mmap(Mmap::parse(kind, misc, cursor)?),
            Kind::COMM => Self::Comm { task: cursor.task()?, name: cursor.name() },
            Kind::FORK => Self::Fork(Lineage::parse(cursor)?),
            Kind::EXIT => Self::Exit(Lineage::parse(cursor)?),
            Kind::LOST => Self::Lost { id: cursor.u64("an event id")?, count: cursor.u64("a count")? },
            Kind::LOST_SAMPLES => Self::LostSamples { count: cursor.u64("a count")? },
            Kind::THROTTLE => Self::Throttle(Throttling::parse(cursor)?),
            Kind::UNTHROTTLE => Self::Unthrottle(Throttling::parse(cursor)?),
            Kind::READ => Self::Read { task: cursor.task()?, values: cursor.rest() },
            Kind::AUX => Self::Aux {
                offset: cursor.u64("an offset")?,
                size: cursor.u64("a size")?,
                flags: cursor.u64("flags")?,
            },
            Kind::ITRACE_START => Self::ItraceStart { task: cursor.task()? },
            Kind::SWITCH => Self::Switch,
            Kind::SWITCH_CPU_WIDE => Self::SwitchCpuWide { other: cursor.task()? },
            Kind::NAMESPACES => {
                let (task, count) = (cursor.task()?, cursor.u64("a count of namespaces")?);
                Self::Namespaces { task, links: cursor.words(count.saturating_mul(2), "namespaces")? }
            }
            Kind::KSYMBOL => Self::Ksymbol(Ksymbol {
                addr: cursor.u64("an address")?,
                length: cursor.u32("a length")?,
                kind: cursor.u16("a symbol type")?,
                flags: cursor.u16("flags")?,
                name: cursor.name(),
            }),
            Kind::BPF_EVENT => Self::BpfEvent {
                kind: cursor.u16("an event type")?,
                flags: cursor.u16("flags")?,
                id: cursor.u32("a program id")?,
                tag: cursor.array("a program tag")?,
            },
            Kind::CGROUP => Self::Cgroup { id: cursor.u64("a cgroup id")?, path: cursor.name() },
            Kind::TEXT_POKE => {
                let addr = cursor.u64("an address")?;
                let (old, new) = (cursor.u16("a length")?, cursor.u16("a length")?);
                let old = cursor.bytes(old.into(), "the old code")?;
                Self::TextPoke { addr, old, new: cursor.bytes(new.into(), "the new code")? }
            }
            Kind::AUX_OUTPUT_HW_ID => Self::AuxOutputHardwareId { id: cursor.u64("a hardware id")? },
            Kind::CALLCHAIN_DEFERRED => {
                let (cookie, length) = (cursor.u64("a cookie")?, cursor.u64("the length of a call chain")?);
                Self::DeferredChain {
                    cookie,
                    chain: cursor.words(length, "a call chain that fits its record")?,
                }
            }
            Kind::FINISHED_ROUND => Self::FinishedRound,
            Kind::FINISHED_INIT => Self::FinishedInit,
            kind => Self::Other { kind, payload: cursor.rest() },
        })
    }

    /// The type of its record.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Mmap(Mmap { identity: FileIdentity::None, .. }) => Kind::MMAP,
            Self::Mmap(_) => Kind::MMAP2,
            Self::Comm { .. } => Kind::COMM,
            Self::Fork(_) => Kind::FORK,
            Self::Exit(_) => Kind::EXIT,
            Self::Lost { .. } => Kind::LOST,
            Self::LostSamples { .. } => Kind::LOST_SAMPLES,
            Self::Throttle(_) => Kind::THROTTLE,
            Self::Unthrottle(_) => Kind::UNTHROTTLE,
            Self::Read { .. } => Kind::READ,
            Self::Aux { .. } => Kind::AUX,
            Self::ItraceStart { .. } => Kind::ITRACE_START,
            Self::Switch => Kind::SWITCH,
            Self::SwitchCpuWide { .. } => Kind::SWITCH_CPU_WIDE,
            Self::Namespaces { .. } => Kind::NAMESPACES,
            Self::Ksymbol(_) => Kind::KSYMBOL,
            Self::BpfEvent { .. } => Kind::BPF_EVENT,
            Self::Cgroup { .. } => Kind::CGROUP,
            Self::TextPoke { .. } => Kind::TEXT_POKE,
            Self::AuxOutputHardwareId { .. } => Kind::AUX_OUTPUT_HW_ID,
            Self::DeferredChain { .. } => Kind::CALLCHAIN_DEFERRED,
            Self::FinishedRound => Kind::FINISHED_ROUND,
            Self::FinishedInit => Kind::FINISHED_INIT,
            Self::Other { kind, .. } => *kind,
        }
    }

    /// Makes the flags of `misc` that describe the payload agree with it.
    pub(crate) fn correct(&self, misc: Misc) -> Misc {
        match self {
            Self::Mmap(Mmap { identity: FileIdentity::BuildId(_), .. }) => misc | Misc::MMAP_BUILD_ID,
            Self::Mmap(_) => Misc(misc.0 & !Misc::MMAP_BUILD_ID.0),
            _ => misc,
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let words = |out: &mut Vec<u8>, values: &[u64]| values.iter().for_each(|&value| out.put_u64(value));
        match *self {
            Self::Mmap(mmap) => mmap.write(out),
            Self::Comm { task, name } => {
                out.put_task(task);
                put_name(out, name);
            }
            Self::Fork(Lineage { task, parent, time }) | Self::Exit(Lineage { task, parent, time }) => {
                for id in [task.pid.0, parent.pid.0, task.tid.0, parent.tid.0] {
                    out.put_u32(id as u32);
                }
                out.put_u64(time.0);
            }
            Self::Lost { id, count } => words(out, &[id, count]),
            Self::LostSamples { count: value } | Self::AuxOutputHardwareId { id: value } => {
                out.put_u64(value)
            }
            Self::Throttle(at) | Self::Unthrottle(at) => words(out, &[at.time.0, at.id, at.stream_id]),
            Self::Read { task, values } => {
                out.put_task(task);
                out.extend_from_slice(values);
            }
            Self::Aux { offset, size, flags } => words(out, &[offset, size, flags]),
            Self::ItraceStart { task } | Self::SwitchCpuWide { other: task } => out.put_task(task),
            Self::Namespaces { task, links } => {
                out.put_task(task);
                out.put_u64(links.len() as u64 / 2);
                out.extend_from_slice(links.bytes());
            }
            Self::Ksymbol(symbol) => {
                out.put_u64(symbol.addr);
                out.put_u32(symbol.length);
                out.put_u16(symbol.kind);
                out.put_u16(symbol.flags);
                put_name(out, symbol.name);
            }
            Self::BpfEvent { kind, flags, id, tag } => {
                out.put_u16(kind);
                out.put_u16(flags);
                out.put_u32(id);
                out.extend_from_slice(&tag);
            }
            Self::Cgroup { id, path } => {
                out.put_u64(id);
                put_name(out, path);
            }
            Self::TextPoke { addr, old, new } => {
                let end = out.len() + (12 + old.len() + new.len()).next_multiple_of(8);
                out.put_u64(addr);
                out.put_u16(old.len() as u16);
                out.put_u16(new.len() as u16);
                out.extend(old.iter().chain(new));
                out.resize(end, 0);
            }
            Self::DeferredChain { cookie, chain } => {
                words(out, &[cookie, chain.len() as u64]);
                out.extend_from_slice(chain.bytes());
            }
            Self::Switch | Self::FinishedRound | Self::FinishedInit => {}
            Self::Other { payload, .. } => out.extend_from_slice(payload),
        }
    }
}

fn put_name(out: &mut Vec<u8>, name: &[u8]) {
    out.put_name(&name[..name.len().min(MAX_NAME)], 8);
}

impl<'a> Mmap<'a> {
    fn parse(kind: Kind, misc: Misc, cursor: &mut Cursor<'a>) -> Result<Self, Malformed> {
        let mut mmap = Self {
            task: cursor.task()?,
            start: cursor.u64("a mapping's address")?,
            length: cursor.u64("a mapping's length")?,
            file_offset: cursor.u64("a mapping's offset")?,
            ..Self::default()
        };
        if kind == Kind::MMAP2 {
            mmap.identity = if misc.has(Misc::MMAP_BUILD_ID) {
                let [size, ..] = cursor.array::<4>("the size of a build id")?;
                let padded = cursor.bytes(MAX_BUILD_ID as u64, "a build id")?;
                FileIdentity::BuildId(&padded[..MAX_BUILD_ID.min(size.into())])
            } else {
                FileIdentity::Inode {
                    major: cursor.u32("a device")?,
                    minor: cursor.u32("a device")?,
                    number: cursor.u64("an inode")?,
                    generation: cursor.u64("an inode")?,
                }
            };
            mmap.protection = cursor.u32("a mapping's protection")?;
            mmap.flags = cursor.u32("a mapping's flags")?;
        }
        mmap.path = cursor.name();
        Ok(mmap)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_task(self.task);
        for value in [self.start, self.length, self.file_offset] {
            out.put_u64(value);
        }
        match self.identity {
            FileIdentity::None => return put_name(out, self.path),
            FileIdentity::Inode { major, minor, number, generation } => {
                out.put_u32(major);
                out.put_u32(minor);
                out.put_u64(number);
                out.put_u64(generation);
            }
            FileIdentity::BuildId(id) => {
                out.put_u32(id.len().min(MAX_BUILD_ID) as u32);
                out.extend(id.iter().chain(std::iter::repeat(&0)).take(MAX_BUILD_ID));
            }
        }
        out.put_u32(self.protection);
        out.put_u32(self.flags);
        put_name(out, self.path);
    }
}

impl Lineage {
    fn parse(cursor: &mut Cursor) -> Result<Self, Malformed> {
        let mut id = || cursor.u32("a process or thread id").map(|id| id as i32);
        let (pid, parent_pid, tid, parent_tid) = (Pid(id()?), Pid(id()?), Tid(id()?), Tid(id()?));
        Ok(Self {
            task: Task { pid, tid },
            parent: Task { pid: parent_pid, tid: parent_tid },
            time: cursor.time()?,
        })
    }
}

impl Throttling {
    fn parse(cursor: &mut Cursor) -> Result<Self, Malformed> {
        Ok(Self {
            time: cursor.time()?,
            id: cursor.u64("an event id")?,
            stream_id: cursor.u64("a stream id")?,
        })
    }
}
