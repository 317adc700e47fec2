//! The mappings of files that were used last. Most frames are in the same one as the frame before.

use dwell_format::CpuMode;

use crate::{DsoId, DsoKind, Dsos, Frame, Space};

const OFFSET_BITS: u32 = 40;
/// How many mappings are kept.
const KEPT: usize = 8;

/// A user's frame in one word: its binary, and then its offset. It is packed so that a table's entry takes 12 bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
pub(crate) struct Spot(u64);

impl Spot {
    fn new(DsoId(dso): DsoId, offset: u64) -> Option<Self> {
        (dso >> (u64::BITS - OFFSET_BITS) == 0 && offset >> OFFSET_BITS == 0)
            .then(|| Self(u64::from(dso) << OFFSET_BITS | offset))
    }

    pub fn of(frame: Frame) -> Option<Self> {
        Self::new(frame.dso.filter(|_| frame.mode == CpuMode::User && frame.time.is_none())?, frame.offset)
    }
}

#[derive(Clone, Copy, Default)]
struct Span {
    start: u64,
    length: u64,
    /// The spot of `start`.
    first: u64,
    version: u32,
}

/// The latest first.
#[derive(Default)]
pub(crate) struct Spans([Span; KEPT]);

impl Span {
    #[inline]
    fn spot(&self, version: u32, address: u64) -> Option<Spot> {
        let within = address.wrapping_sub(self.start);
        (within < self.length && self.version == version).then(|| Spot(self.first + within))
    }
}

impl Spans {
    /// Where an address is, if that is in a file.
    #[inline]
    pub fn spot(&mut self, space: &Space, dsos: &Dsos, address: u64) -> Option<Spot> {
        self.0[0].spot(space.version(), address).or_else(|| self.bring_forward(space, dsos, address))
    }

    #[inline(never)]
    fn bring_forward(&mut self, space: &Space, dsos: &Dsos, address: u64) -> Option<Spot> {
        let version = space.version();
        if let Some(place) = self.0.iter().position(|span| span.spot(version, address).is_some()) {
            self.0.swap(0, place);
        } else {
            let mapping = space.find(address).filter(|mapping| dsos[mapping.dso].kind == DsoKind::File)?;
            let (start, length) = (mapping.start, mapping.end - mapping.start);
            Spot::new(mapping.dso, mapping.offset.checked_add(length)?)?;
            let first = Spot::new(mapping.dso, mapping.offset)?.0;
            self.0.copy_within(..KEPT - 1, 1);
            self.0[0] = Span { start, length, first, version };
        }
        self.0[0].spot(version, address)
    }
}
