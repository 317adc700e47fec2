//! Recordings side by side.

use super::*;

const DIFF: &str = "dwell diff --kallsyms kallsyms";

/// `tuned` becomes three times as fast, `steady` stays, `gone` goes and `fresh` comes. No two rows tie.
fn with_three() -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, periods) in [
        ("perf.data.old", [6000, 3000, 1000, 0]),
        ("perf.data", [2000, 3000, 0, 170]),
        ("third", [900, 2000, 50, 3100]),
    ] {
        let mut sketch = Sketch::empty();
        sketch.declare("main tuned steady gone fresh");
        let samples =
            ["tuned", "steady", "gone", "fresh"].into_iter().zip(periods).filter(|(_, period)| *period > 0);
        samples.for_each(|(function, period)| _ = sketch.add("app", &format!("main {function}"), period));
        sketch.save(&sandbox, name);
    }
    sandbox
}

#[test]
fn every_mode_prints_what_perf_does() {
    need!(reference_perf);
    let sandbox = with_three();
    let modes = [
        "",
        "-c delta",
        "-c ratio",
        "-c wdiff:2,3",
        "-p -F",
        "-c ratio -F",
        "-c wdiff:2,3 -F -p",
        "-t , -p",
        "-o 0",
        "-q",
    ];
    let choices =
        ["-s comm,sym", "-s symbol", "-S tuned", "-S tuned,steady --percentage relative", "-C app", "-s dso"];
    let files = ["third", "perf.data.old perf.data third", "-o 2 -c ratio perf.data.old perf.data third"];
    for flags in modes.iter().chain(&choices).chain(&files) {
        let [theirs, ours] = ["perf", "dwell"]
            .map(|tool| sandbox.run(&format!("{tool} diff --kallsyms kallsyms {flags}")).out);
        assert!(ours == theirs, "{flags}:\n{theirs}\n{ours}");
    }
}

#[test]
fn what_did_not_change_shows_so_in_absolute_terms_and_shares_come_with_a_warning() {
    let sandbox = with_three();
    let by_shares = sandbox.run(DIFF);
    assert!(by_shares.out.contains("+28.03%  [kernel.kallsyms]  [k] steady"), "{}", by_shares.out);
    assert!(
        by_shares.err.contains("from 10000 to 5170 in all") && by_shares.err.contains("--absolute"),
        "{}",
        by_shares.err
    );
    assert_eq!(sandbox.run(&format!("{DIFF} perf.data third")).err, "");
    let rows = sandbox
        .run(&format!("{DIFF} --absolute -q -s sym --flame-graph both.folded | tr -s ' '; cat both.folded"))
        .out;
    let expected = " 6000 2000 -4000 -66.7% [k] tuned\n 1000 0 -1000 -100.0% [k] gone\n 0 170 +170 new [k] fresh\n \
        3000 3000 0 +0.0% [k] steady\n\
        app;main;fresh 0 170\napp;main;gone 1000 0\napp;main;steady 3000 3000\napp;main;tuned 6000 2000\n";
    assert_eq!(rows, expected);
    assert_eq!(sandbox.run(&format!("{DIFF} -b -q | wc -l")).out, "2\n");

    let fill = |flags: &str, function: &str| {
        sandbox.run(&format!("{DIFF} {flags} --flame-graph a.svg >/dev/null; grep '<title>{function} ' a.svg | grep -o 'hsl([^)]*)'")).out
    };
    assert_eq!(
        [fill("--absolute", "steady"), fill("--absolute", "gone")],
        ["hsl(215,80%,94%)\n", "hsl(215,80%,62%)\n"]
    );
    assert!(fill("", "steady").starts_with("hsl(4,"));
    for (flags, cause) in [
        ("-o 2", "not given"),
        ("-c wdiff:1", "wdiff:W1,W2"),
        ("missing", "missing"),
        ("--absolute -c ratio", "can't be used together"),
        ("--flame-graph a.png", ".svg"),
    ] {
        sandbox.try_run(&format!("{DIFF} {flags}")).assert_refused(cause);
    }
}

#[test]
fn real_runs_differ_by_what_the_workload_measured() {
    let sandbox = with_phases();
    let used = |times| {
        let out = sandbox.run(&format!("dwell record -o perf.data -e task-clock:u ./phases {times}")).out;
        Vec::from_iter(out.split_whitespace().map(|time| time.parse::<f64>().unwrap()))
    };
    let (before, after) = (used(3), used(1));
    let rows = sandbox.run("dwell diff --absolute -q -t , -s sym").out;
    for (index, function) in ["steady", "tuned"].into_iter().enumerate() {
        let row = rows.lines().find(|row| row.contains(function)).unwrap();
        let periods = Vec::from_iter(row.split(',').take(2).map(|cell| cell.trim().parse::<f64>().unwrap()));
        for (file, period, measured) in
            [("perf.data.old", periods[0], before[index]), ("perf.data", periods[1], after[index])]
        {
            assert_eq!(period, reported(&sandbox, &format!("-i {file}"), &["task-clock"]).1[function] as f64);
            assert!((0.3..3.0).contains(&(period / measured)), "{measured}: {rows}");
        }
    }
}

#[test]
fn generated_code_matches_across_runs_whatever_its_pid() {
    let sandbox = Sandbox::new();
    sandbox.build("symbols/memfd_jit.c", "-w");
    let record = "dwell record -o perf.data -e cpu-clock:u ./memfd_jit >>pids; echo >>pids";
    let rows = sandbox
        .run(&format!(
            "{record}; {record}; dwell diff -q -c ratio; sed 's|.*|/tmp/perf-&.map|' pids | xargs rm"
        ))
        .out;
    for function in ["jit_low", "jit_middle", "jit_high"] {
        let own = Vec::from_iter(rows.lines().filter(|row| row.contains(function)));
        assert!(
            own.len() == 1 && own[0].contains("  [JIT]  ") && own[0].split_whitespace().count() == 5,
            "{rows}"
        );
    }
}
