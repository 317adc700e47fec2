//! The keys of perf's configuration files that a command takes.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::table::{Given, Takes};
use super::{Table, Value};
use crate::config::{Config, Entry};

pub(super) struct Key<T> {
    pub(super) name: &'static str,
    pub(super) apply: Apply<T>,
}

type Apply<T> = Box<dyn Fn(&mut T, &Value) -> Result<()>>;

impl<T: 'static> Table<T> {
    /// A key, such as `report.group`. Keys are applied before the command line.
    pub fn key(mut self, name: &'static str, apply: impl Fn(&mut T, &Value) -> Result<()> + 'static) -> Self {
        self.keys.push(Key { name, apply: Box::new(apply) });
        self
    }

    /// A key that does what the flag with a long name does. With `no-` before that, it does the opposite.
    pub fn key_for(self, name: &'static str, long: &str) -> Self {
        let named = |long| self.flags.iter().find(|flag| flag.about.long == Some(long));
        let flag =
            named(long).or_else(|| named(long.strip_prefix("no-")?)).expect("a flag comes before its key");
        let (apply, takes, is_opposite) =
            (Rc::clone(&flag.apply), flag.about.takes, flag.about.long != Some(long));
        self.key(name, move |options, value| match takes {
            Takes::Nothing if value.is_true()? == is_opposite => apply(options, Given::Negated),
            Takes::Nothing => apply(options, Given::Bare),
            _ => apply(options, Given::With(value.clone())),
        })
    }

    /// Keeps only the keys.
    pub fn without_flags(mut self) -> Self {
        self.flags.clear();
        self
    }

    /// Reads the files and applies them, if the table has any keys.
    pub(super) fn configure(&self, options: &mut T) -> Result<Config> {
        let config = if self.keys.is_empty() { Config::default() } else { Config::read()? };
        for Entry { key, value, place } in &config.entries {
            let mut known = self.keys.iter().filter(|known| known.name == key);
            let subject = || format!("{place}: {key} '{}'", value.0.as_encoded_bytes().escape_ascii());
            known.try_for_each(|known| (known.apply)(options, value)).with_context(subject)?;
        }
        Ok(config)
    }
}
