//! Counts as one JSON object a line.

use std::fmt::Display;

use dwell_analysis::counts::{Row, Scope};

use super::{Page, Stamp, caption, known_measures, scope_heading, seconds, value_text};
use crate::plain::put;

pub(super) fn write(out: &mut Vec<u8>, page: &Page) {
    if page.style.metrics_only {
        return write_metrics(out, page);
    }
    let has_cgroups = page.has_cgroups();
    for row in &page.sheet.rows {
        let mut object = lead(page, row);
        object.text("counter-value", &value_text(row.value, 6));
        object.text("unit", &row.label.unit);
        object.text("event", &row.label.name);
        if has_cgroups {
            object.text("cgroup", row.label.cgroup.as_deref().unwrap_or_default());
        }
        if page.is_repeated() {
            object.number("variance", format_args!("{:.2}", row.deviation));
        }
        object.number("event-runtime", row.running.0);
        object.number("pcnt-running", format_args!("{:.2}", row.coverage()));
        // Each metric after the first gets an object of its own.
        for (index, (measure, value)) in known_measures(row).enumerate() {
            if index > 0 {
                std::mem::replace(&mut object, lead(page, row)).write(out);
            }
            object.text("metric-value", &format!("{value:.6}"));
            object.text("metric-unit", &caption(measure));
        }
        object.write(out);
    }
}

fn write_metrics(out: &mut Vec<u8>, page: &Page) {
    let (headings, lines) = page.metric_table();
    for line in lines {
        let mut object = lead(page, line.first);
        if let Some(cgroup) = &line.first.label.cgroup {
            object.text("cgroup", cgroup);
        }
        for (heading, value) in headings.iter().zip(line.values) {
            object.text(heading, value.as_deref().unwrap_or("none"));
        }
        object.write(out);
    }
}

/// The members before the count.
fn lead(page: &Page, row: &Row) -> Object {
    let mut object = Object::default();
    if let Stamp::Time(time) = page.stamp {
        object.number("interval", seconds(time));
    }
    match (scope_heading(page.sheet.aggregation), &row.scope) {
        (None, _) => {}
        (Some(key), Scope::Cpu(cpu)) => object.text(key, &cpu.to_string()),
        (Some(key), scope) => object.text(key, &scope.to_string()),
    }
    if page.sheet.aggregation.is_of_cpu_sets() {
        object.number("counters", row.counters);
    }
    object
}

/// Members in order, spaced as perf spaces them, since scripts match on that.
#[derive(Default)]
struct Object(Vec<String>);

impl Object {
    fn number(&mut self, key: &str, value: impl Display) {
        self.0.push(format!("{} : {value}", quoted(key)));
    }

    fn text(&mut self, key: &str, value: &str) {
        self.number(key, quoted(value));
    }

    fn write(self, out: &mut Vec<u8>) {
        put!(out, "{{{}}}\n", self.0.join(", "));
    }
}

/// Every control character is escaped, even those that JSON allows, so that none reaches a terminal.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
