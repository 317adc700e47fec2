//! The three ways to find callers.

use super::*;

const CALLERS: [&str; 4] = ["touch", "outer", "run", "main"];

/// The names in each sample's stack, innermost first.
fn stacks(sandbox: &Sandbox, reader: &str) -> Vec<Vec<String>> {
    let out = sandbox.run(&format!("{reader} script --no-inline -F ip,sym")).out;
    let names =
        |stack: &str| stack.lines().filter_map(|it| Some(it.split_whitespace().nth(1)?.into())).collect();
    out.split("\n\n").map(names).collect()
}

fn whole_stacks(sandbox: &Sandbox, reader: &str) -> usize {
    stacks(sandbox, reader).iter().filter(|stack| stack.iter().take(4).eq(CALLERS)).count()
}

#[test]
fn frame_pointers_reach_main_or_the_depth_asked_for() {
    need!(reference_perf);
    need!(old_perf);
    let sandbox = Sandbox::new();
    build_steps(&sandbox, "-fno-omit-frame-pointer");
    sandbox.run(&format!("{FAULTS} -g ./steps touch 100"));
    ["perf", "old-perf", "dwell"]
        .into_iter()
        .for_each(|reader| assert_touched(whole_stacks(&sandbox, reader), 100));
    sandbox.run(&format!("{FAULTS} --call-graph fp,2 ./steps touch 100"));
    assert_touched(stacks(&sandbox, "perf").iter().filter(|stack| **stack == CALLERS[..2]).count(), 100);
}

#[test]
fn dwarf_and_unwind_reach_main_without_frame_pointers() {
    need!(reference_perf);
    need!(old_perf);
    let sandbox = Sandbox::new();
    build_steps(&sandbox, "-fomit-frame-pointer");
    for mode in ["dwarf", "unwind"] {
        sandbox.run(&format!("{FAULTS} -g --call-graph {mode} ./steps touch 100"));
        ["perf", "old-perf", "dwell"]
            .into_iter()
            .for_each(|reader| assert_touched(whole_stacks(&sandbox, reader), 100));
    }
}

#[test]
fn an_unwound_file_is_small_and_holds_no_stack_memory() {
    let sandbox = with_steps();
    let [dwarf, unwind] = ["dwarf,16384", "unwind"].map(|mode| {
        // The environment lies on the stack, a little above main's frame.
        sandbox.run(&format!("env -i PASSWORD=hunter2 bin/{FAULTS} --call-graph {mode} ./steps touch 100"));
        std::fs::read(sandbox.path("perf.data")).unwrap()
    });
    let leaks = |bytes: &[u8]| bytes.windows(7).any(|window| window == b"hunter2");
    assert!(leaks(&dwarf) && !leaks(&unwind));
    assert!(unwind.len() * 20 < dwarf.len(), "{} and {} bytes", unwind.len(), dwarf.len());
}

#[test]
fn unwinding_works_on_a_running_process_and_keeps_kernel_frames() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    let workload = sandbox.start("./steps wait go nap 100");
    let line = format!("dwell record -e cs -c 1 --call-graph unwind -p {}", waiting(&workload, 1)[0]);
    let recorder = start_recording(&sandbox, &line);
    create(&sandbox, "go");
    recorder.wait().succeeded();
    let has = |stack: &[String], name: &str| stack.iter().any(|frame| frame == name);
    let stacks = stacks(&sandbox, "perf");
    let whole =
        stacks.iter().filter(|stack| has(stack, "schedule") && has(stack, "run") && has(stack, "main"));
    assert!(whole.count() >= 50, "{stacks:?}");
}

#[test]
fn a_copy_too_small_to_reach_the_callers_is_warned_about() {
    let sandbox = with_steps();
    let err = sandbox.run(&format!("{FAULTS} --call-graph unwind,8 ./steps touch 300")).err;
    assert!(number_before(&err, " of ") >= 300.0 && err.contains("lack their outer callers"), "{err}");
}
