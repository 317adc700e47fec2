//! Telling what kind of wait a call and its stack make.

use dwell_format::wait_notes::{Call, Subject};
use dwell_replay::{FrameId, Tables};

use super::Step;
use super::stacks::{kernel_symbols, step, user_part};

/// What a thread was blocked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    /// A mutex, a condition variable, a semaphore or a file lock.
    Lock,
    Disk,
    Pipe,
    Network,
    Sleep,
    /// The end of a process or a thread.
    Child,
    Poll,
    PageFault,
    Other,
}

impl Kind {
    /// Its name in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::Disk => "disk",
            Self::Pipe => "pipe",
            Self::Network => "network",
            Self::Sleep => "sleep",
            Self::Child => "child",
            Self::Poll => "poll",
            Self::PageFault => "page fault",
            Self::Other => "other",
        }
    }
}

/// What a thread wants from a wait. It decides how the wait is followed, and whether it can be idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Want {
    /// Something that its work needs: an answer, a page, room to write.
    Progress,
    /// A lock. Its holder matters only while it is held.
    Turn,
    /// More of a stream.
    Input,
    /// A signal from another thread or an event, which may be a result or new work.
    News,
    /// A request.
    Work,
    Time,
    /// Another thread's end.
    End,
    Unknown,
}

/// How many of a stack's innermost functions can say what a futex is for.
const TELLING_STEPS: usize = 8;

/// Parts of function names, in lower case, that say so. The innermost function that has one decides.
const FUTEX_USES: [(Want, &[&str]); 3] = [
    (Want::End, &["pthread_join", "clockjoin", "timedjoin"]),
    (Want::Turn, &["mutex_lock", "lll_lock", "rwlock", "lock_contended", "lock_slow", "rawmutex"]),
    (Want::News, &["pthread_cond", "condvar", "sem_", "park", "barrier"]),
];
/// Functions that make a lock or a join of something else, wherever they are among those.
const FUTEX_WRAPPERS: [(Want, &[&str]); 2] = [
    (Want::Turn, &["take_gil", "objectmonitor::enter", "mutex::lock", "runtime.lock"]),
    (Want::End, &["thread::scope", "scoped::scope"]),
];

const SLEEPS: &str = "nanosleep clock_nanosleep clock_nanosleep_time64";
const JOINS: &str = "wait4 waitid waitpid vfork clone clone3";
const POLLS: &str = "poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 epoll_wait epoll_pwait \
    epoll_pwait2 io_uring_enter";
const PAUSES: &str =
    "pause rt_sigsuspend sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 msgrcv mq_timedreceive";
const FILE_LOCKS: &str = "flock fcntl fcntl64 semop semtimedop";
const DISK_CALLS: &str = "sync syncfs msync fsync fdatasync sync_file_range io_getevents io_pgetevents";
const SENDS: &str =
    "write writev pwrite64 pwritev pwritev2 send sendto sendmsg sendmmsg sendfile vmsplice connect";
const MEMORY_CALLS: &str = "mmap mmap2 munmap mremap mprotect madvise brk";

fn is_one_of(calls: &str, name: &[u8]) -> bool {
    calls.split_whitespace().any(|call| call.as_bytes() == name)
}

pub(super) fn classify(call: &Call, stack: &[Step], is_uninterruptible: bool) -> (Kind, Want) {
    let is = |calls| is_one_of(calls, &call.name);
    let sends = is(SENDS);
    match call.subject {
        Subject::Trap => (Kind::PageFault, Want::Progress),
        Subject::Timer => (Kind::Sleep, Want::Time),
        _ if is(SLEEPS) => (Kind::Sleep, Want::Time),
        _ if is("SIGSTOP") => (Kind::Other, Want::Progress),
        _ if is(JOINS) => (Kind::Child, Want::End),
        _ if is(FILE_LOCKS) => (Kind::Lock, Want::Turn),
        _ if call.name.starts_with(b"futex") => match futex_use(call.subject, stack) {
            Want::End => (Kind::Child, Want::End),
            want => (Kind::Lock, want),
        },
        Subject::Pipe => (Kind::Pipe, if sends { Want::Progress } else { Want::Input }),
        Subject::Connected => (Kind::Network, Want::Progress),
        Subject::Accepted | Subject::Listening => {
            (Kind::Network, if sends { Want::Progress } else { Want::Work })
        }
        _ if is(POLLS) => (Kind::Poll, Want::News),
        Subject::Descriptor => (Kind::Poll, Want::News),
        Subject::Device => (Kind::Other, if sends { Want::Progress } else { Want::Work }),
        Subject::File => (Kind::Disk, Want::Progress),
        _ if is(DISK_CALLS) => (Kind::Disk, Want::Progress),
        _ if is(PAUSES) => (Kind::Other, Want::News),
        _ if is(MEMORY_CALLS) => (Kind::Other, Want::Turn),
        _ if is_uninterruptible => (Kind::Disk, Want::Progress),
        // Only a FIFO's opening can be interrupted.
        _ if call.name.starts_with(b"open") => (Kind::Pipe, Want::Input),
        _ if call.name.is_empty() => (Kind::Other, Want::Unknown),
        _ => (Kind::Other, Want::Progress),
    }
}

