//! Which events are sampled, how often, and what is said when the kernel can't keep up.

use rustix::process::Signal;

use super::*;

#[test]
fn the_default_is_cycles_or_else_a_software_clock() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run("dwell record ./steps spin 200");
    let has_pmu =
        sandbox.run("perf record -q -o peer.data true; perf evlist -i peer.data").out.contains("cycles");
    let events = sandbox.run("perf evlist -F").out;
    assert!(events.contains(if has_pmu { "cycles" } else { "task-clock" }), "{events}");
    assert!(events.contains("sample_freq=4000"), "{events}");
    let rows = rows(&sandbox, "perf script -F ip,sym");
    assert!(rows.iter().filter(|row| row[1] == "spin").count() * 2 > rows.len());
}

#[test]
fn a_frequency_or_a_period_sets_the_rate() {
    need!(reference_perf);
    let sandbox = with_steps();
    for (flag, period) in [("-F 500", 2_000_000), ("-c 4000000 -P", 4_000_000)] {
        let times =
            said(&sandbox.run(&format!("dwell record -e task-clock {flag} ./steps spin 300")).out, "spun");
        let mut rows = rows(&sandbox, "perf script -F period,ip,sym");
        rows.retain(|row| row[2] == "spin");
        assert!(rows.iter().all(|row| row[0] == period.to_string()));
        // A stalled machine skips ticks, and the clock also counts time that the host stole.
        let sampled = rows.len() as u64 * period;
        assert!(sampled > times[0] / 2 && sampled < times[1] * 5 / 4, "{flag}: {sampled} for {times:?}");
    }
}

#[test]
fn a_frequency_over_the_limit_is_lowered_unless_strict() {
    let sandbox = Sandbox::new();
    let err = sandbox.run("dwell record -F 1000000000 true").err;
    assert!(err.contains("Warning: 1000000000 Hz is over kernel.perf_event_max_sample_rate"), "{err}");
    sandbox.try_run("dwell record --strict-freq -F 1000000000 true").assert_refused("max_sample_rate");
}

#[test]
fn a_privilege_level_keeps_only_its_own_samples() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    let levels = [(":u", false), (" --all-user", false), (":k", true), (" --all-kernel", true)];
    for (level, in_kernel) in levels {
        // Exec itself faults in the kernel, as it clears the end of the data segment.
        sandbox.run(&format!("dwell record -c 1 -e page-faults{level} ./steps touch 10"));
        let rows = rows(&sandbox, "perf script -F ip,dso");
        assert!(!rows.is_empty(), "{level}");
        assert!(rows.iter().all(|row| (row[1] == "([kernel.kallsyms])") == in_kernel), "{level}: {rows:?}");
    }
}

#[test]
fn dummy_and_no_samples_follow_the_process_and_sample_nothing() {
    need!(reference_perf);
    let sandbox = with_steps();
    for flags in ["-e dummy", "-n -e page-faults"] {
        sandbox.run(&format!("dwell record {flags} ./steps fork touch 100 spin 20"));
        let out = sandbox.run("perf script --show-task-events --show-mmap-events").out;
        assert!(out.lines().all(|line| line.contains("PERF_RECORD_")), "{out}");
        for record in ["COMM exec: steps", "MMAP2", "FORK", "EXIT"] {
            assert!(out.contains(&format!("PERF_RECORD_{record}")), "{out}");
        }
    }
}

#[test]
fn each_event_of_a_group_keeps_its_own_samples() {
    need!(reference_perf);
    need!(old_perf);
    let sandbox = with_steps();
    let events = "{page-faults/period=1,name=all/,minor-faults/period=10,name=tenth/}:u";
    sandbox.run(&format!("dwell record -e '{events}' ./steps touch 1000"));
    for reader in ["perf", "old-perf"] {
        assert_eq!(sandbox.run(&format!("{reader} evlist -g")).out.trim(), "{all,tenth}");
        let rows = rows(&sandbox, &format!("{reader} script -F event,ip,sym"));
        let count = |event| rows.iter().filter(|row| row[0] == event && row[2] == "touch").count();
        assert_touched(count("all:"), 1000);
        // Each CPU keeps its own remainder.
        assert!((80..120).contains(&count("tenth:")));
    }
}

#[test]
fn a_sampling_leader_brings_its_members_counts() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run("dwell record -i -c 10 -e '{page-faults,minor-faults}:uS' ./steps touch 2000");
    let rows = rows(&sandbox, "perf script -F period,event,ip,sym");
    let member = rows.iter().filter(|row| row[1].starts_with("minor-faults") && row[3] == "touch");
    let total: u64 = member.map(|row| row[0].parse::<u64>().unwrap()).sum();
    assert!((1800..2200).contains(&total), "{total}");
}

#[test]
fn records_that_overflow_a_ring_are_counted() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    let event = "-e syscalls:sys_enter_lseek --filter 'fd == 9876'";
    let line = format!("dwell record -m 4 {event} ./steps wait go seek 5000 wait end");
    let recorder = start_recording(&sandbox, &line);
    waiting(&recorder, 1);
    recorder.signal(Signal::STOP);
    let stat = format!("/proc/{}/stat", recorder.pid());
    eventually("the stop", || std::fs::read_to_string(&stat).unwrap().contains(") T ").then_some(()));
    create(&sandbox, "go");
    waiting(&recorder, 2);
    // The workload's exit is not recorded, so that only samples can be among the lost.
    recorder.signal(Signal::TERM);
    recorder.signal(Signal::CONT);
    let err = recorder.wait().err;
    let (lost, kept) = (number_before(&err, " records were lost"), number_before(&err, " samples)"));
    assert!(lost > 4000.0 && err.contains("larger than 16K (-m)"), "{err}");
    assert_eq!(lost + kept, 5000.0, "{err}");
    assert_eq!(rows(&sandbox, "perf script -F tid").len() as f64, kept);
}

#[test]
fn throttling_is_reported_with_its_count_and_length() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    let err =
        sandbox.run("dwell record -e sched:sched_stat_runtime -c 1000 --no-period ./steps spin 300").err;
    // Each line is: CPU, time, offset, size, then the record's name.
    let dump = rows(&sandbox, "perf report -D | grep -E 'PERF_RECORD_(UN)?THROTTLE'");
    let (mut count, mut nanos, mut since) = (0, 0, std::collections::HashMap::new());
    for row in &dump {
        let time: u64 = row[1].parse().unwrap();
        if row[4].contains("UNTHROTTLE") {
            nanos += time - since.remove(&row[0]).unwrap_or(time);
        } else {
            count += 1;
            since.insert(&row[0], time);
        }
    }
    assert!(count > 0, "{err}");
    assert_eq!(number_before(&err, " times, for"), f64::from(count), "{err}");
    // The kernel reads the clock once for the record's body and once for its id.
    let millis = nanos as f64 / 1e6;
    assert!((number_before(&err, " ms:") - millis).abs() <= 0.05 * millis + 5.0, "{millis} ms:\n{err}");
}
