//! Exports, the web page, the terminal's browser, `top`, `annotate` and `diff`. Each must agree with `report`.

mod annotate;
mod diff;
mod export;
mod sketch;
mod terminal;

use std::collections::BTreeMap;

use sketch::Sketch;

use crate::support::Sandbox;

/// Built so that nothing is inlined, and with lines.
fn with_phases() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("views/phases.c", "-O1 -g -fno-omit-frame-pointer");
    sandbox
}

/// The total of some events in `report`, and each named function's own part.
fn reported(sandbox: &Sandbox, flags: &str, events: &[&str]) -> (u64, BTreeMap<String, u64>) {
    let text = sandbox.run(&format!("dwell report {flags} --no-children -g none -F period,sym")).out;
    let (mut total, mut functions, mut is_wanted) = (0, BTreeMap::new(), false);
    for line in text.lines() {
        if line.starts_with("# Samples:") {
            is_wanted = events.iter().any(|event| line.contains(&format!("'{event}")));
        } else if let Some((period, name)) =
            line.trim().split_once("  [").filter(|_| is_wanted && !line.starts_with('#'))
        {
            let (period, name) = (period.parse::<u64>().unwrap(), &name[3..]);
            total += period;
            if !name.starts_with("0x") && !name.starts_with("0000") {
                *functions.entry(name.to_owned()).or_default() += period;
            }
        }
    }
    assert!(total > 0, "{text}");
    (total, functions)
}
