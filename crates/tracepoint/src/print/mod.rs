//! Print formats: a C format string and its arguments, compiled once to a tree.
//!
//! `lexer` and `parser` turn the arguments into the typed nodes of `number` and `text`, folding
//! constants as they go. `program` pairs them with the format string's conversions.

mod builtins;
pub(crate) mod ctype;
mod lexer;
mod number;
mod parser;
mod pointer;
mod program;
mod raw;
mod spec;
mod table;
mod text;
mod value;

pub(crate) use program::{Program, compile};
pub use spec::hex_digits;
pub use table::{TableKind, ValueTable};

use crate::format::Origin;

/// Names the kernel's addresses, for `%pS` and `%ps`.
pub trait KernelNames {
    /// Appends the name of the symbol that holds `address`, and returns the offset within it.
    /// If there is none, appends nothing.
    fn write_name(&self, address: u64, out: &mut Vec<u8>) -> Option<u64>;
}

/// Leaves every address a number.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoNames;

impl KernelNames for NoNames {
    fn write_name(&self, _: u64, _: &mut Vec<u8>) -> Option<u64> {
        None
    }
}

/// What an expression is evaluated against. Evaluation gives `None` when the payload lacks a value.
pub(crate) struct Env<'a> {
    pub raw: &'a [u8],
    pub names: &'a dyn KernelNames,
    pub origin: &'a Origin,
}

/// The error says what can't be evaluated.
type Compiled<T> = Result<T, String>;
