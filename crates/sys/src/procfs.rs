//! Processes and the kernel as /proc shows them. Names and paths are bytes: they need not be UTF-8.

use std::{fs, io};

/// The ids of all processes, in ascending order.
pub fn processes() -> io::Result<Vec<u32>> {
    numbered_entries("/proc")
}

/// The ids of a process's threads, in ascending order.
pub fn threads(pid: u32) -> io::Result<Vec<u32>> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

fn numbered_entries(directory: &str) -> io::Result<Vec<u32>> {
    let entries = fs::read_dir(directory)?.flatten();
    let mut ids: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    ids.sort_unstable();
    Ok(ids)
}

/// The process that a thread belongs to.
pub fn process_of(tid: u32) -> io::Result<u32> {
    let status = fs::read(format!("/proc/{tid}/status"))?;
    let pid = lines(&status).find_map(|line| number(line.strip_prefix(b"Tgid:")?.trim_ascii(), 10));
    pid.map(|pid| pid as u32).ok_or_else(|| malformed("status"))
}

/// A process's real user.
pub fn user_of(pid: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let ids = lines(&status).find_map(|line| line.strip_prefix(b"Uid:"))?;
    number(ids.trim_ascii().split(u8::is_ascii_whitespace).next()?, 10).map(|id| id as u32)
}

/// Whether we may look into a process. One that has changed its user, or that keeps secrets, is closed to its owner.
pub fn is_open_to_us(pid: u32) -> bool {
    !fs::read_link(format!("/proc/{pid}/exe"))
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// A thread's id in its own pid namespace.
pub fn innermost_id(tid: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    let ids = lines(&status).find_map(|line| line.strip_prefix(b"NSpid:"))?;
    number(ids.rsplit(u8::is_ascii_whitespace).next()?, 10).map(|id| id as u32)
}

/// The parts of a `stat` file that a profiler uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// The thread's name.
    pub comm: Vec<u8>,
    /// `R`, `S`, `D`, `Z` and so on.
    pub state: u8,
    /// The parent process.
    pub parent: u32,
    /// Whether this is a kernel thread, which has no user memory.
    pub is_kernel_thread: bool,
    /// CPU time in user mode, in [`clock_ticks_per_second`].
    pub user_ticks: u64,
    /// CPU time in the kernel.
    pub system_ticks: u64,
    /// User time of the children that were waited for.
    pub children_user_ticks: u64,
    /// Kernel time of the children that were waited for.
    pub children_system_ticks: u64,
    /// When it started, counted from boot.
    pub start_ticks: u64,
}

impl Stat {
    /// A process, with times summed over its threads.
    pub fn of_process(pid: u32) -> io::Result<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat"))?).ok_or_else(|| malformed("stat"))
    }

    /// One thread.
    pub fn of_thread(tid: u32) -> io::Result<Self> {
        Self::parse(&fs::read(format!("/proc/{tid}/task/{tid}/stat"))?).ok_or_else(|| malformed("stat"))
    }

    /// Whether it has exited and only waits to be reaped.
    pub fn has_exited(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    fn parse(text: &[u8]) -> Option<Self> {
        const KERNEL_THREAD_FLAG: u64 = 0x20_0000;
        // The name can hold any byte, and nothing after it can hold a parenthesis.
        let (open, close) = (memchr::memchr(b'(', text)?, memchr::memrchr(b')', text)?);
        let fields: Vec<&[u8]> = text[close + 1..].trim_ascii().split(|&byte| byte == b' ').collect();
        // Numbered as in proc_pid_stat(5).
        let field = |position: usize| number(fields.get(position - 3)?, 10);
        Some(Self {
            comm: text.get(open + 1..close)?.to_vec(),
            state: *fields.first()?.first()?,
            parent: field(4)? as u32,
            is_kernel_thread: field(9)? & KERNEL_THREAD_FLAG != 0,
            user_ticks: field(14)?,
            system_ticks: field(15)?,
            children_user_ticks: field(16)?,
            children_system_ticks: field(17)?,
            start_ticks: field(22)?,
        })
    }
}

/// The unit of the times in a [`Stat`].
pub fn clock_ticks_per_second() -> u64 {
    rustix::param::clock_ticks_per_second()
}

/// One line of a `maps` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// `PROT_*` bits.
    pub protection: u32,
    /// Whether writes reach the file.
    pub is_shared: bool,
    /// Where in the file it starts.
    pub offset: u64,
    /// The major and minor number of the file's device.
    pub device: (u32, u32),
    /// The file's inode, or 0.
    pub inode: u64,
    /// A path, a name like `[vdso]`, or nothing for anonymous memory.
    pub path: Vec<u8>,
}

