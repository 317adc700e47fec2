//! What `evlist` shows.

use dwell_format::attr::kind;
use dwell_format::features::Groups;
use dwell_format::{AttrFlags, Error, Event, Header};
use dwell_tracepoint::Format;

use crate::attr_text::Names;
use crate::header::group_text;
use crate::plain::{Plain, joined, put};

/// What to say of each event besides its name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Details {
    /// Every attribute that is set.
    pub attrs: bool,
    /// Its frequency or period, which `attrs` includes.
    pub rate: bool,
    /// A tracepoint's fields.
    pub trace_fields: bool,
    /// Only its group, on one line with the other members.
    pub groups: bool,
}

/// Appends a line for each event, then tips on the details that were not asked for.
pub fn write(out: &mut Vec<u8>, header: &Header, details: Details) -> Result<(), Error> {
    let names = Names::new(&header.features);
    let Groups(groups) = header.features.get()?.unwrap_or_default();
    let mut groups = groups.iter().filter(|group| group.members > 1).peekable();
    let has_groups = groups.peek().is_some();
    let mut index = 0;
    while let Some(event) = header.events.get(index) {
        if let Some(group) = groups.next_if(|group| details.groups && group.leader as usize == index) {
            put!(out, "{}\n", group_text(group, header, &names));
            index += group.members as usize;
            continue;
        }
        let clauses = if details.groups { Vec::new() } else { clauses(event, &names, details) };
        let colon = if clauses.is_empty() { "" } else { ": " };
        put!(out, "{}{colon}{}\n", Plain(names.of(event)), joined(clauses, ", "));
        index += 1;
    }
    if !details.trace_fields && header.events.iter().any(|event| event.attr.kind == kind::TRACEPOINT) {
        put!(out, "# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events\n");
    }
    if has_groups && !details.groups {
        put!(out, "# Tip: use 'perf evlist -g' to show group information\n");
    }
    Ok(())
}

fn clauses(Event { attr, .. }: &Event, names: &Names, details: Details) -> Vec<String> {
    let mut clauses = Vec::new();
    if details.attrs {
        clauses.push(names.describe(attr, ": "));
    } else if details.rate {
        let unit = if attr.flags.contains(AttrFlags::FREQ) { "freq" } else { "period" };
        clauses.push(format!("sample_{unit}={}", attr.sample_period));
    }
    if details.trace_fields {
        let fields = names.format(attr).into_iter().flat_map(Format::own_fields);
        let fields = joined(fields.map(|field| Plain(&field.name)), ",");
        clauses.push(match attr.kind {
            kind::TRACEPOINT if fields.is_empty() => "(no trace field)".to_owned(),
            kind::TRACEPOINT => format!("trace_fields: {fields}"),
            _ => "(not a tracepoint)".to_owned(),
        });
    }
    clauses
}
