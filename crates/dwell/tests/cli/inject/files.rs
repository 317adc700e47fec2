//! Where `inject` reads and writes.

use crate::support::Sandbox;

fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("dwell record -q -z -g -e page-faults:u -c 1 -o perf.data sh -c 'ls; ls'");
    sandbox
}

#[test]
fn files_and_pipes_keep_every_record_and_lose_their_compression() {
    need!(reference_perf);
    let sandbox = recorded();
    let show = |tool, file| {
        sandbox.run(&format!("{tool} script -i {file} --show-task-events --show-mmap-events")).out
    };
    let ways = ["-o out", "| cat >out", "| dwell inject -o out", "| dwell inject -i - -o - >out"];
    for way in ways {
        sandbox.run(&format!("rm -f out; dwell inject -i perf.data {way}"));
        for tool in ["dwell", "perf"] {
            assert_eq!(show(tool, "out"), show(tool, "perf.data"), "{tool}: {way}");
        }
        let stats = sandbox.run("dwell report -i out --stats").out;
        assert!(stats.contains("SAMPLE") && !stats.contains("COMPRESSED"), "{stats}");
    }
}

#[test]
fn a_failure_loses_nothing() {
    let sandbox = recorded();
    sandbox.run("cp perf.data copy; ln perf.data link; cp perf.data out.old; echo earlier >out; head -c 900 copy >cut");
    for arguments in
        ["-o perf.data", "-o link", "-i - -o perf.data <perf.data", ">>perf.data", "-i out.old -o out"]
    {
        sandbox.try_run(&format!("dwell inject {arguments}")).assert_refused("the input would be lost");
    }
    sandbox.try_run("dwell inject -i cut -o out").assert_refused("byte");
    sandbox.try_run("dwell inject -o /dev/full").assert_refused("No space left");
    sandbox.run("cmp perf.data copy && cmp out.old copy && grep -x earlier out && ! ls .dwell-*");
}
