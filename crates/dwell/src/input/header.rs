//! `--header`, `--header-only` and `-I`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use dwell_format::Reader;
use dwell_views::header;

use super::Source;
use crate::options::Table;

/// How much of a recording's header to show.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeaderFlags {
    first: bool,
    only: bool,
    full: bool,
}

impl HeaderFlags {
    pub fn flags() -> Table<Self> {
        Table::<Self>::shared()
            .switch("--header", "Show the recording's header first", |header, on| header.first = on)
            .switch("--header-only", "Show nothing but the header", |header, on| header.only = on)
            .switch("-I --show-info", "Add the long sections to the header", |header, on| header.full = on)
    }

    /// Whether the header is shown at all.
    pub fn is_shown(self) -> bool {
        self.first || self.only
    }

    /// Opens a recording and prints what was asked of its header. Returns it unless that was all.
    pub fn open(self, source: &Source) -> Result<Option<Reader>> {
        let mut reader = source.open()?;
        let mut text = Vec::new();
        let mut result = if self.is_shown() { header::write(&mut text, &reader, self.full) } else { Ok(()) };
        io::stdout().write_all(&text)?;
        if self.only {
            result = result.and_then(|()| reader.close());
        }
        result.with_context(|| format!("can't read all of {}", source.name()))?;
        Ok((!self.only).then_some(reader))
    }
}
