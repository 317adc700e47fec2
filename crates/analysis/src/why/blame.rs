//! Walking back along wakeups, to give each moment of delay to what was then being waited for.
//!
//! ```text
//! main    --------- joins worker ----------|#    the walk starts here, at the exit
//! worker  ##|-- waits for a lock --|#######|
//! holder  ####|---- fsync ----|####|  sleeps...
//! path    ww hh fffffffffffffff hhhh wwwwwww m
//! ```
//!
//! At a wait that a recorded thread ended, the walk goes over to that thread. If the wait was for a lock,
//! it comes back where the wait began: what the holder did before then held nobody up.

use std::ops::Range;

use hashbrown::HashMap;

use super::Method;
use super::kinds::Want;
use super::timeline::{SiteId, ThreadId, Timeline, Wait};

/// A wait for a thread's end that is under this part of the time so far hardly held the waiter up.
const SLIGHT: u64 = 50;
/// Through /proc, threads are seen one after another, within about this many nanoseconds.
const LOOK: u64 = 1_000_000;

/// The delay that one thread is to blame for, other than by its waits.
#[derive(Clone, Debug, Default)]
pub(super) struct Own {
    /// Samples of short waits take from it, so for a while it can be below zero.
    running: i128,
    pub runnable: u64,
    /// For each of its samples, how many more times the walks passed it than the one before.
    passes: Vec<i32>,
}

impl Own {
    pub fn running(&self) -> u64 {
        self.running.clamp(0, u64::MAX.into()) as u64
    }

    /// How many times the walks passed each of its samples.
    pub fn passes(&self) -> impl Iterator<Item = u64> {
        self.passes.iter().scan(0i64, |sum, &step| {
            *sum += i64::from(step);
            Some(sum.unsigned_abs())
        })
    }
}

/// The part that one thread's waits at one site had in the delay.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Part {
    /// The delay that ends there.
    pub caused: u64,
    /// The delay that went on from there to other threads.
    pub relayed: u64,
}

pub(super) struct Blame<'a> {
    timeline: &'a Timeline,
    pub own: Vec<Own>,
    pub waits: HashMap<(ThreadId, SiteId), Part>,
    /// For each thread, the last step of any walk at which it was met. Meeting it again is a cycle.
    met_at: Vec<u64>,
    step: u64,
}

