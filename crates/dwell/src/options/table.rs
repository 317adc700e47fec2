//! Declaring flags, and describing them.

use std::fmt::Write;

use anyhow::Result;

use super::Value;

/// How a flag was given.
pub(super) enum Given {
    Bare,
    Negated,
    With(Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Takes {
    Nothing,
    Value,
    /// A value only if it is attached, as in `-z3`.
    AttachedValue,
    /// The next argument too, unless that is a flag.
    FollowingValue,
    /// perf has the flag and dwell doesn't.
    Lacking,
}

type Apply<T> = Box<dyn Fn(&mut T, Given) -> Result<()>>;

pub(super) struct Flag<T> {
    pub(super) short: Option<char>,
    pub(super) long: Option<&'static str>,
    placeholder: &'static str,
    help: &'static str,
    pub(super) takes: Takes,
    pub(super) negatable: bool,
    pub(super) apply: Apply<T>,
}

/// A command's flags, each of which changes a `T`.
///
/// A flag is declared by its spelling: `"-o --output FILE"`, `"-g"` or `"--stdio"`.
pub struct Table<T> {
    pub(super) command: &'static str,
    usage: &'static str,
    summary: String,
    pub(super) flags: Vec<Flag<T>>,
    pub(super) ends_at_operand: bool,
}

impl<T: 'static> Table<T> {
    /// A table with no flags yet.
    pub fn new(command: &'static str, usage: &'static str, summary: &str) -> Self {
        Self { command, usage, summary: summary.to_owned(), flags: Vec::new(), ends_at_operand: false }
    }

    /// A table of flags for several commands to [`Self::include`].
    pub fn shared() -> Self {
        Self::new("", "", "")
    }

    /// Makes the first argument that is not a flag end the flags, as a workload's name does.
    pub fn ends_at_operand(self) -> Self {
        Self { ends_at_operand: true, ..self }
    }

    /// A flag without a value. `apply` is told `false` for its `--no-` form.
    pub fn switch(self, spelling: &'static str, help: &'static str, apply: fn(&mut T, bool)) -> Self {
        self.add(spelling, help, Takes::Nothing, move |options, given| {
            apply(options, !matches!(given, Given::Negated));
            Ok(())
        })
    }

    /// A switch that can be refused.
    pub fn checked(
        self,
        spelling: &'static str,
        help: &'static str,
        apply: fn(&mut T, bool) -> Result<()>,
    ) -> Self {
        self.add(spelling, help, Takes::Nothing, move |options, given| {
            apply(options, !matches!(given, Given::Negated))
        })
    }

    /// A flag that needs a value.
    pub fn value(
        self,
        spelling: &'static str,
        help: &'static str,
        apply: fn(&mut T, &Value) -> Result<()>,
    ) -> Self {
        self.add(spelling, help, Takes::Value, move |options, given| match given {
            Given::With(value) => apply(options, &value),
            Given::Bare | Given::Negated => Ok(()),
        })
    }

    /// A flag whose value counts only when attached: `-z3` or `--compression-level=3`.
    pub fn attached(self, spelling: &'static str, help: &'static str, apply: Optional<T>) -> Self {
        self.optional(spelling, help, Takes::AttachedValue, apply)
    }

    /// A flag that also takes the next argument as its value, unless that begins with a dash.
    pub fn following(self, spelling: &'static str, help: &'static str, apply: Optional<T>) -> Self {
        self.optional(spelling, help, Takes::FollowingValue, apply)
    }

    /// Gives the last flag, which takes a value, a `--no-` form.
    pub fn negated(mut self, unset: fn(&mut T)) -> Self {
        let flag = self.flags.pop().expect("a flag comes before its negation");
        let apply: Apply<T> = Box::new(move |options, given| {
            if !matches!(given, Given::Negated) {
                return (flag.apply)(options, given);
            }
            unset(options);
            Ok(())
        });
        self.flags.push(Flag { negatable: true, apply, ..flag });
        self
    }

    /// Names perf's flags that dwell lacks, with commas between them. Each is refused by name, and
    /// keeps its share of the prefixes.
    pub fn lacking(self, spellings: &'static str) -> Self {
        spellings
            .split(',')
            .fold(self, |table, spelling| table.add(spelling, "", Takes::Lacking, |_, _| Ok(())))
    }

    /// Takes a flag's letter from it, for a command in which that letter means something else.
    pub fn without_letter(mut self, letter: char) -> Self {
        self.flags.iter_mut().for_each(|flag| flag.short = flag.short.filter(|&short| short != letter));
        self
    }

    /// Gives a flag another letter.
    pub fn with_letter(mut self, long: &str, letter: char) -> Self {
        self.flags
            .iter_mut()
            .filter(|flag| flag.long == Some(long))
            .for_each(|flag| flag.short = Some(letter));
        self
    }

    /// Leaves out a flag, by its long name.
    pub fn without(mut self, long: &str) -> Self {
        self.flags.retain(|flag| flag.long != Some(long));
        self
    }

    /// Keeps only some flags, by their long names or lone letters, with blanks between them.
    pub fn only(mut self, names: &str) -> Self {
        let is_named = |flag: &Flag<T>, name: &str| {
            flag.long.map_or(name.parse().ok() == flag.short, |long| long == name)
        };
        self.flags.retain(|flag| names.split(' ').any(|name| is_named(flag, name)));
        debug_assert_eq!(self.flags.len(), names.split(' ').count(), "one of {names} is not declared");
        self
    }

    /// Adds the flags of another table, which change one `part` of the options.
    pub fn include<P: 'static>(mut self, other: Table<P>, part: fn(&mut T) -> &mut P) -> Self {
        for Flag { short, long, placeholder, help, takes, negatable, apply } in other.flags {
            let apply: Apply<T> = Box::new(move |options, given| apply(part(options), given));
            self.push(Flag { short, long, placeholder, help, takes, negatable, apply });
        }
        self
    }

