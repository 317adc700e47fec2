//! A chain that the recorder unwinds has each caller at its call, and not at what comes next.

use super::build;
use crate::support::Sandbox;

#[track_caller]
fn assert_main_is_the_caller(flags: &str) {
    let sandbox = Sandbox::new();
    build(&sandbox, "call_site", "call_site", "-g");
    sandbox.run(&format!("dwell record -q {flags} ./call_site"));
    let text = sandbox.run("dwell script -F ip,sym | sed 's/^\\s*[0-9a-f]* //'").out;
    assert!(text.contains("callee\nmain\n"), "{text}");
    assert!(!text.contains("callee\nafterwards (inlined)\n"), "{text}");
}

#[test]
fn in_a_wait() {
    need!(root);
    assert_main_is_the_caller("--off-cpu -e dummy");
}

#[test]
fn in_a_sample() {
    assert_main_is_the_caller("--call-graph unwind -e page-faults:u -c 1");
}
