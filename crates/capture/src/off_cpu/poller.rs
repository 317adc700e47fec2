//! Off-CPU capture without BPF. Switch records give every wait's length. On a timer, /proc gives the call
//! and the stack of each wait that is under way, and so of all long waits and of a fair sample of short ones.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use dwell_format::wait_notes::{Account, Sampled, Wait, WaitFlags};
use dwell_format::{Body, Misc, Nanos, SampleId, Task, Tid};
use dwell_replay::{Absence, Switches};
use dwell_sys::family::{thread_run_and_queue_times, with_descendants};
use dwell_sys::{Clock, Workload, procfs};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::glimpse::{Glimpse, Glimpses};
use super::ledger::{AccountId, Entry};
use super::message::{Detail, Message};
use super::{Error, Threshold};
use crate::Watch;

/// The time between looks. It is no round number, so that it keeps step with no program's timer.
const PERIOD: Nanos = Nanos(3_070_000);
/// A wait that has been seen is looked at again until it is this long. Switches are known a look late, so
/// until then another wait may well have begun.
const SETTLED: Nanos = Nanos(4 * PERIOD.0);
/// How long one look may take. The threads that it doesn't reach come first in the next.
const LOOK: Duration = Duration::from_millis(2);

/// What is known of one thread since its start or exec.
#[derive(Clone)]
struct Watched {
    task: Task,
    account: AccountId,
    totals: Account,
    /// The time for which it was preempted, which is a part of its time waiting for a CPU.
    preempted: u64,
    /// The kernel's count of all that time, at the account's start and at the latest look.
    delays: Option<(u64, u64)>,
    cpu: u32,
    /// Those that have yet to be matched with a wait, earliest first.
    glimpses: Vec<Glimpse>,
}

pub struct Poller {
    timer: OwnedFd,
    /// A wait this long is told of even if it was not seen.
    long: Nanos,
    /// The threads that count from the start, or the command that counts from its exec.
    first: Vec<Task>,
    awaits_exec: bool,
    inherits: bool,
    threads: BTreeMap<Tid, Watched>,
    switches: Switches,
    glimpses: Glimpses,
    accounts: u64,
    next_to_look_at: Tid,
    /// When the recording began and ended.
    span: (Nanos, Nanos),
}

fn now() -> Nanos {
    Nanos(Clock::Monotonic.now())
}

fn delay_of(tid: Tid) -> Option<u64> {
    thread_run_and_queue_times(tid.0.cast_unsigned()).map(|(_, delay)| delay)
}

