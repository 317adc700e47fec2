//! Matching each exit from a system call with its enter.

use dwell_format::{Body, Misc, Nanos, Task, Tid};
use hashbrown::HashMap;

/// The number in the exit of a call that replaced its own registers, as `rt_sigreturn` does.
const NO_NUMBER: i64 = -1;
/// `execve` and `execveat` on x86-64, i386, arm and arm64. Only a thread that has outlived an exec is
/// looked up here, so it does not matter that some are other calls elsewhere.
const EXECS: [i64; 7] = [59, 322, 11, 358, 387, 221, 281];

/// A call that has been entered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entered<T> {
    /// The thread that entered it.
    pub task: Task,
    /// When.
    pub time: Nanos,
    /// The call's number.
    pub number: i64,
    /// What the caller of [`Pairing::enter`] wanted kept.
    pub kept: T,
    /// Whether it has replaced its program, and so returns under the new one's number for `execve`.
    has_execed: bool,
}

/// The ends that have no other end. None of them is given a duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unpaired {
    /// Calls that never returned, such as `exit_group`, or were still under way at the end.
    pub enters: u64,
    /// Returns with no enter, such as a new thread's, or of calls under way at the start.
    pub exits: u64,
    /// Calls during which records were lost, so that a later exit might be another call's.
    pub interrupted: u64,
}

/// The calls under way, at most one for each thread. Records must come in the order of time.
#[derive(Debug)]
pub struct Pairing<T> {
    /// A thread keeps its place from its first call to its exit.
    open: HashMap<Tid, Option<Entered<T>>>,
    unpaired: Unpaired,
}

impl<T> Default for Pairing<T> {
    fn default() -> Self {
        Self { open: HashMap::new(), unpaired: Unpaired::default() }
    }
}

impl<T> Pairing<T> {
    /// Opens a call. Returns the thread's last, if that never returned.
    #[inline]
    pub fn enter(&mut self, task: Task, time: Nanos, number: i64, kept: T) -> Option<Entered<T>> {
        let abandoned = self.open.entry(task.tid).or_default().replace(Entered {
            task,
            time,
            number,
            kept,
            has_execed: false,
        });
        self.unpaired.enters += u64::from(abandoned.is_some());
        abandoned
    }

    /// The call that an exit ends, if it was seen to begin.
    #[inline]
    pub fn exit(&mut self, task: Task, number: i64) -> Option<Entered<T>> {
        match self.open.get_mut(&task.tid).and_then(Option::take) {
            Some(call) if call.number == number || number == NO_NUMBER || call.has_execed => Some(call),
            other => {
                self.unpaired.enters += u64::from(other.is_some());
                self.unpaired.exits += 1;
                None
            }
        }
    }

    /// Takes in any record but a sample. Returns the calls that it shows will have no exit.
    pub fn note(&mut self, misc: Misc, body: &Body) -> Vec<Entered<T>> {
        match *body {
            Body::Exit(lineage) => self.abandon(lineage.task.tid),
            // A thread is born outside any call, whatever an earlier one of its id left open.
            Body::Fork(lineage) if !misc.has(Misc::FORK_EXEC) => self.abandon(lineage.task.tid),
            Body::Comm { task, .. } if misc.has(Misc::COMM_EXEC) => self.exec(task),
            Body::Lost { .. } => {
                self.unpaired.interrupted += self.open().count() as u64;
                self.drain()
            }
            _ => Vec::new(),
        }
    }

    /// Gives up the calls that are still under way.
    pub fn finish(&mut self) -> Vec<Entered<T>> {
        self.unpaired.enters += self.open().count() as u64;
        self.drain()
    }

    /// The calls under way, in no order.
    pub fn open(&self) -> impl Iterator<Item = &Entered<T>> {
        self.open.values().flatten()
    }

    /// How many ends have been left without their other end.
    pub fn unpaired(&self) -> Unpaired {
        self.unpaired
    }

    fn abandon(&mut self, tid: Tid) -> Vec<Entered<T>> {
        let call = self.open.remove(&tid).flatten();
        self.unpaired.enters += u64::from(call.is_some());
        Vec::from_iter(call)
    }

    /// Whichever thread execs takes its leader's id, once all the others have exited.
    fn exec(&mut self, leader: Task) -> Vec<Entered<T>> {
        let is_exec = |call: &&Entered<T>| call.task.pid == leader.pid && EXECS.contains(&call.number);
        let own = self.open.get(&leader.tid).and_then(Option::as_ref).filter(is_exec).map(|_| leader.tid);
        let caller = own.or_else(|| Some(self.open().filter(is_exec).max_by_key(|it| it.time)?.task.tid));
        let Some(call) = caller.and_then(|tid| self.open.remove(&tid)?) else { return Vec::new() };
        let abandoned = self.abandon(leader.tid);
        self.open.insert(leader.tid, Some(Entered { has_execed: true, ..call }));
        abandoned
    }

    fn drain(&mut self) -> Vec<Entered<T>> {
        let mut calls: Vec<_> = self.open.drain().filter_map(|(_, call)| call).collect();
        calls.sort_by_key(|call| (call.time, call.task.tid));
        calls
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Threads make calls, and whole stretches of the records are replaced by one that tells of the loss.
        #[test]
        fn only_true_pairs_are_made_and_every_end_is_counted(
            steps in prop::collection::vec((0..3_i32, 0..2_i64, prop::bool::weighted(0.1)), 0..200),
        ) {
            let (mut pairing, mut truth) = (Pairing::default(), [None; 3]);
            let (mut enters, mut exits, mut pairs, mut is_losing) = (0, 0, 0, false);
            for (step, (tid, number, toggles)) in steps.into_iter().enumerate() {
                if toggles && is_losing {
                    pairing.note(Misc::NONE, &Body::Lost { id: 0, count: 1 });
                }
                is_losing ^= toggles;
                let (task, call) = (Task::new(1, tid), &mut truth[tid as usize]);
                match call.take() {
                    Some(_) if is_losing => {}
                    Some((entered, number)) => {
                        exits += 1;
                        if let Some(found) = pairing.exit(task, number) {
                            prop_assert_eq!(found.kept, entered);
                            pairs += 1;
                        }
                    }
                    None => {
                        *call = Some((step, number));
                        if !is_losing {
                            enters += 1;
                            pairing.enter(task, Nanos(step as u64), number, step);
                        }
                    }
                }
            }
            pairing.finish();
            let unpaired = pairing.unpaired();
            prop_assert_eq!((pairs + unpaired.enters + unpaired.interrupted, pairs + unpaired.exits), (enters, exits));
        }
    }
}
