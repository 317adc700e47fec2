//! Tests of names, debug files and unwinding, on programs that are built here.

mod debug_info;
mod debuginfod;
mod finding;
mod generated;
mod mutation;
mod names;
mod support;
mod unwind;
mod unwind_by_hand;
