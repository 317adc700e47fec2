//! Names and numbers as the formats have them.

use std::hash::Hash;

use dwell_analysis::profile::{Profile, Thread, Unit};
use dwell_format::Nanos;
use dwell_views::plain::Plain;
use hashbrown::HashMap;

/// A name from a recording.
pub fn text(name: impl AsRef<[u8]>) -> String {
    Plain(name).to_string()
}

/// Text inside an element or an attribute, of XML or HTML.
pub fn markup(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            // XML has no way to write these two.
            '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// A weight for a person to read.
pub fn amount(weight: u64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds => dwell_views::why::time(Nanos(weight)),
        Unit::Count => weight.to_string(),
    }
}

pub fn thread_title(Thread { task, comm }: &Thread) -> String {
    format!("{} ({})", Plain(comm), task.tid)
}

/// The name of the first thread of a process, or else of the one at hand.
pub fn process_names(profile: &Profile) -> HashMap<dwell_format::Pid, String> {
    let mut names = HashMap::new();
    for Thread { task, comm } in profile.tasks().0 {
        if task.is_leader() || !names.contains_key(&task.pid) {
            names.insert(task.pid, text(comm));
        }
    }
    names
}

/// Distinct values, numbered from 0 as they come.
pub struct Numbered<T> {
    pub values: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}
