//! The answer on one screen.

use std::cmp::Reverse;

use dwell_analysis::why::{
    Activity, Answer, Basis, Bottleneck, Kind, Method, Quality, Role, Stack, Step, Stuck, Waits, Who,
};
use dwell_format::Nanos;

use crate::plain::{Plain, joined};

/// How much fits on a screen.
const ROLES: usize = 5;
const WAITS: usize = 3;
const FUNCTIONS: usize = 3;
const CALLERS: usize = 3;
const NAMES: usize = 6;
const LONGEST_NAME: usize = 60;
/// What is under this part of a role's time gets no line.
const SMALL: u64 = 50;

/// With `shows_idle`, waits for work have their lines too, and no role is left out.
pub fn text(answer: &Answer, shows_idle: bool) -> String {
    let mut lines = headline(answer);
    let is_shown = |&(rank, role): &(usize, &Role)| {
        let is_notable = role.times.observed.0 >= answer.wall.0 / SMALL && !only_minds_children(answer, rank);
        shows_idle || (!role.is_idle && (rank == 0 || is_notable))
    };
    let roles = answer.roles.iter().enumerate().filter(is_shown);
    let shown: Vec<_> =
        roles.take(if shows_idle { usize::MAX } else { ROLES }).map(|(index, _)| index).collect();
    for &index in &shown {
        lines.push(String::new());
        lines.extend(role(answer, index, shows_idle));
    }
    lines.push(String::new());
    if !shows_idle {
        lines.extend(set_aside(answer, &shown));
    }
    lines.extend(lacks(&answer.quality));
    lines.push(verdict(&answer.quality));
    lines.join("\n") + "\n"
}

/// Whether a role's lines would only repeat what those of its children say.
fn only_minds_children(answer: &Answer, index: usize) -> bool {
    let (role, waits) = (&answer.roles[index], answer.waits.iter().filter(|it| it.role == index));
    let joins =
        waits.filter(|it| it.kind == Kind::Child).fold(0, |sum: u64, it| sum.saturating_add(it.time.0));
    joins > role.times.observed.0 / 10 * 9 && role.delay.0 < answer.wall.0 / 10
}

fn headline(answer: &Answer) -> Vec<String> {
    let (wall, mut lines) = (format!("{} wall.", time(answer.wall)), Vec::new());
    for cycle in &answer.deadlocks {
        let lead = if lines.is_empty() { &wall } else { "Another." };
        lines.push(format!("{lead} Deadlock of {}:", counted(cycle.len() as u64, "thread")));
        lines.extend(cycle.iter().flat_map(stuck));
    }
    match &answer.bottleneck {
        _ if !lines.is_empty() => {}
        Some(bottleneck) => {
            let is_guess = answer.quality.method == Method::Switches && !answer.quality.has_wakers;
            let doubt = if is_guess { ", at a guess" } else { "" };
            lines.push(format!("{wall} Slowest link{doubt}: {}", slowest(bottleneck, answer)));
            lines.extend(
                callers(&bottleneck.stack, bottleneck.activity == Activity::Running)
                    .map(|it| format!("  {it}")),
            );
        }
        None if answer.quality.lacks_returns => lines.push(format!(
            "{wall} The recording has threads leave their CPUs, but not come back. Add -a or --switch-events."
        )),
        None => lines.push(format!("{wall} Nothing was held up: every thread waited for work.")),
    }
    if let (Basis::Stopwatch(who), true) = (&answer.basis, answer.deadlocks.is_empty()) {
        lines.push(format!(
            "  The run is as long as {} sleeps. This is what held the others up meanwhile.",
            thread(who)
        ));
    }
    if !answer.stuck.is_empty() {
        lines.push("Blocked throughout:".into());
        lines.extend(answer.stuck.iter().take(NAMES).flat_map(stuck));
        lines
            .extend(answer.stuck.len().checked_sub(NAMES + 1).map(|more| format!("  and {} more", more + 1)));
    }
    lines
}

fn slowest(bottleneck: &Bottleneck, answer: &Answer) -> String {
    let what = match bottleneck.activity {
        Activity::Running => "running".into(),
        Activity::Runnable => "waiting for a CPU".into(),
        Activity::Blocked => match answer.waits.first() {
            Some(waits) if waits.call == b"futex" => format!("waiting for {}", subject(waits)),
            waits => format!("in {}", waits.map_or("a wait".into(), subject)),
        },
    };
    let (name, percent) = (label(&answer.roles[bottleneck.role]), 100.0 * bottleneck.share);
    match answer.basis {
        Basis::Path => format!("{name}, {} ({percent:.0}%) {what}", time(bottleneck.delay)),
        _ => format!("{name}, {percent:.0}% of all delay {what}"),
    }
}

fn stuck(stuck: &Stuck) -> impl Iterator<Item = String> {
    let (who, object) = (thread(&stuck.who), name(&stuck.object));
    let what = match (&stuck.holder, stuck.kind) {
        (Some(holder), Kind::Child) => format!("the end of {}", thread(holder)),
        (Some(holder), _) => format!("lock {object}, which {} holds", thread(holder)),
        (None, _) => format!("lock {object}"),
    };
    [format!("  {who} waits for {what}")]
        .into_iter()
        .chain(callers(&stuck.stack, false).map(|it| format!("    {it}")))
}

