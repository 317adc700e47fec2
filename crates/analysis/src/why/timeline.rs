//! Each thread's life as a row of waits, whatever kind of recording told of them.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut, Range};

use dwell_format::wait_notes::{Account, Call, Sampled, WaitFlags};
use dwell_format::{Body, Nanos, Pid, Task, Tid};
use dwell_replay::{CommId, FrameId, Hit, Sideband, StackId, Tables};
use hashbrown::HashMap;

use super::kinds::{Want, classify};
use super::stacks::{named, user_frames};
use super::{Kind, Method, Quality, Stack, Times, Who};

/// How long after its account has closed a thread may still be seen to end a wait.
const EXIT_LAG: u64 = 1_000_000;

/// One thread, from its start until its id is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ThreadId(NonZeroU32);

impl ThreadId {
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }
}

/// An index in [`Timeline::sites`]. The default is the site of waits of which nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SiteId(u32);

/// A place where threads wait, and what for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub kind: Kind,
    pub want: Want,
    pub call: Vec<u8>,
    pub stack: Stack,
    pub object: Vec<u8>,
}

/// A time off the CPU: blocked from `start` until `woken`, and then ready to run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wait {
    pub start: u64,
    pub woken: u64,
    pub end: u64,
    pub site: SiteId,
    pub flags: WaitFlags,
    pub waker: Option<ThreadId>,
    pub waker_stack: StackId,
    /// The owner of its lock or the thread that it joins, by the id that its process knows.
    pub holder: Option<Tid>,
    /// The recorded thread that it was waiting for. [`Timeline::settle`] finds it.
    pub cause: Option<ThreadId>,
    pub sampled: Option<Sampled>,
}

impl Wait {
    /// For a sample of short waits, the moment at which it was taken, and the time that it stands for.
    pub fn point(&self) -> Option<(u64, u64)> {
        self.sampled.map(|it| (self.start.saturating_add(it.offset.into()), it.weight.into()))
    }

    /// The blocked time that it stands for.
    pub fn blocked(&self) -> u64 {
        self.point()
            .map_or(self.woken - self.start, |(point, weight)| if point < self.woken { weight } else { 0 })
    }
}

#[derive(Debug)]
pub(super) struct Life {
    pub task: Task,
    pub comm: Option<CommId>,
    pub parent: Option<ThreadId>,
    pub has_exited: bool,
    /// One for each program that it ran. None if it only woke threads that were recorded.
    pub accounts: Vec<Account>,
    /// Time in which it may have run or waited.
    pub unknown: u64,
    /// From the start of its first account to the end of its last, once settled.
    pub span: Range<u64>,
    pub waits: Vec<Wait>,
    /// The time, the sampled frame and the stack of each sample of its running.
    pub samples: Vec<(u64, FrameId, StackId)>,
}

impl Life {
    pub fn is_watched(&self) -> bool {
        !self.accounts.is_empty()
    }

    pub fn who(&self, tables: &Tables) -> Who {
        let comm = self.comm.or_else(|| Some(tables.machine().thread(self.task.tid)?.comm));
        let comm = comm.map(|comm| tables.machine().comm_in_hindsight(comm).to_vec());
        Who { task: self.task, comm: comm.unwrap_or_else(|| format!(":{}", self.task.tid).into()) }
    }

    pub fn times(&self) -> Times {
        let sum = |part: fn(&Account) -> u64| self.accounts.iter().map(part).fold(0, u64::saturating_add);
        let observed = sum(|it| it.end.since(it.start).0).min(self.span.end - self.span.start);
        let off = sum(|it| it.off.0).min(observed);
        let is_measured = self.accounts.iter().all(|account| account.queued.is_some());
        let runnable = is_measured.then(|| sum(|it| it.queued.unwrap_or_default().0).min(off));
        let unknown = self.unknown.min(observed - off);
        Times {
            observed: Nanos(observed),
            running: Nanos(observed - off - unknown),
            runnable: runnable.map(Nanos),
            blocked: Nanos(off - runnable.unwrap_or(0)),
            unknown: Nanos(unknown),
        }
    }

