//! Putting the answer together.

use std::cmp::Reverse;

use dwell_format::Nanos;
use dwell_replay::{FrameId, Replay, StackId, Tables};
use hashbrown::HashMap;

use super::groups::{Group, Tally, group};
use super::kinds::Want;
use super::roles::fold;
use super::stacks::{is_runtime_file, named, step, user_frames};
use super::timeline::{Life, ThreadId, Timeline};
use super::verdict::{Case, Class, Verdict};
use super::{
    Activity, Answer, Basis, Bottleneck, Kind, Quality, Role, Stack, Step, Thread, Times, Waits, Waker,
    deadlocks,
};

/// Under this part of a whole is next to nothing.
const TRIFLE: u64 = 100;
const HOT_FUNCTIONS: usize = 10;
/// What stands for the time in the kernel, where it was not sampled.
const KERNEL: &str = "[kernel]";

/// `None` if no thread was recorded.
pub(super) fn explain(timeline: &Timeline, replay: &Replay) -> Option<Answer> {
    let tables = replay.tables();
    let start = timeline.watched().map(|(_, life)| life.span.start).min()?;
    let members = fold(timeline, tables);
    let groups = group(timeline, &members);
    let case = Case { timeline, tables, roles: &members, groups: &groups };
    let root = case.root();
    let end = root
        .map(|root| timeline[root].span.end)
        .or(timeline.watched().map(|(_, life)| life.span.end).max())?;
    let (basis, verdict) = judge(&case, root, start);

    let delays: Tally<_> = verdict.classes.iter().map(|(&(role, _), delay)| (role, delay)).collect();
    let mut order: Vec<_> = delays.iter().map(|(&role, delay)| (role, delay)).collect();
    order.sort_by_key(|&(_, delay)| Reverse(delay));
    let ranks = order.iter().enumerate();
    let ranks: HashMap<_, _> = ranks
        .flat_map(|(rank, &(role, _))| members[role].threads.iter().map(move |&it| (it, rank)))
        .collect();

    let mut ranked: Vec<_> =
        (0..groups.len()).filter_map(|index| Some((index, sum(&case, index, &verdict, &ranks)?))).collect();
    let slowest = verdict.slowest_group(&case);
    ranked.sort_by_key(|&(index, ref waits)| {
        let relayed = verdict.part_of(&groups[index]).relayed;
        (Some(index) != slowest, harm(waits, timeline[groups[index].site()].want, relayed, delays.total()))
    });
    let waits: Vec<_> = ranked.into_iter().map(|(_, waits)| waits).collect();
    let busy: Tally<_> =
        waits.iter().filter(|waits| !waits.is_idle).map(|waits| (waits.role, waits.time.0)).collect();
    let busy: HashMap<_, _> = busy.iter().map(|(&rank, time)| (rank, time)).collect();
    let roles = order
        .iter()
        .enumerate()
        .map(|(rank, &(role, delay))| describe(&case, role, delay, busy.get(&rank).copied()));
    let roles: Vec<_> = roles.collect();
    let is_known = !timeline.quality.lacks_returns && roles.iter().any(|role| !role.is_idle);
    let bottleneck = bottleneck(&case, &verdict, &ranks).filter(|_| is_known);

    let thread = |(id, life): (ThreadId, &Life)| Thread {
        who: life.who(tables),
        role: ranks[&id],
        times: life.times(),
    };
    let (deadlocks, stuck) = deadlocks::find(timeline, tables, |thread| roles[ranks[&thread]].is_idle);
    Some(Answer {
        wall: Nanos(end).since(Nanos(start)),
        basis,
        threads: timeline.watched().map(thread).collect(),
        roles,
        waits,
        bottleneck,
        deadlocks,
        stuck,
        quality: quality(timeline, replay),
    })
}

fn judge<'a>(case: &Case<'a>, root: Option<ThreadId>, start: u64) -> (Basis, Verdict<'a>) {
    let Some(root) = root else { return (Basis::Everyone, case.by_everyone()) };
    let path = case.by_path(root, start);
    let top = |verdict: &Verdict| verdict.classes.top().map(|(&key, _)| key);
    match case.stopwatch(&path, root).map(|sleeper| (sleeper, case.by_everyone())) {
        Some((sleeper, all)) if top(&all) != top(&path) => {
            (Basis::Stopwatch(case.timeline[sleeper].who(case.tables)), all)
        }
        _ => (Basis::Path, path),
    }
}

