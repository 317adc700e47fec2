//! Declaring flags.

use std::rc::Rc;

use anyhow::Result;

use super::keys::Key;
use super::{About, Value};

/// How a flag was given.
pub(super) enum Given {
    Bare,
    Negated,
    With(Value),
}

/// What follows a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value,
    /// A value only if it is attached, as in `-z3`.
    AttachedValue,
    /// The next argument too, unless that is a flag.
    FollowingValue,
    /// perf has the flag and dwell doesn't.
    Lacking,
}

type Apply<T> = Rc<dyn Fn(&mut T, Given) -> Result<()>>;

pub(super) struct Flag<T> {
    pub(super) about: About,
    pub(super) negatable: bool,
    pub(super) apply: Apply<T>,
}

/// A command's flags, each of which changes a `T`.
///
/// A flag is declared by its spelling: `"-o --output FILE"`, `"-g"` or `"--stdio"`.
pub struct Table<T> {
    pub(super) command: &'static str,
    pub(super) usage: &'static str,
    pub(super) summary: String,
    pub(super) flags: Vec<Flag<T>>,
    pub(super) keys: Vec<Key<T>>,
    pub(super) ends_at_operand: bool,
}

impl<T: 'static> Table<T> {
    /// A table with no flags yet.
    pub fn new(command: &'static str, usage: &'static str, summary: &str) -> Self {
        Self {
            command,
            usage,
            summary: summary.to_owned(),
            flags: Vec::new(),
            keys: Vec::new(),
            ends_at_operand: false,
        }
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
        let apply: Apply<T> = Rc::new(move |options, given| {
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
        self.flags
            .iter_mut()
            .for_each(|flag| flag.about.short = flag.about.short.filter(|&short| short != letter));
        self
    }

    /// Gives a flag another letter.
    pub fn with_letter(mut self, long: &str, letter: char) -> Self {
        self.flags
            .iter_mut()
            .filter(|flag| flag.about.long == Some(long))
            .for_each(|flag| flag.about.short = Some(letter));
        self
    }

    /// Leaves out a flag, by its long name.
    pub fn without(mut self, long: &str) -> Self {
        self.flags.retain(|flag| flag.about.long != Some(long));
        self
    }

    /// Keeps only some flags, by their long names or lone letters, with blanks between them.
    pub fn only(mut self, names: &str) -> Self {
        let is_named = |flag: &Flag<T>, name: &str| {
            flag.about.long.map_or(name.parse().ok() == flag.about.short, |long| long == name)
        };
        self.flags.retain(|flag| names.split(' ').any(|name| is_named(flag, name)));
        debug_assert_eq!(self.flags.len(), names.split(' ').count(), "one of {names} is not declared");
        self
    }

    /// Adds the flags and keys of another table, which change one `part` of the options.
    pub fn include<P: 'static>(mut self, other: Table<P>, part: fn(&mut T) -> &mut P) -> Self {
        for Flag { about, negatable, apply } in other.flags {
            self.push(Flag {
                about,
                negatable,
                apply: Rc::new(move |options, given| apply(part(options), given)),
            });
        }
        other
            .keys
            .into_iter()
            .fold(self, |table, Key { name, apply }| table.key(name, move |it, value| apply(part(it), value)))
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
        let short =
            words().find(|word| word.len() == 2).and_then(|word| word.strip_prefix('-')?.chars().next());
        let long = words().find_map(|word| word.strip_prefix("--"));
        let placeholder = words().find(|word| !word.starts_with('-')).unwrap_or("");
        self.push(Flag {
            about: About { short, long, placeholder, takes, help },
            negatable: matches!(takes, Takes::Nothing | Takes::Lacking),
            apply: Rc::new(apply),
        });
        self
    }

    fn push(&mut self, flag: Flag<T>) {
        let clashes = |other: &Flag<T>| {
            (flag.about.short.is_some() && flag.about.short == other.about.short)
                || (flag.about.long.is_some() && flag.about.long == other.about.long)
        };
        debug_assert!(!self.flags.iter().any(clashes), "{} is declared twice", flag.about.spelling());
        self.flags.push(flag);
    }
}

type Optional<T> = fn(&mut T, Option<&Value>) -> Result<()>;
