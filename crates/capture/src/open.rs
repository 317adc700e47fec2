//! Opening events, and settling for less where the machine or our privileges demand it.

use std::io;
use std::sync::Arc;

use dwell_format::attr::{kind, software};
use dwell_format::{Attr, AttrFlags, ReadFormat, SampleType};
use dwell_sys::limits::{self, Capability};
use dwell_sys::{Counter, Scope};

use crate::{Cgroup, Target};

/// One event as it is asked of the kernel.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its name in the recording. A fallback changes it.
    pub name: String,
    /// What to open. A fallback changes it.
    pub attr: Attr,
    /// The position of its group's leader, for a member. Leaders come before their members.
    pub leader: Option<usize>,
    /// A tracepoint filter.
    pub filter: Option<String>,
    /// The CPUs to open it on.
    pub cpus: Vec<u32>,
    /// Whether `precise_ip` may be lowered until the kernel accepts it.
    pub any_precision: bool,
    /// Whether it may leave out the kernel if we may not watch that.
    pub any_privilege: bool,
    /// The control group that it is limited to.
    pub cgroup: Option<Arc<Cgroup>>,
}

impl Request {
    /// One for an event that never samples.
    pub(crate) fn dummy(attr: Attr, cpus: Vec<u32>) -> Self {
        Self {
            name: "dummy:u".into(),
            attr,
            leader: None,
            filter: None,
            cpus,
            any_precision: false,
            any_privilege: false,
            cgroup: None,
        }
    }
}

/// Why an event could not be opened.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum OpenError {
    #[error("not permitted to open '{event}': {remedy}")]
    NotPermitted { event: String, remedy: String },
    #[error("'{0}' is not supported by this machine's kernel or CPU")]
    Unsupported(String),
    #[error("'{0}' cannot record branches here: that takes a hardware event, on a CPU that keeps them")]
    Branches(String),
    #[error("the kernel cannot sample '{event}' with these options: {cause}")]
    Refused { event: String, cause: io::Error },
    #[error("the kernel rejects the filter '{filter}' for '{event}': {cause}")]
    Filter { event: String, filter: String, cause: io::Error },
    #[error(
        "too few of the {limit} descriptors are free for {needed} counters: raise `ulimit -n`, or watch less"
    )]
    Descriptors { needed: usize, limit: u64 },
    #[error("the target exited before it could be watched")]
    TargetGone,
}

/// An event's counters, one for each thread and CPU.
pub type Counters = Vec<(Scope, Counter)>;

/// Takes out what this kernel is too old for and a recording can do without.
pub(crate) fn drop_unknown_extras(requests: &mut [Request]) {
    // Newest first: Linux 6.0, 5.12 and 5.1.
    let removals: [fn(&mut Attr); 3] = [
        |attr| attr.read_format -= ReadFormat::LOST,
        |attr| attr.flags -= AttrFlags::BUILD_ID,
        |attr| attr.flags -= AttrFlags::KSYMBOL | AttrFlags::BPF_EVENT,
    ];
    let mut probe = Attr { read_format: ReadFormat::LOST, ..Attr::new(kind::SOFTWARE, software::DUMMY) };
    probe.flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL;
    probe.flags |= AttrFlags::BUILD_ID | AttrFlags::KSYMBOL | AttrFlags::BPF_EVENT;
    for remove in removals {
        let opened = Counter::open(&probe.to_bytes(), Scope { tid: Some(0), cpu: None }, None);
        if !opened.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL)) {
            return;
        }
        remove(&mut probe);
        requests.iter_mut().for_each(|request| remove(&mut request.attr));
    }
}

/// An idle event for each of the target's threads, if children are to report counts of their own.
///
/// When the kernel switches between a thread and a child that inherited all of its events, it swaps their
/// counters and then swaps the counts back by position. With several events on several CPUs the positions differ,
/// and counts go astray. It swaps nothing if the thread has an event that is not inherited.
pub(crate) fn anchor(requests: &[Request], target: &Target) -> Option<Request> {
    let counting = requests.iter().find(|it| it.attr.flags.contains(AttrFlags::INHERIT_STAT))?;
    let mut attr = Attr::new(kind::SOFTWARE, software::DUMMY);
    attr.flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    (!target.is_system_wide()).then(|| Request::dummy(attr, counting.cpus.iter().copied().take(1).collect()))
}

