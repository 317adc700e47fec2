//! `stat record`, `stat report`, and `script` on their files.

use crate::support::Sandbox;

/// Two events with a unit and without, and two that the kernel knows nothing of.
const EVENTS: &str = "-e task-clock,page-faults,duration_time,user_time";

/// The fields of each row of counts, without metrics, notes, titles and commas.
fn rows(text: &str) -> Vec<Vec<String>> {
    let is_row = |line: &&str| ["-clock", "-faults", "_time"].iter().any(|name| line.contains(name));
    let fields = |line: &str| {
        line.split('#').next().unwrap().split_whitespace().map(|word| word.replace(',', "")).collect()
    };
    let rows: Vec<_> = text
        .lines()
        .filter(is_row)
        .filter(|line| !line.contains(": ") && !line.contains("stats for"))
        .map(fields)
        .collect();
    assert!(!rows.is_empty(), "{text}");
    rows
}

#[test]
fn a_report_repeats_the_run() {
    let sandbox = Sandbox::new();
    let live = sandbox.run(&format!("dwell stat record {EVENTS} true")).err;
    let report = sandbox.run("dwell stat report").err;
    assert_eq!(rows(&report), rows(&live));
    assert!(report.contains("stats for '") && report.contains("seconds time elapsed"), "{report}");

    let piped = sandbox.run(&format!("dwell stat record {EVENTS} echo text | dwell stat report")).err;
    assert!(piped.starts_with("text\n") && piped.contains("stats for 'pipe'"), "{piped}");
    assert_eq!(rows(&piped).len(), 4, "{piped}");
}

#[test]
fn a_report_repeats_intervals_and_aggregation() {
    need!(root);
    let sandbox = Sandbox::new();
    for how in ["-A", "--per-core", "--per-socket", "--per-node"] {
        let line = format!("dwell stat record -o counts -a {how} -I 10 --interval-count 3 {EVENTS}");
        let live = sandbox.run(&line).err;
        assert_eq!(rows(&sandbox.run("dwell stat report -i counts").err), rows(&live), "{how}");
    }
}

#[test]
fn perf_reads_our_files() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    sandbox.run(&format!("dwell stat record -o counts {EVENTS} true"));
    sandbox.run(&format!("dwell stat record {EVENTS} true | cat >piped"));
    sandbox.run(&format!("dwell stat record -o cpus -a {EVENTS} true"));
    sandbox.run(&format!("dwell stat record -o intervals -a -I 10 --interval-count 3 {EVENTS}"));
    // perf makes up a line, enabled for no time, for each further CPU of the clock.
    for file in ["counts", "piped", "cpus", "intervals"] {
        let [ours, theirs] =
            ["dwell", "perf"].map(|tool| sandbox.run(&format!("{tool} script -i {file} | awk '$4'")).out);
        assert_eq!(ours, theirs, "{file}");
    }
    sandbox.run("dwell stat record -o cores -a --per-core -e cpu-clock,page-faults true");
    for words in ["counts", "piped", "cpus", "cores", "cores -A", "cores --per-socket"] {
        let [ours, theirs] =
            ["dwell", "perf"].map(|tool| sandbox.run(&format!("{tool} stat report -i {words}")).err);
        assert_eq!(rows(&ours), rows(&theirs), "{words}");
    }
}

/// The reference perf can't read its own stat files, so they are compared with what it showed live.
#[test]
fn we_read_perfs_files() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    for how in ["", "-a", "-a -A", "-a --per-core", "-a -I 20 --interval-count 3"] {
        // Split by CPU, perf leaves out some of the tool events' zeros.
        let tools = if how.contains("-A") || how.contains("--per") { "" } else { "user_time,system_time," };
        let events = format!("-e {tools}cpu-clock,page-faults");
        let workload = if how.contains("-I") { "" } else { "true" };
        let live = sandbox.run(&format!("perf stat record -o counts {how} {events} {workload}")).err;
        assert_eq!(rows(&sandbox.run("dwell stat report -i counts").err), rows(&live), "{how}");
    }
    sandbox.run("perf stat record -a -e cpu-clock,page-faults true | cat >piped");
    let [ours, theirs] =
        ["dwell", "perf"].map(|tool| sandbox.run(&format!("{tool} stat report -i - <piped")).err);
    assert_eq!(rows(&ours), rows(&theirs));
}

#[test]
fn mistakes_are_refused_and_lose_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!(
        "dwell stat record {EVENTS} true && cp perf.data earlier && head -c 900 perf.data >cut"
    ));
    sandbox.try_run("dwell stat record -r 2 true").assert_refused("-r");
    sandbox.try_run("dwell stat record ./missing").assert_refused("missing");
    sandbox.run("cmp perf.data earlier");
    sandbox.try_run("dwell stat record -o /dev/full true").assert_refused("No space left");
    sandbox.try_run("dwell stat report -i cut").assert_refused("cut");
    sandbox.try_run("dwell stat report --per-core").assert_refused("CPUs");
    sandbox.try_run("dwell script --cpu 0").assert_refused("holds counts");
    sandbox.try_run("dwell script -F comm").assert_refused("holds counts");
    crate::support::MadeUp::new().save(&sandbox.path("samples"));
    sandbox.try_run("dwell stat report -i samples").assert_refused("holds no counts");
}
