//! Telling from a system call's arguments what it waits for.

use dwell_format::Tid;
use dwell_format::wait_notes::{Call, Subject};
use dwell_tracepoint::syscalls::{Abi, Signature};
use rustix::fs::FileType;

/// In place of a call's number, for a thread that a signal or a debugger has stopped.
pub const STOPPED: u64 = -2i64 as u64;

/// Which argument says what a call waits for. It is `enum subject` of `bpf/off_cpu.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    None,
    Descriptor,
    FirstPath,
    SecondPath,
    /// The first of an array of `struct pollfd`, if it is short.
    Polled,
    Futex,
}

impl Place {
    pub fn of(abi: Abi, number: u64) -> Self {
        let Some(name) = abi.name(number) else { return Self::None };
        let registers = Signature::of(abi, name).map(|signature| signature.registers()).unwrap_or_default();
        match name {
            "futex" | "futex_time64" => Self::Futex,
            "poll" | "ppoll" | "ppoll_time64" => Self::Polled,
            // The number of an epoll instance says nothing of what it holds.
            _ if name.starts_with("epoll_") => Self::None,
            _ if registers.strings & 1 != 0 => Self::FirstPath,
            _ if registers.strings & 2 != 0 => Self::SecondPath,
            _ if registers.descriptors & 1 != 0 => Self::Descriptor,
            _ => Self::None,
        }
    }
}

/// A thread's call, with what differs from one wait at a site to the next.
#[derive(Clone, Debug, Default)]
pub struct Waiting {
    pub call: Call,
    pub holder: Option<Tid>,
    pub has_timeout: bool,
}

impl Waiting {
    /// `words` are the first at a futex's address. A descriptor is yet to be looked up.
    pub fn new(abi: Abi, number: u64, arguments: [u64; 4], words: [u32; 3]) -> Self {
        let mut waiting = Self::default();
        if number as i32 == -1 {
            waiting.call.subject = Subject::Trap;
            return waiting;
        }
        let name = if number == STOPPED { "SIGSTOP" } else { abi.name(number).unwrap_or_default() };
        // With nothing to watch, these only sleep.
        let is_sleep = match name {
            "select" | "_newselect" | "pselect6" => arguments[0] as u32 == 0,
            "poll" | "ppoll" => arguments[1] as u32 == 0,
            _ => false,
        };
        waiting.call.name = name.into();
        if is_sleep {
            waiting.call.subject = Subject::Timer;
        } else if name.starts_with("futex") && Place::of(abi, number) == Place::Futex {
            waiting.read_futex(arguments, words);
        }
        waiting
    }

    /// The C library and Rust both wait on a mutex's word while it is 2. The C library keeps the owner two
    /// words on, and a priority-inheriting lock has it in the word itself.
    fn read_futex(&mut self, [address, operation, value, timeout]: [u64; 4], [word, _, owner]: [u32; 3]) {
        const CONTENDED: u32 = 2;
        const LOCK_PI_2: i32 = 13;
        const ID_BITS: u32 = 0x3fff_ffff;
        let (operation, value) = (operation as i32, value as u32);
        let is_shared = operation & libc::FUTEX_PRIVATE_FLAG == 0;
        let is_by_wall_clock = operation & libc::FUTEX_CLOCK_REALTIME != 0;
        let (subject, holder) = match operation & libc::FUTEX_CMD_MASK {
            libc::FUTEX_LOCK_PI | LOCK_PI_2 => (Subject::Mutex, word & ID_BITS),
            libc::FUTEX_WAIT if value == CONTENDED => (Subject::Mutex, owner),
            libc::FUTEX_WAIT_BITSET if value == CONTENDED && !is_by_wall_clock => (Subject::Mutex, 0),
            // A robust mutex holds its owner, under a bit for waiters.
            _ if is_shared && value >> 31 == 1 && value & ID_BITS == owner => (Subject::Mutex, owner),
            _ if is_shared && value > CONTENDED && value <= ID_BITS => (Subject::Thread, value),
            _ => (Subject::Futex, 0),
        };
        self.call.subject = subject;
        // Each thread that is joined has an address of its own, which says nothing.
        self.call.address = if subject == Subject::Thread { 0 } else { address };
        self.holder = (holder != 0).then_some(Tid(holder.cast_signed()));
        self.has_timeout = timeout != 0;
    }
}

/// What a descriptor is open on. A socket counts as connected until more is known.
pub fn subject_of(file_type: FileType, name: &[u8]) -> Subject {
    match file_type {
        _ if name == b"anon_inode:[timerfd]" => Subject::Timer,
        _ if name.starts_with(b"anon_inode:") => Subject::Descriptor,
        FileType::RegularFile | FileType::Directory | FileType::BlockDevice => Subject::File,
        FileType::Fifo => Subject::Pipe,
        FileType::CharacterDevice => Subject::Device,
        FileType::Socket => Subject::Connected,
        _ => Subject::Descriptor,
    }
}
