//! Whose delays count, which waits are idle, and what set the pace.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use dwell_replay::{FrameId, StackId, Tables};

use super::blame::{Blame, Part};
use super::groups::{Group, Tally};
use super::kinds::Want;
use super::roles::Members;
use super::stacks::user_frames;
use super::timeline::{Life, Site, SiteId, ThreadId, Timeline, Wait};
use super::{Kind, Step};

/// A process's first thread that ends this many nanoseconds before another has left it to end the process.
const LEFT_EARLY: u64 = 10_000_000;
/// A thread that ends this many nanoseconds before the command was not just killed along with it.
const ENDED_FIRST: u64 = 20_000;
/// Waits count as part of the delay from this part of their time on.
const NOTABLE: u64 = 20;

/// A role's delay goes to one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Running,
    Runnable,
    Blocked(Kind),
}

/// A timeline with its threads folded and its waits summed.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub timeline: &'a Timeline,
    pub tables: &'a Tables,
    pub roles: &'a [Members],
    pub groups: &'a [Group],
}

/// The delay by role and class, under one choice of whose delays count.
pub(super) struct Verdict<'a> {
    pub blame: Blame<'a>,
    pub classes: Tally<(usize, Class)>,
    /// For each group, whether its waits were counted as delays in themselves.
    counted: Vec<bool>,
}

impl<'a> Case<'a> {
    /// The thread whose end is the command's.
    pub fn root(&self) -> Option<ThreadId> {
        let threads =
            self.timeline.watched().filter(|(_, life)| Some(life.task.pid) == self.timeline.command);
        let end = |life: &Life| life.span.end.saturating_add(LEFT_EARLY * u64::from(life.task.is_leader()));
        threads.max_by_key(|(_, life)| end(life)).map(|(thread, _)| thread)
    }

