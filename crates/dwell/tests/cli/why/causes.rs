//! What set the pace.

use super::*;
use crate::support::eventually;

#[track_caller]
fn why(sandbox: &Sandbox, why: &str, command: &str) -> Answer {
    Answer::of(&sandbox.run(&format!("{why} --json -- {command}")))
}

#[test]
fn sqlites_commits_wait_for_its_journal() {
    need!(root);
    need!(disk);
    let sandbox = with(&[]);
    sandbox.run("sqlite3 db 'create table t(x)'; yes 'insert into t values (1);' | head -n 400 >sql || :");
    let answer = why(&sandbox, "dwell why", "sqlite3 db '.read sql'");
    let worst = &answer.all("waits")[0];
    assert!(worst["kind"] == "disk" && text(&worst["object"]).contains("/db"), "{answer}");
    assert!(has(&worst["stack"], "sqlite3VdbeHalt"), "{answer}");
    let is_journals = |it: &&Value| text(&it["object"]).ends_with("/db-journal") && it["call"] == "fdatasync";
    let journal = answer.all("waits").iter().find(is_journals).unwrap();
    assert!(has(&journal["stack"], "sqlite3PagerCommitPhaseOne"), "{answer}");
}

#[test]
fn a_queue_at_a_mutex_is_blamed_on_its_holders_io_and_not_on_an_idle_pool() {
    need!(root);
    need!(disk);
    let sandbox = with(&["holder.cc"]);
    for (mode, holder) in [("flusher", "flusher"), ("workers", "worker"), ("timed", "flusher")] {
        for way in WHYS {
            let answer = why(&sandbox, way, &format!("./holder {mode}"));
            let io = answer.assert_blocked(holder, "disk", "write_journal");
            assert!(
                text(&io["object"]).ends_with("/journal.dat")
                    && text(&io["source"]).starts_with("holder.cc:")
            );
            let lock = answer.waits("worker", "lock");
            assert!(lock["object"] == "db_mu" && lock["idle"] == false, "{answer}");
            assert!(lock["waker"]["comm"] == holder || way.contains("proc"), "{way} {mode} {answer}");
            assert_eq!(answer.waits("pool", "lock")["idle"], true, "{way} {mode} {answer}");
        }
    }
    let shown = sandbox.run("dwell why -o why.data ./holder flusher").out;
    for wanted in
        ["\nworker x4 ", "lock: db_mu, p50 ", "update_row holder.cc:", "woken by flusher in ", "pool x8"]
    {
        assert!(shown.contains(wanted), "no {wanted} in\n{shown}");
    }
    assert!(
        shown.lines().count() < 30 && shown.lines().last().unwrap().starts_with("Recording: "),
        "{shown}"
    );
    assert!(!shown.contains("pool_has_work"), "{shown}");
    assert!(sandbox.run("dwell why -i why.data --idle").out.contains("idle lock: a signal on pool_has_work"));
}

#[test]
fn so_is_a_queue_at_a_rust_mutex() {
    need!(root);
    need!(disk);
    let answer = why(&with(&["holder.rs"]), "dwell why", "./holder");
    answer.assert_blocked("worker", "disk", "holder::write_journal");
    let lock = answer.waits("worker", "lock");
    assert!(text(&lock["object"]).contains("JOURNAL") && has(&lock["waker"]["stack"], "commit"), "{answer}");
    assert_eq!(answer.waits("pool", "lock")["idle"], true, "{answer}");
    let role = &answer.all("roles")[lock["role"].as_u64().unwrap() as usize];
    assert!(role["name"] == "worker" && role["threads"] == 4, "{role}");
}

#[test]
fn a_pipeline_is_as_slow_as_its_slowest_stage() {
    need!(root);
    let sandbox = with(&["stage.c"]);
    sandbox.run("cp stage light; cp stage slow");
    let stages = |middle| format!("sh -c 'head -c 300000 /dev/zero | {middle} | wc -c'");
    for way in WHYS {
        let sleeping = why(&sandbox, way, &stages("./slow sleep 8000 | ./light compute 1000"));
        sleeping.assert_blocked("slow", "sleep", "doze");
        assert_eq!(sleeping.waits("light", "pipe")["idle"], false, "{sleeping}");
        why(&sandbox, way, &stages("./light sleep 1000 | ./slow compute 8000")).assert_busy("slow", "crunch");
    }
    let in_shell = "bash -c 'seq 20 | while read n; do sleep 0.04; echo $n; done | gzip | wc -c'";
    why(&sandbox, "dwell why", in_shell).assert_blocked("sleep", "sleep", "nanosleep");
}