fn role(answer: &Answer, index: usize, shows_idle: bool) -> Vec<String> {
    let role @ Role { times, functions, .. } = &answer.roles[index];
    let parts = [
        Some((times.running, "running")),
        times.runnable.map(|time| (time, "waiting for a CPU")),
        Some((
            times.blocked,
            if times.runnable.is_some() { "blocked" } else { "blocked or waiting for a CPU" },
        )),
        Some((times.unknown, "unknown")).filter(|(time, _)| time.0 > times.observed.0 / 1000),
    ];
    let (unit, size, decimals) = scale(times.observed);
    let part = |(time, what): (Nanos, &str)| format!("{:.decimals$} {what}", time.0 as f64 / size);
    let total = times.observed.0 as f64 / size;
    let mut lines = vec![format!(
        "{}   {total:.decimals$} {unit} = {}",
        label(role),
        joined(parts.into_iter().flatten().map(part), " + ")
    )];

    let is_notable = |time: Nanos| time.0 > times.observed.0 / SMALL;
    let is_shown = |it: &&Waits| {
        (shows_idle || !it.is_idle) && (is_notable(it.time) || it.delay.0 > answer.wall.0 / SMALL)
    };
    let worst = answer.waits.iter().filter(|it| it.role == index).filter(is_shown);
    let mut worst: Vec<_> = worst.take(if shows_idle { usize::MAX } else { WAITS }).collect();
    worst.sort_by_key(|waits| Reverse(waits.time));
    lines.extend(worst.into_iter().flat_map(|waits| wait_lines(waits, answer)));
    if is_notable(times.running) && !functions.is_empty() {
        let hot =
            functions.iter().take(FUNCTIONS).enumerate().filter(|(rank, it)| *rank == 0 || is_notable(it.1));
        let hot = hot.map(|(_, (function, spent))| format!("{} {}", name(function), time(*spent)));
        lines.push(format!("{:>10} {:>7}  running: {}", time(times.running), "", joined(hot, ", ")));
    }
    lines
}

fn wait_lines(waits: &Waits, answer: &Answer) -> Vec<String> {
    let (count, idle) = (
        if waits.count > 0 { format!("{}x", waits.count) } else { String::new() },
        if waits.is_idle { "idle " } else { "" },
    );
    let mut first =
        format!("{:>10} {count:>7}  {idle}{}: {}", time(waits.time), waits.kind.name(), subject(waits));
    if waits.count > 1 {
        first += &format!(", p50 {}, max {}", time(waits.median), time(waits.longest));
    }
    let waker = waits.waker.as_ref().map(|waker| {
        let who = waker.role.map_or_else(|| thread(&waker.who), |role| name(&answer.roles[role].name));
        let place = waker.stack.iter().find(|step| step.is_own).map(|own| format!(" in {}", step(own)));
        let is_holder = waits.kind == Kind::Lock && !waits.is_for_signal && waker.stack.is_empty();
        format!("{} by {who}{}", if is_holder { "held" } else { "woken" }, place.unwrap_or_default())
    });
    let details = callers(&waits.stack, false).into_iter().chain(waker);
    [first].into_iter().chain(details.map(|detail| format!("{:20}{detail}", ""))).collect()
}

/// The call and its object, as `fsync(/data/journal)`.
fn subject(waits: &Waits) -> String {
    let others = (waits.objects > 1).then(|| format!(" and {} more", waits.objects - 1));
    let object = format!("{}{}", Plain(&waits.object), others.unwrap_or_default());
    match (waits.kind, &waits.call[..]) {
        (Kind::Lock, _) if waits.is_for_signal && !object.is_empty() => format!("a signal on {object}"),
        (Kind::Lock, b"futex") if !object.is_empty() => object,
        (Kind::Child, b"futex") => "a thread's end".into(),
        (Kind::PageFault, _) => "a fault".into(),
        (_, b"") => "an unknown call".into(),
        (_, call) if object.is_empty() => name(call),
        (_, call) => format!("{}({object})", name(call)),
    }
}

/// The program's own innermost functions, or failing that any. `from_leaf` begins with the innermost of all.
fn callers(stack: &Stack, from_leaf: bool) -> Option<String> {
    let has_own = stack.iter().any(|step| step.is_own);
    // The outermost are only the thread's start.
    let inner = stack.iter().position(Step::is_unnamed).map_or(0..CALLERS, |at| at.saturating_sub(1)..at + 1);
    let is_shown = |(depth, step): &(usize, &Step)| {
        step.is_own || (!has_own && inner.contains(depth)) || (from_leaf && *depth == 0)
    };
    let mut steps: Vec<_> = stack.iter().enumerate().filter(is_shown).map(|(_, it)| step(it)).collect();
    steps.dedup();
    (!steps.is_empty()).then(|| joined(steps.iter().take(CALLERS), " < "))
}

