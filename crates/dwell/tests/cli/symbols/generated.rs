//! Code that programs generate, named with no step between recording and reading.

use super::{RECORD, Stacks};
use crate::support::Sandbox;

/// Records a program that prints its pid, and returns what `reader` prints. Then moves the perf map to
/// where `--symfs root` finds it.
fn record_and_move_map(sandbox: &Sandbox, program: &str, reader: &str) -> String {
    let pid: u32 = sandbox.run(&format!("{RECORD} {program}")).out.parse().unwrap();
    let read = sandbox.try_run(reader);
    sandbox.run(&format!("mkdir -p root/tmp && mv /tmp/perf-{pid}.map root/tmp"));
    read.succeeded().out
}

fn node(flags: &str) -> String {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/workloads/symbols/hot.js");
    format!("node --allow-natives-syntax {flags} '{source}'")
}

#[test]
fn nodes_perf_map_names_its_functions() {
    need!(root);
    let sandbox = Sandbox::new();
    let report = record_and_move_map(&sandbox, &node("--perf-basic-prof"), "dwell report --stdio -q -s sym");
    assert!(report.trim_start().lines().next().unwrap().contains("hotLoop"), "{report}");

    let stacks = Stacks::read(&sandbox, "");
    stacks.assert_never("hotLoop");
    stacks.assert_warned("Have the runtime write a perf map");
    assert!(Stacks::read(&sandbox, "--symfs root").count("hotLoop") > 0);
}

#[test]
fn nodes_jitdump_names_its_functions_and_their_callers_by_either_clock() {
    need!(root);
    for clock in ["", "-k monotonic"] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("{RECORD} -g {clock} {}", node("--perf-prof")));
        let stacks = Stacks::read(&sandbox, "--no-inline");
        let is_whole = |stack: &&String| {
            let (leaf, callers) = stack.split_once(" < ").unwrap_or_default();
            leaf.contains("hotLoop") && callers.contains("node::Start")
        };
        let whole = stacks.samples.iter().filter(is_whole).count();
        assert!(whole * 4 > stacks.samples.len(), "{clock}: {:#?}", stacks.samples);

        sandbox.run("printf junk | dd conv=notrunc of=$(echo jit-*.dump)");
        let stacks = Stacks::read(&sandbox, "--no-inline");
        stacks.assert_never("hotLoop");
        stacks.assert_warned("at byte 0 of a jitdump file");
    }
}

#[test]
fn names_in_a_memfd_survive_a_later_mapping_over_part_of_it() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("symbols/memfd_jit.c", "");
    let script = record_and_move_map(&sandbox, "./memfd_jit", "dwell script -F comm,ip,sym");
    let named = |phase| {
        let samples = script.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let samples = samples.filter(|fields| fields[0] == phase).map(|fields| fields[2].to_owned());
        Stacks { samples: samples.collect(), warnings: String::new() }
    };
    named("before").assert_mostly("jit_middle");
    named("covered").assert_mostly("countdown");
    named("below").assert_mostly("jit_low");
    named("above").assert_mostly("jit_high");
}