    /// By the critical path from `start` to the end of `root`.
    pub fn by_path(&self, root: ThreadId, start: u64) -> Verdict<'a> {
        let mut blame = Blame::new(self.timeline);
        blame.walk(root, start..self.timeline[root].span.end);
        self.verdict(blame, vec![false; self.groups.len()])
    }

    /// By all threads' running, waiting for a CPU, and waits that are not for work. Sleeps, and reads of pipes
    /// that a stranger fills, count only in the busiest role: in any other they mark time.
    pub fn by_everyone(&self) -> Verdict<'a> {
        let busiest = self.work().top().map(|(&role, _)| role);
        let counts = |group: &Group| match self.timeline[group.site()].want {
            Want::Progress | Want::Turn => !self.queues_for_work(group),
            Want::Input if group.for_others > group.times.total() / 2 => true,
            Want::Input | Want::Time | Want::Unknown => Some(group.role) == busiest,
            Want::News | Want::Work | Want::End => false,
        };
        let (mut blame, counted) =
            (Blame::new(self.timeline), Vec::from_iter(self.groups.iter().map(counts)));
        let delays = self.groups.iter().zip(&counted).filter(|(_, counts)| **counts);
        let delays: hashbrown::HashSet<_> =
            delays.flat_map(|(group, _)| group.times.iter().map(|(&key, _)| key)).collect();
        for (thread, life) in self.timeline.watched() {
            blame.add_own(thread);
            let waits = life.waits.iter().filter(|wait| delays.contains(&(thread, wait.site)));
            waits.for_each(|wait| blame.add_wait(thread, wait));
        }
        self.verdict(blame, counted)
    }

    /// The thread, if any, whose sleeping is most of the path only because it times or polls busy threads:
    /// they work through the sleep, and end just after it.
    pub fn stopwatch(&self, path: &Verdict, root: ThreadId) -> Option<ThreadId> {
        let timeline = self.timeline;
        let is_timer = |site: SiteId| matches!(timeline[site].want, Want::Time | Want::News);
        let parts = || path.blame.waits.iter().map(|(&(thread, site), part)| (thread, site, part));
        let timers = parts().filter(|&(_, site, _)| is_timer(site));
        let slept: Tally<_> = timers.map(|(thread, _, part)| (thread, part.caused)).collect();
        let awaited = parts()
            .filter(|&(_, site, _)| !matches!(timeline[site].want, Want::End | Want::News | Want::Unknown));
        let awaited = awaited.fold(0, |sum: u64, (.., part)| sum.saturating_add(part.relayed));
        let (&sleeper, time) =
            slept.top().filter(|&(_, time)| time > path.classes.total() / 2 && awaited < time / 4)?;

        let is_sleep = |wait: &&Wait| is_timer(wait.site) && wait.cause.is_none() && wait.woken > wait.start;
        let mut sleeps = timeline[sleeper].waits.iter().rev().filter(is_sleep);
        let (last, polls) = (sleeps.next()?, sleeps.nth(1).is_some());
        let ends =
            if polls { last.start } else { last.woken }..timeline[root].span.end.saturating_sub(ENDED_FIRST);
        let was_timed = |&thread: &ThreadId| thread != sleeper && ends.contains(&timeline[thread].span.end);
        let is_busy =
            |(&role, work): (&usize, u64)| work > time / 2 && self.roles[role].threads.iter().any(was_timed);
        self.work().iter().any(is_busy).then_some(sleeper)
    }

    /// Whether a group's threads had nothing to do while they waited.
    pub fn is_idle(&self, index: usize, verdict: &Verdict) -> bool {
        let group = &self.groups[index];
        let (Part { caused, relayed }, time) = (verdict.part_of(group), group.times.total());
        let lives = || self.roles[group.role].threads.iter().map(|&thread| &self.timeline[thread]);
        let is_working = || {
            lives()
                .any(|life| self.is_command(life) || life.times().running.0 > life.times().observed.0 / 100)
        };
        match self.timeline[group.site()].want {
            _ if verdict.counted[index] || caused > time / NOTABLE => false,
            Want::Progress | Want::Turn => self.queues_for_work(group),
            Want::Input => group.for_others <= time / 2,
            Want::End => relayed == 0,
            Want::News => relayed <= time / NOTABLE || !is_working(),
            Want::Unknown => !is_working(),
            Want::Work | Want::Time => true,
        }
    }

    /// A thread's running delay, shared among the samples that the walks passed, or else among all of its own.
    pub fn samples(&self, thread: ThreadId, blame: &Blame) -> impl Iterator<Item = (FrameId, StackId, u64)> {
        let (own, samples) = (&blame.own[thread.index()], &self.timeline[thread].samples);
        let passed: u64 = own.passes().take(samples.len()).sum();
        let each = own.running() as f64 / if passed == 0 { samples.len() as f64 } else { passed as f64 };
        let each = each * self.timeline[thread].sampled_share(self.timeline.user_period);
        let share = move |passes: u64| (each * if passed == 0 { 1.0 } else { passes as f64 }) as u64;
        samples
            .iter()
            .zip(own.passes())
            .map(move |(&(_, frame, stack), passes)| (frame, stack, share(passes)))
    }

    /// The part of a thread's running delay that was in the kernel, if that was not sampled.
    pub fn in_kernel(&self, thread: ThreadId, blame: &Blame) -> u64 {
        let share = 1.0 - self.timeline[thread].sampled_share(self.timeline.user_period);
        (blame.own[thread.index()].running() as f64 * share) as u64
    }

    /// How many of the times that a role blocked it did so for a disk.
    fn disk_share(&self, role: usize) -> f64 {
        let groups = self.groups.iter().filter(|group| group.role == role);
        let counts: Tally<_> =
            groups.map(|group| (self.timeline[group.site()].kind == Kind::Disk, group.spread().0)).collect();
        counts
            .iter()
            .find(|(is_disk, _)| **is_disk)
            .map_or(0.0, |(_, count)| count as f64 / counts.total().max(1) as f64)
    }

    /// Whether a lock only lets threads take turns at waiting for work, as around the receiver of a channel: its
    /// threads and holders do nothing else, and one waits for news in the function that took it.
    pub fn queues_for_work(&self, group: &Group) -> bool {
        let (timeline, site) = (self.timeline, &self.timeline[group.site()]);
        let is_slack = |thread: &ThreadId| {
            let (life, times) = (&timeline[*thread], timeline[*thread].times());
            let working = life
                .waits
                .iter()
                .filter(|wait| matches!(timeline[wait.site].want, Want::Progress | Want::Time));
            working.fold(times.running.0, |sum, wait| sum.saturating_add(wait.blocked()))
                <= times.observed.0 / 100
        };
        let is_locking = |step: &Step| {
            step.function.to_ascii_lowercase().windows(4).any(|it| it == b"lock" || it == b"utex")
        };
        let outer = &site.stack[site.stack.iter().rposition(is_locking).map_or(0, |last| last + 1)..];
        let threads = &self.roles[group.role].threads;
        let is_beside = |other: &Group| {
            let Site { want, stack, .. } = &timeline[other.site()];
            let shares_outer =
                stack.iter().rev().zip(outer.iter().rev()).all(|(one, other)| one.function == other.function);
            matches!(want, Want::News | Want::Work)
                && stack.len() > outer.len()
                && shares_outer
                && other.times.total() > group.times.total() / threads.len() as u64 / 2
        };
        site.want == Want::Turn
            && !outer.is_empty()
            && self.groups.iter().any(is_beside)
            && threads.iter().all(is_slack)
            && BTreeSet::from_iter(group.wakers.iter().filter_map(|(waker, _)| Some(waker.as_ref()?.0)))
                .iter()
                .all(is_slack)
    }

    fn is_command(&self, life: &Life) -> bool {
        life.task.is_leader() && Some(life.task.pid) == self.timeline.command
    }

    /// Each role's time in running, waiting for a CPU, and waiting for locks, disks and answers.
    fn work(&self) -> Tally<usize> {
        let mut work = Tally::default();
        for (role, members) in self.roles.iter().enumerate() {
            let times = members.threads.iter().map(|&thread| self.timeline[thread].times());
            times.for_each(|times| work.add(role, times.running.0 + times.runnable.unwrap_or_default().0));
        }
        for group in self.groups {
            let site = &self.timeline[group.site()];
            let is_held_up = matches!(site.want, Want::Progress | Want::Turn) && site.kind != Kind::Pipe;
            if is_held_up && !self.queues_for_work(group) {
                work.add(group.role, group.times.total());
            }
        }
        work
    }

    fn verdict(&self, blame: Blame<'a>, counted: Vec<bool>) -> Verdict<'a> {
        let mut verdict = Verdict { blame, classes: Tally::default(), counted };
        for group in self.groups {
            let (kind, part) = (self.timeline[group.site()].kind, verdict.part_of(group));
            verdict.classes.add((group.role, Class::Blocked(kind)), part.caused);
        }
        for (role, members) in self.roles.iter().enumerate() {
            let waited = verdict
                .classes
                .iter()
                .any(|(&key, time)| key == (role, Class::Blocked(Kind::Disk)) && time > 0);
            for &thread in &members.threads {
                let own = &verdict.blame.own[thread.index()];
                // A call that waits for a disk also takes CPU time, for the same reason.
                let is_in_call =
                    |stack| waited && self.timeline.disk_calls.contains_key(user_frames(stack, self.tables));
                let in_calls = self.samples(thread, &verdict.blame).filter(|sample| is_in_call(sample.1));
                let in_calls = in_calls.fold(0, |sum: u64, sample| sum.saturating_add(sample.2));
                let unsampled = if waited { self.in_kernel(thread, &verdict.blame) } else { 0 };
                let in_calls = in_calls
                    .saturating_add((unsampled as f64 * self.disk_share(role)) as u64)
                    .min(own.running());
                verdict.classes.add((role, Class::Blocked(Kind::Disk)), in_calls);
                verdict.classes.add((role, Class::Running), own.running() - in_calls);
                verdict.classes.add((role, Class::Runnable), own.runnable);
            }
        }
        verdict
    }
}

impl Verdict<'_> {
    /// If most delay is one role's blocking, the index of the group that caused the most of that.
    pub fn slowest_group(&self, case: &Case) -> Option<usize> {
        let (&top, _) = self.classes.top()?;
        let is_of_top = |group: &Group| (group.role, Class::Blocked(case.timeline[group.site()].kind)) == top;
        let groups =
            case.groups.iter().enumerate().filter(|(_, group)| is_of_top(group) && group.times.total() > 0);
        groups.min_by_key(|(_, group)| Reverse(self.part_of(group).caused)).map(|(index, _)| index)
    }

    pub fn part_of(&self, group: &Group) -> Part {
        let parts = group.times.iter().filter_map(|(key, _)| self.blame.waits.get(key));
        parts.fold(Part::default(), |sum, part| Part {
            caused: sum.caused.saturating_add(part.caused),
            relayed: sum.relayed.saturating_add(part.relayed),
        })
    }
}
