//! `inject`.

mod files;
mod syscalls;
