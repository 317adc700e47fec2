//! Why an event list was refused, and where.

use std::fmt;
use std::path::PathBuf;

/// The most characters of the list to show on either side of the place.
const CONTEXT: usize = 48;

/// A [`Problem`] and its place in the event list. It is shown on three lines, with a caret.
#[derive(Debug)]
pub struct Error {
    /// The whole list.
    pub text: String,
    /// The number of characters before the place.
    pub column: usize,
    /// What is wrong there.
    pub problem: Box<Problem>,
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let skipped = self.column.saturating_sub(CONTEXT);
        let visible = |c: char| if c.is_control() { '?' } else { c };
        let shown: String = self.text.chars().skip(skipped).take(2 * CONTEXT).map(visible).collect();
        let before = if skipped > 0 { "..." } else { "" };
        let after = if self.text.chars().count() > skipped + 2 * CONTEXT { "..." } else { "" };
        let indent = before.len() + self.column - skipped;
        write!(f, "{}\n  {before}{shown}{after}\n  {:indent$}^", self.problem, "")
    }
}

/// What is wrong with an event or with its PMU's description.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Problem {
    #[error("event syntax error: expected {0}")]
    Expected(&'static str),
    /// `what` is "event", "PMU", "term" or "tracepoint".
    #[error("unknown {what} '{name}'{}", nearest.as_ref().map_or(String::new(), |name| format!("; did you mean '{name}'?")))]
    Unknown { what: &'static str, name: String, nearest: Option<String> },
    #[error("unknown event modifier '{0}'; the modifiers are {all}", all = crate::modifiers::LETTERS)]
    UnknownModifier(char),
    #[error("event modifier '{0}' is given too often")]
    RepeatedModifier(char),
    #[error("bad value '{value}' for '{term}': expected {expected}")]
    BadValue { term: String, value: String, expected: String },
    #[error("'{0}' and '{1}' can't be used together")]
    Conflict(String, String),
    #[error("event '{event}' needs a value for '{term}'")]
    MissingParameter { event: String, term: String },
    #[error("the definition of event '{event}' is unusable: {cause}")]
    BadAlias { event: String, cause: Box<Problem> },
    #[error("cannot use {}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error(transparent)]
    Tracepoint(#[from] dwell_tracepoint::Error),
}

impl Problem {
    /// An unknown name, with the nearest known one if any is near.
    pub(crate) fn unknown(what: &'static str, name: &str, known: impl IntoIterator<Item = String>) -> Self {
        let lower = name.to_lowercase();
        let limit = (name.len() / 3).max(1);
        let candidates = known.into_iter().filter(|known| known.len().abs_diff(name.len()) <= limit);
        let scored = candidates.map(|known| (strsim::osa_distance(&lower, &known.to_lowercase()), known));
        let nearest = scored.filter(|(distance, _)| *distance <= limit).min().map(|(_, known)| known);
        Self::Unknown { what, name: name.into(), nearest }
    }

    pub(crate) fn file(path: impl Into<PathBuf>, reason: impl ToString) -> Self {
        Self::File { path: path.into(), reason: reason.to_string() }
    }

    /// Places the problem at a byte offset.
    pub(crate) fn at(self, offset: usize) -> Located {
        Located { offset, problem: self.into() }
    }
}

/// An [`Error`] without its text.
#[derive(Debug)]
pub(crate) struct Located {
    offset: usize,
    pub problem: Box<Problem>,
}

impl Located {
    pub fn within(self, text: &str) -> Error {
        let column = text.char_indices().take_while(|&(offset, _)| offset < self.offset).count();
        Error { text: text.into(), column, problem: self.problem }
    }
}
