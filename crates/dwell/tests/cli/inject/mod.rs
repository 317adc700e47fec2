//! `inject`.

mod binaries;
mod files;
mod sleeps;
mod syscalls;
