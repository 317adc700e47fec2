//! Scripts under `PERF_EXEC_PATH`, and their wrappers.

use super::*;

/// A sandbox with the script `tally`, and with no perf of its own.
fn with_tally() -> Sandbox {
    let handlers = "import sys\nseen = set()\ndef process_event(event): seen.add(event['comm'])\n\
        def trace_end(): print(sys.argv[1], sorted(seen))\n";
    let sandbox = scene(handlers, b"", 0);
    sandbox.run(
        r#"rm -f perf.data bin/perf; echo 'exit 9' >bin/perf; chmod +x bin/perf
        mkdir -p scripts/python/bin && cd scripts/python && mv ../../handlers.py tally.py && cd bin
        echo 'perf record -e page-faults:u -c 1 "$@"' >tally-record
        printf '%s\n' '# description: names the threads' '# args: <title>' 'title=$1; shift' \
            'perf script "$@" -s "$PERF_EXEC_PATH/scripts/python/tally.py" "$title"' >tally-report"#,
    );
    sandbox
}

const SCRIPT: &str = "PERF_EXEC_PATH=$PWD dwell script";

#[test]
fn wrappers_reach_dwell_in_two_steps_or_in_one() {
    let sandbox = with_tally();
    let listed = format!("List of available trace scripts:\n  {:36} names the threads\n", "tally <title>");
    assert_eq!(sandbox.run(&format!("{SCRIPT} -l")).out, listed);
    let in_two = sandbox.run(&format!("{SCRIPT} record tally uname >&2 && {SCRIPT} report tally saw"));
    assert_eq!(in_two.out, "saw ['uname']\n");
    assert_eq!(sandbox.run(&format!("{SCRIPT} tally met true")).out, "met ['true']\n");
}

#[test]
fn a_wrong_name_or_a_failing_step_is_an_error() {
    let sandbox = with_tally();
    for (arguments, cause) in [
        ("report taly", "did you mean"),
        ("record", "name a script"),
        ("tally", "takes <title>"),
        ("report tally title", "perf.data"),
        ("tally title ./absent", "absent"),
    ] {
        sandbox.try_run(&format!("{SCRIPT} {arguments}")).assert_refused(cause);
    }
    sandbox.try_run("PERF_EXEC_PATH=absent dwell script -l").assert_refused("set PERF_EXEC_PATH");
}
