//! The strings that system calls are given, such as paths, and the names of their descriptors, as a part of
//! a recording.

mod message;

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};

use dwell_format::{Event, Misc, Nanos, Sample, SampleType};
use dwell_replay::{Machine, STRINGS_EVENT};
use dwell_sys::bpf::{Messages, Object};
use dwell_tracepoint::syscalls::{Abi, Registers};
use message::Message;

use crate::call_programs::{self, Error};
use crate::source::source_event;
use crate::{Source, SourceError, Watch};

const OBJECT: &[u8] = include_bytes!("../../bpf/strings.bpf.o");
const RING_BYTES: u32 = 8 << 20;
/// How many calls of each ABI the programs have a table for.
const CALLS: u64 = 1024;

/// The `syscall-strings` event. Give it to [`crate::Recorder::open`].
///
/// A string's sample is of the thread that made the call, and earlier than the call's exit.
pub struct Strings {
    object: Object,
    ring: Messages,
    event: Event,
    pending: VecDeque<Message>,
    /// The time up to which records have been given out.
    drained: Nanos,
    lost: u64,
}

impl Strings {
    /// Loads and attaches the programs. `wanted` gives the arguments of a call that are to be read.
    pub fn attach(watch: Watch<'_>, wanted: impl Fn(Abi, u64) -> Registers) -> Result<Self, Error> {
        let (scope, _) = watch.target.bpf_scope();
        let mut settings =
            [scope as u32, watch.inherit.into(), RING_BYTES / 4].map(u32::to_ne_bytes).concat();
        for abi in [Abi::X86_64, Abi::I386] {
            settings.extend(
                (0..CALLS).map(|number| wanted(abi, number)).flat_map(|it| [it.strings, it.descriptors]),
            );
        }
        let mut object = call_programs::attach(OBJECT, &settings, ("messages", RING_BYTES), watch.target)?;
        let ring = object.take_ring("messages")?;
        Ok(Self { object, ring, event: event(0), pending: VecDeque::new(), drained: Nanos(0), lost: 0 })
    }
}

fn event(id: u64) -> Event {
    source_event(STRINGS_EVENT, id, SampleType::ADDR | SampleType::RAW)
}

impl Source for Strings {
    fn events(&mut self, first_id: u64) -> Vec<Event> {
        self.event = event(first_id);
        vec![self.event.clone()]
    }

    /// What came earlier is of calls that the recording does not have.
    fn start(&mut self) -> Result<(), SourceError> {
        self.collect()?;
        self.pending.clear();
        [self.lost] = self.object.element("losses", 0)?;
        Ok(())
    }

    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        Some(self.ring.as_fd())
    }

    fn collect(&mut self) -> Result<(), SourceError> {
        let mut bytes_read = 0;
        while bytes_read < RING_BYTES as usize
            && let Some((size, message)) = self.ring.take(|bytes| (bytes.len(), Message::parse(bytes)))
        {
            bytes_read += size;
            self.pending.push_back(message.ok_or("a BPF program sent a malformed string")?);
        }
        self.pending.make_contiguous().sort_by_key(|message| message.time);
        Ok(())
    }

    fn drain(&mut self, _: &Machine, until: Nanos, out: &mut Vec<u8>) {
        while let Some(message) = self.pending.pop_front_if(|message| message.time <= until) {
            let sample = Sample {
                misc: Misc::USER,
                id: self.event.ids[0],
                task: message.task,
                // One that was read as its call ended must not come before what has been given out.
                time: message.time.max(self.drained),
                addr: message.address,
                raw: &message.text,
                ..Sample::default()
            };
            self.event.write_sample(&sample, out);
        }
        self.drained = self.drained.max(until);
    }

    fn stop(&mut self) -> Result<(), SourceError> {
        let [lost] = self.object.element("losses", 0)?;
        self.lost = lost - self.lost;
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let warning =
            format!("{} paths and names of descriptors were lost: trace fewer calls (-e)", self.lost);
        Vec::from_iter((self.lost > 0).then_some(warning))
    }
}
