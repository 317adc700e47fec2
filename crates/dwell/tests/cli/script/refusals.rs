//! What `script` refuses, and how it says so.

use std::fs;

use super::scene::{sandbox_with, two_processes};

#[test]
fn a_request_that_cannot_be_met_names_its_cause_and_prints_nothing() {
    let sandbox = sandbox_with(&two_processes());
    for (flags, cause) in [
        ("-F comm,peroid", "no field 'peroid'; did you mean 'period'?"),
        ("-F comm,+ip", "can't be mixed"),
        ("-F ''", "no field"),
        ("-F soft:ip", "no event type 'soft'"),
        ("-F sw:trace", "'trace' is not valid for software events"),
        ("-F +metric", "perf has the field 'metric', but dwell does not"),
        ("-F ip,symoff", "'symoff' adds to 'sym'"),
        ("-F srcline", "'srcline' adds to 'ip'"),
        ("-F +addr", "cpu-clock lack the field 'addr': record with -d"),
        ("-F +brstackinsn", "record with -b"),
        ("-F +tod", "record with -k"),
        ("--reltime --deltatime", "can't be used together"),
        ("--switch-on nap", "no event 'nap'"),
        ("--time 3,2", "ends before it begins"),
        ("--max-stack -1", "--max-stack"),
        ("--unwind-style guess", "expected libdw or libunwind"),
        ("--itrace=b", "does not decode hardware trace"),
        ("--show-tasks-events", "did you mean '--show-task-events'?"),
        ("--xed", "--xed"),
        ("-i absent.data", "can't read absent.data"),
    ] {
        let finished = sandbox.try_run(&format!("dwell script {flags}"));
        finished.assert_refused(cause);
        assert_eq!(finished.out, "", "{flags}");
    }
}

#[test]
fn a_damaged_record_fails_with_its_offset_after_the_lines_before_it() {
    let sandbox = sandbox_with(&two_processes());
    let mut bytes = fs::read(sandbox.path("perf.data")).unwrap();
    // The last chain's length stands before its marker and its two addresses.
    let length = bytes.windows(8).position(|word| word == 0x9020_u64.to_le_bytes()).unwrap() - 24;
    bytes[length] = 200;
    fs::write(sandbox.path("perf.data"), bytes).unwrap();
    let finished = sandbox.try_run("dwell script -F tid");
    finished.assert_refused(&format!("byte {}", length + 8));
    assert_eq!(finished.out, "     10 \n");
}
