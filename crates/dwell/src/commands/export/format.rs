//! The formats of `export`, and what each needs.

use std::path::Path;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Folded,
    Svg,
    Html,
    Speedscope,
    Firefox,
    Pprof,
    Perfetto,
    Jsonl,
    Parquet,
}

/// Each with its name, and the ends of file names that mean it. The first that fits counts.
const FORMATS: [(Format, &str, &[&str]); 9] = [
    (Format::Folded, "folded", &[".folded", ".collapsed"]),
    (Format::Svg, "svg", &[".svg"]),
    (Format::Html, "html", &[".html", ".htm"]),
    (Format::Speedscope, "speedscope", &[".speedscope.json", ".speedscope"]),
    (Format::Firefox, "firefox", &[".json"]),
    (Format::Pprof, "pprof", &[".pprof", ".pb.gz", ".pprof.gz"]),
    (Format::Perfetto, "perfetto", &[".pftrace", ".perfetto", ".perfetto-trace"]),
    (Format::Jsonl, "jsonl", &[".jsonl", ".ndjson"]),
    (Format::Parquet, "parquet", &[".parquet"]),
];

impl Format {
    pub fn named(name: &str) -> Result<Self> {
        let found = FORMATS.iter().find(|format| format.1 == name).map(|format| format.0);
        found.with_context(|| format!("expected one of {}", Self::names()))
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        FORMATS.iter().find(|format| format.2.iter().any(|end| name.ends_with(end))).map(|format| format.0)
    }

    pub fn names() -> String {
        FORMATS.map(|format| format.1).join(", ")
    }

    pub fn is_text(self) -> bool {
        !matches!(self, Self::Pprof | Self::Perfetto | Self::Parquet)
    }

    pub fn has_rows(self) -> bool {
        matches!(self, Self::Jsonl | Self::Parquet)
    }

    pub fn has_lines(self) -> bool {
        matches!(self, Self::Html | Self::Firefox | Self::Pprof)
    }

    pub fn has_times(self) -> bool {
        matches!(self, Self::Html | Self::Speedscope | Self::Firefox | Self::Perfetto)
    }

    /// Whether it also shows what `why` finds, and so by default both kinds of time.
    pub fn explains(self) -> bool {
        matches!(self, Self::Html | Self::Perfetto)
    }
}
