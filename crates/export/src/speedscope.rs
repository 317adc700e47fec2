//! The format of speedscope: all threads together, and then each in the order of time.

use std::io::{self, Write};

use dwell_analysis::profile::{PathId, Profile, Unit};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::text::{text, thread_title};

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    exporter: &'static str,
    name: String,
    shared: serde_json::Value,
    profiles: Vec<Sampled<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled<'a> {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Vec<Stack<'a>>,
    weights: Vec<u64>,
}

struct Stack<'a>(&'a Profile, PathId);

impl Serialize for Stack<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.functions(self.1).map(|function| function.0))
    }
}

impl<'a> Sampled<'a> {
    fn new(name: String, profile: &Profile) -> Self {
        let unit = if profile.unit == Unit::Nanoseconds { "nanoseconds" } else { "none" };
        Self { name, unit, start_value: 0, end_value: 0, samples: Vec::new(), weights: Vec::new() }
    }

    fn push(&mut self, stack: Stack<'a>, weight: u64) {
        self.end_value = self.end_value.saturating_add(weight);
        match self.weights.last_mut().filter(|_| self.samples.last().is_some_and(|last| last.1 == stack.1)) {
            Some(last) => *last = last.saturating_add(weight),
            None => {
                self.samples.push(stack);
                self.weights.push(weight);
            }
        }
    }
}

/// Waits that have no time come last in their thread.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let (tasks, places) = profile.tasks();
    let mut profiles = Vec::from_iter(tasks.iter().map(|thread| Sampled::new(thread_title(thread), profile)));
    let timed = profile.moments.iter().map(|moment| (&profile.entries[moment.entry as usize], moment.weight));
    for (entry, weight) in
        timed.chain(profile.entries.iter().zip(profile.unplaced())).filter(|part| part.1 > 0)
    {
        profiles[places[entry.thread as usize]].push(Stack(profile, entry.path), weight);
    }
    profiles.retain(|thread| thread.end_value > 0);
    if profiles.len() != 1 {
        let mut all = Sampled::new("All threads".into(), profile);
        profile.entries.iter().for_each(|entry| all.push(Stack(profile, entry.path), entry.weight.period));
        profiles.insert(0, all);
    }
    let frames = profile
        .names
        .functions()
        .iter()
        .map(|it| json!({ "name": text(&it.name), "file": text(&it.binary) }));
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        exporter: concat!("dwell@", env!("CARGO_PKG_VERSION")),
        name: text(&profile.name),
        shared: json!({ "frames": Vec::from_iter(frames) }),
        profiles,
    };
    Ok(serde_json::to_writer(out, &file)?)
}