impl<'a> Blame<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        let own = |samples: usize| Own { passes: vec![0; samples + 1], ..Own::default() };
        let own: Vec<_> = timeline.all().map(|(_, life)| own(life.samples.len())).collect();
        Self { timeline, met_at: vec![0; own.len()], own, waits: HashMap::new(), step: 1 }
    }

    /// Blames a thread for all of its own running and waiting for a CPU.
    pub fn add_own(&mut self, thread: ThreadId) {
        let life = &self.timeline[thread];
        let times = life.times();
        self.pass_samples(thread, 0..u64::MAX);
        let own = &mut self.own[thread.index()];
        own.running += i128::from(times.running.0);
        let preempted = || life.waits.iter().map(|wait| wait.end - wait.woken).sum();
        own.runnable = own.runnable.saturating_add(times.runnable.map_or_else(preempted, |time| time.0));
    }

    /// Explains the blocked part of one wait.
    pub fn add_wait(&mut self, thread: ThreadId, wait: &Wait) {
        match wait.point() {
            Some((point, weight)) if point < wait.woken => self.add_moment(thread, point, weight),
            Some(_) => {}
            None => self.walk(thread, wait.start..wait.woken),
        }
    }

    /// Explains why a thread got no further than it did in a stretch of time.
    pub fn walk(&mut self, mut thread: ThreadId, Range { start, end: mut time }: Range<u64>) {
        let timeline = self.timeline;
        // The threads to come back to, each with its time. The last is the first to be reached.
        let mut returns: Vec<(ThreadId, u64)> = Vec::new();
        self.step += 1;
        while time > start {
            while let Some((waiter, _)) = returns.pop_if(|(_, at)| *at >= time) {
                thread = waiter;
            }
            let (life, floor) = (&timeline[thread], returns.last().map_or(start, |&(_, at)| at));
            self.met_at[thread.index()] = self.step;
            let wait = life.wait_before(time);
            let reached = match wait.filter(|wait| wait.end >= time) {
                None if time <= life.span.start => {
                    match life.parent.filter(|&parent| timeline[parent].is_watched()) {
                        Some(parent) => (parent, time),
                        None => (thread, floor),
                    }
                }
                None => {
                    (thread, self.run(thread, wait.map_or(life.span.start, |it| it.end).max(floor)..time))
                }
                Some(wait) if wait.sampled.is_some() => {
                    self.pass_sample(thread, wait, wait.start.max(floor)..time)
                }
                Some(wait) if time > wait.woken => {
                    let (since, own) = (wait.woken.max(floor), &mut self.own[thread.index()]);
                    own.runnable = own.runnable.saturating_add(time - since);
                    (thread, since)
                }
                Some(wait) => {
                    let (since, cause) =
                        (wait.start.max(floor), wait.cause.filter(|&cause| self.is_new(cause)));
                    self.charge(thread, wait, time - since, cause.is_some());
                    if cause.is_some_and(|cause| self.comes_back(thread, wait, cause)) {
                        returns.push((thread, since));
                    }
                    cause.map_or((thread, since), |cause| (cause, time))
                }
            };
            self.step += u64::from(reached.1 < time);
            (thread, time) = reached;
        }
    }

    fn is_new(&self, thread: ThreadId) -> bool {
        self.met_at[thread.index()] != self.step
    }

    /// Whether what `cause` did before a wait began is beside the point. So it is with a lock's holder, and
    /// with a thread that ends as soon as it is told to: by then the waiter had taken as long itself. A guess
    /// that nothing else bears out is not trusted further either.
    fn comes_back(&self, thread: ThreadId, wait: &Wait, cause: ThreadId) -> bool {
        let (timeline, other) = (self.timeline, &self.timeline[cause]);
        let is_blocked = |other: &&Wait| other.woken > other.start;
        let is_last_act = other.has_exited
            && other.waits.iter().rfind(is_blocked).is_none_or(|last| last.start < wait.woken);
        let is_guess = !timeline.quality.has_wakers;
        match timeline[wait.site].want {
            Want::Turn => true,
            Want::News | Want::Unknown if is_guess => true,
            Want::End | Want::News | Want::Unknown if is_last_act => {
                let is_timed = |it: &&Wait| {
                    it.cause.is_none() && matches!(timeline[it.site].want, Want::Time | Want::News)
                };
                let mut timed = other.waits.iter().rev().filter(is_blocked).filter(is_timed);
                let only_polls = timed.nth(1).is_some_and(|second_last| second_last.start < wait.start);
                only_polls || wait.woken - wait.start < (wait.woken - timeline[thread].span.start) / SLIGHT
            }
            _ => false,
        }
    }

    /// Time that no wait is known in counts as running. A sample of the short waits in it corrects that.
    fn pass_sample(&mut self, thread: ThreadId, wait: &Wait, span: Range<u64>) -> (ThreadId, u64) {
        let Some((point, weight)) = wait.point().filter(|(point, _)| span.contains(point)) else {
            return (thread, self.run(thread, span));
        };
        let stays = |&cause: &ThreadId| {
            point < wait.woken && self.is_new(cause) && !self.comes_back(thread, wait, cause)
        };
        if let Some(cause) = wait.cause.filter(stays) {
            // The walk is as often on each thread as the chain ends there, so this evens out by itself.
            self.charge(thread, wait, weight, true);
            return (cause, self.run(thread, wait.woken.min(span.end)..span.end));
        }
        self.own[thread.index()].running -= i128::from(weight);
        self.add_moment(thread, point, weight);
        (thread, self.run(thread, span))
    }

    /// Gives `weight` to the end of the chain of threads that waited for each other at one moment.
    fn add_moment(&mut self, mut thread: ThreadId, time: u64, weight: u64) {
        let slack = if self.timeline.quality.method == Method::Proc { LOOK } else { 0 };
        self.step += 1;
        loop {
            self.met_at[thread.index()] = self.step;
            let (life, own) = (&self.timeline[thread], &mut self.own[thread.index()]);
            let Some((wait, moment)) = life.wait_at(time, slack) else {
                own.running += i128::from(weight);
                return self
                    .pass_samples(thread, time.saturating_sub(weight / 2)..time.saturating_add(weight / 2));
            };
            if moment >= wait.woken {
                own.runnable = own.runnable.saturating_add(weight);
                return;
            }
            let cause = wait.cause.filter(|&cause| self.is_new(cause));
            self.charge(thread, wait, weight, cause.is_some());
            let Some(cause) = cause else { return };
            thread = cause;
        }
    }

    /// Returns the start.
    fn run(&mut self, thread: ThreadId, span: Range<u64>) -> u64 {
        self.own[thread.index()].running += i128::from(span.end - span.start);
        self.pass_samples(thread, span.clone());
        span.start
    }

    fn pass_samples(&mut self, thread: ThreadId, span: Range<u64>) {
        let (samples, passes) = (&self.timeline[thread].samples, &mut self.own[thread.index()].passes);
        for (time, step) in [(span.start, 1), (span.end, -1)] {
            let place = &mut passes[samples.partition_point(|sample| sample.0 < time)];
            *place = place.saturating_add(step);
        }
    }

    fn charge(&mut self, thread: ThreadId, wait: &Wait, time: u64, is_relayed: bool) {
        let Part { caused, relayed } = self.waits.entry((thread, wait.site)).or_default();
        let sum = if is_relayed { relayed } else { caused };
        *sum = sum.saturating_add(time);
    }
}
