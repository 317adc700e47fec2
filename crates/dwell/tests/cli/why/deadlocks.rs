//! Threads that never get their locks.

use super::*;
use crate::support::{Running, eventually};

/// Starts a workload, and waits until it has printed `lines` and all its threads are asleep.
fn asleep(sandbox: &Sandbox, line: &str, lines: usize) -> Running {
    let workload = sandbox.start(line);
    let calls = format!("cut -d' ' -f1 /proc/{}/task/*/syscall | sort -u", workload.pid());
    // Each has printed, and all are then in the same call.
    let is_stuck = || workload.out().lines().count() == lines && sandbox.run(&calls).out.lines().count() == 1;
    eventually("the threads to block", || is_stuck().then_some(()));
    workload
}

/// The diners' ids, in the order in which they wait for each other.
fn diners(printed: &str) -> Vec<u64> {
    let mut seats: Vec<_> = printed.lines().filter_map(|line| line.split_once(' ')).collect();
    seats.sort_unstable();
    seats.into_iter().map(|(_, tid)| tid.parse().unwrap()).collect()
}

#[track_caller]
fn assert_cycle(answer: &Answer, diners: &[u64]) {
    assert_eq!(answer.0["deadlocks"], serde_json::json!([diners]), "{answer}");
    for (seat, stuck) in answer.all("stuck").iter().enumerate() {
        assert!(stuck["tid"] == diners[seat] && stuck["holder"] == diners[(seat + 1) % 3], "{stuck}");
        assert!(text(&stuck["object"]).starts_with("forks") && has(&stuck["stack"], "dine"), "{stuck}");
    }
}

#[test]
fn attaching_to_a_deadlock_gives_its_cycle() {
    need!(root);
    let sandbox = with(&["threads.c"]);
    let workload = asleep(&sandbox, "./threads deadlock", 3);
    let (diners, attach) = (diners(&workload.out()), format!("-p {} --duration 0.2", workload.pid()));
    for why in WHYS {
        assert_cycle(&Answer::of(&sandbox.run(&format!("{why} --json {attach}"))), &diners);
    }
    let shown = sandbox.run(&format!("dwell why {attach}")).out;
    let last = format!(
        "({}) waits for lock forks, which threads ({}) holds\n    dine threads.c:",
        diners[2], diners[0]
    );
    assert!(shown.contains("Deadlock of 3 threads:") && shown.contains(&last), "{shown}");
}

#[test]
fn a_command_that_is_killed_in_a_deadlock_gives_its_cycle_even_from_another_pid_namespace() {
    need!(root);
    let sandbox = with(&["threads.c"]);
    let until_stuck = "./threads deadlock >seats & until [ $(cat /proc/$!/task/*/wchan | grep -o futex | wc -l) -ge 4 ] \
        && [ $(wc -l <seats) = 3 ]; do sleep 0.05; done; sleep 0.2; kill $!; wait";
    let answer = Answer::of(&sandbox.run(&format!("dwell why --json sh -c '{until_stuck}'")));
    assert_cycle(&answer, &diners(&sandbox.run("cat seats").out));
    let inside =
        Answer::of(&sandbox.run(&format!("dwell why --json unshare -pf --mount-proc sh -c '{until_stuck}'")));
    assert_eq!(inside.0["deadlocks"][0].as_array().map(Vec::len), Some(3), "{inside}");
}

#[test]
fn threads_at_a_lock_without_an_owner_are_listed() {
    need!(root);
    let sandbox = with(&["threads.c"]);
    let workload = asleep(&sandbox, "./threads stuck", 2);
    let answer = Answer::of(&sandbox.run(&format!("dwell why --json -p {} --duration 0.2", workload.pid())));
    assert!(answer.all("deadlocks").is_empty() && answer.all("stuck").len() == 2, "{answer}");
    for stuck in answer.all("stuck") {
        assert!(workload.out().lines().any(|tid| stuck["tid"] == tid.parse::<u64>().unwrap()), "{stuck}");
        assert!(stuck["holder"].is_null() && has(&stuck["stack"], "rewrite"), "{stuck}");
    }
}
