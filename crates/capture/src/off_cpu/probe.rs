//! The kernel's half of off-CPU capture: loading the BPF programs, starting them and reading what they send.

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use dwell_sys::bpf::{Kernel, Messages, Object, Patches};

use super::message::{Losses, Message};
use super::pace::Pace;
use super::wire::{self, MAX_CPUS, Settings};
use super::{CapturePath, Error, Options};
use crate::Watch;

const OBJECT: &[u8] = include_bytes!("../../bpf/off_cpu.bpf.o");

/// The tracepoint that runs in a thread as it resumes.
const RESUME_TRACEPOINT: &str = "sched_exit_tp";
/// The newest helper that the programs call. It came with Linux 5.18.
const NEWEST_HELPER: &str = "BPF_FUNC_copy_from_user_task";

/// A wait at least this long, in nanoseconds, is always sent with its stacks. Shorter ones are sampled.
const CAPTURE_PERIOD: u64 = 1_000_000;

const RING_BYTES_PER_CPU: usize = 8 << 20;
const MIN_RING_BYTES: usize = 16 << 20;
const MAX_RING_BYTES: usize = 128 << 20;

/// `enum request`.
const DOUBLINGS: u32 = 0;
const END: u32 = 1;

/// The attached programs. Dropping this detaches them.
pub struct Probe {
    object: Object,
    ring: Messages,
    ring_bytes: usize,
    /// Present if waits are explained.
    pace: Option<Pace>,
}

impl Probe {
    /// Loads and attaches the programs. The target is followed from now on, but no time counts before [`Self::start`].
    /// `interrupts` gives the addresses of the code by which they enter the kernel.
    pub fn attach(
        options: &Options,
        watch: Watch,
        interrupts: impl FnOnce() -> Range<u64>,
    ) -> Result<Self, Error> {
        let Watch { target, inherit: follows_children } = watch;
        if !cfg!(target_arch = "x86_64") {
            return Err(Error::Architecture);
        }
        if let Some(&cpu) = target.cpus().iter().find(|&&cpu| cpu >= MAX_CPUS) {
            return Err(Error::Cpu(cpu));
        }
        let cgroups = Vec::from_iter(BTreeSet::from_iter(options.cgroups.iter().map(|cgroup| cgroup.id())));
        if cgroups.len() > wire::MAX_CGROUPS {
            return Err(Error::Cgroups);
        }
        let kernel = Kernel::probe()?;
        if !kernel.has_name(NEWEST_HELPER) {
            return Err(Error::OldKernel);
        }
        let path = match (options.path, kernel.has_tracepoint(RESUME_TRACEPOINT)) {
            (Some(CapturePath::Resume), false) => return Err(Error::NoResumeTracepoint),
            (Some(path), _) => path,
            (None, true) => CapturePath::Resume,
            (None, false) => CapturePath::SwitchOut,
        };
        let (scope, ids) = target.bpf_scope();
        let ring_bytes = (target.cpus().len() * RING_BYTES_PER_CPU)
            .next_power_of_two()
            .clamp(MIN_RING_BYTES, MAX_RING_BYTES);
        let threshold = options.threshold.nanoseconds();
        let settings = Settings {
            threshold,
            period: CAPTURE_PERIOD.min(threshold),
            ring_bytes: ring_bytes as u32,
            scope,
            follows_children,
            copies_at_switch_out: path == CapturePath::SwitchOut,
            cpus: target.omits_cpus().then(|| target.cpus()),
            explains: options.explains,
            user: target.user(),
            cgroups: &cgroups,
            interrupts: if options.explains { interrupts() } else { 0..0 },
        };
        let patches = Patches {
            globals: &[("settings", &settings.to_bytes())],
            capacities: &[("messages", settings.ring_bytes), ("targets", ids.len().max(1) as u32)],
        };

        let mut object = Object::load(kernel, OBJECT, patches)?;
        for id in ids {
            object.insert("targets", id.to_ne_bytes(), [0; 4])?;
        }
        for iterator in ["adopt", "begin", "flush"] {
            object.prepare_iterator(iterator, "task")?;
        }
        object.attach("on_exit", "sched_process_exit")?;
        object.attach("on_exec", "sched_process_exec")?;
        object.attach("on_fork", "sched_process_fork")?;
        object.attach("on_switch", "sched_switch")?;
        if options.explains {
            object.attach("on_waking", "sched_waking")?;
        }
        if path == CapturePath::Resume {
            object.attach("on_resume", RESUME_TRACEPOINT)?;
        }
        object.iterate("adopt")?;
        let ring = object.take_ring("messages")?;
        Ok(Self { object, ring, ring_bytes, pace: options.explains.then(Pace::default) })
    }

    /// Starts the target's clocks. A thread that is waiting now counts from now.
    pub fn start(&mut self) -> Result<(), Error> {
        // A thread that is just leaving its CPU escapes the first pass, and may never run again.
        for _ in 0..2 {
            self.object.iterate("begin")?;
        }
        Ok(())
    }

    /// Takes the messages that have arrived. It stops after a ring's worth, however fast they come.
    pub fn receive(&mut self) -> Result<Vec<Message>, Error> {
        let (mut messages, mut bytes_read) = (Vec::new(), 0);
        while bytes_read < self.ring_bytes
            && let Some((size, message)) = self.ring.take(|bytes| (bytes.len(), wire::parse(bytes)))
        {
            bytes_read += size;
            messages.push(message.ok_or(Error::Malformed)?);
        }
        let waits = messages.iter().filter(|message| message.entry.wait > 0).count();
        let is_behind = bytes_read > self.ring_bytes / 2;
        if let Some(doublings) =
            self.pace.as_mut().and_then(|pace| pace.after(waits, is_behind, Instant::now()))
        {
            self.object.set_element("requests", DOUBLINGS, doublings.into())?;
        }
        Ok(messages)
    }

    /// Takes the messages that have arrived, and then each open wait so far and each thread's totals.
    pub fn peek(&mut self) -> Result<Vec<Message>, Error> {
        let clocks = self.object.iterate("flush")?;
        // The ring holds the earlier waits of the same threads, so it goes first.
        let mut messages = self.receive()?;
        messages.extend(wire::parse_all(&clocks).ok_or(Error::Malformed)?);
        Ok(messages)
    }

    /// Stops the clocks, detaches the programs, and takes all that remains, open waits included.
    pub fn stop(mut self) -> Result<(Vec<Message>, Losses), Error> {
        self.object.set_element("requests", END, 1)?;
        let messages = self.peek()?;
        let [stacks, waits, stray_time, threads] = self.object.element("losses", 0)?;
        Ok((messages, Losses { stacks, waits, stray_time, threads }))
    }
}

impl AsFd for Probe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}
