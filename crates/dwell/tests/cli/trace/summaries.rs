//! `trace -s` and `-S`.

use std::collections::BTreeMap;

use rustix::process::Signal;

use super::*;
use crate::support::eventually;

/// The two ways in which a live summary is made.
const WAYS: [&str; 2] = ["--bpf-summary", "--no-bpf-summary"];

/// A row of a table. Times are in milliseconds.
#[derive(Debug)]
struct Row {
    name: String,
    calls: u64,
    errors: u64,
    total: f64,
    /// The shortest, p50, p99 and the longest.
    spread: [f64; 4],
    rest: String,
}

fn rows(text: &str) -> Vec<Row> {
    let layout = r"(?m)^   (\w+) +(\d+) +(\d+) +(\S+) +(\S+) +\S+ +(\S+) +\S+% +(\S+) +(\S+)(.*)$";
    let row = |parts: regex_lite::Captures| Row {
        name: parts[1].into(),
        calls: parts[2].parse().unwrap(),
        errors: parts[3].parse().unwrap(),
        total: parts[4].parse().unwrap(),
        spread: [5, 7, 8, 6].map(|index| parts[index].parse().unwrap()),
        rest: parts[9].into(),
    };
    Regex::new(layout).unwrap().captures_iter(text).map(row).collect()
}

fn counts(text: &str) -> BTreeMap<String, (u64, u64)> {
    rows(text).into_iter().map(|row| (row.name, (row.calls, row.errors))).collect()
}

#[test]
fn counts_equal_straces_however_the_summary_is_made() {
    need!(root);
    for flags in ["", "-m32"] {
        let sandbox = with_known(Sandbox::new(), flags);
        let table = sandbox.run("strace -c -U name,calls,errors ./known flood 1234 2>&1").out;
        let row = |line: &str| {
            let mut words = line.split_whitespace();
            let (name, calls) = (words.next()?.to_owned(), words.next()?.parse().ok()?);
            Some((name, (calls, words.next().map_or(0, |errors| errors.parse().unwrap()))))
        };
        let all: BTreeMap<_, _> = table.lines().filter_map(row).filter(|(name, _)| name != "total").collect();
        // Records begin inside `execve`.
        let mut expected = all.clone();
        expected.remove("execve");
        assert_eq!(expected["getpgid"], (1234, 0));
        for (way, expected) in WAYS.iter().zip([&all, &expected]) {
            let summary = sandbox.run(&format!("dwell trace -s {way} ./known flood 1234")).err;
            assert_eq!(&counts(&summary), expected, "{flags} {way}");
            assert!(rows(&summary).iter().all(|row| row.spread.is_sorted()), "{summary}");
        }
        let replayed = sandbox.run("dwell trace record -q ./known flood 1234 && dwell trace -s -i perf.data");
        assert_eq!(counts(&replayed.err), expected, "{flags}");
    }
}

#[test]
fn a_sleep_has_the_time_that_the_workload_measured() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    for way in WAYS {
        let run = sandbox.run(&format!("dwell trace -s {way} -e clock_nanosleep ./known nap"));
        let clock: Vec<f64> = run.out.split_whitespace().map(|it| it.parse::<f64>().unwrap() / 1e6).collect();
        let [nap] = &rows(&run.err)[..] else { panic!("{}", run.err) };
        assert!((29.9..=clock[1] - clock[0] + 0.05).contains(&nap.total), "{nap:?} {clock:?}");
        assert_eq!(nap.spread, [nap.total; 4]);
    }
}

