//! Tests of the reader and the writer on recordings made up here. Those that need perf are among
//! the binary's tests.

mod damage;
mod made_up;
mod mutation;
mod order;
mod round_trip;
mod stat_file;
mod support;
mod unusual;