impl Poller {
    pub fn new(Watch { target, inherit }: Watch, threshold: Threshold) -> Result<Self, Error> {
        let period = Timespec { tv_sec: 0, tv_nsec: PERIOD.0.cast_signed() };
        let make = || {
            let timer = rustix::time::timerfd_create(
                TimerfdClockId::Monotonic,
                TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC,
            )?;
            let every = Itimerspec { it_interval: period, it_value: period };
            rustix::time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &every).map(|_| timer)
        };
        Ok(Self {
            timer: make().map_err(|error| Error::Timer(error.into()))?,
            long: PERIOD.min(Nanos(threshold.nanoseconds())),
            first: target
                .threads()
                .iter()
                .map(|it| Task::new(it.pid.cast_signed(), it.tid.cast_signed()))
                .collect(),
            awaits_exec: target.waits_for_exec(),
            inherits: inherit,
            threads: BTreeMap::new(),
            switches: Switches::default(),
            glimpses: Glimpses::default(),
            accounts: 0,
            next_to_look_at: Tid(0),
            span: (Nanos(0), Nanos(u64::MAX)),
        })
    }

    /// Starts the accounts. A thread that is waiting now counts from now.
    pub fn start(&mut self) {
        self.span.0 = now();
        // After a delay there may be more of them, and a command has long since begun.
        let mut pids = BTreeSet::from_iter(self.first.iter().map(|task| task.pid.0.cast_unsigned()));
        let is_held = |&pid: &u32| {
            procfs::Stat::of_thread(pid).is_ok_and(|stat| stat.comm == Workload::HELD_NAME.to_bytes())
        };
        if self.awaits_exec && !pids.iter().all(is_held) {
            (pids, self.awaits_exec) = (pids.into_iter().flat_map(with_descendants).collect(), false);
        }
        let of_process = |&pid: &u32| {
            procfs::threads(pid).into_iter().flatten().map(move |tid| Task::new(pid as i32, tid as i32))
        };
        for task in
            if self.inherits { pids.iter().flat_map(of_process).collect() } else { self.first.clone() }
        {
            let Ok(stat) = procfs::Stat::of_thread(task.tid.0.cast_unsigned()) else { continue };
            self.open(task, self.span.0, delay_of(task.tid));
            match stat.state {
                b'R' => self.switches.arrive(task.tid, self.span.0),
                _ => _ = self.switches.leave(task.tid, self.span.0, false),
            }
        }
    }

    /// If the timer has run out, looks at each thread that is not in a long wait already seen.
    pub fn look(&mut self) {
        if rustix::io::read(&self.timer, &mut [0; 8]).is_err() || self.span.1 < now() {
            return;
        }
        let (began, from) = (Instant::now(), self.next_to_look_at);
        let turn = self.threads.range(from..).chain(self.threads.range(..from));
        let is_unseen = |&(&tid, thread): &(&Tid, &Watched)| {
            let long = self.switches.absence(tid, now()).filter(|it| it.end.since(it.start) > SETTLED);
            long.is_none_or(|absence| thread.glimpses.last().is_none_or(|last| last.ended < absence.start))
        };
        for tid in Vec::from_iter(turn.filter(is_unseen).map(|(&tid, _)| tid)) {
            self.next_to_look_at = tid;
            if began.elapsed() > LOOK {
                break;
            }
            self.look_at(tid);
        }
    }

    /// Takes in a record, and appends the messages that it completes.
    pub fn observe(&mut self, misc: Misc, body: &Body, id: &SampleId, out: &mut VecDeque<Message>) {
        let SampleId { task, time, .. } = *id;
        if time < self.span.0 || time > self.span.1 {
            return;
        }
        match *body {
            Body::Fork(birth) => {
                self.open(birth.task, time, Some(0));
                self.switches.arrive(birth.task.tid, time);
            }
            Body::Comm { task, .. } if misc.has(Misc::COMM_EXEC) => {
                let delay =
                    self.threads.get(&task.tid).and_then(|thread| thread.delays).map(|(_, latest)| latest);
                if std::mem::take(&mut self.awaits_exec) {
                    self.threads.clear();
                }
                // A command's return from being held has no record.
                self.switches.enter(task.tid, time);
                self.close(task.tid, time, out);
                self.open(task, time, delay);
            }
            Body::Exit(death) => {
                self.switches.exit(death.task.tid, time);
                self.close(death.task.tid, time, out);
            }
            Body::Switch if misc.has(Misc::SWITCH_OUT) => {
                let Some(thread) = self.threads.get_mut(&task.tid) else { return };
                thread.cpu = id.cpu.unwrap_or(0);
                thread.glimpses.retain(|glimpse| glimpse.ended >= time);
                self.switches.leave(task.tid, time, misc.has(Misc::SWITCH_OUT_PREEMPT));
            }
            Body::Switch => {
                let absence = self.switches.enter(task.tid, time);
                if let Some((thread, absence)) = self.threads.get_mut(&task.tid).zip(absence) {
                    thread.post(absence, self.long, WaitFlags::empty(), out);
                }
            }
            _ => {}
        }
    }

    /// Each open wait so far, and each thread's totals.
    pub fn peek(&self) -> Vec<Message> {
        let (mut messages, now) = (VecDeque::new(), now());
        for (&tid, thread) in &self.threads {
            let mut thread = thread.clone();
            if let Some(absence) = self.switches.absence(tid, now) {
                thread.post(absence, self.long, WaitFlags::OPEN, &mut messages);
            }
            messages.push_back(thread.message(
                now,
                0,
                0,
                Detail::Totals { account: thread.totals, is_last: false },
            ));
        }
        messages.into()
    }

    /// Ends the recording, with a last look at every thread.
    pub fn stop(&mut self) {
        Vec::from_iter(self.threads.keys().copied()).into_iter().for_each(|tid| self.look_at(tid));
        self.span.1 = now();
    }

    /// Appends the waits that were under way at the end, and the totals.
    pub fn finish(&mut self, out: &mut VecDeque<Message>) {
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            if let Some((thread, absence)) =
                self.threads.get_mut(&tid).zip(self.switches.absence(tid, self.span.1))
            {
                thread.post(absence, self.long, WaitFlags::OPEN, out);
            }
            self.close(tid, self.span.1, out);
        }
    }

    fn look_at(&mut self, tid: Tid) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.glimpses.extend(self.glimpses.take(tid));
        if let Some(((_, latest), delay)) = thread.delays.as_mut().zip(delay_of(tid)) {
            *latest = delay;
        }
    }

    fn open(&mut self, task: Task, start: Nanos, delay: Option<u64>) {
        self.accounts += 1;
        let inner_tid =
            procfs::innermost_id(task.tid.0.cast_unsigned()).map_or(task.tid, |id| Tid(id.cast_signed()));
        let has_statistics = delay_of(Tid(std::process::id().cast_signed())).is_some();
        let thread = Watched {
            task,
            account: AccountId(self.accounts),
            totals: Account { start, inner_tid, ..Account::default() },
            preempted: 0,
            delays: delay.filter(|_| has_statistics).map(|delay| (delay, delay)),
            cpu: 0,
            glimpses: Vec::new(),
        };
        self.threads.insert(task.tid, thread);
    }

    fn close(&mut self, tid: Tid, end: Nanos, out: &mut VecDeque<Message>) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        // The kernel's count misses what came after the last look.
        let queued = thread.delays.map(|(first, latest)| latest.saturating_sub(first).max(thread.preempted));
        let queued = queued.map(|time| Nanos(time).min(thread.totals.off));
        out.push_back(thread.message(
            end,
            0,
            0,
            Detail::Totals { account: Account { end, queued, ..thread.totals }, is_last: true },
        ));
    }
}