/// Delay that a lock or a request passes on counts half. A wait for a child only repeats what the child's say.
fn harm(waits: &Waits, want: Want, relayed: u64, all_delay: u64) -> impl Ord + use<> {
    let passed = if matches!(want, Want::Turn | Want::Progress) { relayed / 2 } else { 0 };
    let harm = Some(waits.delay.0.saturating_add(passed)).filter(|&harm| harm >= all_delay / TRIFLE);
    (waits.is_idle, Reverse(harm), want == Want::End, Reverse(waits.time))
}

fn sum(case: &Case, index: usize, verdict: &Verdict, ranks: &HashMap<ThreadId, usize>) -> Option<Waits> {
    let (timeline, group) = (case.timeline, &case.groups[index]);
    let by_thread: Tally<_> = group.times.iter().map(|(&(thread, _), time)| (thread, time)).collect();
    let (&thread, _) = by_thread.top().filter(|&(_, time)| time > 0)?;
    let (site, (count, median, longest)) = (&timeline[group.site()], group.spread());
    Some(Waits {
        role: ranks[&thread],
        who: timeline[thread].who(case.tables),
        kind: site.kind,
        is_for_signal: site.kind == Kind::Lock && site.want == Want::News,
        call: site.call.clone(),
        object: site.object.clone(),
        objects: group.objects(timeline),
        stack: site.stack.clone(),
        time: Nanos(group.times.total()),
        count,
        median,
        longest,
        delay: Nanos(verdict.part_of(group).caused),
        is_idle: case.is_idle(index, verdict),
        waker: waker(case, group, verdict, ranks),
    })
}

/// Threads that queue for a lock wake each other, so a role that causes more delay counts before the waiters' own.
fn waker(case: &Case, group: &Group, verdict: &Verdict, ranks: &HashMap<ThreadId, usize>) -> Option<Waker> {
    let party = |thread: ThreadId| ranks.get(&thread).copied().ok_or(thread);
    let parties: Tally<_> =
        group.wakers.iter().map(|(waker, time)| (waker.map(|(it, _)| party(it)), time)).collect();
    let own = party(case.roles[group.role].threads[0]);
    let is_behind_queue = |&(party, time): &(&Option<Result<usize, ThreadId>>, u64)| {
        party.is_some_and(|party| party < own)
            && time > parties.total() / 20
            && verdict.part_of(group).relayed > 0
    };
    let (&top, _) = parties.top()?;
    let chosen =
        if top == Some(own) { parties.iter().find(is_behind_queue).map_or(top, |(&it, _)| it) } else { top }?;

    let wakes = || {
        group
            .wakers
            .iter()
            .filter_map(|(&waker, time)| Some((waker.filter(|it| party(it.0) == chosen)?, time)))
    };
    let threads: Tally<_> = wakes().map(|((thread, _), time)| (thread, time)).collect();
    let stacks: Tally<_> =
        wakes().map(|((_, stack), time)| (stack, time)).filter(|it| it.0 != StackId::EMPTY).collect();
    Some(Waker {
        who: case.timeline[*threads.top()?.0].who(case.tables),
        role: chosen.ok(),
        stack: stacks
            .top()
            .map(|(&stack, _)| named(user_frames(stack, case.tables), case.tables))
            .unwrap_or_default(),
    })
}

/// `busy` is its time in waits that are not idle.
fn describe(case: &Case, role: usize, delay: u64, busy: Option<u64>) -> Role {
    let (members, mut times) = (&case.roles[role], Times { runnable: Some(Nanos(0)), ..Times::default() });
    let (mut frames, mut in_kernel) = (Tally::default(), 0.0);
    for life in members.threads.iter().map(|&thread| &case.timeline[thread]) {
        let (own, add) = (life.times(), |sum: Nanos, more: Nanos| Nanos(sum.0.saturating_add(more.0)));
        times = Times {
            observed: add(times.observed, own.observed),
            running: add(times.running, own.running),
            runnable: times.runnable.zip(own.runnable).map(|(sum, more)| add(sum, more)),
            blocked: add(times.blocked, own.blocked),
            unknown: add(times.unknown, own.unknown),
        };
        in_kernel += own.running.0 as f64 * (1.0 - life.sampled_share(case.timeline.user_period));
        life.samples.iter().for_each(|&(_, frame, stack)| frames.add(leaf(frame, stack, case.tables), 1));
    }
    let samples: Tally<_> =
        frames.iter().map(|(&frame, count)| (step(frame, case.tables).function, count)).collect();
    let each = (times.running.0 as f64 - in_kernel) / samples.total() as f64;
    let mut functions: Vec<_> =
        samples.iter().map(|(name, count)| (name.clone(), Nanos((each * count as f64) as u64))).collect();
    functions.extend((in_kernel >= 1.0).then(|| (KERNEL.into(), Nanos(in_kernel as u64))));
    functions.sort_by_key(|&(_, time)| Reverse(time));
    functions.truncate(HOT_FUNCTIONS);
    let active = (times.observed.0 - times.blocked.0).saturating_add(busy.unwrap_or(0));
    let is_idle = active <= times.observed.0 / TRIFLE && times.blocked.0 > 0;
    Role {
        name: members.name.clone(),
        threads: members.threads.len(),
        times,
        is_idle,
        delay: Nanos(delay),
        functions,
    }
}