    /// The part of its running that its samples stand for. The rest was in the kernel, where none were taken.
    pub fn sampled_share(&self, user_period: Option<u64>) -> f64 {
        // A thread's last period is incomplete.
        let sampled = |period| (self.samples.len() + 1) as f64 * period as f64;
        user_period.map_or(1.0, |period| (sampled(period) / self.times().running.0 as f64).min(1.0))
    }

    /// The wait at a moment, or else one that was sampled within `slack` of it, and that one's moment.
    pub fn wait_at(&self, time: u64, slack: u64) -> Option<(&Wait, u64)> {
        let (earlier, later) = self.waits.split_at(self.waits.partition_point(|wait| wait.start <= time));
        let near =
            |wait: &Wait| wait.point().map(|(point, _)| point).filter(|point| point.abs_diff(time) < slack);
        let exact = earlier.last().filter(|wait| time < wait.end).map(|wait| (wait, time));
        exact.or_else(|| {
            earlier.last().into_iter().chain(later.first()).find_map(|wait| Some((wait, near(wait)?)))
        })
    }

    /// The latest wait that began before `time`.
    pub fn wait_before(&self, time: u64) -> Option<&Wait> {
        self.waits[..self.waits.partition_point(|wait| wait.start < time)].last()
    }
}

pub(super) struct Timeline {
    lives: Vec<Life>,
    current: HashMap<Tid, ThreadId>,
    sites: Vec<Site>,
    site_ids: HashMap<Site, SiteId>,
    /// The site of each stack in user space at which a thread has waited for a disk.
    pub disk_calls: HashMap<Vec<FrameId>, SiteId>,
    /// The process that the recorder started.
    pub command: Option<Pid>,
    /// If only user space was sampled, the nanoseconds that each sample stands for.
    pub user_period: Option<u64>,
    pub quality: Quality,
}

impl Default for Timeline {
    fn default() -> Self {
        let (call, stack, object) = Default::default();
        let sites = vec![Site { kind: Kind::Other, want: Want::Unknown, call, stack, object }];
        let (lives, current, disk_calls, command, user_period, quality) = Default::default();
        let site_ids = [(sites[0].clone(), SiteId::default())].into();
        Self { lives, current, sites, site_ids, disk_calls, command, user_period, quality }
    }
}

