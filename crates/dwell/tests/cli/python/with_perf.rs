//! The same scripts under perf and under dwell.

use std::path::Path;

use super::*;

/// A sandbox with a recording of perf's. The program is static, so no loader's inlined frames differ.
fn recorded(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("python/contend.c", "-static -fno-omit-frame-pointer");
    sandbox.run(&format!("perf record -q -o perf.data {flags} ./contend"));
    sandbox
}

/// Runs `TOOL script ARGUMENTS`, in which `$STOCK` is the directory of perf's scripts.
#[track_caller]
fn assert_same(sandbox: &Sandbox, perf: &Path, arguments: &str, sign: &str) {
    let installed = perf.parent().unwrap().join("../libexec/perf-core");
    let setting =
        format!("export PERF_EXEC_PATH='{}'; STOCK=$PERF_EXEC_PATH/scripts/python", installed.display());
    let [theirs, ours] =
        ["perf", "dwell"].map(|tool| sandbox.run(&format!("{setting}; {tool} script {arguments}")).out);
    let difference = ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs);
    assert!(ours == theirs, "{arguments}: {difference:#?}");
    assert!(ours.contains(sign), "{arguments}: no {sign} in {ours}");
}

#[test]
fn stock_scripts_for_samples_print_the_same() {
    let perf = need!(reference_perf);
    let sandbox = recorded("-g -e cpu-clock:u");
    assert_same(&sandbox, &perf, "-s $STOCK/stackcollapse.py", "take_turns;compute ");
    // The profile says when it was written.
    let gecko = r#"-s $STOCK/gecko.py -- --save-only out >/dev/null; grep -v '"startTime"' out"#;
    assert_same(&sandbox, &perf, gecko, "compute (in ");
}

#[test]
fn stock_scripts_for_tracepoints_print_the_same() {
    need!(root);
    let perf = need!(reference_perf);
    let sandbox = recorded("-e 'raw_syscalls:*,syscalls:sys_*_futex'");
    for (name, sign) in [
        ("syscall-counts", "clock_nanosleep"),
        ("syscall-counts-by-pid", "clock_nanosleep"),
        ("failed-syscalls-by-pid", "ENOENT"),
        ("futex-contention", " contended "),
    ] {
        assert_same(&sandbox, &perf, &format!("-s $STOCK/{name}.py"), sign);
    }
    drop(sandbox);
    let sandbox =
        recorded("-a -e sched:sched_switch --filter 'prev_comm ~ \"cont*\" || next_comm ~ \"cont*\"'");
    assert_same(&sandbox, &perf, "-s $STOCK/task-analyzer.py -- --summary", "contend");
}

#[test]
fn the_stock_script_for_counts_prints_the_same() {
    let (perf, sandbox) = (need!(reference_perf), Sandbox::new());
    sandbox.build("python/contend.c", "");
    let events = "cpu-clock/name=cycles/u,task-clock/name=instructions/u";
    for flags in ["", "-I 10"] {
        sandbox.run(&format!("dwell stat record -o perf.data {flags} -e {events} ./contend"));
        assert_same(&sandbox, &perf, "-s $STOCK/stat-cpi.py", " cpi ");
    }
}

#[test]
fn every_argument_of_every_handler_is_perfs() {
    need!(root);
    let perf = need!(reference_perf);
    for (flags, sign) in [
        ("-g -e cpu-clock:u --switch-events --sample-cpu", "'name': 'take_turns'"),
        ("-e '{cpu-clock,page-faults}:uS' --user-regs=ip,sp --intr-regs=ax,ip", "'uregs'"),
        ("-e raw_syscalls:sys_exit,sched:sched_switch,sched:sched_process_exit", "'prev_comm': 'contend'"),
    ] {
        assert_same(&recorded(flags), &perf, &format!("-s {}", script("every_call")), sign);
    }
}

#[test]
fn every_row_of_the_export_is_perfs() {
    let perf = need!(reference_perf);
    for flags in ["-g -e cpu-clock:u --switch-events", "-e cpu-clock:u,page-faults:u --sample-cpu"] {
        assert_same(&recorded(flags), &perf, &format!("-s {}", script("every_row")), "'compute')");
    }
}
