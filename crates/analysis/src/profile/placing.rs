//! Giving times to summed waits, from the notes that `why` keeps of each wait.

use std::ops::Range;

use dwell_format::wait_notes::{Note, SiteNumber, Wait};
use dwell_format::{Nanos, Tid};
use dwell_replay::{Batch, Hit, Slices, Tables};
use hashbrown::HashMap;

use super::{LocationId, Moment, Names, Profile, State};
use crate::why::{Kind, kind_of_call};

/// The waits of one thread that have the same callers in user space.
#[derive(Default)]
struct Noted {
    kind: Option<Kind>,
    /// Each with the time that it stands for.
    waits: Vec<(Range<Nanos>, u64)>,
}

#[derive(Default)]
pub(super) struct Placing {
    callers: Slices<LocationId>,
    sites: HashMap<SiteNumber, (u32, Kind)>,
    noted: HashMap<(Tid, u32), Noted>,
}

/// The part of a stack that is in user space.
fn callers<'a>(stack: &'a [LocationId], names: &Names) -> &'a [LocationId] {
    let is_users = |location: &&LocationId| !names.function(names.location(**location).function).is_kernel;
    &stack[..stack.iter().take_while(is_users).count()]
}

impl Placing {
    /// A damaged note only leaves its wait without a time.
    pub fn note(&mut self, batch: &Batch, hit: &Hit, names: &mut Names, tables: &Tables) {
        match Note::parse(batch.sample(hit).raw) {
            Ok(Some(Note::Site { number, call, .. })) => {
                let (frames, mut stack) = (batch.stack(hit, tables), Vec::new());
                names.chain(frames, tables, &mut stack);
                self.sites.insert(
                    number,
                    (self.callers.intern(callers(&stack, names)), kind_of_call(&call, frames, tables)),
                );
            }
            Ok(Some(Note::Wait(Wait { start, blocked, queued, site, sampled, .. }))) => {
                let Some(&(callers, kind)) = self.sites.get(&site) else { return };
                let length = blocked.0.saturating_add(queued.0);
                let weight = sampled.map_or(length, |sampled| sampled.weight.into());
                let noted = self.noted.entry((hit.task.tid, callers)).or_default();
                noted.kind = noted.kind.or((kind != Kind::Other).then_some(kind));
                noted.waits.push((start..Nanos(start.0.saturating_add(length)), weight));
            }
            _ => {}
        }
    }

    /// Shares the weight of each blocked entry among the noted waits that have its callers.
    pub fn place(mut self, profile: &mut Profile) {
        let mut sharing = HashMap::<_, Vec<usize>>::new();
        for (index, entry) in profile.entries.iter().enumerate() {
            if !self.noted.is_empty() && matches!(entry.state, State::Blocked(_)) {
                let callers = self.callers.intern(callers(profile.path(entry.path), &profile.names));
                sharing.entry((profile.thread(entry).task.tid, callers)).or_default().push(index);
            }
        }
        let (mut is_placed, mut placed) = (vec![false; profile.entries.len()], Vec::new());
        for (key, entries) in &sharing {
            let Some(noted) = self.noted.get(key) else { continue };
            for &index in entries {
                is_placed[index] = true;
                let entry = &mut profile.entries[index];
                entry.state = noted.kind.map_or(entry.state, State::Blocked);
            }
            let weights = entries.iter().map(|&index| (index as u32, profile.entries[index].weight.period));
            deal(weights.collect(), &noted.waits, &mut placed);
        }
        placed.sort_unstable_by_key(|moment| (moment.start, moment.entry));
        profile.moments.retain(|moment| !is_placed[moment.entry as usize]);
        profile.moments.append(&mut placed);
    }
}

/// Scales the waits to the entries' total, and gives each to the entry that has the most left. The moments of
/// each entry then add up to its weight, and there are hardly more of them than waits.
fn deal(entries: Vec<(u32, u64)>, waits: &[(Range<Nanos>, u64)], out: &mut Vec<Moment>) {
    let total: u128 = entries.iter().map(|&(_, weight)| u128::from(weight)).sum();
    let noted: u128 = waits.iter().map(|&(_, weight)| u128::from(weight)).sum();
    let mut left =
        std::collections::BinaryHeap::from_iter(entries.into_iter().map(|(entry, weight)| (weight, entry)));
    let (mut passed, mut dealt) = (0, 0);
    for (span, weight) in waits.iter().filter(|(_, weight)| *weight > 0) {
        passed += u128::from(*weight);
        let due =
            if passed == noted { total } else { (total as f64 * (passed as f64 / noted as f64)) as u128 };
        while let Some((rest, entry)) = (dealt < due.min(total)).then(|| left.pop()).flatten() {
            let weight = u128::from(rest).min(due - dealt) as u64;
            out.push(Moment { start: span.start, end: span.end, weight, entry });
            left.extend((rest > weight).then_some((rest - weight, entry)));
            dealt += u128::from(weight);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_entry_is_dealt_its_weight(weights in vec(0..u64::MAX, 1..5), waits in vec(1..u64::MAX, 1..20)) {
            let waits = Vec::from_iter(waits.into_iter().map(|weight| (Range::default(), weight)));
            let (mut moments, mut sums) = (Vec::new(), vec![0; weights.len()]);
            deal((0..).zip(weights.clone()).collect(), &waits, &mut moments);
            moments.iter().for_each(|moment| sums[moment.entry as usize] += moment.weight);
            assert_eq!(sums, weights);
            assert!(moments.len() <= waits.len() + weights.len());
        }
    }
}
