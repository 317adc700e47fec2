//! `stat`, against workloads that measure themselves and against perf.

mod files;
mod layout;
mod output;
mod runs;
mod script;
mod tool_events;

use serde_json::Value;

/// The objects that `-j` wrote.
#[derive(Debug)]
struct Rows(Vec<Value>);

impl Rows {
    fn parse(text: &str) -> Self {
        Self(
            text.lines()
                .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{text}")))
                .collect(),
        )
    }

    /// The rows of an event, which may have gained `:u`.
    fn of(&self, event: &str) -> impl Iterator<Item = &Value> {
        self.0
            .iter()
            .filter(move |row| row["event"].as_str().is_some_and(|it| it.trim_end_matches(":u") == event))
    }

    /// An event's sum over all rows that have a count. Times are in nanoseconds.
    fn sum(&self, event: &str) -> f64 {
        assert!(self.of(event).next().is_some(), "no {event} in {self:?}");
        self.of(event).filter_map(count).sum()
    }

    fn cpu_time(&self) -> f64 {
        self.sum("user_time") + self.sum("system_time")
    }

    fn keep(&self, is_wanted: impl Fn(&Value) -> bool) -> Self {
        Self(self.0.iter().filter(|row| is_wanted(row)).cloned().collect())
    }
}

fn count(row: &Value) -> Option<f64> {
    let value: f64 = row["counter-value"].as_str()?.parse().ok()?;
    Some(if row["unit"] == "msec" { value * 1e6 } else { value })
}
