//! The passes that give a batch's samples their frames and stacks.

use std::sync::{Mutex, PoisonError};

use dwell_format::SampleType;
use rayon::prelude::*;

use super::{Briefs, Replay};
use crate::batch::Source;
use crate::brief::{Brief, Stack};
use crate::recall::Chain;
use crate::walk::Walked;
use crate::{Batch, Hit, Item};

/// How many samples are one piece of parallel work, if they have stack copies and if not.
const PIECES: (usize, usize) = (32, 256);
/// How many samples ahead a chain's slot is fetched.
const AHEAD: usize = 12;

impl Replay {
    pub(super) fn resolve(&mut self, batch: &mut Batch, briefs: &Briefs) {
        let (mut items, has_stacks) = (std::mem::take(&mut batch.items), self.options.max_stack > 0);
        let plans = Plans { batch, briefs, has_stacks };
        let (piece, mut walked) = self.walk_in_parallel(&items, plans);
        let (mut addresses, mut single) = (Vec::new(), Walked::default());
        let count = if self.options.intern_stacks { 0 } else { walked.iter().map(Walked::frame_count).sum() };
        let mut frames = Vec::with_capacity(count);
        for index in 0..items.len() {
            if let Some(Item::Sample(later)) = items.get(index + AHEAD)
                && let Plan::Recall(chain) = plans.of(later)
            {
                self.recall.prefetch(&chain);
            }
            if let Some(Item::Sample(soon)) = items.get(index + AHEAD / 3)
                && matches!(plans.of(soon), Plan::Recall(chain) if self.recall.get(&chain).is_none())
            {
                batch.prefetch(soon);
            }
            let Item::Sample(hit) = &mut items[index] else { continue };
            let plan = plans.of(hit);
            let walked = match &plan {
                Plan::Flat(brief) => {
                    hit.frame = self.resolver.frame(&mut self.tables, batch.moment(hit), brief.mode, hit.ip);
                    continue;
                }
                Plan::Recall(chain) if let Some(known) = self.recall.get(chain) => {
                    (hit.frame, hit.stack) = known;
                    continue;
                }
                Plan::Walk if !walked.is_empty() => &mut walked[index / piece],
                _ => {
                    let walker = self.walkers[0].get_mut().unwrap_or_else(PoisonError::into_inner);
                    walker.walk(batch, hit, &self.resolver, &self.tables, single.cleared());
                    &mut single
                }
            };
            let at = batch.moment(hit);
            let found = walked.next(|mode, address| self.resolver.frame(&mut self.tables, at, mode, address));
            (hit.frame, hit.is_cut) = (found.frame, found.is_cut);
            self.quality.cut += u64::from(hit.is_cut);
            if !self.options.intern_stacks {
                hit.frames = append(&mut frames, found.stack);
                hit.addresses = append(&mut addresses, found.addresses);
                continue;
            }
            hit.stack = self.tables.intern_stack(found.stack);
            if let Plan::Recall(chain) = plan {
                self.recall.insert(chain, hit.frame, hit.stack);
            }
        }
        (batch.items, batch.addresses, batch.frames) = (items, addresses, frames);
    }

    /// Returns how many items a piece has, and the pieces. There are none if that wouldn't pay.
    fn walk_in_parallel(&mut self, items: &[Item], plans: Plans) -> (usize, Vec<Walked>) {
        let has = |field| self.header.events.iter().any(|event| event.attr.sample_type.contains(field));
        let piece = match () {
            () if plans.has_stacks && has(SampleType::STACK_USER) => PIECES.0,
            () if plans.has_stacks && has(SampleType::CALLCHAIN) && !self.options.intern_stacks => PIECES.1,
            () => return (1, Vec::new()),
        };
        self.walkers.resize_with(rayon::current_num_threads(), Mutex::default);
        let Self { walkers, resolver, tables, .. } = &*self;
        let walk_piece = |items: &[Item]| {
            let own = &walkers[rayon::current_thread_index().unwrap_or(0) % walkers.len()];
            let mut walker = own.lock().unwrap_or_else(PoisonError::into_inner);
            let mut walked = Walked::with_capacity(items.len());
            for item in items {
                if let Item::Sample(hit) = item
                    && let Plan::Walk = plans.of(hit)
                {
                    plans.batch.prefetch_after(hit);
                    walker.walk(plans.batch, hit, resolver, tables, &mut walked);
                }
            }
            walked
        };
        (piece, items.par_chunks(piece).map(walk_piece).collect())
    }
}

/// How a sample gets its frames.
enum Plan<'a> {
    /// It has only one.
    Flat(&'a Brief),
    /// They are walked unless its chain has been met before.
    Recall(Chain),
    Walk,
}

#[derive(Clone, Copy)]
struct Plans<'a> {
    batch: &'a Batch,
    briefs: &'a Briefs,
    has_stacks: bool,
}

impl<'a> Plans<'a> {
    #[inline(always)]
    fn of(self, hit: &Hit) -> Plan<'a> {
        let Source::Round(index) = hit.source else { return Plan::Walk };
        let (Some(brief), view) = (&self.briefs[index as usize], &self.batch.views[hit.view as usize]) else {
            return Plan::Walk;
        };
        match brief.stack {
            _ if !self.has_stacks => Plan::Flat(brief),
            Stack::None => Plan::Flat(brief),
            Stack::Chain(digest) if !view.depends_on_time() => Plan::Recall((digest, view.versions())),
            _ => Plan::Walk,
        }
    }
}

/// Returns where `new` is now.
#[inline]
fn append<T: Copy>(all: &mut Vec<T>, new: &[T]) -> (u32, u32) {
    all.extend_from_slice(new);
    ((all.len() - new.len()) as u32, all.len() as u32)
}
