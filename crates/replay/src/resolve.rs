//! From addresses to frames, and from call chains to stacks.

use dwell_format::{CpuMode, Nanos, Words, context};
use hashbrown::HashMap;

use crate::{DsoKind, Frame, FrameId, Machine, Mapping, Space, StackId, Tables};

/// How many addresses are remembered before all are forgotten, those of dead processes among them.
const MAX_ADDRESSES: usize = 200_000;

/// The address spaces that a sample was taken in.
#[derive(Clone, Debug, Default)]
pub(crate) struct View {
    pub(crate) user: Space,
    pub(crate) kernel: Space,
}

impl View {
    pub(crate) fn versions(&self) -> (u32, u32) {
        (self.user.version(), self.kernel.version())
    }

    pub(crate) fn mapping_at(&self, mode: CpuMode, address: u64) -> Option<&Mapping> {
        match mode {
            CpuMode::Kernel => self.kernel.find(address),
            CpuMode::User => self.user.find(address),
            _ => None,
        }
    }

    /// `time` is the sample's, if it is by the clock that jitdumps use.
    pub(crate) fn locate(
        &self,
        machine: &Machine,
        mode: CpuMode,
        address: u64,
        time: Option<Nanos>,
    ) -> Frame {
        let dsos = machine.dsos();
        let unmapped = Frame { dso: None, offset: address, mode, time: None };
        let Some(mapping) = self.mapping_at(mode, address) else {
            // The kernel has code outside its recorded range, such as the start-up code.
            let is_named = |_: &_| mode == CpuMode::Kernel && dsos.kernel_symbol_at(address).is_some();
            return Frame { dso: machine.kernel_image().filter(is_named), ..unmapped };
        };
        let time = time.map(|time| time.0);
        match self.user.jitdump().filter(|_| matches!(dsos[mapping.dso].kind, DsoKind::Generated(_))) {
            Some(dump) if dsos.symbol_at(dump, address, time).is_some() => {
                Frame { dso: Some(dump), time, ..unmapped }
            }
            _ => Frame { dso: Some(mapping.dso), offset: mapping.offset_of(address), ..unmapped },
        }
    }

    /// Whether what an address means can change while the mappings don't.
    pub(crate) fn depends_on_time(&self) -> bool {
        self.user.jitdump().is_some()
    }
}

/// Packed, so that an entry takes 16 bytes and the addresses in use stay in the processor's cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
struct AddressKey {
    address: u64,
    /// No two address spaces share a version, but for empty ones.
    version: u32,
}

/// Where and when a sample was taken.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub(crate) view: &'a View,
    pub(crate) time: Option<Nanos>,
}

pub(crate) struct Resolver {
    max_stack: usize,
    keeps_outermost: bool,
    addresses: HashMap<AddressKey, FrameId>,
    /// The first time at which each generated function was met, which stands for all of them.
    generated: HashMap<crate::FunctionId, Option<u64>>,
    frames: Vec<FrameId>,
}

impl Resolver {
    pub(crate) fn new(max_stack: usize, keeps_outermost: bool) -> Self {
        Self {
            max_stack,
            keeps_outermost,
            addresses: HashMap::new(),
            generated: HashMap::new(),
            frames: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn frame(&mut self, tables: &mut Tables, at: Moment, mode: CpuMode, address: u64) -> FrameId {
        let version = match mode {
            CpuMode::Kernel => at.view.kernel.version(),
            CpuMode::User => at.view.user.version(),
            _ => 0,
        };
        let key = AddressKey { address, version };
        self.addresses.get(&key).copied().unwrap_or_else(|| self.new_frame(tables, at, mode, key))
    }

    #[inline(never)]
    fn new_frame(&mut self, tables: &mut Tables, at: Moment, mode: CpuMode, key: AddressKey) -> FrameId {
        let mut frame = at.view.locate(&tables.machine, mode, key.address, at.time);
        if let Some(function) = frame.time.and_then(|_| tables.function_at(frame)) {
            frame.time = *self.generated.entry(function.id).or_insert(frame.time);
        }
        let id = tables.intern_frame(frame);
        if key.version != 0 && !(at.view.depends_on_time() && frame.offset == key.address) {
            if self.addresses.len() == MAX_ADDRESSES {
                self.addresses.clear();
            }
            self.addresses.insert(key, id);
        }
        id
    }

    /// The stack of a call chain that is followed by `unwound` user addresses.
    pub(crate) fn stack(
        &mut self,
        tables: &mut Tables,
        at: Moment,
        chain: Words,
        unwound: &[u64],
    ) -> StackId {
        let mut frames = std::mem::take(&mut self.frames);
        frames.clear();
        self.append_frames(tables, at, chain, unwound, &mut frames);
        let stack = tables.intern_stack(&frames);
        self.frames = frames;
        stack
    }

    /// Appends the frames that [`Self::stack`] would intern.
    pub(crate) fn append_frames(
        &mut self,
        tables: &mut Tables,
        at: Moment,
        chain: Words,
        unwound: &[u64],
        frames: &mut Vec<FrameId>,
    ) {
        let (start, mut mode) = (frames.len(), CpuMode::User);
        for address in chain.iter() {
            match address {
                _ if frames.len() - start == self.max_stack && !self.keeps_outermost => break,
                ..context::LOWEST => frames.push(self.frame(tables, at, mode, address)),
                context::USER if !unwound.is_empty() => break,
                context::USER | context::USER_DEFERRED => mode = CpuMode::User,
                context::KERNEL => mode = CpuMode::Kernel,
                context::HYPERVISOR => mode = CpuMode::Hypervisor,
                context::GUEST | context::GUEST_USER => mode = CpuMode::GuestUser,
                context::GUEST_KERNEL => mode = CpuMode::GuestKernel,
                // No kernel writes such a marker, so none of the chain can be trusted.
                _ => {
                    frames.truncate(start);
                    break;
                }
            }
        }
        frames.drain(start..start.max(frames.len().saturating_sub(self.max_stack)));
        frames.extend(unwound.iter().map(|&address| self.frame(tables, at, CpuMode::User, address)));
    }
}