/// Narrows the target to as many threads as there are descriptors for. Returns how many will then be left free.
pub(crate) fn fit_descriptors(
    requests: &[Request],
    target: &mut Target,
    warnings: &mut Vec<String>,
) -> usize {
    /// For the output, BPF and the binaries.
    const RESERVE: usize = 48;
    let limit = usize::try_from(limits::raise_descriptor_limit()).unwrap_or(usize::MAX);
    let needed =
        |target: &Target| requests.iter().map(|request| target.scopes_on(&request.cpus).len()).sum::<usize>();
    let (room, threads) = (limit.saturating_sub(RESERVE), target.threads().len());
    let fitting = room.saturating_mul(threads) / needed(target).max(1);
    if (1..threads).contains(&fitting) {
        let wanted = needed(target) + RESERVE;
        warnings.push(format!(
            "only the busiest {fitting} of {threads} threads are sampled: all need `ulimit -n {wanted}`"
        ));
        target.narrow_to(fitting);
    }
    limit.saturating_sub(needed(target))
}

/// Opens every request, and changes those that had to settle for less. `warnings` says what that cost.
pub fn open_all(
    requests: &mut [Request],
    target: &Target,
    warnings: &mut Vec<String>,
) -> Result<Vec<Counters>, OpenError> {
    let limit = limits::raise_descriptor_limit();
    let mut opened: Vec<Counters> = Vec::new();
    let mut lost_kernel = false;
    while let Some(request) = requests.get(opened.len()) {
        match open_one(request, target, request.leader.map(|leader| &opened[leader])) {
            Ok(counters) if counters.is_empty() => return Err(OpenError::TargetGone),
            Ok(counters) => opened.push(counters),
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                let needed = requests.iter().map(|request| target.scopes_on(&request.cpus).len()).sum();
                return Err(OpenError::Descriptors { needed, limit });
            }
            Err(error) => {
                let request = &mut requests[opened.len()];
                let had_kernel = !request.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
                if !settle(request, &error, target) {
                    return Err(explain(request, error, target));
                }
                lost_kernel |= had_kernel && request.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
            }
        }
    }
    for (request, counters) in requests.iter().zip(&opened) {
        let Some(filter) = &request.filter else { continue };
        counters.iter().try_for_each(|(_, counter)| counter.set_filter(filter)).map_err(|cause| {
            OpenError::Filter { event: request.name.clone(), filter: filter.clone(), cause }
        })?;
    }
    if lost_kernel {
        warnings.push(
            "only user space is recorded: the kernel needs CAP_PERFMON or kernel.perf_event_paranoid <= 1"
                .into(),
        );
    }
    Ok(opened)
}

/// Opens `request` wherever it belongs, passing over threads that have exited since they were listed.
fn open_one(request: &Request, target: &Target, leaders: Option<&Counters>) -> io::Result<Counters> {
    let attr = request.attr.to_bytes();
    let places: Vec<(Scope, Option<&Counter>)> = match leaders {
        Some(leaders) => leaders.iter().map(|(scope, leader)| (*scope, Some(leader))).collect(),
        None => target.scopes_on(&request.cpus).into_iter().map(|scope| (scope, None)).collect(),
    };
    let mut counters = Vec::with_capacity(places.len());
    for (scope, leader) in places {
        let in_cgroup =
            |cgroup: &Arc<Cgroup>| Counter::open_in_cgroup(&attr, &cgroup.directory, scope.cpu, leader);
        match request.cgroup.as_ref().map_or_else(|| Counter::open(&attr, scope, leader), in_cgroup) {
            Ok(counter) => counters.push((scope, counter)),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(counters)
}

/// Gives up one thing that may have caused `error`. Returns false if nothing is left to give up.
fn settle(request: &mut Request, error: &io::Error, target: &Target) -> bool {
    let Request { name, attr, .. } = request;
    if error.kind() == io::ErrorKind::PermissionDenied {
        // A tracepoint fires in the kernel, so a user-only one would open and stay silent.
        let has_kernel = !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
        if attr.kind == kind::TRACEPOINT || (has_kernel && !request.any_privilege) {
            return false;
        }
        if has_kernel {
            attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
            *name = user_only_name(name);
            return true;
        }
        let has_kernel_chain = attr.sample_type.contains(SampleType::CALLCHAIN)
            && !attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL);
        attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_KERNEL;
        return has_kernel_chain;
    }
    if request.any_precision && attr.precise_ip > 0 {
        attr.precise_ip -= 1;
        return true;
    }
    // The upper half of a hardware event's config picks a PMU on a hybrid CPU.
    let is_cycles = attr.kind == kind::HARDWARE && attr.config as u32 == 0;
    let lacks_precision = attr.precise_ip > 0 && error.raw_os_error() == Some(libc::EOPNOTSUPP);
    if is_unsupported(error) && !lacks_precision && is_cycles && attr.branch_sample_type.is_empty() {
        let (clock, config) = match target.is_system_wide() {
            true => ("cpu-clock", software::CPU_CLOCK),
            false => ("task-clock", software::TASK_CLOCK),
        };
        (attr.kind, attr.config, attr.precise_ip) = (kind::SOFTWARE, config, 0);
        let excluded = |flag| attr.flags.contains(flag);
        *name = match (excluded(AttrFlags::EXCLUDE_USER), excluded(AttrFlags::EXCLUDE_KERNEL)) {
            (false, true) => format!("{clock}:u"),
            (true, false) => format!("{clock}:k"),
            _ => clock.to_owned(),
        };
        return true;
    }
    false
}

/// Adds the `u` modifier in the form that the rest of the name calls for.
pub(crate) fn user_only_name(name: &str) -> String {
    if name.contains(['/', ':']) { format!("{name}u") } else { format!("{name}:u") }
}

pub(crate) fn is_unsupported(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::EOPNOTSUPP | libc::ENOSYS)
    )
}

