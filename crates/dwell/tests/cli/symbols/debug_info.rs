//! However debug information is split off, lines and inlined frames stay the same.

use super::{RECORD, Stacks};
use crate::support::Sandbox;

const SOURCE: &str = include_str!("../../workloads/symbols/inlined.c");
const LINK: &str = "objcopy --only-keep-debug inlined inlined.debug; strip inlined
                    objcopy --add-gnu-debuglink=inlined.debug inlined";
const SHARE: &str = "cp inlined twin; dwz -m common.debug inlined twin";

fn place_of(function: &str) -> String {
    let line = SOURCE.lines().position(|line| line.contains(&format!("line of {function}"))).unwrap();
    format!("inlined.c:{}", line + 1)
}

/// The frames and lines of every sample, and their summary.
fn sources(sandbox: &Sandbox) -> String {
    sandbox.run("dwell script --inline -F ip,sym,srcline; dwell report --stdio -g none -s srcline").out
}

/// Records the program as it is now, without the cache, and checks it against the marks in its source.
fn record_and_check(sandbox: &Sandbox) -> String {
    sandbox.run(&format!("{RECORD} -N --call-graph dwarf ./inlined"));
    Stacks::read(sandbox, "--inline").assert_mostly("innermost (inlined) < middle (inlined) < original_work");
    let sources = sources(sandbox);
    let places = Vec::from_iter(sources.split_whitespace().filter(|word| word.starts_with("inlined.c:")));
    let expected = ["innermost", "middle", "original_work"].map(place_of);
    assert!(places.windows(3).any(|run| run == expected), "no {expected:?} in {sources}");
    sources
}

#[test]
fn moving_debug_information_out_changes_nothing() {
    need!(root);
    for version in [4, 5] {
        let sandbox = Sandbox::new();
        sandbox.build("symbols/inlined.c", &format!("-gdwarf-{version}")).run("cp inlined whole");
        let expected = record_and_check(&sandbox);
        for split in [LINK, SHARE, &format!("{SHARE}; {LINK}"), "objcopy --compress-debug-sections inlined"] {
            sandbox.run(&format!("set -e; rm -f *.debug; cp whole inlined; {split}; ! cmp -s whole inlined"));
            assert!(sources(&sandbox) == expected, "DWARF {version}: {split}");
        }
        sandbox.run("strip inlined");
        Stacks::read(&sandbox, "--inline").assert_warned("Install its debug symbols");
    }
}

#[test]
fn split_units_give_the_marked_lines_loose_or_packed() {
    need!(root);
    let sandbox = Sandbox::new();
    record_and_check(sandbox.build("symbols/inlined.c", "-gdwarf-5 -gsplit-dwarf"));
    let expected = record_and_check(sandbox.build("symbols/inlined.c", "-gdwarf-4 -gsplit-dwarf"));
    sandbox.run("dwp *.dwo -o inlined.dwp && rm *.dwo");
    assert!(sources(&sandbox) == expected);
    sandbox.run("rm inlined.dwp");
    Stacks::read(&sandbox, "--inline").assert_never("innermost");
}

#[test]
fn mini_debug_info_names_a_stripped_binary() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("symbols/inlined.c", "").run(&format!(
        "set -e; objcopy --only-keep-debug inlined mini; xz mini
         objcopy -S --add-section .gnu_debugdata=mini.xz inlined; {RECORD} ./inlined"
    ));
    Stacks::read(&sandbox, "").assert_mostly("original_work");
}
