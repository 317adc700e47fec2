//! Each refusal names its cause and its place.

use crate::machines::Machine;

#[test]
fn errors_point_at_the_column() {
    let machine = Machine::amd();
    let pmus = machine.pmus();
    // `^` marks the place, and is not part of the text.
    for (marked, message) in [
        ("^", "expected an event"),
        ("cs,^", "expected an event"),
        ("cs ^faults", "expected ',' or the end"),
        ("{cs,faults^", "expected ',' or '}'"),
        ("{cs,^{faults}}", "expected an event"),
        ("cpu/event=1^", "closing '/'"),
        ("cs/name='é^", "closing quote"),
        ("cs,^cylces", "unknown event 'cylces'; did you mean 'cycles'?"),
        ("^cylces:u", "did you mean 'cycles'?"),
        ("^sched_switch", "did you mean 'sched:sched_switch'?"),
        ("sched:^sched_swich", "did you mean 'sched:sched_switch'?"),
        ("^shed:sched_switch", "did you mean 'sched:sched_switch'?"),
        ("^cpuu/event=1/", "did you mean 'cpu'?"),
        ("cpu/^umsk=1/", "unknown term 'umsk'; did you mean 'umask'?"),
        ("irq:hup/^perod=1/", "did you mean 'period'?"),
        ("^iTLB-stores", "unknown event"),
        ("^tool/config=99/", "unknown event"),
        ("cs:u^z", "unknown event modifier 'z'"),
        ("cs:uk^u", "'u' is given too often"),
        ("{cs:pp}:p^p", "'p' is given too often"),
        ("cpu/event=^0x1000/", "from 0 to 4095"),
        ("cpu/^event/", "'=' and a number"),
        ("cs/period=^99999999999999999999/", "a number from 0"),
        ("cs/call-graph=^up/", "one of fp, dwarf"),
        ("cs/cpu=^3-1/", "a CPU"),
        ("cpu/cycles,^instructions/", "can't be used together"),
        ("^amd_l3/lookups/", "needs a value for 'slice'"),
        ("mem:^here", "'address'"),
        ("mem:0x10:^wx", "r, w, rw or x"),
    ] {
        let error = pmus.parse(&marked.replace('^', "")).expect_err(marked);
        assert!(error.problem.to_string().contains(message), "{marked}: {error}");
        assert_eq!(Some(error.column), marked.chars().position(|c| c == '^'), "{marked}: {error}");
    }
}

#[test]
fn a_long_list_is_shown_around_the_place() {
    let machine = Machine::bare();
    let short = machine.pmus().parse("cs,faults:z").unwrap_err().to_string();
    assert!(short.ends_with("\n  cs,faults:z\n            ^"), "{short}");

    let long = machine.pmus().parse(&format!("{0}\x1b,{0}cs", "cs,".repeat(100))).unwrap_err().to_string();
    let [_, text, caret] = long.lines().collect::<Vec<_>>()[..] else { panic!("{long}") };
    assert!(text.len() < 110 && text[caret.len() - 1..].starts_with("?,cs"), "{long}");
}
