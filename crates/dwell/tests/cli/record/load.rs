//! More records than there is room for, and more threads than there are descriptors.

use rustix::process::Signal;

use super::*;

#[test]
fn under_a_flood_kept_and_lost_make_all_and_no_name_is_lost() {
    need!(root);
    let sandbox = with_steps();
    sandbox.run("cp steps later");
    // The second program begins while the ring is full.
    let work = "sh -c './steps wait go; dd if=/dev/zero of=/dev/null bs=1 count=1000000 status=none; exec ./later wait end'";
    let line =
        format!("dwell record -o perf.data -m 8 -e syscalls:sys_enter_write --filter 'count == 1' {work}");
    let recorder = start_recording(&sandbox, &line);
    waiting(&recorder, 1);
    recorder.signal(Signal::STOP);
    create(&sandbox, "go");
    waiting(&recorder, 2);
    recorder.signal(Signal::CONT);
    create(&sandbox, "end");
    let told = recorder.wait().succeeded().err;

    let read = sandbox.run("dwell script -F comm,tid --show-task-events --show-mmap-events");
    let (kept, lost) = (number_before(&told, " samples kept"), number_before(&told, " records were lost"));
    assert_eq!((kept + lost, number_before(&read.err, " samples were lost")), (1e6, lost), "{told}");
    assert!(read.out.contains("exec: later:") && read.out.contains("/later\n"), "{}", read.out);
}

#[test]
fn a_stalled_output_costs_stack_copies_before_it_costs_samples() {
    let sandbox = with_steps();
    // 5,000 copies of 16 KB are more than half of what may wait, and the reader waits for the last.
    let steps = "touch 100 nap 3 ".repeat(50);
    let record = format!("{FAULTS} -m 4M --call-graph dwarf,16384 -o - ./steps {steps} say done");
    let run = sandbox.run(&format!(
        "{record} 2>told | {{ until grep -q done told; do sleep 0.05; done; cat >out; }}; cat told"
    ));
    assert!(number_before(&run.out, " stack copies were cut short") > 500.0, "{}", run.out);
    let lost =
        if run.out.contains("were lost") { number_before(&run.out, " records were lost") } else { 0.0 };
    assert!(touches(&sandbox, "dwell", "-i out").len() as f64 + lost >= 5000.0, "{}", run.out);
}

#[test]
fn with_too_few_descriptors_the_busiest_threads_are_sampled() {
    let sandbox = with_steps();
    let workload = sandbox.start("./steps crowd 2000 spin 100 wait go touch 200 wait end");
    waiting(&workload, 1);
    let recorder = start_recording(
        &sandbox,
        &format!("ulimit -n 256; exec {FAULTS} -o perf.data -p {}", workload.pid()),
    );
    create(&sandbox, "go");
    waiting(&workload, 2);
    recorder.signal(Signal::INT);
    let told = recorder.wait().err;
    assert!(told.contains(" of 2001 threads are sampled") && told.contains("`ulimit -n "), "{told}");
    assert_touched(touches(&sandbox, "dwell", "").len(), 200);
}

#[test]
fn without_kallsyms_user_space_is_still_named() {
    need!(root);
    let sandbox = with_steps();
    let record = "dwell record -o perf.data -e page-faults -c 1 ./steps touch 100";
    let told =
        sandbox.run(&format!("unshare -m sh -c 'mount --bind /dev/null /proc/kallsyms; {record}'")).err;
    assert_eq!(told.matches("kernel frames have no names").count(), 1, "{told}");
    assert_touched(touches(&sandbox, "dwell", "").len(), 100);
}

#[test]
fn only_the_thread_that_empties_rings_runs_ahead_of_the_workload() {
    need!(root);
    let sandbox = with_steps();
    // Field 41 is the policy, and 1 is first in, first out.
    let policies = "sh -c 'sleep 0.2; cut -d \" \" -f 2,41 /proc/$PPID/task/*/stat /proc/self/stat'";
    let real_time = |flags| {
        let run = sandbox.run(&format!("{FAULTS} {flags} {policies}"));
        Vec::from_iter(run.out.lines().filter_map(|line| Some(line.strip_suffix(" 1")?.to_owned())))
    };
    let is_allowed = sandbox.run("chrt -f 1 echo allowed || true").out.contains("allowed");
    assert_eq!(real_time(""), Vec::from_iter(is_allowed.then_some("(dwell-rings)")));
    assert_eq!(real_time("--no-buffering"), [""; 0]);
}

#[test]
fn a_drainer_that_its_own_calls_could_keep_awake_is_not_real_time_and_is_left_out() {
    need!(root);
    let sandbox = Sandbox::alone();
    let policies = "sh -c 'echo $PPID; sleep 0.3; cut -d \" \" -f 41 /proc/$PPID/task/*/stat'";
    let out = sandbox
        .run(&format!("dwell record -a -m 2 -e raw_syscalls:sys_enter --exclude-perf -- {policies}"))
        .out;
    let (recorder, policies) = out.split_once('\n').unwrap();
    assert!(policies.lines().all(|policy| policy == "0"), "{policies}");
    let pids = sandbox.run("dwell script -F pid").out;
    assert!(!pids.is_empty() && pids.lines().all(|pid| pid.trim() != recorder));
}