    fn optional(self, spelling: &'static str, help: &'static str, takes: Takes, apply: Optional<T>) -> Self {
        self.add(spelling, help, takes, move |options, given| match given {
            Given::With(value) => apply(options, Some(&value)),
            Given::Bare | Given::Negated => apply(options, None),
        })
    }

    fn add(
        mut self,
        spelling: &'static str,
        help: &'static str,
        takes: Takes,
        apply: impl Fn(&mut T, Given) -> Result<()> + 'static,
    ) -> Self {
        let words = || spelling.split_whitespace();
        self.push(Flag {
            short: words()
                .find(|word| word.len() == 2)
                .and_then(|word| word.strip_prefix('-')?.chars().next()),
            long: words().find_map(|word| word.strip_prefix("--")),
            placeholder: words().find(|word| !word.starts_with('-')).unwrap_or(""),
            help,
            takes,
            negatable: matches!(takes, Takes::Nothing | Takes::Lacking),
            apply: Box::new(apply),
        });
        self
    }

    fn push(&mut self, flag: Flag<T>) {
        let clashes = |other: &Flag<T>| {
            (flag.short.is_some() && flag.short == other.short)
                || (flag.long.is_some() && flag.long == other.long)
        };
        debug_assert!(!self.flags.iter().any(clashes), "{} is declared twice", flag.spelling());
        self.flags.push(flag);
    }

    /// The text of `--help`.
    pub fn help(&self) -> String {
        const COLUMN: usize = 30;
        let usage: Vec<_> =
            ["dwell", self.command, self.usage].into_iter().filter(|it| !it.is_empty()).collect();
        let mut text = format!("Usage: {}\n\n{}\n\nFlags:\n", usage.join(" "), self.summary);
        let flags = self.flags.iter().filter(|flag| flag.takes != Takes::Lacking);
        for (spelling, help) in flags.map(|flag| (flag.spelling(), flag.help)) {
            let gap = if spelling.len() < COLUMN { String::new() } else { format!("\n  {:COLUMN$}", "") };
            let _ = writeln!(text, "  {spelling:COLUMN$}{gap}{help}");
        }
        text + &format!("  {:COLUMN$}Show this\n", "-h, --help")
    }
}

type Optional<T> = fn(&mut T, Option<&Value>) -> Result<()>;

impl<T> Flag<T> {
    fn spelling(&self) -> String {
        let names = match (self.short, self.long) {
            (Some(short), Some(long)) => format!("-{short}, --{long}"),
            (Some(short), None) => format!("-{short}"),
            (None, long) => format!("    --{}", long.unwrap_or_default()),
        };
        match self.takes {
            Takes::Nothing | Takes::Lacking => names,
            Takes::Value => format!("{names} {}", self.placeholder),
            Takes::AttachedValue => format!("{names}[={}]", self.placeholder),
            Takes::FollowingValue => format!("{names} [{}]", self.placeholder),
        }
    }
}
