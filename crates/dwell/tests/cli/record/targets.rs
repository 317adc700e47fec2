//! What is watched: a command, running threads, or CPUs.

use super::*;

fn count_of(touches: &[(String, u32)], tid: u32) -> usize {
    touches.iter().filter(|touch| touch.1 == tid).count()
}

#[test]
fn a_command_is_followed_through_fork_exec_and_threads() {
    need!(reference_perf);
    let sandbox = with_steps();
    let out = sandbox.run(&format!("{FAULTS} sh -c './steps fork thread say ran touch 300; true'")).out;
    let (tids, touches) = (said(&out, "ran"), touches(&sandbox, "perf", ""));
    assert_eq!(tids.len(), 4);
    tids.iter().for_each(|&tid| assert_touched(count_of(&touches, tid as u32), 300));
    assert_touched(touches.iter().filter(|touch| touch.0 == "helper").count(), 600);
}

#[test]
fn no_inherit_leaves_out_children() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run(&format!("{FAULTS} -i ./steps fork thread touch 300"));
    assert_touched(touches(&sandbox, "perf", "").len(), 300);
}

#[test]
fn a_running_process_is_named_from_its_existing_threads_and_maps() {
    need!(reference_perf);
    need!(old_perf);
    let sandbox = with_steps();
    let workload = sandbox.start("./steps thread wait go touch 300");
    let tids = waiting(&workload, 2);
    let recorder = start_recording(&sandbox, &format!("{FAULTS} -p {}", workload.pid()));
    create(&sandbox, "go");
    // The recording ends by itself when its target has.
    recorder.wait().succeeded();
    for reader in ["perf", "old-perf"] {
        let touches = touches(&sandbox, reader, "");
        for &tid in &tids {
            let name = if tid == workload.pid() { "steps" } else { "helper" };
            assert_touched(touches.iter().filter(|touch| **touch == (name.into(), tid)).count(), 300);
        }
    }
}

#[test]
fn threads_that_a_running_process_starts_later_are_followed() {
    need!(reference_perf);
    let sandbox = with_steps();
    let workload = sandbox.start("./steps wait go thread touch 300");
    let recorder = start_recording(&sandbox, &format!("{FAULTS} -p {}", waiting(&workload, 1)[0]));
    create(&sandbox, "go");
    recorder.wait().succeeded();
    assert_touched(touches(&sandbox, "perf", "").len(), 600);
}

#[test]
fn a_process_whose_main_thread_has_exited_keeps_its_maps() {
    need!(reference_perf);
    let sandbox = with_steps();
    let workload = sandbox.start("./steps handover wait go touch 300");
    let has_exited = || dwell_sys::procfs::Stat::of_thread(workload.pid()).unwrap().has_exited();
    eventually("the main thread's exit", || has_exited().then_some(()));
    let recorder = start_recording(&sandbox, &format!("{FAULTS} -p {}", workload.pid()));
    create(&sandbox, "go");
    recorder.wait().succeeded();
    assert_touched(touches(&sandbox, "perf", "").len(), 300);
}

#[test]
fn one_thread_is_watched_without_its_siblings() {
    need!(reference_perf);
    let sandbox = with_steps();
    let workload = sandbox.start("./steps thread wait go touch 300");
    let helper = waiting(&workload, 2).into_iter().find(|&tid| tid != workload.pid()).unwrap();
    let recorder = start_recording(&sandbox, &format!("{FAULTS} -t {helper}"));
    create(&sandbox, "go");
    recorder.wait().succeeded();
    let touches = touches(&sandbox, "perf", "");
    assert_touched(touches.len(), 300);
    assert!(touches.iter().all(|touch| *touch == ("helper".into(), helper)));
}

#[test]
fn beside_a_pid_a_command_only_sets_the_length_and_all_cpus_gives_way() {
    need!(reference_perf);
    let sandbox = with_steps();
    let workload = sandbox.start("./steps wait go touch 300 wait never");
    let pid = waiting(&workload, 1)[0];
    let recorder = start_recording(&sandbox, &format!("{FAULTS} -a -p {pid} ./steps touch 50 wait end"));
    create(&sandbox, "go");
    waiting(&workload, 2);
    create(&sandbox, "end");
    assert!(recorder.wait().succeeded().err.contains("Warning: -p and -t override -a"));
    assert_touched(touches(&sandbox, "perf", "").len(), 300);
}

#[test]
fn all_cpus_sees_a_stranger_with_its_name_and_maps() {
    need!(root);
    need!(reference_perf);
    need!(old_perf);
    let sandbox = Sandbox::alone();
    build_steps(&sandbox, "");
    let workload = sandbox.start("./steps wait go seek 200 wait never");
    let pid = waiting(&workload, 1)[0];
    let line = "dwell record -a -B -e syscalls:sys_enter_lseek --filter 'fd == 9876' ./steps wait end";
    let recorder = start_recording(&sandbox, line);
    create(&sandbox, "go");
    waiting(&workload, 2);
    create(&sandbox, "end");
    recorder.wait().succeeded();
    for reader in ["perf", "old-perf"] {
        let rows = rows(&sandbox, &format!("{reader} script --pid {pid} -F comm,ip,dso"));
        assert_eq!(rows.len(), 200);
        assert!(rows.iter().all(|row| row[0] == "steps" && row[2].contains("libc")), "{:?}", rows[0]);
    }
}

#[test]
fn a_cpu_list_keeps_what_ran_on_those_cpus() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::alone();
    build_steps(&sandbox, "");
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<_> =
        (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).take(2).collect();
    let runs = cpus.iter().map(|cpu| format!("taskset -c {cpu} ./steps say on{cpu} seek 100;"));
    let (watched, runs) = (cpus[0], String::from_iter(runs));
    let event = "-e syscalls:sys_enter_lseek --filter 'fd == 9876'";
    let out = sandbox.run(&format!("dwell record -B -C {watched} {event} sh -c '{runs}'")).out;
    for cpu in cpus {
        let pid = said(&out, &format!("on{cpu}"))[0];
        let expected = vec![[format!("[{watched:03}]")]; if cpu == watched { 100 } else { 0 }];
        let rows = rows(&sandbox, "perf script -F tid,cpu");
        let own: Vec<_> = rows.iter().filter(|row| row[0] == pid.to_string()).map(|row| &row[1..]).collect();
        assert_eq!(own, expected);
    }
}

#[test]
fn a_delay_leaves_out_the_start_but_not_its_mappings() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run(&format!("{FAULTS} -D 3600000 ./steps touch 300"));
    assert_eq!(touches(&sandbox, "perf", ""), []);

    // Samples far outweigh the other records, so a file this large has some.
    let line = format!("{FAULTS} -D 50 sh -c 'until [ -e end ]; do ./steps touch 2000 nap 50; done'");
    let recorder = start_recording(&sandbox, &line);
    eventually("samples", || (sandbox.path("perf.data").metadata().unwrap().len() > 60_000).then_some(()));
    create(&sandbox, "end");
    recorder.wait().succeeded();
    assert!(touches(&sandbox, "perf", "").iter().any(|touch| touch.0 == "steps"));
}