/// Time in the kernel goes to the function that called it.
fn leaf(frame: FrameId, stack: StackId, tables: &Tables) -> FrameId {
    user_frames(stack, tables).first().copied().unwrap_or(frame)
}

fn bottleneck(case: &Case, verdict: &Verdict, ranks: &HashMap<ThreadId, usize>) -> Option<Bottleneck> {
    let (&(role, class), delay) = verdict.classes.top().filter(|&(_, delay)| delay > 0)?;
    let (blame, threads) = (&verdict.blame, &case.roles[role].threads);
    let (activity, culprits, stack) = match class {
        Class::Blocked(_) => {
            let group = &case.groups[verdict.slowest_group(case)?];
            let caused = |key| blame.waits.get(key).map_or(0, |part| part.caused);
            let culprits: Tally<_> = group.times.iter().map(|(key, _)| (key.0, caused(key))).collect();
            (Activity::Blocked, culprits, case.timeline[group.site()].stack.clone())
        }
        Class::Running | Class::Runnable => {
            let (activity, own) =
                (if class == Class::Running { Activity::Running } else { Activity::Runnable }, &blame.own);
            let time = |it: ThreadId| {
                if class == Class::Running { own[it.index()].running() } else { own[it.index()].runnable }
            };
            (
                activity,
                threads.iter().map(|&thread| (thread, time(thread))).collect(),
                hot_stack(case, threads, verdict),
            )
        }
    };
    let (&thread, _) = culprits.top()?;
    let (who, share) =
        (case.timeline[thread].who(case.tables), delay as f64 / verdict.classes.total() as f64);
    Some(Bottleneck { who, role: ranks[&thread], activity, stack, delay: Nanos(delay), share })
}

/// The commonest stack of the function in which threads ran for most of the delay that they caused.
fn hot_stack(case: &Case, threads: &[ThreadId], verdict: &Verdict) -> Stack {
    let tables = case.tables;
    let samples = threads.iter().flat_map(|&thread| case.samples(thread, &verdict.blame));
    let stacks: Tally<_> =
        samples.map(|(frame, stack, time)| ((leaf(frame, stack, tables), stack), time + 1)).collect();
    let function = |frame| step(frame, tables).function;
    let functions: Tally<_> = stacks.iter().map(|(&(frame, _), time)| (function(frame), time)).collect();
    let in_kernel = threads
        .iter()
        .fold(0, |sum: u64, &thread| sum.saturating_add(case.in_kernel(thread, &verdict.blame)));
    if in_kernel > functions.top().map_or(0, |(_, time)| time) {
        return vec![Step { function: KERNEL.into(), line: None, is_own: false }];
    }
    let of_hottest = stacks
        .iter()
        .filter(|&(&(frame, _), _)| functions.top().is_some_and(|top| *top.0 == function(frame)));
    match of_hottest.min_by_key(|&(_, time)| Reverse(time)) {
        Some((&(frame, StackId::EMPTY), _)) => named(&[frame], tables),
        Some((&(_, stack), _)) => named(user_frames(stack, tables), tables),
        None => Stack::new(),
    }
}

fn quality(timeline: &Timeline, replay: &Replay) -> Quality {
    let (tables, found) = (replay.tables(), replay.quality());
    let mut unnamed = tables.unnamed();
    unnamed.retain(|binary| binary.is_notable() && !is_runtime_file(tables.dso(binary.dso)));
    Quality {
        has_samples: replay.header().events.iter().any(super::measures_cpu_time),
        lacks_kernel: timeline.user_period.is_some(),
        lost: found.lost(),
        throttled: found.throttled.count,
        cut: timeline.quality.cut + found.cut,
        unnamed: unnamed.iter().map(|binary| tables.dso(binary.dso).name.clone()).collect(),
        ..timeline.quality.clone()
    }
}
