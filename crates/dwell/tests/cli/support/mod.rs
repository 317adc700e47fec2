//! What the tests share.

#[macro_use]
pub mod needs;
mod made_up;
mod process;
mod sandbox;

pub use made_up::MadeUp;
pub use process::{Finished, Running, eventually};
pub use sandbox::Sandbox;