fn step(Step { function, line, .. }: &Step) -> String {
    let line = line.as_ref().map(|(file, line)| format!(" {}:{line}", Plain(file)));
    name(function) + &line.unwrap_or_default()
}

/// The roles that have no lines, and the waits for work of those that have.
fn set_aside(answer: &Answer, shown: &[usize]) -> Option<String> {
    let hidden = |is_idle| {
        answer
            .roles
            .iter()
            .enumerate()
            .filter(move |(index, role)| role.is_idle == is_idle && !shown.contains(index))
    };
    let partly = shown.iter().filter_map(|&index| {
        let (role, waits) =
            (&answer.roles[index], answer.waits.iter().filter(|it| it.role == index && it.is_idle));
        let idle = waits.fold(0, |sum: u64, waits| sum.saturating_add(waits.time.0));
        (idle > role.times.observed.0 / SMALL).then(|| format!("{} for {}", label(role), time(Nanos(idle))))
    });
    let labels = |is_idle| list(hidden(is_idle).map(|(_, role)| label(role)));
    let lists =
        [("Idle throughout", labels(true)), ("Idle at times", list(partly)), ("Left out", labels(false))];
    let parts: Vec<_> =
        lists.into_iter().filter_map(|(title, names)| Some(format!("{title}: {}.", names?))).collect();
    (!parts.is_empty()).then(|| format!("{} --idle shows all.", parts.join(" ")))
}

fn list(names: impl Iterator<Item = String>) -> Option<String> {
    let mut names = Vec::from_iter(names);
    if names.len() > NAMES {
        let more = names.split_off(NAMES - 1).len();
        names.push(format!("{more} more"));
    }
    let last = names.pop()?;
    Some(if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) })
}

/// What the method can't tell, and how to get it.
fn lacks(quality: &Quality) -> Option<String> {
    let Quality { method, has_wakers, has_stacks, has_samples, .. } = *quality;
    let missing = [
        (!has_wakers, "who woke whom"),
        (!has_stacks, "where threads waited"),
        (method == Method::Proc && has_stacks, "the stacks of most short waits"),
        (method == Method::Switches, "which files and locks they waited for"),
        (method == Method::Switches && !has_wakers, "the wait for a CPU after a wakeup"),
        (!has_samples, "where they ran"),
        (quality.lacks_kernel, "where threads ran in the kernel"),
    ];
    let missing =
        list(missing.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, what)| what.into()))?;
    match method {
        Method::Bpf => None,
        Method::Proc => {
            Some(format!("Without BPF this lacks {missing}. Run as root, or with CAP_BPF and CAP_PERFMON."))
        }
        Method::Switches => {
            Some(format!("This recording can't tell {missing}. Record with `dwell why -o FILE`."))
        }
    }
}

fn verdict(quality: &Quality) -> String {
    let unnamed = list(quality.unnamed.iter().map(|binary| name(binary)));
    let faults = [
        (quality.lost, format!("{} lost", counted(quality.lost, "record"))),
        (quality.lost_waits, format!("{} lost or without a stack", counted(quality.lost_waits, "wait"))),
        (quality.lost_threads, format!("{} not followed", counted(quality.lost_threads, "thread"))),
        (quality.throttled, format!("throttled {}", counted(quality.throttled, "time"))),
        (quality.cut, format!("{} cut short", counted(quality.cut, "stack"))),
    ];
    let faults = faults.into_iter().filter(|(count, _)| *count > 0).map(|(_, fault)| fault);
    let faults: Vec<_> =
        faults.chain(unnamed.map(|binaries| format!("unnamed frames in {binaries}"))).collect();
    match &faults[..] {
        [] => "Recording: nothing lost, throttled, cut or unnamed.".into(),
        faults => format!("Recording: {}.", faults.join("; ")),
    }
}

fn label(role: &Role) -> String {
    if role.threads > 1 { format!("{} x{}", name(&role.name), role.threads) } else { name(&role.name) }
}

fn thread(who: &Who) -> String {
    format!("{} ({})", name(&who.comm), who.task.tid)
}

/// A long name loses its middle.
fn name(bytes: &[u8]) -> String {
    let mut letters: Vec<_> = Plain(bytes).to_string().chars().collect();
    if letters.len() > LONGEST_NAME {
        letters.splice(LONGEST_NAME / 2..letters.len() - LONGEST_NAME / 2 + 1, ['…']);
    }
    String::from_iter(letters)
}

fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// The unit that suits a time, its size in nanoseconds, and the decimals that give three digits.
fn scale(time: Nanos) -> (&'static str, f64, usize) {
    let units = [("s", 1e9), ("ms", 1e6), ("us", 1e3)];
    let (unit, size) =
        units.into_iter().find(|&(_, size)| time.0 as f64 >= 0.9995 * size).unwrap_or(units[2]);
    (unit, size, [9.995, 99.95].into_iter().filter(|&limit| time.0 as f64 / size < limit).count())
}

/// A time in the unit that suits it, to about three digits.
pub fn time(time: Nanos) -> String {
    let (unit, size, decimals) = scale(time);
    format!("{:.decimals$} {unit}", time.0 as f64 / size)
}
