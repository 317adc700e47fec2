//! The timeline of a recording of switch records, or of the scheduler's tracepoints.

use dwell_format::attr::kind;
use dwell_format::features::CommandLine;
use dwell_format::wait_notes::{Account, WaitFlags};
use dwell_format::{Attr, AttrFlags, Body, Misc, Nanos, Task, Tid};
use dwell_replay::{Absence, Batch, Hit, Replay, Sideband, StackId, Switches, Tables};
use dwell_tracepoint::{Field, Format};
use hashbrown::HashMap;

use super::kinds::call_in;
use super::stacks::kernel_symbols;
use super::timeline::{SiteId, ThreadId, Timeline, Wait};
use super::{Error, Method};

/// Bits of `prev_state`. Any higher one means that the thread was preempted.
const ANY_WAIT: u64 = 0xff;
const UNINTERRUPTIBLE: u64 = 2;
/// Bits of `common_flags`.
const IN_HARD_INTERRUPT: u64 = 0x08;
const IN_SOFT_INTERRUPT: u64 = 0x10;

/// The fields that are read of a tracepoint.
enum Tracepoint {
    Switch { state: Field, next: Field },
    Wakeup { woken: Field, flags: Field },
}

impl Tracepoint {
    fn of(format: &Format) -> Option<Self> {
        let field = |name| format.field(name).cloned();
        match (format.system.as_str(), format.name.as_str()) {
            ("sched", "sched_switch") => {
                Some(Self::Switch { state: field("prev_state")?, next: field("next_pid")? })
            }
            ("sched", "sched_waking" | "sched_wakeup") => {
                Some(Self::Wakeup { woken: field("pid")?, flags: field("common_flags")? })
            }
            _ => None,
        }
    }
}

pub(super) struct FromSwitches {
    /// For each event.
    tracepoints: Vec<Option<Tracepoint>>,
    /// Whether there are switch records, which unlike the tracepoint tell of each return.
    has_records: bool,
    is_system_wide: bool,
    switches: Switches,
    /// What is known so far of each thread's present wait.
    waits: HashMap<Tid, Wait>,
    sites: HashMap<(StackId, bool), SiteId>,
    /// The process that a recorder holds, until it has begun the command.
    held: Option<Tid>,
    latest: Nanos,
}

impl FromSwitches {
    pub fn new(replay: &Replay, timeline: &mut Timeline) -> Result<Self, Error> {
        let events = &replay.header().events;
        let attrs = || events.iter().map(|event| &event.attr);
        let format =
            |attr: &Attr| replay.tracing().filter(|_| attr.kind == kind::TRACEPOINT)?.format(attr.config);
        let tracepoints: Vec<_> = attrs().map(|attr| Tracepoint::of(format(attr)?)).collect();
        let has_records = attrs().any(|attr| attr.flags.contains(AttrFlags::CONTEXT_SWITCH));
        if !has_records && !tracepoints.iter().any(|it| matches!(it, Some(Tracepoint::Switch { .. }))) {
            return Err(Error::NoSwitches);
        }
        timeline.quality.method = Method::Switches;
        timeline.quality.has_wakers =
            tracepoints.iter().any(|it| matches!(it, Some(Tracepoint::Wakeup { .. })));
        // A recording of some threads has a switch to one of them only from another.
        let line = replay.header().features.get::<CommandLine>().ok().flatten().unwrap_or_default().0;
        let attaches = |word: &Vec<u8>| {
            ["-p", "-t", "--pid", "--tid"].iter().any(|flag| word.starts_with(flag.as_bytes()))
        };
        let is_system_wide = !attrs().any(|attr| attr.flags.contains(AttrFlags::ENABLE_ON_EXEC))
            && !line.iter().take_while(|word| *word != b"--").any(attaches);
        timeline.quality.lacks_returns = !has_records && !is_system_wide;
        let (switches, waits, sites, held, latest) = Default::default();
        Ok(Self { tracepoints, has_records, is_system_wide, switches, waits, sites, held, latest })
    }

    pub fn take(&mut self, batch: &Batch, hit: &Hit, tables: &Tables, timeline: &mut Timeline) {
        let Some(Some(tracepoint)) = self.tracepoints.get(hit.event) else { return };
        let (raw, time) = (batch.sample(hit).raw, hit.time);
        let number = |field: &Field| field.number(raw).unwrap_or(0);
        self.latest = self.latest.max(time);
        match tracepoint {
            Tracepoint::Switch { state, next } => {
                let (state, next) = (number(state), Tid(number(next) as i32));
                let is_uninterruptible = state & UNINTERRUPTIBLE != 0;
                let find = || {
                    timeline.site(
                        hit.stack,
                        call_in(kernel_symbols(tables.stack(hit.stack), tables)),
                        is_uninterruptible,
                        tables,
                    )
                };
                let site = (state & ANY_WAIT != 0)
                    .then(|| *self.sites.entry((hit.stack, is_uninterruptible)).or_insert_with(find));
                self.waits.insert(hit.task.tid, Wait { site: site.unwrap_or_default(), ..Wait::default() });
                if !self.has_records {
                    self.leave(hit.task, time, site.is_none(), timeline);
                    self.enter(next, time, timeline);
                }
            }
            Tracepoint::Wakeup { woken, flags } => {
                let (woken, flags) = (Tid(number(woken) as i32), number(flags));
                let wait = self.waits.entry(woken).or_default();
                // `sched_waking` comes first, and only it is always in the waker.
                if wait.woken == 0 {
                    wait.woken = time.0;
                    wait.flags.set(WaitFlags::WAKER_IS_SURE, flags & IN_SOFT_INTERRUPT == 0);
                    if flags & IN_HARD_INTERRUPT == 0 && hit.task.tid.0 > 0 {
                        (wait.waker, wait.waker_stack) = (Some(timeline.thread(hit.task)), hit.stack);
                    }
                }
            }
        }
    }

