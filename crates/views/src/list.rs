//! The events and metrics of a machine: for people, as bare names, or as JSON.

use std::collections::HashSet;
use std::io::{self, Write};

use dwell_events::listing::{Category, Entry, Listing};
use dwell_events::metrics::Metric;

const WIDTH: usize = 79;

/// How much to say of each event and metric.
#[derive(Clone, Copy, Debug)]
pub struct Detail {
    /// Its one-line description.
    pub description: bool,
    /// Its full description, where there is one.
    pub long_description: bool,
    /// An event's terms, and a metric's formula and threshold.
    pub definition: bool,
}

/// Writes a listing for people.
pub fn write_text(out: &mut impl Write, listing: &Listing, detail: Detail) -> io::Result<()> {
    let mut topic = "";
    for entry in &listing.events {
        match entry.topic.as_str() {
            same if same == topic => {}
            "" => writeln!(out)?,
            new => writeln!(out, "\n{new}:")?,
        }
        topic = &entry.topic;
        write_event(out, entry, detail)?;
    }
    if !listing.groups.is_empty() {
        writeln!(out, "\nMetric Groups:")?;
    }
    for (index, (group, metrics)) in listing.groups.iter().enumerate() {
        match metrics.is_empty() {
            true => writeln!(out, "{}{group}", if index == 0 { "\n" } else { "" })?,
            false => writeln!(out, "\n{group}:")?,
        }
        metrics.iter().try_for_each(|metric| write_metric(out, metric, detail))?;
    }
    if !listing.metrics.is_empty() {
        writeln!(out, "\nMetrics:\n")?;
    }
    listing.metrics.iter().try_for_each(|metric| write_metric(out, metric, detail))
}

fn write_event(out: &mut impl Write, entry: &Entry, detail: Detail) -> io::Result<()> {
    let names = match entry.alias.as_str() {
        "" => entry.name.clone(),
        alias => format!("{} OR {alias}", entry.name),
    };
    match entry.topic.as_str() {
        "" => writeln!(out, "  {names:<50} [{}]", category_name(entry.category))?,
        _ => writeln!(out, "  {names}")?,
    }
    if let Some(text) = description(&entry.description, &entry.long_description, detail) {
        write_wrapped(out, &format!("{}. Unit: {}", text.trim_end().trim_end_matches('.'), entry.pmu))?;
    }
    if detail.definition && !entry.encoding.is_empty() {
        writeln!(out, "        {}", entry.encoding)?;
    }
    Ok(())
}

fn write_metric(out: &mut impl Write, metric: &Metric, detail: Detail) -> io::Result<()> {
    writeln!(out, "  {}", metric.name)?;
    if let Some(text) = description(&metric.description, &metric.long_description, detail) {
        let unit = metric.pmu.as_ref().map(|pmu| format!(". Unit: {pmu}")).unwrap_or_default();
        write_wrapped(out, &format!("{}{unit}", text.trim_end_matches('.')))?;
    }
    let formulas = [&metric.expression, &metric.threshold].into_iter();
    formulas
        .filter(|text| detail.definition && !text.is_empty())
        .try_for_each(|text| write_wrapped(out, text))
}

fn description<'a>(brief: &'a str, long: &'a str, detail: Detail) -> Option<&'a str> {
    let choices = [(long, detail.long_description), (brief, detail.description)];
    choices.into_iter().find(|(text, is_wanted)| *is_wanted && !text.is_empty()).map(|(text, _)| text)
}

/// Writes text in brackets, indented and broken between words.
fn write_wrapped(out: &mut impl Write, text: &str) -> io::Result<()> {
    const INDENT: &str = "       ";
    let mut line = String::from(INDENT);
    for (index, word) in text.split_whitespace().enumerate() {
        if index > 0 && line.len() + 1 + word.len() >= WIDTH {
            writeln!(out, "{line}")?;
            line.truncate(INDENT.len());
        }
        line.extend([if index == 0 { "[" } else { " " }, word]);
    }
    writeln!(out, "{line}]")
}

fn category_name(category: Category) -> &'static str {
    match category {
        Category::Hardware | Category::Cache | Category::Pmu => "Kernel PMU event",
        Category::Tracepoint => "Tracepoint event",
        Category::RawForm => "Raw event descriptor",
        Category::BreakpointForm => "Hardware breakpoint",
    }
}

/// Writes each name once, with a space after it, as shell completion wants them.
pub fn write_names(out: &mut impl Write, listings: &[Listing]) -> io::Result<()> {
    let mut names = Vec::new();
    for listing in listings {
        names.extend(listing.events.iter().map(|it| if it.alias.is_empty() { &it.name } else { &it.alias }));
        for (group, metrics) in &listing.groups {
            names.push(group);
            names.extend(metrics.iter().map(|metric| &metric.name));
        }
        names.extend(listing.metrics.iter().map(|metric| &metric.name));
    }
    let mut seen = HashSet::new();
    names.into_iter().filter(|name| seen.insert(*name)).try_for_each(|name| write!(out, "{name} "))
}

/// Writes one array, with an object for each event and metric.
pub fn write_json(out: &mut impl Write, listings: &[Listing]) -> io::Result<()> {
    let mut objects = Vec::new();
    let mut seen = HashSet::new();
    for listing in listings {
        objects.extend(listing.events.iter().map(event_object));
        let bare_groups = listing.groups.iter().filter(|(_, metrics)| metrics.is_empty());
        objects.extend(bare_groups.map(|(group, _)| object(&[("MetricGroup", group)])));
        let metrics = listing.groups.values().flatten().chain(&listing.metrics);
        objects.extend(metrics.filter(|metric| seen.insert((&metric.name, &metric.pmu))).map(metric_object));
    }
    writeln!(out, "[\n{}\n]", objects.join(",\n"))
}

fn event_object(entry: &Entry) -> String {
    let scale_unit = entry.scale_unit.as_ref().map(|(scale, unit)| format!("{}{unit}", scale_text(*scale)));
    object(&[
        ("Unit", &entry.pmu),
        ("Topic", &entry.topic),
        ("EventName", &entry.name),
        ("EventAlias", &entry.alias),
        ("ScaleUnit", &scale_unit.unwrap_or_default()),
        ("EventType", category_name(entry.category)),
        ("Deprecated", if entry.deprecated { "1" } else { "" }),
        ("BriefDescription", &entry.description),
        ("PublicDescription", &entry.long_description),
        ("Encoding", &entry.encoding),
    ])
}

/// As C's `%G` has it, but with every digit.
fn scale_text(scale: f64) -> String {
    match format!("{scale:E}").split_once("E-") {
        Some((digits, exponent)) if scale < 1e-4 => format!("{digits}E-{exponent:0>2}"),
        _ => scale.to_string(),
    }
}

fn metric_object(metric: &Metric) -> String {
    object(&[
        ("MetricGroup", &metric.groups.join(";")),
        ("MetricName", &metric.name),
        ("MetricExpr", &metric.expression),
        ("MetricThreshold", &metric.threshold),
        ("ScaleUnit", &metric.scale_unit),
        ("BriefDescription", &metric.description),
        ("PublicDescription", &metric.long_description),
        ("Unit", metric.pmu.as_deref().unwrap_or("default_core")),
    ])
}

/// Empty values are left out.
fn object(fields: &[(&str, &str)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines = given.map(|(key, value)| format!("\t\"{key}\": {}", serde_json::Value::from(*value)));
    format!("{{\n{}\n}}", Vec::from_iter(lines).join(",\n"))
}
