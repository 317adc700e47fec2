//! Loading the BPF programs that watch system calls.

use dwell_sys::bpf::{self, Kernel, Object, Patches};
use dwell_tracepoint::syscalls::Abi;

use crate::Target;

/// Why system calls cannot be watched with BPF.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Bpf(#[from] bpf::Error),
    #[error("the BPF programs are for x86-64")]
    Architecture,
}

/// Loads an object that includes `bpf/calls.h`, marks the target's threads, and attaches it.
pub(crate) fn attach(
    elf: &[u8],
    settings: &[u8],
    capacity: (&str, u32),
    target: &Target,
) -> Result<Object, Error> {
    if Abi::native() != Some(Abi::X86_64) {
        return Err(Error::Architecture);
    }
    let (_, ids) = target.bpf_scope();
    let capacities = [capacity, ("targets", ids.len().max(1) as u32)];
    let patches = Patches { globals: &[("settings", settings)], capacities: &capacities };
    let mut object = Object::load(Kernel::probe()?, elf, patches)?;
    for id in ids {
        object.insert("targets", id.to_ne_bytes(), [0; 4])?;
    }
    object.prepare_iterator("adopt", "task")?;
    object.attach("on_fork", "sched_process_fork")?;
    object.iterate("adopt")?;
    object.attach("on_exec", "sched_process_exec")?;
    object.attach("on_exit", "sys_exit")?;
    object.attach("on_enter", "sys_enter")?;
    Ok(object)
}
