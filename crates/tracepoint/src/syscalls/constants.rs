//! The names of flags and other constants among a call's arguments.

use std::fmt::Write;

/// The constants of one kind of argument: a number in the bits of `mask`, and flags in the others.
///
/// Both are lists of names that count up from 0, or from the number after an `=`. Flags count bits.
#[derive(Debug)]
pub struct Constants {
    /// What C puts before each name.
    pub prefix: &'static str,
    mask: u64,
    numbers: &'static str,
    flags: &'static str,
}

const fn numbers(prefix: &'static str, numbers: &'static str) -> Constants {
    Constants { prefix, mask: u32::MAX as u64, numbers, flags: "" }
}

const fn flags(prefix: &'static str, flags: &'static str) -> Constants {
    Constants { prefix, mask: 0, numbers: "", flags }
}

const fn both(prefix: &'static str, mask: u64, numbers: &'static str, flags: &'static str) -> Constants {
    Constants { prefix, mask, numbers, flags }
}

const ACCESS_MODES: &str = "RDONLY WRONLY RDWR";
const SIGNALS: &str = "HUP=1 INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
    STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// Arm has four of `open`'s flags in another order.
pub(super) static ARM_OPEN: Constants = both(
    "O_",
    3,
    ACCESS_MODES,
    "CREAT=6 EXCL NOCTTY TRUNC APPEND NONBLOCK DSYNC ASYNC DIRECTORY NOFOLLOW DIRECT LARGEFILE NOATIME CLOEXEC \
     SYNC PATH TMPFILE",
);

