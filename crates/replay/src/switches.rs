//! From context switches to the times that threads spent off the CPU.

use dwell_format::{Nanos, Tid};
use hashbrown::HashMap;

/// A thread that left its CPU this shortly before another came back is taken to have woken it. Failing that it is
/// one that is running, and failing that one that left within the longer time.
const HANDOVERS: [Nanos; 2] = [Nanos(150_000), Nanos(2_000_000)];

/// One time off the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Absence {
    pub start: Nanos,
    pub end: Nanos,
    /// Whether the thread was ready to run throughout.
    pub was_ready: bool,
    /// A guess, from which threads ran just before its end.
    pub likely_waker: Option<Tid>,
}

#[derive(Clone, Copy)]
enum State {
    /// It exists since then, and has had no switch.
    Unseen(Nanos),
    Away {
        since: Nanos,
        is_ready: bool,
    },
}

/// Where each thread is. Calls must come in the order of time.
#[derive(Default)]
pub struct Switches {
    /// Threads that are not known to be on a CPU.
    states: HashMap<Tid, State>,
    /// Those that are, the latest to arrive last.
    running: Vec<Tid>,
    last_to_leave: Option<(Tid, Nanos)>,
}

impl Switches {
    /// A thread counts from now. If its first switch is onto a CPU, it has been waiting for one.
    pub fn arrive(&mut self, tid: Tid, time: Nanos) {
        self.states.insert(tid, State::Unseen(time));
    }

    /// A thread leaves its CPU. If its last return went unseen, this gives the time at which it had left.
    pub fn leave(&mut self, tid: Tid, time: Nanos, is_ready: bool) -> Option<Nanos> {
        let earlier = self.exit(tid, time);
        self.states.insert(tid, State::Away { since: time, is_ready });
        earlier
    }

    /// As [`Self::leave`], for good.
    pub fn exit(&mut self, tid: Tid, time: Nanos) -> Option<Nanos> {
        self.running.retain(|&other| other != tid);
        self.last_to_leave = Some((tid, time));
        match self.states.remove(&tid)? {
            State::Away { since, .. } => Some(since),
            State::Unseen(_) => None,
        }
    }

    /// A thread comes onto a CPU.
    pub fn enter(&mut self, tid: Tid, end: Nanos) -> Option<Absence> {
        let (start, was_ready) = match self.states.remove(&tid)? {
            State::Unseen(since) => (since, true),
            State::Away { since, is_ready } => (since, is_ready),
        };
        let left = |within| {
            self.last_to_leave
                .filter(|&(other, time)| other != tid && time > start && end.since(time) < within)
        };
        let [just_left, left] = HANDOVERS.map(|within| left(within).map(|(other, _)| other));
        let likely_waker = just_left.or(self.running.last().copied()).or(left).filter(|_| !was_ready);
        self.running.push(tid);
        Some(Absence { start: start.min(end), end, was_ready, likely_waker })
    }

    /// A thread's absence so far, if it is known to be away.
    pub fn absence(&self, tid: Tid, now: Nanos) -> Option<Absence> {
        let State::Away { since, is_ready } = *self.states.get(&tid)? else { return None };
        Some(Absence { start: since.min(now), end: now, was_ready: is_ready, likely_waker: None })
    }
}
