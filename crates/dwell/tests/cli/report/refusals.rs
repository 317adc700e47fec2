//! What can't be reported.

use super::scene::Scene;
use crate::support::{MadeUp, Sandbox};

#[test]
fn a_bad_flag_is_refused_with_its_cause() {
    let sandbox = Scene::new().saved();
    for (flags, cause) in [
        ("-s comm,nonsense", "'nonsense' is neither a sort key"),
        ("-F ,", "the list of keys is empty"),
        ("-s dcacheline", "perf has the sort key 'dcacheline'"),
        ("-g sideways", "'sideways' is neither a number nor one of graph"),
        ("-g 101", "'101' is not a percentage"),
        ("--percent-limit nan", "'nan' is not a percentage"),
        ("--percentage some", "expected absolute or relative"),
        ("--time-quantum 0", "above 0"),
        ("--time-quantum 99999999999999s", "above 0"),
        ("-t .", "a dot"),
        ("-w 99999999", "the most is 4096"),
        ("-p '('", "open group"),
        ("-x", "give -p"),
        ("-H -F comm", "can't be used together"),
        ("one two", "unexpected argument 'two'"),
        ("--mem-mode -b", "can't be used together"),
        ("--stdio-color red", "always, never or auto"),
        ("-i missing", "missing"),
    ] {
        let finished = sandbox.try_run(&format!("dwell report {flags}"));
        finished.assert_refused(cause);
        assert_eq!(finished.out, "", "{flags}");
    }
}

#[test]
fn what_was_not_recorded_is_refused_with_the_remedy() {
    let sandbox = Sandbox::new();
    MadeUp::new().sample(super::scene::SERVER, 1).save(&sandbox.path("perf.data"));
    for (flags, cause) in [
        ("-g flat", "record with -g"),
        ("-s parent", "record with -g"),
        ("-b", "record -b"),
        ("-s symbol_from", "record -b"),
        ("--mem-mode", "record with -d"),
        ("-s snoop", "record with -d"),
        ("-T", "record with -s"),
        ("--latency", "--switch-events"),
        ("-s parallelism", "--switch-events"),
        ("-s trace_fields", "needs a recording of tracepoints"),
        ("-s sched_switch.prev_pid", "names no recorded tracepoint"),
        ("--group-sort-idx 1", "--group makes one"),
    ] {
        let finished = sandbox.try_run(&format!("dwell report {flags}"));
        finished.assert_refused(cause);
    }
}
