//! Threads that will never get their locks.

use dwell_format::Nanos;
use dwell_format::wait_notes::WaitFlags;
use dwell_replay::Tables;
use hashbrown::{HashMap, HashSet};

use super::kinds::Want;
use super::timeline::{Life, ThreadId, Timeline, Wait};
use super::{Method, Stuck};

/// A thread that is killed in a wait ends within this many nanoseconds.
const DYING: u64 = 50_000_000;

/// The cycles, and the other threads that were stuck at a lock for most of their time.
pub(super) fn find(
    timeline: &Timeline,
    tables: &Tables,
    is_idle: impl Fn(ThreadId) -> bool,
) -> (Vec<Vec<Stuck>>, Vec<Stuck>) {
    let last: Vec<_> =
        timeline.watched().filter_map(|(thread, life)| Some((thread, unended(life, timeline)?))).collect();
    let waits: HashMap<_, _> = last.iter().copied().collect();
    let holder = |thread| waits.get(&thread).and_then(|wait| wait.holder.and(wait.cause));
    let describe = |thread: ThreadId| {
        let (wait, site) = (waits[&thread], &timeline[waits[&thread].site]);
        Stuck {
            who: timeline[thread].who(tables),
            kind: site.kind,
            object: site.object.clone(),
            stack: site.stack.clone(),
            holder: holder(thread).map(|holder| timeline[holder].who(tables)),
            time: Nanos(wait.woken - wait.start),
        }
    };

    let (mut cycles, mut seen) = (Vec::<Vec<ThreadId>>::new(), HashSet::new());
    for &(first, _) in &last {
        let chain: Vec<_> =
            std::iter::successors(Some(first), |&it| holder(it)).take_while(|&it| seen.insert(it)).collect();
        let closing = chain.last().and_then(|&last| holder(last));
        let cycle = chain.iter().position(|&thread| Some(thread) == closing).map(|start| &chain[start..]);
        cycles
            .extend(cycle.filter(|cycle| is_real(cycle.iter().map(|it| waits[it]), timeline)).map(Vec::from));
    }
    let in_cycles: HashSet<_> = cycles.iter().flatten().copied().collect();
    let is_stuck = |(thread, wait): &&(ThreadId, &Wait)| {
        let is_long = wait.woken - wait.start > timeline[*thread].times().observed.0 / 2;
        let was_released = timeline[*thread].has_exited && !wait.flags.contains(WaitFlags::INTERRUPTED);
        is_long
            && !was_released
            && timeline[wait.site].want == Want::Turn
            && !in_cycles.contains(thread)
            && !is_idle(*thread)
    };
    let stuck = last.iter().filter(is_stuck).map(|&(thread, _)| describe(thread)).collect();
    (cycles.into_iter().map(|cycle| cycle.into_iter().map(describe).collect()).collect(), stuck)
}

/// The wait for a lock or a thread that the recording's end, or the thread's death, cut short.
fn unended<'a>(life: &'a Life, timeline: &Timeline) -> Option<&'a Wait> {
    let mut recent = life.waits.iter().rev().take_while(|wait| life.span.end - wait.end < DYING);
    let wait = recent.find(|wait| matches!(timeline[wait.site].want, Want::Turn | Want::End))?;
    // /proc doesn't tell what ended a wait.
    let may_be_killed = timeline.quality.method == Method::Proc && life.has_exited;
    let was_cut_short = may_be_killed || wait.flags.intersects(WaitFlags::OPEN | WaitFlags::INTERRUPTED);
    (was_cut_short && !wait.flags.contains(WaitFlags::HAS_TIMEOUT)).then_some(wait)
}

/// Owners are read at different moments, so threads that took turns at one lock can look like a cycle.
fn is_real<'a>(waits: impl Iterator<Item = &'a Wait> + Clone, timeline: &Timeline) -> bool {
    let mut locks = HashSet::new();
    let objects = waits.clone().map(|wait| &timeline[wait.site].object);
    let (began, ended) = (waits.clone().map(|wait| wait.start).max(), waits.map(|wait| wait.woken).min());
    began < ended && objects.filter(|object| !object.is_empty()).all(|object| locks.insert(object))
}