#[test]
fn a_clients_wait_is_blamed_on_its_servers_slow_function() {
    need!(root);
    let sandbox = with(&["service.c"]);
    sandbox.run("cp service server; cp service client");
    let pair = |how, requests| {
        format!("bash -c './server serve {how} | {{ read port; ./client ask $port {requests}; }}'")
    };
    let sleeping = why(&sandbox, "dwell why", &pair("sleep 10000", 50));
    sleeping.assert_blocked("server", "sleep", "slow_lookup");
    let asking = sleeping.waits("client", "network");
    assert!(
        text(&asking["object"]).starts_with("127.0.0.1:") && asking["waker"]["comm"] == "server",
        "{sleeping}"
    );
    assert!(asking["idle"] == false && has(&asking["waker"]["stack"], "main"), "{sleeping}");
    why(&sandbox, "dwell why", &pair("compute 5000", 100)).assert_busy("server", "slow_lookup");
}

#[test]
fn spinners_wait_for_a_cpu_only_if_there_are_too_many() {
    need!(root);
    let sandbox = with(&["threads.c"]);
    let two_cpus =
        "taskset -c $(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=\",\")')";
    for way in WHYS {
        let run = sandbox.run(&format!("{way} --json -- {two_cpus} ./threads spin 8"));
        let answer = Answer::of(&run);
        assert_eq!(answer.0["bottleneck"]["state"], "runnable", "{answer}");
        // Each thread's own clocks say how long it lived and ran.
        assert_eq!(run.err.lines().count(), 8, "{}", run.err);
        let (mut all_waited, mut all_ran) = (0, 0);
        for line in run.err.lines() {
            let [tid, lived, ran] =
                [0, 1, 2].map(|at| line.split(' ').nth(at).unwrap().parse::<u64>().unwrap());
            let thread = answer.all("threads").iter().find(|thread| thread["tid"] == tid).unwrap();
            let time = |key: &str| thread[key].as_u64().unwrap();
            // Time that a hypervisor takes is running time to us, and not to the thread's clock.
            assert!(time("observed_ns") >= lived && time("running_ns") >= ran * 99 / 100, "{line} {thread}");
            assert!(time("runnable_ns") >= lived.saturating_sub(ran) / 2, "{line} {thread}");
            assert!(time("blocked_ns") < lived / 10, "{line} {thread}");
            (all_waited, all_ran) = (all_waited + time("runnable_ns"), all_ran + ran);
        }
        // The scheduler may favour one thread, but not all eight.
        assert!(all_waited > all_ran, "{answer}");
        why(&sandbox, way, "./threads spin 1").assert_busy("threads", "crunch");
    }
}

#[test]
fn a_thread_that_ends_when_it_is_told_to_is_not_to_blame() {
    need!(root);
    let sandbox = with(&["threads.c"]);
    let answer = why(&sandbox, "dwell why", "./threads ticker");
    answer.assert_busy("threads", "crunch");
    assert!(has(&answer.0["bottleneck"]["stack"], "main"), "{answer}");
}

#[test]
fn being_stopped_is_no_page_fault() {
    need!(root);
    let line = "sh -c '(sleep 0.1; kill -STOP $$; sleep 0.3; kill -CONT $$; : >over) & until [ -e over ]; do :; done'";
    let answer = why(&with(&[]), "dwell why", line);
    assert!(
        answer.all("waits").iter().any(|it| it["call"] == "SIGSTOP" && it["kind"] == "other"),
        "{answer}"
    );
}

#[test]
fn a_redis_that_syncs_each_write_waits_for_fdatasync() {
    need!(root);
    need!(disk);
    let sandbox = with(&[]);
    let server = sandbox
        .start("redis-server --port 0 --unixsocket socket --save '' --appendonly yes --appendfsync always");
    eventually("redis", || sandbox.try_run("redis-cli -s socket ping").out.contains("PONG").then_some(()));
    let why = format!("dwell why --json -p {}", server.pid());
    let answer = Answer::of(&sandbox.run(&format!("{why} -- redis-benchmark -s socket -t set -c 1 -n 3000")));
    let worst = answer.assert_blocked("redis-server", "disk", "fdatasync");
    assert!(
        text(&worst["object"]).ends_with(".aof") && has(&worst["stack"], "flushAppendOnlyFile"),
        "{answer}"
    );
    assert_eq!(answer.waits("bio_", "lock")["idle"], true, "{answer}");
}
