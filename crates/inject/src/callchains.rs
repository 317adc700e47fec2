//! Unwinding stack copies into plain call chains.

use dwell_format::record::MAX_SIZE;
use dwell_format::{Attr, AttrFlags, Header, Kind, Record, Sample, SampleType, Words};
use dwell_replay::Unwinding;

use crate::follower::Follower;
use crate::grown::write_grown;
use crate::{Error, Files, Stage};

/// The most user frames in a chain, unless the event sets its own limit.
const MAX_FRAMES: usize = 1024;
const COPY: SampleType = SampleType::REGS_USER.union(SampleType::STACK_USER);

/// The stage of `inject --convert-callchain`.
pub struct Callchains {
    follower: Follower,
    /// For each event that has stack copies, its attr without them.
    converted: Vec<Option<Attr>>,
    unwinding: Unwinding,
    frames: Vec<u64>,
    chain: Vec<u8>,
    stacks: u64,
    cut_stacks: u64,
}

impl Callchains {
    /// A stage that unwinds through the binaries among `files`.
    pub fn new(files: &Files) -> Self {
        Self {
            follower: Follower::new(files),
            converted: Vec::new(),
            unwinding: Unwinding::default(),
            frames: Vec::new(),
            chain: Vec::new(),
            stacks: 0,
            cut_stacks: 0,
        }
    }

    /// Makes `self.chain` the whole chain of a sample that has a stack copy.
    fn unwind(&mut self, event: usize, sample: &Sample, room: usize) -> Result<(), Error> {
        let Follower { machine, events, .. } = &self.follower;
        let attr = &events[event].attr;
        let depth = match attr.sample_max_stack {
            0 => MAX_FRAMES,
            frames => frames.into(),
        };
        self.frames.clear();
        let space = machine.space(sample.task.pid);
        let end = self.unwinding.sample(machine, space, attr, sample, depth.min(room), &mut self.frames);
        self.cut_stacks += u64::from(end.ok_or(Error::ForeignStacks)?.is_cut());
        self.stacks += 1;
        dwell_replay::join_chain(sample, &self.frames, &mut self.chain);
        Ok(())
    }
}

impl Stage for Callchains {
    fn begin(&mut self, header: &mut Header) -> Result<(), Error> {
        self.follower.begin(header)?;
        let mut events = header.events.to_vec();
        for event in &mut events {
            let converted = event.attr.sample_type.contains(COPY).then(|| without_copies(&event.attr));
            converted.iter().for_each(|attr| event.attr = attr.clone());
            self.converted.push(converted);
        }
        header.events = events.into_iter().collect();
        self.converted.iter().any(Option::is_some).then_some(()).ok_or(Error::NoStackCopies)
    }

    fn take(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Error> {
        if record.kind() != Kind::SAMPLE {
            self.follower.apply(record)?;
        } else if let Some(event) = self.follower.events.index_of(record)
            && self.converted[event].is_some()
        {
            let mut sample = self.follower.events[event].sample(record)?;
            // A kernel thread has no user stack, and the kernel's own chain is whole.
            if !sample.user_stack.is_empty() && !sample.user_registers.values.is_empty() {
                self.unwind(
                    event,
                    &sample,
                    MAX_SIZE.saturating_sub(record.size() - sample.user_stack.len()) / 8,
                )?;
                sample.callchain = Words(self.chain.as_chunks().0);
            }
            return Ok(self.converted[event].iter().try_for_each(|attr| write_grown(&sample, attr, out))?);
        }
        out.extend_from_slice(record.bytes());
        Ok(())
    }

    /// A plain chain cannot say that it was cut, so this is said now.
    fn notes(&self) -> Vec<String> {
        let Self { stacks, cut_stacks, .. } = self;
        Vec::from_iter((*cut_stacks > 0).then(|| {
            format!(
                "Warning: {cut_stacks} of {stacks} stacks are cut short. Copy more stack, as in --call-graph dwarf,32768, and keep the binaries that ran."
            )
        }))
    }
}

fn without_copies(attr: &Attr) -> Attr {
    Attr {
        sample_type: (attr.sample_type - COPY) | SampleType::CALLCHAIN,
        flags: attr.flags - AttrFlags::EXCLUDE_CALLCHAIN_USER,
        sample_regs_user: 0,
        sample_stack_user: 0,
        ..attr.clone()
    }
}