/// Each set, by its name in `signatures.txt`.
#[rustfmt::skip]
pub static SETS: &[(&str, Constants)] = &[
    ("access", flags("", "X_OK W_OK R_OK")),
    ("access_at", flags("AT_", "SYMLINK_NOFOLLOW=8 EACCESS EMPTY_PATH=12")),
    ("arch_prctl", numbers("ARCH_", "SET_GS=4097 SET_FS GET_FS GET_GS GET_CPUID=4113 SET_CPUID")),
    ("at_flags", flags("AT_", "SYMLINK_NOFOLLOW=8 SYMLINK_FOLLOW=10 NO_AUTOMOUNT EMPTY_PATH STATX_FORCE_SYNC \
        STATX_DONT_SYNC RECURSIVE")),
    ("clock", numbers("CLOCK_", "REALTIME MONOTONIC PROCESS_CPUTIME_ID THREAD_CPUTIME_ID MONOTONIC_RAW \
        REALTIME_COARSE MONOTONIC_COARSE BOOTTIME REALTIME_ALARM BOOTTIME_ALARM TAI=11")),
    ("clone", both("CLONE_", 0x7f, "SIGCHLD=17", "NEWTIME=7 VM FS FILES SIGHAND PIDFD PTRACE VFORK PARENT THREAD \
        NEWNS SYSVSEM SETTLS PARENT_SETTID CHILD_CLEARTID DETACHED UNTRACED CHILD_SETTID NEWCGROUP NEWUTS NEWIPC \
        NEWUSER NEWPID NEWNET IO")),
    ("epoll", numbers("EPOLL_CTL_", "ADD=1 DEL MOD")),
    ("eventfd", flags("EFD_", "SEMAPHORE NONBLOCK=11 CLOEXEC=19")),
    ("fadvise", numbers("POSIX_FADV_", "NORMAL RANDOM SEQUENTIAL WILLNEED DONTNEED NOREUSE")),
    ("fallocate", flags("FALLOC_FL_", "KEEP_SIZE PUNCH_HOLE NO_HIDE_STALE COLLAPSE_RANGE ZERO_RANGE INSERT_RANGE \
        UNSHARE_RANGE")),
    ("family", numbers("AF_", "UNSPEC LOCAL INET INET6=10 KEY=15 NETLINK PACKET RDS=21 CAN=29 TIPC BLUETOOTH \
        ALG=38 NFC VSOCK XDP=44")),
    ("fcntl", numbers("F_", "DUPFD GETFD SETFD GETFL SETFL GETLK SETLK SETLKW SETOWN GETOWN SETSIG GETSIG \
        SETOWN_EX=15 GETOWN_EX OFD_GETLK=36 OFD_SETLK OFD_SETLKW SETLEASE=1024 GETLEASE NOTIFY \
        DUPFD_CLOEXEC=1030 SETPIPE_SZ GETPIPE_SZ ADD_SEALS GET_SEALS")),
    ("flock", flags("LOCK_", "SH EX NB UN")),
    ("futex", both("FUTEX_", 0x7f, "WAIT WAKE FD REQUEUE CMP_REQUEUE WAKE_OP LOCK_PI UNLOCK_PI TRYLOCK_PI \
        WAIT_BITSET WAKE_BITSET WAIT_REQUEUE_PI CMP_REQUEUE_PI LOCK_PI2", "PRIVATE_FLAG=7 CLOCK_REALTIME")),
    ("how", numbers("SIG_", "BLOCK UNBLOCK SETMASK")),
    ("ioctl", numbers("", "TCGETS=21505 TCSETS TCSETSW TCSETSF TCSBRK=21513 TCXONC TCFLSH TIOCEXCL TIOCNXCL \
        TIOCSCTTY TIOCGPGRP TIOCSPGRP TIOCOUTQ TIOCSTI TIOCGWINSZ TIOCSWINSZ FIONREAD=21531 FIONBIO=21537 \
        TIOCNOTTY FIONCLEX=21584 FIOCLEX FIOASYNC FICLONE=1074041865")),
    ("level", numbers("SOL_", "IP SOCKET TCP=6 UDP=17 IPV6=41 PACKET=263 NETLINK=270 TLS=282")),
    ("madvise", numbers("MADV_", "NORMAL RANDOM SEQUENTIAL WILLNEED DONTNEED FREE=8 REMOVE DONTFORK DOFORK \
        MERGEABLE UNMERGEABLE HUGEPAGE NOHUGEPAGE DONTDUMP DODUMP WIPEONFORK KEEPONFORK COLD PAGEOUT \
        POPULATE_READ POPULATE_WRITE DONTNEED_LOCKED")),
    ("map", both("MAP_", 0xf, "SHARED=1 PRIVATE SHARED_VALIDATE", "FIXED=4 ANONYMOUS 32BIT GROWSDOWN=8 \
        DENYWRITE=11 EXECUTABLE LOCKED NORESERVE POPULATE NONBLOCK STACK HUGETLB SYNC FIXED_NOREPLACE")),
    ("memfd", flags("MFD_", "CLOEXEC ALLOW_SEALING HUGETLB")),
    ("message", flags("MSG_", "OOB PEEK DONTROUTE CTRUNC PROXY TRUNC DONTWAIT EOR WAITALL FIN SYN CONFIRM RST \
        ERRQUEUE NOSIGNAL MORE WAITFORONE ZEROCOPY=26 FASTOPEN=29 CMSG_CLOEXEC")),
    ("mount", flags("MS_", "RDONLY NOSUID NODEV NOEXEC SYNCHRONOUS REMOUNT MANDLOCK DIRSYNC NOSYMFOLLOW NOATIME=10 \
        NODIRATIME BIND MOVE REC SILENT POSIXACL UNBINDABLE PRIVATE SLAVE SHARED RELATIME STRICTATIME=24 LAZYTIME")),
    ("mremap", flags("MREMAP_", "MAYMOVE FIXED DONTUNMAP")),
    ("msync", flags("MS_", "ASYNC INVALIDATE SYNC")),
    ("new_fd", flags("O_", "NONBLOCK=11 CLOEXEC=19")),
    ("open", both("O_", 3, ACCESS_MODES, "CREAT=6 EXCL NOCTTY TRUNC APPEND NONBLOCK DSYNC ASYNC DIRECT LARGEFILE \
        DIRECTORY NOFOLLOW NOATIME CLOEXEC SYNC PATH TMPFILE")),
    ("policy", both("SCHED_", 0xff, "OTHER FIFO RR BATCH IDLE=5 DEADLINE", "RESET_ON_FORK=30")),
    ("prctl", numbers("PR_", "SET_PDEATHSIG=1 GET_PDEATHSIG GET_DUMPABLE SET_DUMPABLE GET_KEEPCAPS=7 SET_KEEPCAPS \
        SET_NAME=15 GET_NAME GET_SECCOMP=21 SET_SECCOMP CAPBSET_READ CAPBSET_DROP GET_SECUREBITS=27 \
        SET_SECUREBITS SET_TIMERSLACK GET_TIMERSLACK SET_MM=35 SET_CHILD_SUBREAPER GET_CHILD_SUBREAPER \
        SET_NO_NEW_PRIVS GET_NO_NEW_PRIVS SET_THP_DISABLE=41 GET_THP_DISABLE CAP_AMBIENT=47 SET_VMA=1398164801")),
    ("prot", flags("PROT_", "READ WRITE EXEC GROWSDOWN=24 GROWSUP")),
    ("random", flags("GRND_", "NONBLOCK RANDOM INSECURE")),
    ("rename", flags("RENAME_", "NOREPLACE EXCHANGE WHITEOUT")),
    ("rlimit", numbers("RLIMIT_", "CPU FSIZE DATA STACK CORE RSS NPROC NOFILE MEMLOCK AS LOCKS SIGPENDING MSGQUEUE \
        NICE RTPRIO RTTIME")),
    ("shutdown", numbers("SHUT_", "RD WR RDWR")),
    ("signal", numbers("SIG", SIGNALS)),
    ("socket", both("SOCK_", 0xf, "STREAM=1 DGRAM RAW RDM SEQPACKET DCCP PACKET=10", "NONBLOCK=11 CLOEXEC=19")),
    ("splice", flags("SPLICE_F_", "MOVE NONBLOCK MORE GIFT")),
    ("timer", flags("TIMER_", "ABSTIME")),
    ("unlink", flags("AT_", "REMOVEDIR=9")),
    ("wait", flags("W", "NOHANG UNTRACED EXITED CONTINUED NOWAIT=24")),
    ("whence", numbers("SEEK_", "SET CUR END DATA HOLE")),
];

