//! Summing the waits of each role by call site and object.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dwell_format::Nanos;
use dwell_format::wait_notes::WaitFlags;
use dwell_replay::StackId;
use hashbrown::HashMap;

use super::Method;
use super::roles::Members;
use super::timeline::{Life, SiteId, ThreadId, Timeline, Wait};

/// A call site with more objects than this has one group for all.
const MOST_OBJECTS: usize = 4;

/// Amounts by key.
#[derive(Debug)]
pub(super) struct Tally<K>(BTreeMap<K, u64>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Tally<K> {
    pub fn add(&mut self, key: K, amount: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(amount);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, u64)> {
        self.0.iter().map(|(key, &amount)| (key, amount))
    }

    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |sum, &amount| sum.saturating_add(amount))
    }

    /// The first of the keys with the most, and its amount.
    pub fn top(&self) -> Option<(&K, u64)> {
        self.iter().min_by_key(|&(_, amount)| Reverse(amount))
    }
}

impl<K: Ord> FromIterator<(K, u64)> for Tally<K> {
    fn from_iter<I: IntoIterator<Item = (K, u64)>>(amounts: I) -> Self {
        let mut tally = Self::default();
        amounts.into_iter().for_each(|(key, amount)| tally.add(key, amount));
        tally
    }
}

/// The waits of one role at one call site.
#[derive(Debug, Default)]
pub(super) struct Group {
    pub role: usize,
    /// Their time, by thread and by the sites that differ in their objects.
    pub times: Tally<(ThreadId, SiteId)>,
    /// Their time, by who ended them and from where.
    pub wakers: Tally<Option<(ThreadId, StackId)>>,
    /// The part of their time in which they waited for a recorded thread.
    pub for_others: u64,
    /// Each one's length, and how many waits it stands for.
    lengths: Vec<(u64, f32)>,
}

impl Group {
    pub fn site(&self) -> SiteId {
        let by_site: Tally<_> = self.times.iter().map(|(&(_, site), time)| (site, time)).collect();
        by_site.top().map(|(&site, _)| site).unwrap_or_default()
    }

    pub fn objects(&self, timeline: &Timeline) -> usize {
        Tally::from_iter(self.times.iter().map(|(&(_, site), _)| (&timeline[site].object, 0))).0.len()
    }

    /// How many waits there were, the median length and the longest.
    pub fn spread(&self) -> (u64, Nanos, Nanos) {
        let count: f64 = self.lengths.iter().map(|&(_, count)| f64::from(count)).sum();
        let mut below = 0.0;
        let median = self.lengths.iter().find(|&&(_, weight)| {
            below += f64::from(weight);
            below >= count / 2.0
        });
        let length = |entry: Option<&(u64, f32)>| Nanos(entry.map_or(0, |entry| entry.0));
        (count.round() as u64, length(median), length(self.lengths.last()))
    }
}

/// Groups all blocked time. Each thread's adds up to its account's.
pub(super) fn group(timeline: &Timeline, roles: &[Members]) -> Vec<Group> {
    let mut groups = Vec::new();
    for (role, members) in roles.iter().enumerate() {
        let (keys, mut of_role) = (keys(timeline, members), BTreeMap::<SiteId, Group>::new());
        for &thread in &members.threads {
            let (life, mut rest) = (&timeline[thread], timeline[thread].times().blocked.0);
            let scale = scale(life);
            for wait in life.waits.iter().filter(|wait| wait.blocked() > 0) {
                let (time, length) =
                    (((wait.blocked() as f64 * scale) as u64).min(rest), wait.woken - wait.start);
                rest -= time;
                let group = of_role.entry(keys[&wait.site]).or_default();
                group.times.add((thread, wait.site), time);
                group.wakers.add(measured_waker(wait, timeline), time);
                group.for_others = group.for_others.saturating_add(wait.cause.map_or(0, |_| time));
                let count = wait.sampled.map_or(1.0, |_| (time as f32 / length.max(1) as f32).max(1.0));
                group.lengths.push((length, count));
            }
            // More than rounding: short waits, none of which was sampled.
            if rest > 2 * life.waits.len() as u64 {
                of_role.entry(SiteId::default()).or_default().times.add((thread, SiteId::default()), rest);
            }
        }
        groups.extend(of_role.into_values().map(|mut group| {
            group.lengths.sort_by_key(|&(length, _)| length);
            Group { role, ..group }
        }));
    }
    groups
}

/// For each site of a role, the one that stands for its group.
fn keys(timeline: &Timeline, role: &Members) -> HashMap<SiteId, SiteId> {
    let waits = role.threads.iter().flat_map(|&thread| &timeline[thread].waits);
    let mut alike = HashMap::<_, BTreeMap<_, Vec<SiteId>>>::new();
    for (&id, _) in Tally::from_iter(waits.map(|wait| (wait.site, 0))).iter() {
        let site = &timeline[id];
        // The way through a runtime's own functions is no part of a call site.
        let callers = Vec::from_iter(site.stack.iter().filter(|step| step.is_own || step.is_unnamed()));
        let objects = alike.entry((site.kind, site.want, &site.call, callers)).or_default();
        objects.entry(&site.object).or_default().push(id);
    }
    let keyed = |objects: BTreeMap<_, Vec<SiteId>>| {
        let shared = objects.values().next().filter(|_| objects.len() > MOST_OBJECTS).map(|sites| sites[0]);
        objects.into_values().flat_map(move |sites| {
            let key = shared.unwrap_or(sites[0]);
            sites.into_iter().map(move |site| (site, key))
        })
    };
    alike.into_values().flat_map(keyed).collect()
}

/// What to multiply waits by. They exceed the thread's total where only that tells of its wait for a CPU.
fn scale(life: &Life) -> f64 {
    (life.times().blocked.0 as f64 / life.waits.iter().map(|wait| wait.blocked() as f64).sum::<f64>())
        .min(1.0)
}

/// A guess is good enough to follow, but not to be shown.
fn measured_waker(wait: &Wait, timeline: &Timeline) -> Option<(ThreadId, StackId)> {
    let is_seen = wait.flags.contains(WaitFlags::WAKER_IS_SURE) || wait.waker_stack != StackId::EMPTY;
    match wait.holder.and(wait.cause) {
        Some(holder) if wait.waker != Some(holder) => Some((holder, StackId::EMPTY)),
        holder if holder.is_some() || is_seen => Some((wait.waker?, wait.waker_stack)),
        _ => {
            wait.cause.filter(|_| timeline.quality.method == Method::Bpf).map(|cause| (cause, StackId::EMPTY))
        }
    }
}
