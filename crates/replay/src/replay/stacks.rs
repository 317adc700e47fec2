//! The passes that give a batch's samples their frames and stacks.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use dwell_format::SampleType;
use rayon::prelude::*;

use super::{Briefs, Replay};
use crate::batch::Source;
use crate::brief::{Brief, Stack};
use crate::recall::{Chain, Recall};
use crate::walk::Walked;
use crate::{Batch, FrameId, Hit, Item, StackId};

/// How many samples are one piece of parallel work, if they have stack copies and if not.
const PIECES: (usize, usize) = (32, 256);
/// How many samples ahead a chain's slot is fetched.
const AHEAD: usize = 12;

impl Replay {
    /// Does `work` on this thread during the second pass.
    pub(super) fn resolve<T>(
        &mut self,
        mut batch: Batch,
        briefs: &Briefs,
        work: impl FnOnce(&Self) -> T,
    ) -> (Batch, T) {
        let (mut items, has_stacks) = (std::mem::take(&mut batch.items), self.options.max_stack > 0);
        self.options.intern_stacks &= !has_stacks || self.wants_digests.load(Ordering::Relaxed);
        let plans = Plans { batch: &batch, briefs, has_stacks, recalls: self.options.intern_stacks };
        let piece = self.piece(plans);
        let (walked, done) = match piece {
            Some(piece) => self.walk_in_parallel(&mut items, piece, plans, work),
            None => (Vec::new(), work(self)),
        };
        (batch.addresses, batch.frames) = self.number(&mut items, plans, piece.unwrap_or(1), walked);
        batch.items = items;
        if self.rounds.is_none() || !self.options.intern_stacks {
            self.recall.forget();
        }
        (batch, done)
    }

    /// The third pass. Returns the batch's addresses and frames.
    fn number(
        &mut self,
        items: &mut [Item],
        plans: Plans,
        piece: usize,
        mut walked: Vec<Walked>,
    ) -> (Vec<u64>, Vec<FrameId>) {
        let batch = plans.batch;
        let (mut addresses, mut single) = (Vec::new(), Walked::default());
        let count = if self.options.intern_stacks { 0 } else { walked.iter().map(Walked::frame_count).sum() };
        let mut frames = Vec::with_capacity(count);
        for index in 0..items.len() {
            if let Some(Item::Sample(later @ Hit { stack: StackId::EMPTY, .. })) = items.get(index + AHEAD) {
                plans.chain(later).inspect(|chain| self.recall.prefetch(chain));
            }
            let Item::Sample(hit @ Hit { stack: StackId::EMPTY, .. }) = &mut items[index] else { continue };
            let plan = plans.of(hit);
            let walked = match &plan {
                Plan::Flat(brief) => {
                    hit.frame = self.resolver.frame(&mut self.tables, batch.moment(hit), brief.mode, hit.ip);
                    continue;
                }
                _ if !walked.is_empty() => &mut walked[index / piece],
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
        (addresses, frames)
    }

    /// How many items are one piece of parallel work, if that pays.
    fn piece(&self, plans: Plans) -> Option<usize> {
        let has = |field| self.header.events.sample_fields().contains(field);
        match () {
            () if plans.has_stacks && has(SampleType::STACK_USER) => Some(PIECES.0),
            () if plans.has_stacks && has(SampleType::CALLCHAIN) => Some(PIECES.1),
            () => None,
        }
    }

    fn walk_in_parallel<T>(
        &mut self,
        items: &mut [Item],
        piece: usize,
        plans: Plans,
        work: impl FnOnce(&Self) -> T,
    ) -> (Vec<Walked>, T) {
        self.walkers.resize_with(rayon::current_num_threads(), Mutex::default);
        let (Self { walkers, resolver, tables, recall, .. }, mut pieces) = (&*self, Vec::new());
        let walk_piece = |items: &mut [Item]| {
            let own = &walkers[rayon::current_thread_index().unwrap_or(0) % walkers.len()];
            let mut walker = own.lock().unwrap_or_else(PoisonError::into_inner);
            let mut walked = Walked::with_capacity(items.len());
            if plans.recalls {
                recall_stacks(items, plans, recall);
            }
            for item in items {
                if let Item::Sample(hit @ Hit { stack: StackId::EMPTY, .. }) = item
                    && !matches!(plans.of(hit), Plan::Flat(_))
                {
                    if !plans.recalls || plans.chain(hit).is_none() {
                        plans.batch.prefetch_after(hit);
                    }
                    walker.walk(plans.batch, hit, resolver, tables, &mut walked);
                }
            }
            walked
        };
        let done = rayon::in_place_scope(|scope| {
            scope.spawn(|_| items.par_chunks_mut(piece).map(walk_piece).collect_into_vec(&mut pieces));
            work(self)
        });
        (pieces, done)
    }
}

/// Gives their stacks to the samples whose chains have been met, and begins to fetch the records of the rest.
fn recall_stacks(items: &mut [Item], plans: Plans, recall: &Recall) {
    for index in 0..items.len() {
        if let Some(Item::Sample(later)) = items.get(index + AHEAD) {
            plans.chain(later).inspect(|chain| recall.prefetch(chain));
        }
        let Item::Sample(hit) = &mut items[index] else { continue };
        match plans.chain(hit).map(|chain| recall.get(&chain)) {
            Some(Some(known)) => (hit.frame, hit.stack) = known,
            Some(None) => plans.batch.prefetch(hit),
            None => {}
        }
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
    recalls: bool,
}

impl<'a> Plans<'a> {
    #[inline(always)]
    fn chain(self, hit: &Hit) -> Option<Chain> {
        if let Plan::Recall(chain) = self.of(hit) { Some(chain) } else { None }
    }

    #[inline(always)]
    fn of(self, hit: &Hit) -> Plan<'a> {
        let Source::Round(index) = hit.source else { return Plan::Walk };
        let (Some(brief), view) = (&self.briefs[index as usize], &self.batch.views[hit.view as usize]) else {
            return Plan::Walk;
        };
        match brief.stack {
            _ if !self.has_stacks => Plan::Flat(brief),
            Stack::None => Plan::Flat(brief),
            Stack::Chain(digest) if self.recalls && !view.depends_on_time() => {
                Plan::Recall((digest, view.versions()))
            }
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
