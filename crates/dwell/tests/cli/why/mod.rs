//! `why`, on workloads whose true cause is known. All are optimised, and keep no frame pointers.

mod causes;
mod deadlocks;
mod files;
mod made_up;
mod unprivileged;

use serde_json::Value;

use crate::support::{Finished, Sandbox};

/// The ways in which waits can be recorded as root.
const WHYS: [&str; 3] =
    ["dwell why", "env DWELL_OFF_CPU_PATH=switch-out dwell why", "env DWELL_OFF_CPU_PATH=proc dwell why"];

/// A sandbox of its own, with these workloads.
fn with(sources: &[&str]) -> Sandbox {
    let sandbox = Sandbox::alone();
    for source in sources {
        sandbox.build(&format!("why/{source}"), if source.ends_with(".rs") { "" } else { "-g" });
    }
    sandbox
}

/// The JSON answer. Making one checks that its accounts add up.
struct Answer(Value);

impl Answer {
    #[track_caller]
    fn of(run: &Finished) -> Self {
        let answer = Self(serde_json::from_str(&run.out).unwrap_or_else(|_| panic!("{run:?}")));
        assert_eq!(answer.0["schema"], 1);
        let sum =
            |list, key: &str| answer.all(list).iter().map(|it| it[key].as_u64().unwrap_or(0)).sum::<u64>();
        for thread in answer.all("threads") {
            let parts = ["running_ns", "runnable_ns", "blocked_ns", "unknown_ns"];
            let parts: u64 = parts.iter().map(|part| thread[part].as_u64().unwrap_or(0)).sum();
            assert_eq!(thread["observed_ns"], parts, "{thread}");
        }
        let (blocked, waits) = (sum("threads", "blocked_ns"), sum("waits", "ns"));
        assert!(blocked.abs_diff(waits) <= blocked / 100, "{blocked} {waits}");
        answer
    }

    fn all(&self, list: &str) -> &[Value] {
        self.0[list].as_array().unwrap()
    }

    /// The most harmful waits that match.
    #[track_caller]
    fn waits(&self, comm: &str, kind: &str) -> &Value {
        let is_match = |waits: &&Value| text(&waits["comm"]).starts_with(comm) && waits["kind"] == kind;
        self.all("waits").iter().find(is_match).unwrap_or_else(|| panic!("no {kind} of {comm} in {self}"))
    }

    /// Asserts the most harmful waits. They are the bottleneck too, unless the machine is short of CPUs.
    #[track_caller]
    fn assert_blocked(&self, comm: &str, kind: &str, function: &str) -> &Value {
        let (worst, bottleneck) = (self.waits(comm, kind), &self.0["bottleneck"]);
        assert!(has(&worst["stack"], function) && worst["idle"] == false, "{self}");
        if bottleneck["state"] != "runnable" {
            assert!(worst == &self.all("waits")[0] && text(&bottleneck["comm"]).starts_with(comm), "{self}");
            assert!(has(&bottleneck["stack"], function), "{self}");
        }
        worst
    }

    /// Asserts that the bottleneck is a function that runs, or would if it had a CPU.
    #[track_caller]
    fn assert_busy(&self, comm: &str, function: &str) {
        let bottleneck = &self.0["bottleneck"];
        assert!(bottleneck["comm"] == comm && bottleneck["state"] != "blocked", "{self}");
        assert!(has(&bottleneck["stack"], function), "{self}");
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(formatter, "{}\n{}", self.0["bottleneck"], self.0["quality"])?;
        self.all("waits")
            .iter()
            .take(8)
            .chain(self.all("threads"))
            .try_for_each(|it| writeln!(formatter, "{it}"))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn has(stack: &Value, function: &str) -> bool {
    stack.as_array().is_some_and(|stack| stack.iter().any(|name| text(name).ends_with(function)))
}
