//! The answer as JSON. `docs/why-json.md` is its contract: keys may be added, and none changed.

use dwell_analysis::why::{
    Activity, Answer, Basis, Bottleneck, Method, Quality, Stack, Stuck, Thread, Waits, Who,
};
use dwell_format::Nanos;
use serde_json::{Value, json};

const SCHEMA: u32 = 1;

/// One object, and a newline.
pub fn json(answer: &Answer) -> String {
    let cycle = |cycle: &Vec<Stuck>| Value::from_iter(cycle.iter().map(|stuck| stuck.who.task.tid.0));
    let role = |role: &dwell_analysis::why::Role| {
        let functions = role.functions.iter().map(|(name, time)| json!({ "name": text(name), "ns": time.0 }));
        json!({
            "name": text(&role.name),
            "threads": role.threads,
            "idle": role.is_idle,
            "delay_ns": role.delay.0,
            "functions": answer.quality.has_samples.then(|| Value::from_iter(functions)),
        })
    };
    let whole = json!({
        "schema": SCHEMA,
        "wall_ns": answer.wall.0,
        "basis": if answer.basis == Basis::Path { "critical path" } else { "all threads" },
        "quality": quality(&answer.quality),
        "threads": Value::from_iter(answer.threads.iter().map(thread)),
        "roles": Value::from_iter(answer.roles.iter().map(role)),
        "waits": Value::from_iter(answer.waits.iter().map(waits)),
        "bottleneck": answer.bottleneck.as_ref().map(|it| bottleneck(it, answer)),
        "deadlocks": Value::from_iter(answer.deadlocks.iter().map(cycle)),
        "stuck": Value::from_iter(answer.deadlocks.iter().flatten().chain(&answer.stuck).map(stuck)),
    });
    format!("{whole:#}\n")
}

/// Null for what is empty.
fn text(name: &[u8]) -> Value {
    (!name.is_empty()).then(|| String::from_utf8_lossy(name)).into()
}

fn stack(stack: &Stack) -> Value {
    (!stack.is_empty()).then(|| Value::from_iter(stack.iter().map(|step| text(&step.function)))).into()
}

/// An object with a thread's ids and name.
fn about(who: &Who, mut object: Value) -> Value {
    object["pid"] = (who.task.pid.0 >= 0).then_some(who.task.pid.0).into();
    object["tid"] = who.task.tid.0.into();
    object["comm"] = String::from_utf8_lossy(&who.comm).into();
    object
}

fn thread(Thread { who, role, times }: &Thread) -> Value {
    let account = json!({
        "role": role,
        "observed_ns": times.observed.0,
        "running_ns": times.running.0,
        "runnable_ns": times.runnable.map(|time| time.0),
        "blocked_ns": times.blocked.0,
        "unknown_ns": times.unknown.0,
    });
    about(who, account)
}

fn waits(waits: &Waits) -> Value {
    let site = waits.stack.iter().find(|step| step.is_own).and_then(|step| step.line.as_ref());
    let if_counted = |time: Nanos| (waits.count > 0).then_some(time.0);
    let sums = json!({
        "role": waits.role,
        "kind": waits.kind.name(),
        "call": text(&waits.call),
        "object": text(&waits.object),
        "objects": waits.objects,
        "ns": waits.time.0,
        "count": waits.count,
        "p50_ns": if_counted(waits.median),
        "max_ns": if_counted(waits.longest),
        "delay_ns": waits.delay.0,
        "idle": waits.is_idle,
        "stack": stack(&waits.stack),
        "source": site.map(|(file, line)| format!("{file}:{line}")),
        "waker": waits.waker.as_ref().map(|waker| about(&waker.who, json!({ "stack": stack(&waker.stack) }))),
    });
    about(&waits.who, sums)
}

fn bottleneck(bottleneck: &Bottleneck, answer: &Answer) -> Value {
    let (state, waits) = match bottleneck.activity {
        Activity::Running => ("running", None),
        Activity::Runnable => ("runnable", None),
        Activity::Blocked => ("blocked", answer.waits.first()),
    };
    let cause = json!({
        "role": bottleneck.role,
        "state": state,
        "kind": waits.map(|waits| waits.kind.name()),
        "object": waits.map(|waits| text(&waits.object)),
        "stack": stack(&bottleneck.stack),
        "delay_ns": bottleneck.delay.0,
        "share": bottleneck.share,
    });
    about(&bottleneck.who, cause)
}

fn stuck(stuck: &Stuck) -> Value {
    let holder = stuck.holder.as_ref().map(|holder| holder.task.tid.0);
    let (object, stack) = (text(&stuck.object), stack(&stuck.stack));
    about(
        &stuck.who,
        json!({ "kind": stuck.kind.name(), "object": object, "stack": stack, "holder": holder, "ns": stuck.time.0 }),
    )
}

fn quality(quality: &Quality) -> Value {
    json!({
        "method": match quality.method {
            Method::Bpf => "bpf",
            Method::Proc => "proc",
            Method::Switches => "switches",
        },
        "returns": !quality.lacks_returns,
        "wakers": quality.has_wakers,
        "stacks": quality.has_stacks,
        "samples": quality.has_samples,
        "kernel": quality.has_samples && !quality.lacks_kernel,
        "lost": quality.lost,
        "lost_waits": quality.lost_waits,
        "lost_threads": quality.lost_threads,
        "throttled": quality.throttled,
        "cut": quality.cut,
        "unnamed": Value::from_iter(quality.unnamed.iter().map(|name| text(name))),
        "sampling_ns": quality.sampling.0,
    })
}
