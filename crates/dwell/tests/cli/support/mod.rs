//! What the tests share.

#[macro_use]
pub mod needs;
mod process;
mod sandbox;

pub use process::{Finished, Running, eventually};
pub use sandbox::Sandbox;
