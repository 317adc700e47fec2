//! Stacks from the places where unwinders go wrong, unwound when read and when recorded.

use super::{RECORD, Stacks};
use crate::support::Sandbox;

const METHODS: [&str; 2] = ["dwarf", "unwind"];

fn built(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("symbols/places.c", &format!("-fno-builtin {flags}"));
    sandbox
}

fn record(sandbox: &Sandbox, method: &str, place: &str) -> Stacks {
    sandbox.run(&format!("{RECORD} --call-graph {method} ./places {place}"));
    Stacks::read(sandbox, "--no-inline")
}

#[test]
fn samples_in_a_stub_are_named_and_reach_main() {
    need!(root);
    for linker in ["bfd", "lld", "mold"] {
        let sandbox = built(&format!("-fomit-frame-pointer -Wl,-z,norelro -fuse-ld={linker}"));
        for method in METHODS {
            record(&sandbox, method, "plt").assert_mostly("labs@plt < calls_stub < outer < main");
        }
    }
}

#[test]
fn samples_in_the_vdso_are_named_and_reach_main() {
    need!(root);
    let sandbox = built("-fomit-frame-pointer");
    for method in METHODS {
        let stacks = record(&sandbox, method, "vdso");
        stacks.assert_mostly("calls_vdso < outer < main");
        assert!(stacks.count("__vdso_clock_gettime < ") > 0, "{method}: {:#?}", stacks.samples);
    }
}

#[test]
fn a_handler_reaches_main_through_the_very_instruction_that_was_interrupted() {
    need!(root);
    for (flags, trampoline) in [("", "__restore_rt"), ("-m32", "__kernel_sigreturn")] {
        let sandbox = built(&format!("-fomit-frame-pointer {flags}"));
        for method in METHODS {
            let stacks = record(&sandbox, method, "signal");
            stacks.assert_mostly(&format!("spin < handler < {trampoline} < traps_at_once < outer < main"));
            stacks.assert_never("neighbour");
        }
    }
}

#[test]
fn frame_pointers_continue_past_a_frame_larger_than_the_copy() {
    need!(root);
    let sandbox = built("-fno-omit-frame-pointer");
    record(&sandbox, "unwind", "big").assert_mostly("spin < big_frame < outer < main");

    // A recording of copies has no user call chain, which perf would show as well as the unwound one.
    let stacks = record(&sandbox, "dwarf", "big");
    stacks.assert_mostly("spin < big_frame");
    stacks.assert_warned("use --call-graph unwind on code with frame pointers");
}

#[test]
fn without_them_the_stack_is_known_to_be_cut() {
    need!(root);
    let sandbox = built("-fomit-frame-pointer");
    let cut_count = |text: &str| -> usize {
        let line = text.lines().find(|line| line.starts_with("Warning: ") && line.contains(" cut short"));
        line.unwrap_or_else(|| panic!("no warning: {text}")).split(' ').nth(1).unwrap().parse().unwrap()
    };
    let stacks = record(&sandbox, "dwarf", "big");
    stacks.assert_mostly("spin < big_frame");
    let cut = stacks.samples.iter().filter(|stack| stack.ends_with("big_frame")).count();
    assert!(cut * 2 > stacks.samples.len() && cut_count(&stacks.warnings) >= cut, "{:#?}", stacks.samples);
    assert_eq!(cut_count(&sandbox.run("dwell report --stdio").err), cut_count(&stacks.warnings));

    // A recorder that unwinds is the only one to see the copy, so it gives the warning.
    let recorded = sandbox.run(&format!("{RECORD} --no-quiet --call-graph unwind ./places big"));
    let stacks = Stacks { warnings: recorded.err, ..Stacks::read(&sandbox, "") };
    stacks.assert_mostly("spin < big_frame");
    stacks.assert_warned("stacks lack their outer callers");
}
