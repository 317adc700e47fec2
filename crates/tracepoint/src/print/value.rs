//! What an argument compiles to.

use super::Compiled;
use super::number::Number;
use super::text::Text;
use crate::field::Place;

/// An expression, by the kind of its value.
#[derive(Clone, Debug)]
pub(super) enum Value {
    Number(Number),
    /// An array in the payload, or a field's address.
    Array(Place),
    Text(Text),
    /// Depends on a variable or an enumerator that only the kernel knows.
    Unknown(String),
}

impl Value {
    pub fn number(self) -> Compiled<Number> {
        match self {
            Self::Number(number) => Ok(number),
            other => Err(other.mismatch("a number")),
        }
    }

    pub fn array(self) -> Compiled<Place> {
        match self {
            Self::Array(place) => Ok(place),
            other => Err(other.mismatch("an array")),
        }
    }

    pub fn text(self) -> Compiled<Text> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Array(place) => Ok(Text::Chars(place)),
            Self::Number(null) if null.as_constant() == Some(0) => Ok(Text::Literal(Vec::new())),
            Self::Number(address) => Ok(Text::Address(address)),
            other => Err(other.mismatch("a string")),
        }
    }

    fn mismatch(&self, wanted: &str) -> String {
        match self {
            Self::Unknown(name) => format!("only the kernel knows the value of {name}"),
            _ => format!("an argument is not {wanted}"),
        }
    }

    pub fn map(self, operation: impl FnOnce(Number) -> Number) -> Compiled<Self> {
        match self {
            Self::Unknown(_) => Ok(self),
            _ => Ok(Self::Number(operation(self.number()?))),
        }
    }
}