impl Timeline {
    /// The threads that were recorded.
    pub fn watched(&self) -> impl Iterator<Item = (ThreadId, &Life)> {
        self.all().filter(|(_, life)| life.is_watched())
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (ThreadId, &Life)> {
        self.lives.iter().enumerate().map(|(index, life)| (ThreadId::at(index), life))
    }

    /// The thread that has an id now. Its process may be learnt later.
    pub fn thread(&mut self, task: Task) -> ThreadId {
        let id = self.current.get(&task.tid).copied().unwrap_or_else(|| self.begin_life(task, None));
        if self[id].task.pid.0 < 0 {
            self[id].task = task;
        }
        id
    }

    pub fn thread_of(&mut self, tid: Tid) -> ThreadId {
        self.thread(Task { tid, ..Task::NONE })
    }

    pub fn add_sample(&mut self, hit: &Hit) {
        let thread = self.thread(hit.task);
        self[thread].samples.push((hit.time.0, hit.frame, hit.stack));
    }

    /// Follows threads' births, names and ends. The names that are given again for summed samples are old.
    pub fn note(&mut self, body: &Body, about: &Sideband) {
        let thread = match *body {
            _ if about.id.time >= Nanos::SUMMED => return,
            Body::Fork(birth) if birth.time.0 != 0 => {
                let parent = self.thread(birth.parent);
                self.begin_life(birth.task, Some(parent))
            }
            Body::Comm { task, .. } => self.thread(task),
            Body::Exit(death) => {
                let thread = self.thread(death.task);
                self[thread].has_exited = true;
                return;
            }
            _ => return,
        };
        (self[thread].comm, self[thread].has_exited) = (Some(about.comm), false);
    }

    /// `call` has its object's name, a lock's too.
    pub fn site(&mut self, stack: StackId, call: Call, is_uninterruptible: bool, tables: &Tables) -> SiteId {
        let frames = user_frames(stack, tables);
        let stack = named(frames, tables);
        let (kind, want) = classify(&call, &stack, is_uninterruptible);
        self.quality.has_stacks |= !stack.is_empty();
        let site = Site { kind, want, call: call.name, stack, object: call.object };
        let id = *self.site_ids.entry(site).or_insert_with_key(|site| {
            self.sites.push(site.clone());
            SiteId(self.sites.len() as u32 - 1)
        });
        if kind == Kind::Disk && !frames.is_empty() {
            self.disk_calls.entry_ref(frames).or_insert(id);
        }
        id
    }

    /// Puts each thread's waits in order, and finds whom each was for.
    pub fn settle(&mut self) {
        self.lives.iter_mut().for_each(tidy);
        let mut kin = Kin::default();
        for (id, life) in self.watched() {
            let inner_ids = life.accounts.iter().map(|account| (life.task.pid, account.inner_tid));
            kin.by_inner_id.extend(inner_ids.map(|key| (key, id)));
            if let Some(parent) = life.parent {
                kin.children.entry((self[parent].task.pid, life.task.is_leader())).or_default().push(id);
            }
        }
        kin.children.values_mut().for_each(|children| children.sort_by_key(|&child| self[child].span.end));
        for id in (0..self.lives.len()).map(ThreadId::at) {
            let mut waits = std::mem::take(&mut self[id].waits);
            for wait in &mut waits {
                let holder =
                    wait.holder.and_then(|tid| kin.by_inner_id.get(&(self[id].task.pid, tid)).copied());
                wait.cause = self.cause(id, wait, holder, &kin).filter(|&cause| self[cause].is_watched());
                wait.holder = wait.holder.filter(|_| holder.is_some() && holder == wait.cause);
            }
            self[id].waits = waits;
        }
    }

    fn cause(&self, thread: ThreadId, wait: &Wait, holder: Option<ThreadId>, kin: &Kin) -> Option<ThreadId> {
        let site = &self[wait.site];
        let sure = wait.waker.filter(|_| wait.flags.contains(WaitFlags::WAKER_IS_SURE));
        let was_cut_short = wait.flags.intersects(WaitFlags::OPEN | WaitFlags::INTERRUPTED);
        let is_alive = |&other: &ThreadId| self[other].span.end.saturating_add(EXIT_LAG) > wait.start;
        let holder = holder.filter(is_alive);
        match site.want {
            _ if matches!(site.kind, Kind::Disk | Kind::PageFault) => None,
            Want::Time => sure,
            // Once a lock has been released, its owner is the next one.
            Want::Turn if was_cut_short => holder,
            Want::Turn if self.quality.method == Method::Proc => holder.or(wait.waker),
            Want::End if holder.is_some() => holder,
            Want::End => {
                sure.filter(|&waker| self[waker].is_watched()).or_else(|| self.child(thread, wait, kin))
            }
            // A shell or a supervisor pauses until a child sends its signal.
            Want::News if site.kind == Kind::Other && sure.is_none() => self.child(thread, wait, kin),
            _ => wait.waker,
        }
    }

    /// The process or thread whose end came with a wait's, or else one that outlived the wait.
    fn child(&self, thread: ThreadId, wait: &Wait, kin: &Kin) -> Option<ThreadId> {
        let children =
            kin.children.get(&(self[thread].task.pid, !self[wait.site].call.starts_with(b"futex")))?;
        let is_earlier = |&child: &ThreadId| self[child].span.end < wait.woken.saturating_add(EXIT_LAG);
        let (ended, later) = children.split_at(children.partition_point(is_earlier));
        let others = |child: &&ThreadId| **child != thread && self[**child].span.start < wait.woken;
        let last = ended.iter().rfind(others).filter(|&&child| self[child].span.end > wait.start);
        let just_ended =
            last.filter(|&&child| self[child].span.end.saturating_add(10 * EXIT_LAG) > wait.woken);
        just_ended.or_else(|| later.iter().rfind(others)).or(last).copied()
    }

    fn begin_life(&mut self, task: Task, parent: Option<ThreadId>) -> ThreadId {
        let id = ThreadId::at(self.lives.len());
        let (comm, has_exited, accounts, unknown, span, waits, samples) = Default::default();
        self.lives.push(Life { task, comm, parent, has_exited, accounts, unknown, span, waits, samples });
        self.current.insert(task.tid, id);
        id
    }
}

#[derive(Default)]
struct Kin {
    by_inner_id: HashMap<(Pid, Tid), ThreadId>,
    /// Each process's threads, and with `true` its child processes, in the order of their ends.
    children: HashMap<(Pid, bool), Vec<ThreadId>>,
}

/// Whatever the file said, waits are then in order, apart, and inside their thread's life.
fn tidy(life: &mut Life) {
    add_lost_account(life);
    let start = life.accounts.iter().map(|account| account.start.0).min().unwrap_or(0);
    life.span = start..life.accounts.iter().map(|account| account.end.0).fold(start, u64::max);
    life.samples.sort_by_key(|sample| sample.0);
    life.waits.sort_by_key(|wait| wait.start);
    let Range { start: mut free_from, end } = life.span;
    life.waits.retain_mut(|wait| {
        wait.start = wait.start.clamp(free_from, end);
        wait.end = wait.end.clamp(wait.start, end);
        wait.woken = wait.woken.clamp(wait.start, wait.end);
        free_from = wait.end;
        wait.start < wait.end
    });
    weigh_samples(life);
}

/// Totals come as a thread ends, so a recording that was killed lacks some. The waits then tell what they can.
fn add_lost_account(life: &mut Life) {
    let since = life.accounts.iter().map(|account| account.end.0).max().unwrap_or(0);
    let later = || {
        life.waits
            .iter()
            .filter(|wait| wait.start > since && wait.start <= wait.woken && wait.woken <= wait.end)
    };
    let Some((start, end)) = later().map(|wait| wait.start).min().zip(later().map(|wait| wait.end).max())
    else {
        return;
    };
    let sum = |part: fn(&Wait) -> u64| Nanos(later().map(part).fold(0, u64::saturating_add));
    let off = |wait: &Wait| wait.point().map_or(wait.end - wait.start, |(_, weight)| weight);
    let (off, blocked) = (sum(off), sum(Wait::blocked));
    life.accounts.push(Account {
        start: Nanos(start),
        end: Nanos(end),
        off,
        queued: Some(off.since(blocked)),
        inner_tid: life.task.tid,
    });
}

/// Has the samples of short waits share the blocked time that the exact waits leave of the thread's total.
fn weigh_samples(life: &mut Life) {
    let sum = |is_sampled| {
        let waits = life.waits.iter().filter(|wait| wait.sampled.is_some() == is_sampled);
        waits.map(|wait| wait.blocked() as f64).sum::<f64>()
    };
    let scale = (life.times().blocked.0 as f64 - sum(false)) / sum(true);
    for wait in life.waits.iter_mut().filter(|wait| wait.blocked() > 0) {
        let least = (wait.woken - wait.start) as f64;
        wait.sampled.iter_mut().for_each(|it| it.weight = (f64::from(it.weight) * scale).max(least) as u32);
    }
}

impl Index<ThreadId> for Timeline {
    type Output = Life;

    fn index(&self, id: ThreadId) -> &Life {
        &self.lives[id.index()]
    }
}

impl IndexMut<ThreadId> for Timeline {
    fn index_mut(&mut self, id: ThreadId) -> &mut Life {
        &mut self.lives[id.index()]
    }
}

impl Index<SiteId> for Timeline {
    type Output = Site;

    fn index(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }
}
