//! The answer of `why`, for people and for programs.

mod json;
mod text;

pub use json::json;
pub use text::{text, time};