/// The kind of a wait whose call is known.
pub(crate) fn kind_of_call(call: &Call, frames: &[FrameId], tables: &Tables) -> Kind {
    let inner = user_part(frames, tables).iter().take(TELLING_STEPS);
    classify(call, &Vec::from_iter(inner.map(|&frame| step(frame, tables))), false).0
}

/// The kind of a wait of which only the stack is known. `None` if the thread was only preempted.
pub(crate) fn kind_of_wait(frames: &[FrameId], tables: &Tables) -> Option<Kind> {
    let has =
        |parts: &[&str]| kernel_symbols(frames, tables).any(|it| parts.iter().any(|part| it.contains(part)));
    let is_leaving = has(&["exit_to_user_mode", "irqentry_exit"]) && !has(&["get_signal", "task_work_run"]);
    if is_leaving || has(&["preempt_schedule", "cond_resched", "sched_yield"]) {
        return None;
    }
    let mut call = call_in(kernel_symbols(frames, tables));
    if let Some(&leaf) = frames.first().filter(|_| call == Call::default()) {
        // The C library's wrappers have their calls' names.
        let wrapper = step(leaf, tables).function;
        call.name = if wrapper.starts_with(b"lll_lock") { b"futex".to_vec() } else { wrapper };
    }
    Some(kind_of_call(&call, frames, tables))
}

/// Names say it best. A stripped program leaves only the call's arguments.
fn futex_use(subject: Subject, stack: &[Step]) -> Want {
    let inner = stack.iter().take(TELLING_STEPS);
    let names: Vec<_> = inner.map(|step| String::from_utf8_lossy(&step.function).to_lowercase()).collect();
    let by_name = |uses: &[(Want, &[&str])]| {
        let use_of =
            |name: &String| uses.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
        names.iter().find_map(use_of).map(|&(want, _)| want)
    };
    by_name(&FUTEX_WRAPPERS).or_else(|| by_name(&FUTEX_USES)).unwrap_or(match subject {
        Subject::Mutex => Want::Turn,
        Subject::Thread => Want::End,
        _ => Want::News,
    })
}

/// What a kernel stack tells of its call, for a recording that has nothing better.
pub(super) fn call_in<'a>(kernel_symbols: impl Iterator<Item = &'a str>) -> Call {
    const SUBJECTS: [(&[&str], Subject); 5] = [
        (&["pipe_read", "pipe_write", "anon_pipe_"], Subject::Pipe),
        (&["inet_csk_accept", "unix_accept"], Subject::Listening),
        (&["tcp_", "udp_", "unix_", "inet_", "sk_wait", "sock_"], Subject::Connected),
        (&["n_tty_"], Subject::Device),
        (&["io_schedule"], Subject::File),
    ];
    let (mut call, mut is_fault) = (Call::default(), false);
    for symbol in kernel_symbols {
        let subject =
            SUBJECTS.iter().find(|(starts, _)| starts.iter().any(|start| symbol.starts_with(start)));
        if let (Subject::Nothing, Some(&(_, subject))) = (call.subject, subject) {
            call.subject = subject;
        }
        // Such as `__x64_sys_read`. The outermost is the call's own.
        if let Some((_, name)) = symbol.strip_prefix("__").and_then(|symbol| symbol.split_once("_sys_")) {
            call.name = name.into();
        }
        is_fault |= symbol.contains("page_fault");
    }
    Call { subject: if is_fault && call.name.is_empty() { Subject::Trap } else { call.subject }, ..call }
}
