//! The modules that scripts import, and the script that `-g` writes.

use super::*;

#[test]
fn helpers_give_what_scripts_expect_with_no_package_installed() {
    let handlers = r#"
from Core import *
from Util import *
from EventClass import *
define_flag_field("e", "f", "|")
for value, name in [(0, "NONE"), (1, "A"), (2, "B")]:
    define_flag_value("e", "f", value, name)
    define_symbolic_value("e", "f", value, name)
assert [flag_str("e", "f", value) for value in (0, 3, 4)] == ["NONE", "A | B", ""]
assert [symbol_str("e", "f", value) for value in (2, 3)] == ["B", ""]
assert trace_flag_str(9) == "IRQS_OFF | HARDIRQ" and taskState(2) == "D"
assert EventHeaders(0, 2, 3000, 1, "c", []).ts_format() == "2.000003"
assert (strerror(-2), strerror(999), syscall_name(99999)) == ("ENOENT", "Unknown 999 errno", "99999")
assert "getppid" in map(syscall_name, range(400))
assert nsecs_str(nsecs(1, 500_000_000)) == "    1.500000000"
figures = {}
for value in (4, 2, 9):
    add_stats(figures, "k", value)
assert figures == {"k": (2, 9, 6, 3)}
assert create_event("n", "c", "d", "s", struct.pack("22Q", *range(22))).lat == 21
def process_event(event): print("checked")
"#;
    assert_eq!(scene(handlers, b"worker", 1).run("dwell script -s handlers.py").out, "checked\n");
}

#[test]
fn the_context_tells_of_the_samples_line_and_instruction() {
    let handlers = "from perf_trace_context import *\ndef process_event(event):\n  \
        if event.get('symbol') == 'compute':\n    \
        print(perf_sample_srccode(perf_script_context), len(perf_sample_insn(perf_script_context)) > 0)\n";
    let sandbox = scene(handlers, b"", 0);
    sandbox.build("python/contend.c", "-g");
    let out =
        sandbox.run("dwell record -q -o perf.data -e cpu-clock:u ./contend; dwell script -s handlers.py").out;
    assert!(
        out.lines().any(|line| line.contains("contend.c', 8, '  for (volatile") && line.ends_with("True")),
        "{out}"
    );
}

#[test]
fn a_generated_script_prints_every_event_and_displaces_nothing() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("python/contend.c", "");
    sandbox.run("dwell record -q -o perf.data -g -e 'sched:*,raw_syscalls:*,cpu-clock' ./contend");
    sandbox.run("echo mine >perf-script.py; dwell script -g python; grep -qx mine perf-script.py.old");
    sandbox.run("dwell inject -i perf.data | dwell script -g piped.py; cmp piped.py perf-script.py");
    let out = sandbox.run("dwell script -s perf-script.py").out;
    for wanted in ["prev_comm=contend, ", "prev_state=S, ", "ret=-2", "\ncpu-clock ", "in trace_end"] {
        assert!(out.contains(wanted), "no {wanted}");
    }
}
