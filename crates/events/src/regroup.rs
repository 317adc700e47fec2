//! Turns a group as written into groups that the kernel accepts.

use crate::error::Located;
use crate::syntax::Word;
use crate::{Class, Event};

/// Splits a group by PMU, since the kernel schedules a group on one. Events that need no counter
/// stay with the first.
pub(crate) fn by_pmu(events: Vec<Event>) -> Vec<Vec<Event>> {
    let mut pmus: Vec<String> = Vec::new();
    let mut groups = vec![Vec::new()];
    for event in events {
        let is_free = matches!(event.class, Class::Software | Class::Tool | Class::Hwmon);
        // An event that writes to an AUX area must stay with the event that owns the area.
        let uses_aux = event.attr.flags.contains(dwell_format::AttrFlags::AUX_OUTPUT)
            || event.attr.aux_sample_size != 0
            || event.attr.aux_action != 0 && event.class == Class::Core;
        let mut index = 0;
        if !(is_free || uses_aux || event.modifiers.no_regroup) {
            index = pmus.iter().position(|pmu| *pmu == event.pmu).unwrap_or_else(|| {
                pmus.push(event.pmu.clone());
                pmus.len() - 1
            });
            groups.resize_with(pmus.len(), Vec::new);
        }
        groups[index].push(event);
    }
    groups.iter_mut().for_each(|events| lead_with_slots(events));
    groups
}

/// Intel's top-down metrics are fractions of `slots`, which must lead their group.
fn lead_with_slots(events: &mut [Event]) {
    let is = |event: &Event, wanted: fn(u64) -> bool| {
        matches!(event.pmu.as_str(), "cpu" | "cpu_core")
            && event.attr.kind == dwell_format::attr::kind::RAW
            && wanted(event.attr.config)
    };
    if events.iter().any(|event| is(event, |config| config & !0x0f00 == 0x8000))
        && let Some(slots) = events.iter().position(|event| is(event, |config| config == 0x0400))
    {
        events[..=slots].rotate_right(1);
    }
}

/// Adds a group's modifiers to each event's own. Only a leader can be pinned or exclusive.
pub(crate) fn add_modifiers(events: &mut [Event], letters: Word<'_>) -> Result<(), Located> {
    for (index, event) in events.iter_mut().enumerate() {
        let own = event.modifiers;
        event.modifiers.add(letters)?;
        if index > 0 {
            (event.modifiers.pinned, event.modifiers.exclusive) = (own.pinned, own.exclusive);
        }
        event.modifiers.apply(&mut event.attr);
    }
    Ok(())
}
