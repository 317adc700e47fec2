//! What this process may do: resource limits, capabilities and the kernel's perf settings.

use rustix::process::{Resource, Rlimit};
use rustix::thread::CapabilitySet;

/// The size of a memory page in bytes.
pub fn page_size() -> usize {
    rustix::param::page_size()
}

/// Raises the limit on open descriptors as far as it goes, and returns it.
pub fn raise_descriptor_limit() -> u64 {
    raise(Resource::Nofile)
}

/// The limit on open descriptors as it was. Dropping this puts it back, for the next child to inherit.
#[derive(Debug)]
pub struct SavedDescriptorLimit(Rlimit);

impl SavedDescriptorLimit {
    /// The limit of this moment.
    pub fn now() -> Self {
        Self(rustix::process::getrlimit(Resource::Nofile))
    }
}

impl Drop for SavedDescriptorLimit {
    fn drop(&mut self) {
        // Lowering a soft limit is always allowed.
        let _ = rustix::process::setrlimit(Resource::Nofile, self.0);
    }
}

/// Raises the limit on locked memory as far as it goes, and returns it in bytes.
pub fn raise_locked_memory_limit() -> u64 {
    raise(Resource::Memlock)
}

fn raise(resource: Resource) -> u64 {
    let Rlimit { current, maximum } = rustix::process::getrlimit(resource);
    let raised = rustix::process::setrlimit(resource, Rlimit { current: maximum, maximum });
    if raised.is_ok() { maximum } else { current }.unwrap_or(u64::MAX)
}

/// The capabilities that matter to a profiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    /// Watching the kernel, and other users' processes.
    Perfmon,
    /// Loading BPF programs.
    Bpf,
    /// Rings of any size.
    IpcLock,
}

/// Whether this process has `capability`, or `CAP_SYS_ADMIN` where that stands in for it.
pub fn has_capability(capability: Capability) -> bool {
    let enough = match capability {
        Capability::Perfmon => CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN,
        Capability::Bpf => CapabilitySet::BPF | CapabilitySet::SYS_ADMIN,
        Capability::IpcLock => CapabilitySet::IPC_LOCK,
    };
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.intersects(enough))
}

/// `kernel.perf_event_paranoid`. `None` if the kernel has no perf events or /proc is missing.
pub fn paranoid_level() -> Option<i32> {
    setting("perf_event_paranoid")
}

/// `kernel.perf_event_max_sample_rate`, in hertz. The kernel lowers it when sampling is slow.
pub fn max_sample_rate() -> Option<u64> {
    setting("perf_event_max_sample_rate")
}

/// `kernel.perf_event_max_stack`: the most frames in a call chain.
pub fn max_stack_frames() -> Option<u32> {
    setting("perf_event_max_stack")
}

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}
