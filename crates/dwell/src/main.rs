//! The `dwell` command.

mod browse;
mod commands;
mod config;
mod input;
mod keep;
mod live;
mod options;
mod rewrite;
mod whole;

use std::io::{self, Write};
use std::process::ExitCode;

use options::Stop;

#[global_allocator]
static ALLOCATOR: dwell_sys::HugePages = dwell_sys::HugePages;

/// perf's status for a command line that it can't take.
const USAGE_STATUS: u8 = 129;

fn main() -> ExitCode {
    commands::run(std::env::args_os().skip(1).collect()).unwrap_or_else(|error| {
        if let Some(Stop::Help(help)) = error.downcast_ref() {
            let _ = io::stdout().write_all(help.to_string().as_bytes());
            return ExitCode::SUCCESS;
        }
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(io::stderr(), "dwell: {error:#}");
        ExitCode::from(if error.is::<Stop>() { USAGE_STATUS } else { 1 })
    })
}

/// Whether the reader of our output has left, as `head` does. A command for which that is a
/// failure gives the error a context.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
