//! Recording as an ordinary user, where `kernel.perf_event_paranoid` has its usual value of 2.

use super::failures::assert_refused_cleanly;
use super::*;

#[test]
fn a_user_records_their_own_callers_and_is_told_what_is_missing() {
    need!(root);
    need!(usual_paranoia);
    need!(reference_perf);
    // All of a user's recorders share one allowance of locked memory.
    let sandbox = Sandbox::alone();
    build_steps(&sandbox, "-fno-omit-frame-pointer");
    let nobody = sandbox.as_nobody();
    for mode in ["fp", "unwind,512", "dwarf,512"] {
        let line = format!("{nobody} dwell record -e page-faults -c 1 --call-graph {mode} ./steps touch 100");
        let err = sandbox.run(&line).err;
        assert!(err.contains("Warning: only user space is recorded") && err.contains("CAP_PERFMON"), "{err}");
        assert_eq!(sandbox.run("perf evlist -f").out, "page-faults:u\n");
        let stacks = sandbox.run("perf script -f -F ip,sym").out;
        assert_touched(stacks.matches(" outer\n").count(), 100);
    }
}

#[test]
fn rings_shrink_to_fit_the_locked_memory_limit() {
    need!(root);
    need!(usual_paranoia);
    let sandbox = with_steps();
    let record = format!("ulimit -l 64; {} dwell record", sandbox.as_nobody());
    let told = sandbox.run(&format!("{record} --call-graph dwarf ./steps spin 10")).err;
    assert_eq!(told.matches("need a higher `ulimit -l`").count(), 1, "{told}");
    sandbox.try_run(&format!("{record} -m 1G true")).assert_refused("`ulimit -l`");
}

#[test]
fn a_lack_of_privilege_names_its_remedy() {
    need!(root);
    need!(usual_paranoia);
    let sandbox = Sandbox::new();
    let nobody = sandbox.as_nobody();
    let stranger = sandbox.start("sleep 600");
    sandbox.run("mkdir closed");
    for (flags, cause) in [
        ("-a", "CAP_PERFMON or kernel.perf_event_paranoid <= 0, and it is 2"),
        ("-e cpu-clock:k", "CAP_PERFMON or kernel.perf_event_paranoid <= 1"),
        ("--all-kernel", "CAP_PERFMON or kernel.perf_event_paranoid <= 1"),
        ("--phys-data", "CAP_PERFMON or kernel.perf_event_paranoid <= 1"),
        ("--namespaces", "namespaces needs CAP_PERFMON"),
        (&format!("-p {}", stranger.pid()), "CAP_SYS_PTRACE"),
        ("-o closed/out", "Permission denied"),
    ] {
        assert_refused_cleanly(&sandbox, &format!("{nobody} dwell record {flags} touch ran"), cause);
    }
}