/// What perf_event_open(2) means by an error whose usual text would mislead.
pub(crate) fn reason_for(error: &io::Error, attr: &Attr) -> Option<String> {
    let reads_inherited =
        attr.flags.contains(AttrFlags::INHERIT) && attr.sample_type.contains(SampleType::READ);
    Some(match error.raw_os_error()? {
        libc::EOVERFLOW => {
            format!(
                "kernel.perf_event_max_stack allows only {} frames",
                limits::max_stack_frames().unwrap_or_default()
            )
        }
        libc::EOPNOTSUPP if attr.precise_ip > 0 && attr.branch_sample_type.is_empty() => {
            "the CPU may lack that precision; :P takes the most that it has".into()
        }
        libc::EINVAL if reads_inherited => {
            "before Linux 6.12, :S can't follow new threads; add --no-inherit".into()
        }
        libc::ENOSPC => "no hardware slot is free".into(),
        libc::EBUSY => "another event has the PMU to itself".into(),
        libc::E2BIG => "it needs a newer kernel, or a smaller group".into(),
        _ => return None,
    })
}

pub(crate) fn explain(request: &Request, cause: io::Error, target: &Target) -> OpenError {
    let event = request.name.clone();
    if let Some(reason) = reason_for(&cause, &request.attr) {
        return OpenError::Refused { event, cause: io::Error::other(reason) };
    }
    if is_unsupported(&cause) {
        let wants_branches = !request.attr.branch_sample_type.is_empty();
        return if wants_branches { OpenError::Branches(event) } else { OpenError::Unsupported(event) };
    }
    if cause.kind() != io::ErrorKind::PermissionDenied {
        return OpenError::Refused { event, cause };
    }
    let (what, needed) = match &request.attr {
        attr if attr.kind == kind::TRACEPOINT && attr.sample_type.contains(SampleType::RAW) => {
            ("a tracepoint's data", -1)
        }
        _ if target.is_system_wide() => ("watching every process", 0),
        attr if !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) => ("watching the kernel", 1),
        attr if attr.sample_type.contains(SampleType::PHYS_ADDR) => ("a physical address", 1),
        _ => ("any event", 2),
    };
    let privileged = limits::has_capability(Capability::Perfmon);
    let remedy = match limits::paranoid_level() {
        _ if !privileged && request.attr.flags.contains(AttrFlags::NAMESPACES) => {
            "following namespaces needs CAP_PERFMON".to_owned()
        }
        Some(level) if level > needed && !privileged => {
            format!("{what} needs CAP_PERFMON or kernel.perf_event_paranoid <= {needed}, and it is {level}")
        }
        _ if !privileged && !target.is_system_wide() && !target.waits_for_exec() => {
            "watching another user's process needs CAP_PERFMON or CAP_SYS_PTRACE".to_owned()
        }
        _ => format!(
            "{cause}; a container needs CAP_PERFMON and a seccomp profile that allows perf_event_open"
        ),
    };
    OpenError::NotPermitted { event, remedy }
}
