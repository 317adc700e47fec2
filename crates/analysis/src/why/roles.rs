//! Folding together the threads that do the same work.
//!
//! Two threads of a process do if they have one name, but for any number in it, and were ever seen in the
//! same functions, from the outermost on. Processes must also spend most of their time in the same way.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dwell_format::Pid;
use dwell_replay::{FrameId, StackId, Tables};
use hashbrown::{HashMap, HashSet};

use super::stacks::{step, user_frames};
use super::timeline::{Life, SiteId, ThreadId, Timeline};
use super::{Stack, Step};

/// Threads that do the same work.
pub(super) struct Members {
    pub name: Vec<u8>,
    pub threads: Vec<ThreadId>,
}

/// The functions of a stack, without their lines.
type Path = Vec<Vec<u8>>;

/// What two threads may share, beside their name.
#[derive(PartialEq, Eq, Hash)]
enum Trait {
    Path(Pid, Path),
    /// For a thread of which no stack is known: whether it is its process's first, and whether it was busy.
    Manner(Pid, bool, bool),
    /// For the first thread of a process: where it mostly waited, if it waited much.
    Process(Option<Path>),
}

/// The roles, in the order in which their first threads began.
pub(super) fn fold(timeline: &Timeline, tables: &Tables) -> Vec<Members> {
    let threads: Vec<_> = timeline.watched().collect();
    let (mut leaders, mut first_with) = (Vec::from_iter(0..threads.len()), HashMap::new());
    let mut names = HashMap::new();
    for (index, (_, life)) in threads.iter().enumerate() {
        let name = stem(&life.who(tables).comm).to_vec();
        for shared in traits(life, timeline, tables, &mut names) {
            let other = *first_with.entry((name.clone(), shared)).or_insert(index);
            let [first, second] = [other, index].map(|thread| leader(&mut leaders, thread));
            leaders[first.max(second)] = first.min(second);
        }
    }
    let mut roles = BTreeMap::<usize, Vec<ThreadId>>::new();
    for (index, &(thread, _)) in threads.iter().enumerate() {
        roles.entry(leader(&mut leaders, index)).or_default().push(thread);
    }
    let named = |threads: Vec<ThreadId>| {
        let comms: HashSet<_> = threads.iter().map(|&thread| timeline[thread].who(tables).comm).collect();
        let first = timeline[threads[0]].who(tables).comm;
        Members { name: if comms.len() == 1 { first } else { stem(&first).to_vec() }, threads }
    };
    let mut roles: Vec<_> = roles.into_values().map(named).collect();
    tell_apart(&mut roles, timeline, tables);
    roles
}

fn leader(leaders: &mut [usize], mut thread: usize) -> usize {
    while leaders[thread] != thread {
        leaders[thread] = leaders[leaders[thread]];
        thread = leaders[thread];
    }
    thread
}

/// A name without the number at its end, as `worker` of `worker-12`.
fn stem(name: &[u8]) -> &[u8] {
    let end = name.iter().rposition(|byte| !byte.is_ascii_digit() && !b"-_ #:/.".contains(byte));
    end.filter(|_| name.last().is_some_and(u8::is_ascii_digit)).map_or(name, |end| &name[..=end])
}

fn traits(
    life: &Life,
    timeline: &Timeline,
    tables: &Tables,
    names: &mut HashMap<FrameId, Step>,
) -> Vec<Trait> {
    let (pid, times) = (life.task.pid, life.times());
    let path = |stack: &[Step]| Path::from_iter(stack.iter().map(|step| step.function.clone()));
    let sites: HashSet<SiteId> = life.waits.iter().map(|wait| wait.site).collect();
    let sampled: HashSet<StackId> = life.samples.iter().map(|sample| sample.2).collect();
    let mut name = |&frame: &FrameId| names.entry(frame).or_insert_with(|| step(frame, tables)).clone();
    let sampled =
        sampled.into_iter().map(|stack| Stack::from_iter(user_frames(stack, tables).iter().map(&mut name)));
    let stacks = sites.into_iter().map(|site| timeline[site].stack.clone()).chain(sampled);
    // All threads share the code that starts and ends them.
    let is_telling = |stack: &Stack| stack.iter().any(|step| step.is_own || step.is_unnamed());
    let mut traits: Vec<_> = stacks.filter(is_telling).map(|stack| Trait::Path(pid, path(&stack))).collect();
    if traits.is_empty() {
        traits.push(Trait::Manner(pid, life.task.is_leader(), times.running.0 > times.observed.0 / 100));
    }
    if life.task.is_leader() {
        let usual = usual_site(life).filter(|_| times.blocked.0 > times.observed.0 / 10);
        traits.push(Trait::Process(usual.map(|site| path(&timeline[site].stack))));
    }
    traits
}

fn usual_site(life: &Life) -> Option<SiteId> {
    let mut times = BTreeMap::<SiteId, u64>::new();
    for wait in &life.waits {
        let time = times.entry(wait.site).or_default();
        *time = time.saturating_add(wait.blocked());
    }
    times.into_iter().min_by_key(|&(_, time)| Reverse(time)).map(|(site, _)| site)
}

/// Adds to a name that several roles have the function that each one's threads begin in, or else a thread's id.
fn tell_apart(roles: &mut [Members], timeline: &Timeline, tables: &Tables) {
    let entry = |role: &Members| {
        let life = &timeline[role.threads[0]];
        let sampled = life.samples.get(life.samples.len() / 2).map(|sample| user_frames(sample.2, tables));
        let sampled = sampled.into_iter().flatten().map(|&frame| step(frame, tables));
        let usual = usual_site(life).into_iter().flat_map(|site| timeline[site].stack.iter().cloned());
        let outermost = sampled.chain(usual).rfind(|step| step.is_own && step.function != b"operator()");
        outermost.map(|step| step.function).filter(|_| !life.task.is_leader())
    };
    let id = |role: &Members| Some(timeline[role.threads[0]].task.tid.to_string().into_bytes());
    for detail in [&entry as &dyn Fn(&Members) -> Option<Vec<u8>>, &id] {
        let details: Vec<_> = roles.iter().map(detail).collect();
        let mut seen = HashMap::<Vec<u8>, HashSet<_>>::new();
        for (role, detail) in roles.iter().zip(&details) {
            seen.entry_ref(&role.name[..]).or_default().insert(detail);
        }
        for (role, detail) in roles.iter_mut().zip(&details).filter(|(role, _)| seen[&role.name].len() > 1) {
            role.name.extend(detail.iter().flat_map(|detail| [&b"/"[..], detail].concat()));
        }
    }
}
