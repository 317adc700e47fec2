//! A look at a blocked thread through /proc, which its owner may take without stopping it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;

use dwell_format::wait_notes::Subject;
use dwell_format::{Nanos, Tid};
use dwell_symbols::unwind::{Arch, Registers};
use dwell_sys::Clock;
use dwell_sys::procfs::Stat;
use dwell_tracepoint::syscalls::Abi;
use hashbrown::HashMap;
use rustix::fs::FileType;

use super::call::{Place, STOPPED, Waiting, subject_of};
use super::message::UserState;

const STACK_BYTES: usize = 16 << 10;
/// As `FEW_DESCRIPTORS` of `bpf/off_cpu_cause.h`.
const FEW_DESCRIPTORS: u64 = 2;
const MAX_SOCKETS: usize = 10_000;

/// What a thread was blocked in, at some moment from `began` to `ended`.
#[derive(Clone, Debug)]
pub struct Glimpse {
    pub began: Nanos,
    pub ended: Nanos,
    pub waiting: Waiting,
    pub user: UserState,
}

/// Takes glimpses, and remembers what each socket is.
#[derive(Default)]
pub struct Glimpses {
    sockets: HashMap<u64, Option<(Subject, Vec<u8>)>>,
}

impl Glimpses {
    /// `None` if the thread is running or gone, or we may not look.
    pub fn take(&mut self, tid: Tid) -> Option<Glimpse> {
        let directory = format!("/proc/{tid}");
        let (mut call, memory) = (
            File::open(format!("{directory}/task/{tid}/syscall")).ok()?,
            File::open(format!("{directory}/mem")).ok()?,
        );
        let read = |address, most| {
            let mut bytes = vec![0; most];
            let count = memory.read_at(&mut bytes, address).unwrap_or(0);
            bytes.truncate(count);
            bytes
        };
        // The call's number, six arguments unless it is -1, and the stack and instruction pointers.
        let (began, mut line) = (Nanos(Clock::Monotonic.now()), [0; 256]);
        let line = call.read(&mut line).ok().and_then(|count| str::from_utf8(&line[..count]).ok())?;
        let ended = Nanos(Clock::Monotonic.now());
        let mut words = line.split_whitespace();
        let number = words.next()?.parse::<i64>().ok()?.cast_unsigned();
        let values: Vec<_> =
            words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
        let [sp, ip] = *values.last_chunk().filter(|[_, ip]| *ip != 0)?;
        // The thread may wake at any moment, so the stack comes first.
        let (stack, arguments) =
            (read(sp, STACK_BYTES), values.first_chunk::<4>().copied().unwrap_or_default());
        let word = |address: u64| read(address, 4).first_chunk().map(|&word| u32::from_ne_bytes(word));
        let is_stopped =
            || Stat::of_thread(tid.0.cast_unsigned()).is_ok_and(|stat| b"Tt".contains(&stat.state));
        let number = if number == u64::MAX && is_stopped() { STOPPED } else { number };
        let (abi, arch) = machine_of(sp, ip)?;
        let (place, [first, second, ..]) = (Place::of(abi, number), arguments);
        let futex =
            [0, 4, 8].map(|at| (place == Place::Futex).then(|| word(first.checked_add(at)?)).flatten());
        let mut waiting = Waiting::new(abi, number, arguments, futex.map(Option::unwrap_or_default));
        let descriptor = match place {
            Place::Descriptor => Some(first as u32),
            Place::Polled if (1..=FEW_DESCRIPTORS).contains(&second) => word(first),
            Place::FirstPath | Place::SecondPath => {
                let path = read(if place == Place::FirstPath { first } else { second }, 256);
                waiting.call.object = path.split(|&byte| byte == 0).next().unwrap_or_default().to_vec();
                let file = Path::new(&directory).join("cwd").join(OsStr::from_bytes(&waiting.call.object));
                let is_pipe = fs::metadata(file).is_ok_and(|about| about.file_type().is_fifo());
                waiting.call.subject = if is_pipe { Subject::Pipe } else { Subject::File };
                None
            }
            _ => None,
        };
        let file = descriptor.and_then(|descriptor| file_behind(&format!("{directory}/fd/{descriptor}")));
        if let Some((subject, name, inode)) = file {
            let socket = (subject == Subject::Connected).then(|| self.socket(&directory, inode)).flatten();
            (waiting.call.subject, waiting.call.object) = socket.unwrap_or((subject, name));
        }
        Some(Glimpse {
            began,
            ended,
            waiting,
            user: UserState { registers: Registers::new(arch, ip, sp, None), stack },
        })
    }

    fn socket(&mut self, directory: &str, inode: u64) -> Option<(Subject, Vec<u8>)> {
        if self.sockets.len() == MAX_SOCKETS {
            self.sockets.clear();
        }
        let table = |name| {
            let bytes = fs::read(format!("{directory}/net/{name}")).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let find = || {
            let on_network =
                ["tcp", "tcp6", "udp", "udp6"].into_iter().find_map(|name| inet_socket(&table(name), inode));
            on_network.or_else(|| unix_socket(&table("unix"), inode))
        };
        self.sockets.entry(inode).or_insert_with(find).clone()
    }
}

/// Only a 32-bit process has both its stack and its code below 4 GB.
fn machine_of(sp: u64, ip: u64) -> Option<(Abi, Arch)> {
    match Abi::native()? {
        Abi::X86_64 if (sp | ip) >> 32 == 0 => Some((Abi::I386, Arch::X86)),
        Abi::X86_64 => Some((Abi::X86_64, Arch::X86_64)),
        abi => Some((abi, Arch::from_perf(std::env::consts::ARCH, 2)?)),
    }
}

fn file_behind(link: &str) -> Option<(Subject, Vec<u8>, u64)> {
    let (name, about) = (fs::read_link(link).ok()?.into_os_string().into_vec(), fs::metadata(link).ok()?);
    Some((subject_of(FileType::from_raw_mode(about.mode()), &name), name, about.ino()))
}

/// Finds a socket in a table such as /proc/net/tcp, and names it by the server's end.
fn inet_socket(table: &str, inode: u64) -> Option<(Subject, Vec<u8>)> {
    let rows = || {
        table.lines().filter_map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            Some((address(words.get(1)?)?, address(words.get(2)?)?, words.get(9)?.parse::<u64>().ok()?))
        })
    };
    let (own, peer, _) = rows().find(|row| row.2 == inode)?;
    let (subject, server) = match peer.port() {
        0 => (Subject::Listening, own),
        _ if rows().any(|(other, its_peer, _)| its_peer.port() == 0 && other.port() == own.port()) => {
            (Subject::Accepted, own)
        }
        _ => (Subject::Connected, peer),
    };
    Some((subject, server.to_string().into()))
}

/// The host is in 32-bit words, each in this machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().map(u32::to_ne_bytes);
    let bytes = host.as_bytes().chunks(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let long = <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from);
    let host = long.or_else(|_| <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(host.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

/// Only the server's end has a path in /proc/net/unix.
fn unix_socket(table: &str, inode: u64) -> Option<(Subject, Vec<u8>)> {
    const CONNECTED: &str = "03";
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, _, _, state, own, first, ..] if own.parse() == Ok(inode) => {
            // A path may have blanks.
            let path = &line[first.as_ptr().addr() - line.as_ptr().addr()..];
            let subject = if state == CONNECTED { Subject::Accepted } else { Subject::Listening };
            Some((subject, path.trim_start_matches('@').into()))
        }
        _ => None,
    })
}
