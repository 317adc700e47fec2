//! `dwell list`.

use std::fs;

use crate::support::Sandbox;

/// Prints each object of `list -j` on a line, without the descriptions, which are dwell's own.
const FLATTEN: &str = r#"python3 -c 'import json, sys
for it in json.load(sys.stdin): print([pair for pair in it.items() if pair[0] != "BriefDescription"])'"#;

/// Makes a hybrid machine with two memory controllers and a sensor, and gives the words that use it.
fn made_up_machine(sandbox: &Sandbox) -> &'static str {
    let write = |name: &str, text: &str| {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        fs::write(sandbox.path(name), format!("{text}\n")).unwrap();
    };
    for (pmu, kind) in [("cpu_core", "4"), ("cpu_atom", "8"), ("uncore_imc_0", "20"), ("uncore_imc_1", "21")]
    {
        let own = match pmu.starts_with("cpu") {
            true => [("cpus", "0"), ("events/loads", "event=1,umask=?")],
            false => [("cpumask", "0"), ("events/cas", "event=4")],
        };
        let formats = [("type", kind), ("format/event", "config:0-7"), ("format/umask", "config:8-15")];
        for (file, text) in own.into_iter().chain(formats) {
            write(&format!("sys/bus/event_source/devices/{pmu}/{file}"), text);
        }
    }
    write("sys/class/hwmon/hwmon0/name", "coretemp");
    write("sys/class/hwmon/hwmon0/temp1_input", "41000");
    let vendor = r#"[
      {"EventName": "L2.HITS", "EventCode": "0x24", "Unit": "cpu_core", "BriefDescription": "Hits \"L2\"",
       "PublicDescription": "At length"},
      {"EventName": "L2.OLD", "EventCode": "0x25", "Unit": "cpu_core", "Deprecated": "1"},
      {"MetricName": "l2_share", "MetricExpr": "l2.hits / cycles", "MetricGroup": "Mem", "Unit": "cpu_core"}
    ]"#;
    write("json/caches.json", vendor);
    "SYSFS_PATH=$PWD/sys DWELL_EVENTS_DIR=json PERF_CPUID=none"
}

#[test]
fn names_and_definitions_are_perfs() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    for filter in ["sw", "metric", "metricgroup", "Default2", "faults", "'sched:sched_w*'"] {
        let [ours, theirs] =
            ["dwell", "perf"].map(|it| sandbox.run(&format!("{it} list --raw-dump {filter}")).out);
        assert!(ours == theirs && !ours.is_empty(), "{filter}:\n{ours}\n{theirs}");
    }
    for line in [format!("list -j sw metric 'sched:*' | {FLATTEN}"), "list --no-desc sw".into()] {
        assert_eq!(sandbox.run(&format!("dwell {line}")).out, sandbox.run(&format!("perf {line}")).out);
    }
}

#[test]
fn a_made_up_machines_events_are_named_as_by_perf() {
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let machine = made_up_machine(&sandbox);
    let list = |tool: &str, words: &str| sandbox.run(&format!("{machine} {tool} list {words}")).out;
    for words in ["--raw-dump /cas/ /loads,", "--raw-dump -v /cas/", &format!("-j /cas/ /loads, | {FLATTEN}")]
    {
        assert!(list("dwell", words).contains("/cas/"));
        assert_eq!(list("dwell", words), list("perf", words));
    }
}

#[test]
fn filters_and_flags_narrow_and_widen() {
    let sandbox = Sandbox::new();
    let machine = made_up_machine(&sandbox);
    let list = |words: &str| sandbox.run(&format!("{machine} dwell list {words}")).out;
    assert_eq!(list("--raw-dump 'L2.*'"), "l2.hits ");
    assert_eq!(list("--raw-dump --deprecated 'l2.*'"), "l2.hits l2.old ");
    assert_eq!(list("--raw-dump --unit uncore_imc"), "uncore_imc/cas/ ");
    assert_eq!(list("--raw-dump --unit 'hwmon*'"), "temp1 ");
    assert_eq!(list("--raw-dump --unit cpu_core l2_"), "Mem l2_share ");
    assert_eq!(list("--raw-dump --unit cpu_atom l2_"), "");
    assert!(list("--raw-dump hw").contains(" cycles ") && !list("hw").contains("LLC-loads"));
    assert!(list("cache").contains("LLC-loads") && !list("pmu").contains("LLC-loads"));

    assert_eq!(list("--no-desc l2.hits"), "\ncaches:\n  l2.hits\n");
    assert!(list("l2.hits").ends_with("[Hits \"L2\". Unit: cpu_core]\n"));
    assert!(
        list("-v --details l2.hits").ends_with("[At length. Unit: cpu_core]\n        cpu_core/event=0x24/\n")
    );
    assert!(list("--details l2_share").ends_with("Mem:\n  l2_share\n       [l2.hits / cycles]\n"));
    assert!(list(&format!("-j -o out && {FLATTEN} <out")).contains("('EventName', 'l2.hits')"));
}

#[test]
fn mistakes_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.try_run("dwell list sw -o /dev/full").assert_refused("No space left");
    sandbox.try_run("dwell list '[a'").assert_refused("not a glob");
    sandbox.try_run("dwell list -j --raw-dump").assert_refused("choose one");
    sandbox.try_run("DWELL_EVENTS_DIR=missing dwell list metric").assert_refused("missing");
}

#[test]
fn what_can_only_be_counted_is_not_recorded() {
    let sandbox = Sandbox::new();
    let machine = made_up_machine(&sandbox);
    for event in ["duration_time", "tool/user_time/", "'{cpu-clock,system_time}'", "temp1"] {
        sandbox
            .try_run(&format!("{machine} dwell record -o out -e {event} true"))
            .assert_refused("not sampled");
    }
}
