//! What `dwell why` records beyond an off-CPU profile. Each note is the payload of one sample of the
//! event [`EVENT`], and is about that sample's thread.
//!
//! A reader skips notes of kinds that it doesn't know, and whatever follows the fields that it does.

use crate::{Cursor, Malformed, Nanos, Pid, Put, Tid};

/// The name of the event.
pub const EVENT: &str = "wait-notes";

/// The number of a [`Note::Site`], counting from 1. Zero is no site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteNumber(pub u32);

/// One note.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// How the recording was made. It comes first.
    Run {
        /// The command that it follows, if it started one.
        command: Option<Pid>,
        /// Whether the kernel told of each wakeup. If not, wakers are guesses and /proc gave the rest.
        sees_wakeups: bool,
    },
    /// A place where threads wait, or from which they wake others. Its stack is the sample's.
    Site {
        /// What later notes call it.
        number: SiteNumber,
        /// Whether outer callers are missing.
        is_cut: bool,
        /// The system call that was under way.
        call: Call,
    },
    /// A time off the CPU.
    Wait(Wait),
    /// The totals of a thread up to its exec or exit, or the end. A later one with the same start replaces it.
    Account(Account),
    /// What the recorder had no room for.
    Shortfall {
        /// Waits that have no site.
        stacks: u64,
        /// Waits that are only in their thread's totals.
        waits: u64,
        /// Threads that were not followed.
        threads: u64,
    },
}

/// A system call in which a thread waits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Call {
    /// Empty if the thread was in none, or it is unknown.
    pub name: Vec<u8>,
    /// What it is made on.
    pub subject: Subject,
    /// The subject's path or network address, if any.
    pub object: Vec<u8>,
    /// A futex's address.
    pub address: u64,
}

/// What a call is made on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Subject {
    /// Nothing that has a name.
    #[default]
    Nothing,
    /// No call: the thread was in a fault or an interrupt.
    Trap,
    /// A file, a directory or a block device.
    File,
    /// A pipe or a FIFO.
    Pipe,
    /// A terminal, or another character device.
    Device,
    /// A socket that the process connected.
    Connected,
    /// A socket that it accepted.
    Accepted,
    /// A socket that listens, or takes datagrams from anyone.
    Listening,
    /// Any other descriptor, such as an eventfd.
    Descriptor,
    /// A futex that is waited on as mutexes are.
    Mutex,
    /// A futex that holds the id of a thread until it ends.
    Thread,
    /// Any other futex.
    Futex,
    /// Only the clock, as with a timerfd or a poll of nothing.
    Timer,
}

impl Subject {
    const ALL: [Self; 13] = [
        Self::Nothing,
        Self::Trap,
        Self::File,
        Self::Pipe,
        Self::Device,
        Self::Connected,
        Self::Accepted,
        Self::Listening,
        Self::Descriptor,
        Self::Mutex,
        Self::Thread,
        Self::Futex,
        Self::Timer,
    ];
}

bitflags::bitflags! {
    /// Facts about a [`Wait`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct WaitFlags: u16 {
        /// Signals could not end it, as with waits for a disk.
        const UNINTERRUPTIBLE = 1;
        /// It was under way when the recording ended.
        const OPEN = 1 << 1;
        /// A signal ended it.
        const INTERRUPTED = 1 << 2;
        /// The waker was not merely on the CPU that an interrupt came to.
        const WAKER_IS_SURE = 1 << 3;
        /// It is a wait on a futex that would have ended by itself.
        const HAS_TIMEOUT = 1 << 4;
    }
}

/// A time off the CPU: first blocked, and then waiting for a CPU. Either part may be empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Wait {
    pub start: Nanos,
    pub blocked: Nanos,
    pub queued: Nanos,
    pub flags: WaitFlags,
    pub site: SiteNumber,
    pub waker: Option<Tid>,
    pub waker_site: SiteNumber,
    /// The thread that a futex named, by its id in its own pid namespace.
    pub holder: Option<Tid>,
    /// Present if it is a sample of the short waits.
    pub sampled: Option<Sampled>,
}

/// Short waits are kept only if they cover one of a series of random moments, which is the same for all
/// threads. So at each such moment, all that waited for each other are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampled {
    /// How many nanoseconds into the wait the moment is.
    pub offset: u32,
    /// How many nanoseconds of short waits it stands for.
    pub weight: u32,
}

/// A thread's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Account {
    pub start: Nanos,
    pub end: Nanos,
    /// All its time off the CPU.
    pub off: Nanos,
    /// The part of that in which it was ready to run, if that was measured.
    pub queued: Option<Nanos>,
    /// Its id in its own pid namespace.
    pub inner_tid: Tid,
}