#[test]
fn flags_choose_and_shape_the_rows() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    for way in WAYS {
        let trace = |flags: &str| sandbox.run(&format!("dwell trace {way} {flags}")).err;
        let failed = trace("--errno-summary --failure -e 'r*' ./known files");
        assert_eq!(counts(&failed), [("rmdir".into(), (3, 3))].into());
        assert_has(&failed, r"^   rmdir .*\n\t+ENOENT: 3$");
        assert_eq!(rows(&trace("-s --max-summary 2 ./known files")).len(), 2);
        assert!(rows(&trace("-s --duration 29 ./known nap")).iter().all(|row| row.spread[0] >= 29.0));

        let twice = "-s -e rmdir sh -c './known files; ./known files; :'";
        let by_thread = trace(twice);
        assert_eq!(by_thread.matches(", 6 events, 50.0%\n").count(), 2, "{by_thread}");
        assert_has(&by_thread, r"^ known \(\d+\), ");
        assert_eq!(counts(&trace(&format!("--summary-mode total {twice}")))["rmdir"], (6, 6));
        assert_eq!(rows(&trace(&format!("--no-inherit {twice}"))).len(), 0);
        assert_eq!(sandbox.try_run(&format!("dwell trace -s {way} sh -c 'exit 7'")).status.code(), Some(7));
    }
    let both = sandbox.run("dwell trace -S -e rmdir ./known files").err;
    let (lines, summary) = both.split_once("\n Summary").unwrap();
    assert_eq!((calls(lines).len(), counts(summary)["rmdir"]), (3, (3, 3)));
}

#[test]
fn a_running_process_or_thread_is_summed() {
    need!(root);
    let sandbox = with_known(Sandbox::new(), "");
    let workload = sandbox.start("./known repeat");
    eventually("the workload", || workload.out().contains("ready").then_some(()));
    let pid = workload.pid();
    // It ends when each thread has been switched out a few more times.
    let a_while = format!(
        "bash -c 'count() {{ grep -h ^volun $1/status | cut -f2; }}; for task in /proc/{pid}/task/*; do \
         from=$(count $task); until (($(count $task) > from + 20)); do sleep 0.01; done; done'"
    );
    for way in WAYS {
        for (target, threads) in [("-p", 2), ("-t", 1)] {
            let summary = sandbox.run(&format!("dwell trace -s {way} -e rmdir {target} {pid} {a_while}")).err;
            assert_eq!(rows(&summary).len(), threads, "{summary}");
            assert_has(&summary, &format!(r"^ known \({pid}\), "));
        }
    }
    workload.signal(Signal::KILL);
}

#[test]
fn time_is_ranked_by_call_file_and_call_site() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("trace/costs.c", "-w");
    let run = sandbox.run("./costs dwell trace -s -e flock --call-graph dwarf ./costs");
    let (rows, waited) = (rows(&run.err), run.out.trim().parse::<f64>().unwrap() / 1e6);
    let [slow, cheap @ ..] = &rows[..] else { panic!("{}", run.err) };
    assert_has(&slow.rest, r"/busy.lock, take_turn \(costs\)$");
    assert!(slow.calls == 1 && (399.0..=waited + 0.5).contains(&slow.total), "{slow:?} {waited}");
    assert!(cheap.len() == 2 && cheap.iter().all(|row| row.calls == 200), "{}", run.err);
    assert_has(&run.err, r"/free.lock, poke \(costs\)$");
    assert_has(&run.err, r"/busy.lock, poke \(costs\)$");
}

#[test]
fn sqlites_commits_are_synced_to_its_journal_from_its_own_code() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.run(
        "sqlite3 db 'create table t(x)'; for _ in {1..10}; do echo 'insert into t values (1);'; done >sql",
    );
    let summary = sandbox.run("dwell trace -s -e fdatasync --call-graph unwind sqlite3 db <sql").err;
    let syncs = |file: &str| {
        rows(&summary).iter().filter(|row| row.rest.contains(file)).map(|row| row.calls).sum::<u64>()
    };
    assert_eq!([syncs("/db-journal, "), syncs("/db, ")], [20, 10], "{summary}");
    assert!(rows(&summary).iter().all(|row| row.rest.contains("(libsqlite3.")), "{summary}");
}

#[test]
fn flags_that_cannot_shape_a_summary_are_refused() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--max-summary 3", "need -s or -S"),
        ("-s --summary-mode cgroup", "expected thread or total"),
        ("-S --bpf-summary", "cannot give the line of each call"),
        ("-s --bpf-summary --call-graph fp", "cannot give --call-graph"),
        ("-s --no-comm", "use -S"),
    ] {
        sandbox.try_run(&format!("dwell trace {flags} touch ran")).assert_refused(cause);
        assert!(!sandbox.path("ran").exists(), "{flags}");
    }
}