impl Watched {
    fn post(&mut self, absence: Absence, long: Nanos, flags: WaitFlags, out: &mut VecDeque<Message>) {
        let Absence { start, end, was_ready, likely_waker } = absence;
        let length = end.since(start);
        let past = self.glimpses.extract_if(.., |glimpse| glimpse.began < end);
        // Of several, one that the wait outlasted has the surest stack.
        let glimpse = past
            .filter(|glimpse| glimpse.ended >= start && !was_ready)
            .min_by_key(|it| (it.began < start, it.began));
        let sampled = glimpse.as_ref().filter(|_| length < long && flags.is_empty());
        let sampled =
            sampled.map(|it| Sampled { offset: it.began.since(start).0 as u32, weight: PERIOD.0 as u32 });
        if length >= long || glimpse.is_some() {
            let (blocked, queued) = if was_ready { (Nanos(0), length) } else { (length, Nanos(0)) };
            let wait =
                Wait { start, blocked, queued, flags, waker: likely_waker, sampled, ..Wait::default() };
            let weight = sampled.map_or(0, |sampled| sampled.weight.into());
            let mut message = self.message(end, length.0, weight, Detail::Wait(wait));
            if let Some(Glimpse { waiting, user, .. }) = glimpse {
                out.push_back(self.message(end, 0, 0, Detail::Call(waiting.into())));
                message.user = Some(user.into());
            }
            out.push_back(message);
        }
        self.totals.off.0 += length.0;
        self.preempted += if was_ready { length.0 } else { 0 };
    }

    fn message(&self, time: Nanos, wait: u64, weight: u64, detail: Detail) -> Message {
        let entry = Entry { account: self.account, before: self.totals.off.0, wait, weight, lost: 0 };
        Message::new(entry, time, self.task, self.cpu, detail)
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
