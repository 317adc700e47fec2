//! What there is to say of a command, for `--help`, its man page and the shells' completions.

use std::fmt::{self, Display, Formatter};

use super::Table;
use super::table::Takes;

#[derive(Debug)]
pub struct Help {
    /// As in `data repair`. Empty for dwell itself.
    pub command: &'static str,
    pub usage: &'static str,
    pub summary: String,
    pub flags: Vec<About>,
    /// Those of the configuration files.
    pub keys: Vec<&'static str>,
}

/// How a flag is written, and what it does.
#[derive(Clone, Copy, Debug)]
pub struct About {
    pub short: Option<char>,
    pub long: Option<&'static str>,
    pub placeholder: &'static str,
    pub takes: Takes,
    pub help: &'static str,
}

impl<T> Table<T> {
    pub fn help(&self) -> Box<Help> {
        let own = About {
            short: Some('h'),
            long: Some("help"),
            placeholder: "",
            takes: Takes::Nothing,
            help: "Show this",
        };
        let flags = self.flags.iter().map(|flag| flag.about).filter(|flag| flag.takes != Takes::Lacking);
        let mut keys = Vec::from_iter(self.keys.iter().map(|key| key.name));
        keys.sort_unstable();
        keys.dedup();
        let Self { command, usage, ref summary, .. } = *self;
        Box::new(Help { command, usage, summary: summary.clone(), flags: flags.chain([own]).collect(), keys })
    }
}

impl Help {
    /// `dwell` and the command's words, with `gap` between them.
    pub fn name(&self, gap: &str) -> String {
        Vec::from_iter(["dwell"].into_iter().chain(self.command.split_whitespace())).join(gap)
    }
}

impl About {
    /// As in `-o` and `--output`.
    pub fn names(&self) -> impl Iterator<Item = String> + use<> {
        let short = self.short.map(|short| format!("-{short}"));
        short.into_iter().chain(self.long.map(|long| format!("--{long}")))
    }

    /// As in `-o, --output FILE`.
    pub fn spelling(&self) -> String {
        let (names, placeholder) = (Vec::from_iter(self.names()).join(", "), self.placeholder);
        match self.takes {
            Takes::Value => format!("{names} {placeholder}"),
            Takes::AttachedValue if !placeholder.is_empty() => format!("{names}[={placeholder}]"),
            Takes::FollowingValue => format!("{names} [{placeholder}]"),
            _ => names,
        }
    }
}

impl Display for Help {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        const COLUMN: usize = 30;
        let usage = format!("{} {}", self.name(" "), self.usage);
        write!(out, "Usage: {}\n\n{}\n\nFlags:\n", usage.trim_end(), self.summary)?;
        for flag in &self.flags {
            let spelling = format!("{}{}", if flag.short.is_none() { "    " } else { "" }, flag.spelling());
            let gap = if spelling.len() < COLUMN { String::new() } else { format!("\n  {:COLUMN$}", "") };
            writeln!(out, "  {spelling:COLUMN$}{gap}{}", flag.help)?;
        }
        Ok(())
    }
}
