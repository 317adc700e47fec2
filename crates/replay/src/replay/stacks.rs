//! The passes that give a batch's samples their frames and stacks.

use std::sync::{Mutex, PoisonError};

use dwell_format::{BranchSampleType, SampleType, Words, context};
use rayon::prelude::*;

use super::{Briefs, Replay};
use crate::batch::Source;
use crate::brief::{Brief, Stack};
use crate::decode::chain_from_branches;
use crate::{Batch, Hit, Item, decode};

/// How many samples are unwound as one piece of parallel work.
const UNWIND_PIECE: usize = 64;
/// How many samples ahead a chain's slot is fetched.
const AHEAD: usize = 12;

impl Replay {
    pub(super) fn resolve(&mut self, batch: &mut Batch, briefs: &Briefs) {
        let unwound = self.unwind(batch);
        let (mut items, mut addresses, mut frames) =
            (std::mem::take(&mut batch.items), Vec::new(), Vec::new());
        let brief_of = |hit: &Hit| {
            if let Source::Round(index) = hit.source { briefs[index as usize].as_ref() } else { None }
        };
        let chain_of = |item: &Item| {
            let Item::Sample(hit) = item else { return None };
            let (Stack::Chain(digest), view) = (brief_of(hit)?.stack, &batch.views[hit.view as usize]) else {
                return None;
            };
            (!view.depends_on_time()).then(|| (digest, view.versions()))
        };
        let chains = Vec::from_iter(items.iter().map(chain_of).take(if self.options.max_stack == 0 {
            0
        } else {
            usize::MAX
        }));
        for (index, item) in items.iter_mut().enumerate() {
            chains.get(index + AHEAD).into_iter().flatten().for_each(|chain| self.recall.prefetch(chain));
            let (Item::Sample(hit), digested) = (item, chains.get(index).copied().flatten()) else {
                continue;
            };
            if let Some(known) = digested.and_then(|chain| self.recall.get(&chain)) {
                (hit.frame, hit.stack) = known;
                continue;
            }
            let (at, is_flat) = (batch.moment(hit), |brief: &&Brief| {
                self.options.max_stack == 0 || matches!(brief.stack, Stack::None)
            });
            if let Some(brief) = brief_of(hit).filter(is_flat) {
                hit.frame = self.resolver.frame(&mut self.tables, at, brief.mode, hit.ip);
                continue;
            }
            let record = batch.record(hit);
            let event = batch.owner(record, hit);
            let Ok(sample) = decode(event, record) else { continue };
            hit.frame = self.resolver.frame(&mut self.tables, at, sample.misc.mode(), hit.ip);
            let by_branches = event.attr.branch_sample_type.contains(BranchSampleType::CALL_STACK);
            let from_branches = by_branches.then(|| chain_from_branches(&sample)).flatten();
            let chain = from_branches.as_deref().map_or(sample.callchain, Words);
            let user;
            (user, hit.is_cut) =
                unwound.get(index / UNWIND_PIECE).map_or((&[][..], false), |it| it.get(index % UNWIND_PIECE));
            self.quality.cut += u64::from(hit.is_cut);
            if self.options.intern_stacks {
                hit.stack = self.resolver.stack(&mut self.tables, at, chain, user);
                digested.inspect(|&chain| self.recall.insert(chain, hit.frame, hit.stack));
                continue;
            }
            let first = frames.len();
            self.resolver.append_frames(&mut self.tables, at, chain, user, &mut frames);
            hit.frames = (first as u32, frames.len() as u32);
            if !user.is_empty() || from_branches.is_some() {
                let (start, depth) = (addresses.len() as u32, frames.len() - first);
                let recorded = chain.iter().filter(|&address| address < context::LOWEST);
                addresses.extend(recorded.take(depth - user.len()).chain(user.iter().copied()));
                hit.addresses = (start, addresses.len() as u32);
            }
        }
        (batch.items, batch.addresses, batch.frames) = (items, addresses, frames);
    }

    fn unwind(&mut self, batch: &Batch) -> Vec<Unwound> {
        let has_copies =
            self.header.events.iter().any(|event| event.attr.sample_type.contains(SampleType::STACK_USER));
        if !has_copies || self.options.max_stack == 0 {
            return Vec::new();
        }
        self.unwindings.resize_with(rayon::current_num_threads(), Mutex::default);
        let (machine, unwindings, depth) = (&self.tables.machine, &self.unwindings, self.options.max_stack);
        let unwind_piece = |items: &[Item]| {
            let own = &unwindings[rayon::current_thread_index().unwrap_or(0) % unwindings.len()];
            let (mut unwinding, mut unwound) =
                (own.lock().unwrap_or_else(PoisonError::into_inner), Unwound::default());
            for item in items {
                let Item::Sample(hit) = item else {
                    unwound.ends.push((unwound.addresses.len(), false));
                    continue;
                };
                let attr = &batch.owner(batch.record(hit), hit).attr;
                let end = unwinding.sample(
                    machine,
                    batch.space(hit),
                    attr,
                    &batch.sample(hit),
                    depth,
                    &mut unwound.addresses,
                );
                unwound.ends.push((unwound.addresses.len(), end.is_some_and(|end| end.is_cut())));
            }
            unwound
        };
        batch.items.par_chunks(UNWIND_PIECE).map(unwind_piece).collect()
    }
}

/// The user addresses of a run of items.
#[derive(Default)]
struct Unwound {
    addresses: Vec<u64>,
    /// Where each item's addresses end, and whether they are cut.
    ends: Vec<(usize, bool)>,
}

impl Unwound {
    fn get(&self, index: usize) -> (&[u64], bool) {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before].0);
        (&self.addresses[start..self.ends[index].0], self.ends[index].1)
    }
}
