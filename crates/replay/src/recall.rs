//! What each call chain came to the last time. It is a table of its own so that a slot can be fetched early.

use crate::brief::Digest;
use crate::{FrameId, StackId};

const FEWEST_SLOTS: usize = 1 << 12;
/// With this many, all chains are forgotten in place of growing, those of dead processes among them.
const MOST_SLOTS: usize = 1 << 20;

/// A digest with the versions of the address spaces that its addresses are in.
pub(crate) type Chain = (Digest, (u32, u32));

/// It is free if its stack is empty. Two fill a line of the processor's cache.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot {
    chain: Chain,
    frame: FrameId,
    stack: StackId,
}

pub(crate) struct Recall {
    /// A power of two of them, of which at most three in four are taken.
    slots: Vec<Slot>,
    taken: usize,
}

impl Default for Recall {
    fn default() -> Self {
        Self { slots: vec![Slot::default(); FEWEST_SLOTS], taken: 0 }
    }
}

impl Recall {
    #[inline]
    pub fn prefetch(&self, chain: &Chain) {
        dwell_sys::prefetch(&self.slots[self.home(chain)]);
    }

    #[inline]
    pub fn get(&self, chain: &Chain) -> Option<(FrameId, StackId)> {
        let Slot { frame, stack, .. } = self.slots[self.place(chain)];
        (stack != StackId::EMPTY).then_some((frame, stack))
    }

    pub fn forget(&mut self) {
        if self.taken > 0 {
            *self = Self::default();
        }
    }

    pub fn insert(&mut self, chain: Chain, frame: FrameId, stack: StackId) {
        if self.taken >= self.slots.len() / 4 * 3 {
            let count = self.slots.len();
            let old = std::mem::replace(
                self,
                Self { slots: vec![Slot::default(); MOST_SLOTS.min(2 * count)], taken: 0 },
            );
            let kept =
                old.slots.into_iter().filter(|slot| slot.stack != StackId::EMPTY && count < MOST_SLOTS);
            kept.for_each(|slot| self.insert(slot.chain, slot.frame, slot.stack));
        }
        let place = self.place(&chain);
        self.taken += usize::from(self.slots[place].stack == StackId::EMPTY);
        self.slots[place] = Slot { chain, frame, stack };
    }

    /// By the highest bits, so that slots keep their order as the table grows.
    #[inline]
    fn home(&self, &([low, high], (user, kernel)): &Chain) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (low ^ high ^ u64::from(user) ^ u64::from(kernel) << 24).wrapping_mul(ODD);
        (mixed >> (u64::BITS - self.slots.len().ilog2())) as usize
    }

    /// The slot that has the chain, or else the free one that would.
    #[inline]
    fn place(&self, chain: &Chain) -> usize {
        let mut place = self.home(chain);
        while self.slots[place].stack != StackId::EMPTY && self.slots[place].chain != *chain {
            place = (place + 1) & (self.slots.len() - 1);
        }
        place
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_are_told_apart_by_every_part_and_survive_growth() {
        let (mut recall, count) = (Recall::default(), 5000);
        let chains = |number: u32| {
            [
                ([number.into(), 0], (0, 0)),
                ([0, number.into()], (0, 0)),
                ([0, 0], (number, 0)),
                ([0, 0], (0, number)),
            ]
        };
        let all = || (1..count).flat_map(chains).zip(1..);
        all().for_each(|(chain, id)| recall.insert(chain, FrameId(id), StackId(id)));
        assert!(all().all(|(chain, id)| recall.get(&chain) == Some((FrameId(id), StackId(id)))));
        assert!(chains(count).iter().all(|chain| recall.get(chain).is_none()));
    }
}
