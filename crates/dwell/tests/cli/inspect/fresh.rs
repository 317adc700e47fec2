//! Recordings that perf makes during the test.

use super::{NO_PMU_NAMES, NO_RIGHTS, ONE_VDSO_NAME, count_of, same_as_perf};
use crate::support::Sandbox;

/// Runs `perf record` on a workload that faults in 300 pages in each of two processes.
fn recorded(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("record/steps.c", "");
    sandbox.run(&format!("perf record -q -N --no-bpf-event {flags} ./steps fork touch 300 > out"));
    sandbox
}

/// Compares the lines of two dumps in any order. Where two CPUs' records have the same time, or one comes late, their order is not defined.
fn assert_same_records(sandbox: &Sandbox, arguments: &str) {
    // perf forgets a thread that has exited, while its last samples may still come.
    let edits = format!("/^ [.]+ (thread|dso):/d; /^Aggregated stats/,$d; {NO_PMU_NAMES}; {ONE_VDSO_NAME}");
    let lines = |tool: &str| sandbox.run(&format!("{tool} {arguments} | sed -E '{edits}' | sort")).out;
    let (theirs, ours) = (lines("perf"), lines("dwell"));
    assert_eq!(theirs.lines().zip(ours.lines()).find(|(theirs, ours)| theirs != ours), None, "{arguments}");
    assert!(theirs.len() == ours.len() && ours.contains("PERF_RECORD_SAMPLE("), "{arguments}");
}

#[test]
fn events_groups_and_tracepoints_are_listed_as_by_perf() {
    let _ = (need!(root), need!(reference_perf));
    let sandbox =
        recorded("-k mono -e '{cpu-clock,task-clock}' -e sched:sched_switch -e page-faults/period=3/ -g");
    for flags in ["", "-v", "-g", "-F", "--trace-fields", "-F --trace-fields", "-g --trace-fields"] {
        assert!(same_as_perf(&sandbox, &format!("evlist {flags}"), "").contains("sched:sched_switch"));
    }
    for arguments in ["report --header-only", "report --header-only -I", "script --header-only -I"] {
        assert!(same_as_perf(&sandbox, arguments, "").contains("# group: {cpu-clock,task-clock}"));
    }
    sandbox.try_run("dwell evlist -g -v").assert_refused("-g shows only names");
}

#[test]
fn the_header_takes_the_place_of_the_hint() {
    let _ = (need!(root), need!(reference_perf));
    let sandbox = recorded("-e page-faults:u -c 10");
    let header = sandbox.run("dwell report --header-only").out;
    let (with, without) =
        (sandbox.run("dwell report --header --stdio").out, sandbox.run("dwell report --stdio").out);
    assert_eq!(with.strip_prefix(&header), without.strip_prefix(dwell_views::header::HINT));
    assert!(with.starts_with(&header) && header.contains("# cmdline : "), "{with}");
}

#[test]
fn counts_tasks_and_mappings_are_perfs() {
    let _ = (need!(root), need!(reference_perf));
    let sandbox = recorded("-e page-faults:u -c 1 -e major-faults:u");
    assert!(count_of("SAMPLE", &same_as_perf(&sandbox, "report --stats", "")) >= 600);
    same_as_perf(&sandbox, "report --stats --no-skip-empty", "");
    assert!(same_as_perf(&sandbox, "report --tasks", "").contains("|  steps"));
    assert!(same_as_perf(&sandbox, "report --mmaps", NO_RIGHTS).contains("/libc.so"));
    sandbox.try_run("dwell report --stats --comms steps").assert_refused("take no filters");
}

#[test]
fn every_form_is_dumped_as_by_perf() {
    let _ = (need!(root), need!(reference_perf));
    for flags in [
        "-g -d -I --sample-cpu --namespaces --all-cgroups --switch-events --code-page-size",
        "--call-graph dwarf,64 -z",
        "--threads",
        "-s",
    ] {
        let sandbox = recorded(&format!("-e page-faults:u -c 7 {flags}"));
        assert_same_records(&sandbox, "report -D");
        assert_same_records(&sandbox, "script -D -F tid,time");
    }
}

#[test]
fn a_directory_and_a_compressed_file_give_every_sample() {
    let _ = (need!(root), need!(reference_perf));
    for flags in ["--threads", "--threads -z", "-z"] {
        let sandbox = recorded(&format!("-e page-faults:u -c 1 {flags}"));
        let [theirs, ours] = ["perf", "dwell"]
            .map(|tool| sandbox.run(&format!("{tool} script --ns -F tid,time,ip | sort")).out);
        assert!(ours == theirs && ours.lines().count() >= 600, "{flags}");
    }
}

#[test]
fn a_group_read_with_losses_gives_a_sample_of_each_member() {
    let _ = (need!(root), need!(reference_perf));
    let sandbox = recorded("-e '{page-faults:u,minor-faults:u}:S' -c 10");
    assert!(same_as_perf(&sandbox, "evlist -v", "").contains("ID|GROUP|LOST"));
    assert!(same_as_perf(&sandbox, "report --stats", "").contains("minor-faults:u"));
    assert_same_records(&sandbox, "script -D -F tid,period");
}

#[test]
fn a_pipe_brings_its_tracing_data() {
    let _ = (need!(root), need!(reference_perf));
    let sandbox = recorded("-e sched:sched_process_fork -o -");
    let fields = sandbox.run("cat out | dwell evlist --trace-fields").out;
    assert_eq!(
        fields,
        "sched:sched_process_fork: trace_fields: parent_comm,parent_pid,child_comm,child_pid\n"
    );
    assert!(same_as_perf(&sandbox, "script -i out", "").contains("child_comm=steps"));
    same_as_perf(&sandbox, "report --header-only -I -i out", "");
    assert_same_records(&sandbox, "report -D -i out");
}
