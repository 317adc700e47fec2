//! Following the recorded machine's address spaces, for the stages that need its binaries.

use std::time::SystemTime;

use dwell_format::{Body, CpuMode, Events, Feature, Features, Header, Kind, Misc, Mmap, Record, SampleId};
use dwell_replay::{Machine, Mapping, is_off_cpu};
use dwell_symbols::Search;

use crate::Error;

/// A thread is remembered until at least this many others have exited, for the samples that lag.
const GRACE: u64 = 1024;

/// How to find a recording's binaries.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// Where to look.
    pub search: Search,
    /// When the recording ended. A file that was modified later is not the one that ran.
    pub recorded_at: Option<SystemTime>,
}

pub(crate) struct Follower {
    pub machine: Machine,
    pub events: Events,
    features: Features,
    recorded_at: Option<SystemTime>,
    exits: u64,
}

impl Follower {
    pub fn new(files: &Files) -> Self {
        Self {
            machine: Machine::new(files.search.clone()),
            events: Events::default(),
            features: Features::default(),
            recorded_at: files.recorded_at,
            exits: 0,
        }
    }

    pub fn begin(&mut self, header: &Header) -> Result<(), Error> {
        Header { events: self.events, features: self.features } = header.clone();
        Ok(self.machine.learn(&self.features, self.recorded_at)?)
    }

    /// Applies a record that is not a sample, and returns what it says.
    pub fn apply<'a>(&mut self, record: Record<'a>) -> Result<(Body<'a>, SampleId), Error> {
        let (body, id) = self.events.body(record)?;
        self.machine.apply(record.misc(), &body);
        if record.kind() == Kind::BUILD_ID {
            self.features.set_bytes(Feature::BUILD_ID, record.bytes().to_vec());
            self.machine.learn(&self.features, self.recorded_at)?;
        } else if record.kind() == Kind::EXIT {
            self.exits += 1;
            // Summed waits come at the very end, long after their threads have gone.
            if self.exits.is_multiple_of(GRACE) && !self.events.iter().any(is_off_cpu) {
                self.machine.forget_exited();
            }
        }
        Ok((body, id))
    }

    /// The mapping that a record has just made.
    pub fn made_by(&self, misc: Misc, mmap: &Mmap) -> Option<Mapping> {
        let space = match misc.mode() {
            CpuMode::Kernel => self.machine.kernel_space(),
            CpuMode::GuestKernel => return None,
            _ => self.machine.space(mmap.task.pid),
        };
        // Only the kernel's image has an empty range, when its addresses are hidden.
        let is_empty = mmap.length == 0 && misc.mode() != CpuMode::Kernel;
        space.find(mmap.start).filter(|mapping| mapping.start == mmap.start && !is_empty).copied()
    }
}
