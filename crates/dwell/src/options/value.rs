//! The value of a flag.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};

/// What was given to a flag. An error from reading it is shown after the flag and the value.
#[derive(Clone, Debug)]
pub struct Value(pub OsString);

impl Value {
    /// The value as text.
    pub fn text(&self) -> Result<&str> {
        self.0.to_str().context("it is not UTF-8")
    }

    /// The value as a path.
    pub fn path(&self) -> PathBuf {
        self.0.clone().into()
    }

    /// The value as a number, or anything else that parses.
    pub fn parse<T: FromStr<Err: Display>>(&self) -> Result<T> {
        self.text()?.parse().map_err(|error| anyhow!("{error}"))
    }

    /// The value as a configuration file writes yes and no.
    pub fn is_true(&self) -> Result<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" | "" => Ok(false),
            number => number.parse().map(|number: i64| number != 0).ok().context("expected true or false"),
        }
    }

    /// The value as a list with commas.
    pub fn list<T: FromStr<Err: Display>>(&self) -> Result<Vec<T>> {
        self.text()?.split(',').map(|item| item.trim().parse().map_err(|error| anyhow!("{error}"))).collect()
    }
}

/// Stores a value in a field, or in an optional one.
pub fn set<T>(field: &mut T, value: impl Into<T>) -> Result<()> {
    *field = value.into();
    Ok(())
}
