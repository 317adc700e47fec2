//! Choosing calls by name.

use dwell_tracepoint::syscalls::Abi;
use glob::Pattern;

/// A name or glob that chooses nothing.
#[derive(Debug, thiserror::Error)]
#[error("'{0}' matches no system call")]
pub struct UnknownCall(pub String);

/// Which calls are wanted: those that are included, or all if none is, without those that are excluded.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    included: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

impl Choice {
    /// Includes the calls that a name or glob matches.
    pub fn include(&mut self, glob: &str) -> Result<(), UnknownCall> {
        self.included.push(pattern(glob)?);
        Ok(())
    }

    /// Excludes them.
    pub fn exclude(&mut self, glob: &str) -> Result<(), UnknownCall> {
        self.excluded.push(pattern(glob)?);
        Ok(())
    }

    /// Whether nothing was included or excluded.
    pub fn is_everything(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty()
    }

    /// Whether a call is wanted. One whose number has no name is, unless some are included.
    pub fn admits(&self, name: Option<&str>) -> bool {
        let is_among = |all: &[Pattern]| name.is_some_and(|name| all.iter().any(|it| it.matches(name)));
        (self.included.is_empty() || is_among(&self.included)) && !is_among(&self.excluded)
    }
}

/// A recording may be of any machine, so a call of any is accepted.
fn pattern(glob: &str) -> Result<Pattern, UnknownCall> {
    let names = || [Abi::X86_64, Abi::I386, Abi::Arm64, Abi::Arm].into_iter().flat_map(Abi::all);
    let pattern = Pattern::new(glob).ok().filter(|pattern| names().any(|(_, name)| pattern.matches(name)));
    pattern.ok_or_else(|| UnknownCall(glob.into()))
}
