//! What a workload says of itself. `workloads/off_cpu/truth.h` tells how it knows.

use super::profile::Profile;
use super::{Verdict, ensure};
use crate::support::Sandbox;

/// Bounds on a thread's total (`thread`), a count of its waits (`count`), or the time under a function.
#[derive(Debug)]
pub struct Fact {
    pub name: String,
    pub tid: u32,
    pub least: u64,
    pub most: u64,
}

impl Fact {
    pub fn admits(&self, value: u64, percent: u64) -> Verdict {
        // Two readings of one quantity can cross by a few nanoseconds a wait.
        let (least, most) = (self.least.min(self.most), self.least.max(self.most));
        let range = least - least * percent / 100..=most + most * percent / 100;
        ensure(range.contains(&value), || format!("{value} is not within {percent}% of {self:?}"))
    }
}

pub struct Truth(pub Vec<Fact>);

impl Truth {
    /// Reads the facts, of which there must be `count`.
    #[track_caller]
    pub fn read(sandbox: &Sandbox, count: usize) -> Self {
        let text = std::fs::read_to_string(sandbox.path("truth")).unwrap();
        let fact = |line: &str| {
            let [name, tid, least, most] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let time = |text: &str| text.parse::<i64>().unwrap().max(0) as u64;
            Fact { name: name.into(), tid: tid.parse().unwrap(), least: time(least), most: time(most) }
        };
        assert_eq!(text.lines().count(), count, "{text}");
        Self(text.lines().map(fact).collect())
    }

    pub fn fact(&self, name: &str) -> &Fact {
        self.0.iter().find(|fact| fact.name == name).unwrap()
    }

    /// Each thread's total is within 1%, and each call site's within 5%. A site's time counts only where
    /// its stack goes on to `main`, or in another thread to that thread's first function.
    pub fn matches(&self, profile: &Profile) -> Verdict {
        self.0.iter().try_for_each(|fact| match fact.name.as_str() {
            "thread" => fact.admits(profile.total(fact.tid), 1),
            site => {
                let is_main_thread = profile.of(fact.tid).all(|wait| wait.pid == wait.tid);
                fact.admits(profile.under(fact.tid, &[site, if is_main_thread { "main" } else { "live" }]), 5)
            }
        })
    }
}
