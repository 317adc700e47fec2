//! `script -s` and its kin.

mod endings;
mod installed;
mod modules;
mod throttling;
mod with_perf;

use dwell_format::{Body, Misc, Task};

use crate::support::{MadeUp, Sandbox};

const WORKER: Task = Task::new(20, 21);

/// The path of one of our own scripts.
fn script(name: &str) -> String {
    format!("'{}/tests/workloads/python/{name}.py'", env!("CARGO_MANIFEST_DIR"))
}

/// A sandbox with `handlers.py`, and with a recording of some samples of one thread.
fn scene(handlers: &str, name: &[u8], samples: u64) -> Sandbox {
    let (sandbox, mut recording) = (Sandbox::new(), MadeUp::new());
    recording.record(WORKER, Misc::NONE, Body::Comm { task: WORKER, name });
    (0..samples).for_each(|ip| _ = recording.sample(WORKER, ip));
    recording.save(&sandbox.path("perf.data"));
    std::fs::write(sandbox.path("handlers.py"), handlers).unwrap();
    sandbox
}