impl Constants {
    /// Every name, with its value. `O_SYNC` and `O_TMPFILE` have only the bit that is their own.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, u64)> {
        counted(self.numbers).chain(counted(self.flags).map(|(name, bit)| (name, 1 << bit)))
    }

    /// A value as `NAME|NAME`, with what has no name as a number. Empty for a zero that has none.
    pub(super) fn describe(&self, value: u64) -> String {
        let (number, mut rest) = (value & self.mask, value & !self.mask);
        let mut text = match counted(self.numbers).find(|named| named.1 == number) {
            Some((name, _)) => name.to_owned(),
            None if number == 0 => String::new(),
            None if number < 0x400 => number.to_string(),
            None => format!("{number:#x}"),
        };
        for (name, bit) in counted(self.flags).filter(|(_, bit)| value >> bit & 1 != 0) {
            text.extend(["|", name]);
            rest &= !(1 << bit);
        }
        if rest != 0 {
            let _ = write!(text, "|{rest:#x}");
        }
        text.trim_start_matches('|').to_owned()
    }
}

fn counted(list: &'static str) -> impl Iterator<Item = (&'static str, u64)> {
    list.split_ascii_whitespace().scan(0, |next, word| {
        let numbered = word.split_once('=').and_then(|(name, number)| Some((name, number.parse().ok()?)));
        let (name, number) = numbered.unwrap_or((word, *next));
        *next = number + 1;
        Some((name, number))
    })
}