    pub fn note(
        &mut self,
        misc: Misc,
        body: &Body,
        about: &Sideband,
        tables: &Tables,
        timeline: &mut Timeline,
    ) {
        let (task, time) = (about.id.task, about.id.time);
        if time >= Nanos::SUMMED {
            return;
        }
        self.latest = self.latest.max(time);
        match *body {
            Body::Comm { task, name: b"perf-exec" | b"dwell-exec" } => self.held = Some(task.tid),
            Body::Comm { task, .. } if misc.has(Misc::COMM_EXEC) && self.held == Some(task.tid) => {
                // Beside whole CPUs, `sleep` is only the clock.
                let is_clock = self.is_system_wide && tables.comm(about.comm) == b"sleep";
                (self.held, timeline.command) = (None, Some(task.pid).filter(|_| !is_clock));
                let thread = timeline.thread(task);
                timeline[thread].accounts.clear();
                account(task, time, timeline);
            }
            Body::Fork(birth) if birth.time.0 != 0 => {
                account(birth.task, time, timeline);
                self.switches.arrive(birth.task.tid, time);
            }
            Body::Exit(death) => {
                let (thread, unseen) =
                    (timeline.thread(death.task), self.switches.exit(death.task.tid, time));
                timeline[thread].accounts.iter_mut().for_each(|account| account.end = time);
                timeline[thread].unknown += unseen.map_or(0, |since| time.since(since).0);
            }
            Body::Switch | Body::SwitchCpuWide { .. } if misc.has(Misc::SWITCH_OUT) => {
                self.leave(task, time, misc.has(Misc::SWITCH_OUT_PREEMPT), timeline);
            }
            Body::Switch | Body::SwitchCpuWide { .. } => {
                self.enter(task.tid, time, timeline);
                account(task, time, timeline);
            }
            _ => {}
        }
    }

    /// Ends the accounts of the threads that are left. With a command, only it and its descendants count.
    pub fn finish(mut self, timeline: &mut Timeline) {
        let sees_returns = !timeline.quality.lacks_returns;
        let mut is_wanted = Vec::new();
        for thread in Vec::from_iter(timeline.all().map(|(thread, _)| thread)) {
            let life = &mut timeline[thread];
            let (task, parent) = (life.task, life.parent);
            if !life.has_exited && life.is_watched() {
                life.accounts.iter_mut().for_each(|account| account.end = self.latest);
                match self.switches.absence(task.tid, self.latest) {
                    Some(absence) if sees_returns => self.post(thread, absence, WaitFlags::OPEN, timeline),
                    absence => life.unknown += absence.map_or(0, |it| it.end.since(it.start).0),
                }
            }
            let is_descendant = parent.is_some_and(|parent| is_wanted[parent.index()]);
            is_wanted.push(timeline.command.is_none_or(|command| command == task.pid || is_descendant));
            if !is_wanted[thread.index()] {
                (timeline[thread].accounts, timeline[thread].waits) = Default::default();
            }
        }
    }

    fn leave(&mut self, task: Task, time: Nanos, is_ready: bool, timeline: &mut Timeline) {
        let Some(thread) = account(task, time, timeline) else { return };
        let unseen = self.switches.leave(task.tid, time, is_ready);
        timeline[thread].unknown += unseen.map_or(0, |since| time.since(since).0);
    }

    fn enter(&mut self, tid: Tid, time: Nanos, timeline: &mut Timeline) {
        if let Some(absence) = self.switches.enter(tid, time) {
            self.post(timeline.thread_of(tid), absence, WaitFlags::empty(), timeline);
        }
    }

    fn post(&mut self, thread: ThreadId, absence: Absence, flags: WaitFlags, timeline: &mut Timeline) {
        let Absence { start: Nanos(start), end: Nanos(end), was_ready, likely_waker } = absence;
        let known = self.waits.remove(&timeline[thread].task.tid).unwrap_or_default();
        let mut wait = Wait { start, end, flags: known.flags | flags, ..known };
        if was_ready {
            wait.woken = start;
        } else if !(start..=end).contains(&wait.woken) {
            let waker = likely_waker.map(|tid| timeline.thread_of(tid));
            wait = Wait { woken: end, flags, waker, waker_stack: StackId::EMPTY, ..wait };
        }
        let life = &mut timeline[thread];
        life.waits.push(wait);
        for account in &mut life.accounts {
            account.off.0 = account.off.0.saturating_add(end - start);
            account.queued = account.queued.map(|queued| Nanos(queued.0.saturating_add(end - wait.woken)));
        }
    }
}

/// Opens a thread's account if it has none. Idle threads have none, and nor do those that have exited.
fn account(task: Task, start: Nanos, timeline: &mut Timeline) -> Option<ThreadId> {
    let thread =
        (task.tid.0 > 0).then(|| timeline.thread(task)).filter(|&thread| !timeline[thread].has_exited)?;
    if !timeline[thread].is_watched() {
        let queued = Some(Nanos(0));
        timeline[thread].accounts.push(Account {
            start,
            end: start,
            queued,
            inner_tid: task.tid,
            ..Account::default()
        });
    }
    Some(thread)
}
