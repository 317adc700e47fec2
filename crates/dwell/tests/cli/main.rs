//! Tests of the real binary on the real kernel.

#[macro_use]
mod support;

mod config;
mod generate;
mod inject;
mod inspect;
mod lifecycle;
mod list;
mod manual;
mod off_cpu;
mod python;
mod record;
mod report;
mod script;
mod shipped;
mod stand_in;
mod stat;
mod symbols;
mod trace;
mod usage;
mod views;
mod warnings;
mod why;