impl Mapping {
    /// Whether it can hold code.
    pub fn is_executable(&self) -> bool {
        self.protection & libc::PROT_EXEC as u32 != 0
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = hex_pair(fields.next()?, b'-')?;
        let &[read, write, execute, sharing] = fields.next()? else { return None };
        let bit = |letter: u8, bit: i32| if letter == b'-' { 0 } else { bit as u32 };
        let offset = number(fields.next()?, 16)?;
        let (major, minor) = hex_pair(fields.next()?, b':')?;
        Some(Self {
            start,
            end,
            protection: bit(read, libc::PROT_READ)
                | bit(write, libc::PROT_WRITE)
                | bit(execute, libc::PROT_EXEC),
            is_shared: sharing == b's',
            offset,
            device: (major as u32, minor as u32),
            inode: number(fields.next()?, 10)?,
            path: unescape_newlines(fields.next().unwrap_or_default().trim_ascii_start()),
        })
    }
}

/// The memory of the process that `tid` belongs to. It is empty for a thread that has exited, even
/// if others of its process run on.
pub fn mappings(tid: u32) -> io::Result<Vec<Mapping>> {
    Ok(lines(&fs::read(format!("/proc/{tid}/maps"))?).filter_map(Mapping::parse).collect())
}

/// A loaded kernel module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// Its name, with underscores for dashes.
    pub name: String,
    /// Where it is loaded, or 0 if we may not know.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
}

impl Module {
    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        Some(Self {
            name: String::from_utf8_lossy(fields.first()?).into_owned(),
            size: number(fields.get(1)?, 10)?,
            address: number(fields.get(5)?.strip_prefix(b"0x")?, 16)?,
        })
    }
}

/// The loaded modules. A kernel built without module support has none.
pub fn modules() -> Vec<Module> {
    lines(&fs::read("/proc/modules").unwrap_or_default()).filter_map(Module::parse).collect()
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

fn number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

fn hex_pair(text: &[u8], separator: u8) -> Option<(u64, u64)> {
    let at = memchr::memchr(separator, text)?;
    Some((number(&text[..at], 16)?, number(&text[at + 1..], 16)?))
}

/// A newline is the only byte that the kernel escapes in a mapping's path.
fn unescape_newlines(mut path: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(path.len());
    while let Some(at) = memchr::memmem::find(path, br"\012") {
        plain.extend_from_slice(&path[..at]);
        plain.push(b'\n');
        path = &path[at + 4..];
    }
    plain.extend_from_slice(path);
    plain
}

fn malformed(file: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a {file} file in /proc has an unknown layout"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_mapping_keeps_odd_bytes_of_its_path() {
        let line = b"7f00-7f80 r-xp 00002000 fe:01 42      /a b/\xff\\012c (deleted)";
        let mapping = Mapping::parse(line).unwrap();
        assert_eq!(mapping.path, b"/a b/\xff\nc (deleted)");
        assert_eq!((mapping.start, mapping.end, mapping.offset), (0x7f00, 0x7f80, 0x2000));
        assert_eq!((mapping.device, mapping.inode, mapping.protection), ((0xfe, 1), 42, 5));
        assert_eq!(Mapping::parse(b"1000-2000 rw-s 00000000 00:00 0 ").unwrap().path, b"");
    }

    #[test]
    fn a_module_has_its_address() {
        let module = Module::parse(b"kvm 1146880 1 kvm_amd, Live 0xffffffffc0a00000 (E)").unwrap();
        assert_eq!(module, Module { name: "kvm".into(), address: 0xffff_ffff_c0a0_0000, size: 1_146_880 });
    }

    #[test]
    fn this_process_is_described() {
        let pid = std::process::id();
        let tid = rustix::thread::gettid().as_raw_pid() as u32;
        assert!(processes().unwrap().contains(&pid));
        assert_eq!(process_of(tid).unwrap(), pid);
        assert_eq!(Stat::of_thread(tid).unwrap().state, b'R');
        let code = this_process_is_described as *const () as u64;
        let holds_code = |map: &Mapping| map.is_executable() && (map.start..map.end).contains(&code);
        assert!(mappings(pid).unwrap().iter().any(holds_code));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_name_leaves_the_stat_fields_in_place(name in prop::collection::vec(prop::sample::select(&b"() \n1R\xff"[..]), 0..16)) {
            let text = [b"7 (", &name[..], b") S 3 7 7 0 -1 4194304 9 0 0 0 11 12 13 14 20 0 1 0 99 0\n"].concat();
            let stat = Stat::parse(&text).unwrap();
            prop_assert_eq!(stat.comm, name);
            prop_assert_eq!((stat.parent, stat.user_ticks, stat.system_ticks, stat.start_ticks), (3, 11, 12, 99));
        }
    }
}