const RUN: u16 = 1;
const SITE: u16 = 2;
const WAIT: u16 = 3;
const ACCOUNT: u16 = 4;
const SHORTFALL: u16 = 5;
const UNMEASURED: u64 = u64::MAX;

impl Note {
    /// Appends the payload: a kind and flags of 16 bits each, and then the fields.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut begin = |kind, flags| [kind, flags].into_iter().for_each(|half| out.put_u16(half));
        let id = |tid: Option<Tid>| tid.map_or(0, |tid| tid.0.cast_unsigned());
        match self {
            Self::Run { command, sees_wakeups } => {
                begin(RUN, (*sees_wakeups).into());
                out.put_u32(command.map_or(0, |pid| pid.0.cast_unsigned()));
            }
            Self::Site { number, is_cut, call } => {
                begin(SITE, (*is_cut).into());
                [number.0, call.subject as u32].into_iter().for_each(|word| out.put_u32(word));
                out.put_u64(call.address);
                for text in [&call.name, &call.object] {
                    out.put_list(text, |out, &byte| out.push(byte));
                }
            }
            Self::Wait(wait) => {
                begin(WAIT, wait.flags.bits());
                [wait.start, wait.blocked, wait.queued].into_iter().for_each(|time| out.put_u64(time.0));
                let Sampled { offset, weight } = wait.sampled.unwrap_or(Sampled { offset: 0, weight: 0 });
                let words = [wait.site.0, id(wait.waker), wait.waker_site.0, id(wait.holder), offset, weight];
                words.into_iter().for_each(|word| out.put_u32(word));
            }
            Self::Account(Account { start, end, off, queued, inner_tid }) => {
                begin(ACCOUNT, 0);
                let queued = queued.map_or(UNMEASURED, |time| time.0);
                [start.0, end.0, off.0, queued].into_iter().for_each(|time| out.put_u64(time));
                out.put_u32(id(Some(*inner_tid)));
            }
            Self::Shortfall { stacks, waits, threads } => {
                begin(SHORTFALL, 0);
                [stacks, waits, threads].into_iter().for_each(|&count| out.put_u64(count));
            }
        }
    }

    /// Reads a payload. `None` if its kind is unknown.
    pub fn parse(payload: &[u8]) -> Result<Option<Self>, Malformed> {
        const WHAT: &str = "the rest of a note about a wait";
        let cursor = &mut Cursor::new(payload);
        let id = |word: u32| (word != 0).then_some(Tid(word.cast_signed()));
        let (kind, flags) = (cursor.u16(WHAT)?, cursor.u16(WHAT)?);
        Ok(Some(match kind {
            RUN => {
                Self::Run { command: id(cursor.u32(WHAT)?).map(|id| Pid(id.0)), sees_wakeups: flags & 1 != 0 }
            }
            SITE => {
                let number = SiteNumber(cursor.u32(WHAT)?);
                let subject = Subject::ALL.get(cursor.u32(WHAT)? as usize).copied().unwrap_or_default();
                let address = cursor.u64(WHAT)?;
                let mut text =
                    || cursor.u32(WHAT).and_then(|size| cursor.bytes(size.into(), WHAT)).map(Vec::from);
                let call = Call { name: text()?, object: text()?, subject, address };
                Self::Site { number, is_cut: flags & 1 != 0, call }
            }
            WAIT => Self::Wait(Wait {
                flags: WaitFlags::from_bits_truncate(flags),
                start: cursor.time()?,
                blocked: cursor.time()?,
                queued: cursor.time()?,
                site: SiteNumber(cursor.u32(WHAT)?),
                waker: id(cursor.u32(WHAT)?),
                waker_site: SiteNumber(cursor.u32(WHAT)?),
                holder: id(cursor.u32(WHAT)?),
                sampled: Some(Sampled { offset: cursor.u32(WHAT)?, weight: cursor.u32(WHAT)? })
                    .filter(|sampled| sampled.weight > 0),
            }),
            ACCOUNT => Self::Account(Account {
                start: cursor.time()?,
                end: cursor.time()?,
                off: cursor.time()?,
                queued: Some(cursor.time()?).filter(|time| time.0 != UNMEASURED),
                inner_tid: Tid(cursor.u32(WHAT)?.cast_signed()),
            }),
            SHORTFALL => Self::Shortfall {
                stacks: cursor.u64(WHAT)?,
                waits: cursor.u64(WHAT)?,
                threads: cursor.u64(WHAT)?,
            },
            _ => return Ok(None),
        }))
    }
}
