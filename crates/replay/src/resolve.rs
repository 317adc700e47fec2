//! From addresses to frames, and from call chains to stacks.

use dwell_format::{CpuMode, Nanos, Words, context};
use hashbrown::HashMap;

use crate::spans::Spans;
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

impl AddressKey {
    #[inline]
    fn new(view: &View, mode: CpuMode, address: u64) -> Self {
        let version = match mode {
            CpuMode::Kernel => view.kernel.version(),
            CpuMode::User => view.user.version(),
            _ => 0,
        };
        Self { address, version }
    }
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
    spans: Spans,
    /// Of the addresses that are in no user's file.
    addresses: HashMap<AddressKey, FrameId>,
    /// The first time at which each generated function was met, which stands for all of them.
    generated: HashMap<crate::FunctionId, Option<u64>>,
}

impl Resolver {
    pub(crate) fn new(max_stack: usize, keeps_outermost: bool) -> Self {
        Self {
            max_stack,
            keeps_outermost,
            addresses: HashMap::new(),
            generated: HashMap::new(),
            spans: Spans::default(),
        }
    }

    pub(crate) fn max_stack(&self) -> usize {
        self.max_stack
    }

    /// The frame at an address, if it has been met.
    #[inline]
    pub(crate) fn known(
        &self,
        tables: &Tables,
        view: &View,
        spans: &mut Spans,
        mode: CpuMode,
        address: u64,
    ) -> Option<FrameId> {
        known(&self.addresses, tables, view, spans, mode, address)
    }

    #[inline]
    pub(crate) fn frame(&mut self, tables: &mut Tables, at: Moment, mode: CpuMode, address: u64) -> FrameId {
        known(&self.addresses, tables, at.view, &mut self.spans, mode, address)
            .unwrap_or_else(|| self.new_frame(tables, at, mode, address))
    }

    #[inline(never)]
    fn new_frame(&mut self, tables: &mut Tables, at: Moment, mode: CpuMode, address: u64) -> FrameId {
        let mut frame = at.view.locate(&tables.machine, mode, address, at.time);
        if let Some(function) = frame.time.and_then(|_| tables.function_at(frame)) {
            frame.time = *self.generated.entry(function.id).or_insert(frame.time);
        }
        let (id, key) = (tables.intern_frame(frame, address), AddressKey::new(at.view, mode, address));
        let is_in_file = frame.dso.is_some_and(|dso| tables.dso(dso).kind == DsoKind::File);
        if key.version != 0 && !is_in_file && !(at.view.depends_on_time() && frame.offset == address) {
            if self.addresses.len() == MAX_ADDRESSES {
                self.addresses.clear();
            }
            self.addresses.insert(key, id);
        }
        id
    }

    /// The stack of a call chain.
    pub(crate) fn stack(&mut self, tables: &mut Tables, at: Moment, chain: Words) -> StackId {
        let mut places = Vec::new();
        self.append_places(chain, &[], &mut places);
        let frames =
            Vec::from_iter(places.into_iter().map(|(mode, address)| self.frame(tables, at, mode, address)));
        tables.intern_stack(&frames)
    }

    /// Appends the addresses of a call chain that is followed by `unwound` user addresses.
    #[inline]
    pub(crate) fn append_places(&self, chain: Words, unwound: &[u64], places: &mut Vec<(CpuMode, u64)>) {
        let (start, mut mode) = (places.len(), CpuMode::User);
        for address in chain.iter() {
            match address {
                _ if places.len() - start == self.max_stack && !self.keeps_outermost => break,
                ..context::LOWEST => places.push((mode, address)),
                context::USER if !unwound.is_empty() => break,
                context::USER | context::USER_DEFERRED => mode = CpuMode::User,
                context::KERNEL => mode = CpuMode::Kernel,
                context::HYPERVISOR => mode = CpuMode::Hypervisor,
                context::GUEST | context::GUEST_USER => mode = CpuMode::GuestUser,
                context::GUEST_KERNEL => mode = CpuMode::GuestKernel,
                // No kernel writes such a marker, so none of the chain can be trusted.
                _ => {
                    places.truncate(start);
                    break;
                }
            }
        }
        places.drain(start..start.max(places.len().saturating_sub(self.max_stack)));
        places.extend(unwound.iter().map(|&address| (CpuMode::User, address)));
    }
}

#[inline(always)]
fn known(
    addresses: &HashMap<AddressKey, FrameId>,
    tables: &Tables,
    view: &View,
    spans: &mut Spans,
    mode: CpuMode,
    address: u64,
) -> Option<FrameId> {
    match (mode == CpuMode::User).then(|| spans.spot(&view.user, tables.machine.dsos(), address)).flatten() {
        Some(spot) => tables.frame_in(spot),
        None => addresses.get(&AddressKey::new(view, mode, address)).copied(),
    }
}
