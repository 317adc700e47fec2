//! Binaries and perf maps that are gone by the time of the report, and recordings that travel.

use rustix::process::Signal;

use super::*;

/// Runs a script in namespaces of its own, in which `inside` and /tmp are new and empty.
fn contained(script: &str) -> String {
    let mounts = "mount -t tmpfs none inside && cp steps memfd_jit inside/ 2>/dev/null; cd inside && mount -t tmpfs none /tmp";
    format!("unshare -mpf --mount-proc sh -c '{mounts}; {script}'")
}

/// How many samples in `touch` have their callers.
fn whole_stacks(sandbox: &Sandbox, flags: &str) -> usize {
    let shown = sandbox.run(&format!("dwell script -F ip,sym {flags}")).out;
    shown
        .split("\n\n")
        .filter(|stack| [" touch\n", " outer\n", " main\n"].iter().all(|it| stack.contains(it)))
        .count()
}

#[test]
fn a_binary_that_was_deleted_before_the_recording_has_names_and_unwinds() {
    need!(root);
    for (link, mode) in [
        ("", "dwarf,1024"),
        ("", "unwind"),
        ("-Wl,--build-id=none", "dwarf,1024"),
        ("-Wl,--build-id=none", "unwind"),
    ] {
        let sandbox = Sandbox::new();
        build_steps(&sandbox, link);
        let workload = sandbox.start("./steps wait go touch 200 wait end");
        waiting(&workload, 1);
        sandbox.run("rm steps");
        let recorder = start_recording(
            &sandbox,
            &format!("{FAULTS} -o perf.data --call-graph {mode} -p {}", workload.pid()),
        );
        create(&sandbox, "go");
        waiting(&workload, 2);
        create(&sandbox, "end");
        workload.wait();
        recorder.wait().succeeded();
        assert_touched(whole_stacks(&sandbox, ""), 200);
    }
}

#[test]
fn so_has_one_whose_container_has_gone_even_if_the_recorder_was_killed() {
    need!(root);
    for signal in [Signal::INT, Signal::KILL] {
        let sandbox = with_steps();
        sandbox.run("mkdir inside; mkfifo gate");
        // The program lives until the recorder has seen it.
        let container = contained("./steps touch 200 say touched wait /proc/self/fd/3/go");
        let work = format!("bash -c \"{container} 3<.; rm steps; echo gone 1; exec cat gate\"");
        let recorder =
            start_recording(&sandbox, &format!("{FAULTS} -o perf.data --call-graph unwind {work}"));
        let is_cached = || sandbox.try_run("dwell buildid-cache -l").out.contains("/inside/steps");
        eventually("the binary to be cached", || {
            (is_cached() && recorder.out().contains("touched")).then_some(())
        });
        create(&sandbox, "go");
        eventually("the container to go", || said(&recorder.out(), "gone").pop());
        let samples = || sandbox.try_run("dwell script -F ip,sym").out.matches(" outer\n").count();
        eventually("the samples", || (samples() >= 200).then_some(()));
        recorder.signal(signal);
        recorder.wait();
        assert_touched(samples(), 200);
    }
}

#[test]
fn a_containers_perf_map_is_found_by_its_own_pid_and_outlives_it() {
    need!(root);
    let sandbox = Sandbox::alone();
    sandbox.build("symbols/memfd_jit.c", "-w").run("mkdir inside");
    sandbox.run(&format!("dwell record -o perf.data -e cpu-clock:u {}", contained("./memfd_jit")));
    let shown = sandbox.run("dwell script -F ip,sym").out;
    assert!(["jit_low", "jit_middle", "jit_high"].iter().all(|name| shown.contains(name)), "{shown}");
}

#[test]
fn a_bundle_reads_the_same_without_any_of_its_files() {
    need!(root);
    need!(reference_perf);
    for link in ["", "-Wl,--build-id=none"] {
        let sandbox = Sandbox::new();
        build_steps(&sandbox, &format!("-g {link}"));
        sandbox.build("symbols/memfd_jit.c", "-w");
        let record = "dwell record -q -N -o perf.data -e cpu-clock -F 500 --call-graph dwarf sh -c './steps spin 50 touch 9000 >spun; ./memfd_jit >pid'";
        let show = "dwell script -F comm,time,ip,sym,dso,srcline -i";
        let at_home = sandbox.run(&format!("{record}; {show} perf.data")).out;
        assert!(
            [" spin (", "steps.c:", "jit_low", "[kernel.kallsyms]"].iter().all(|it| at_home.contains(it)),
            "{at_home}"
        );
        sandbox.run("dwell archive perf.data; rm steps memfd_jit /tmp/perf-$(cat pid).map; perf report -i perf.data.bundle --stats");

        let hidden = "mount --bind /dev/null /proc/kallsyms; [ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug";
        let abroad = sandbox
            .run(&format!("mkdir empty; unshare -m sh -c '{hidden}; {show} perf.data.bundle --symfs empty'"))
            .out;
        assert!(
            abroad == at_home,
            "{:?}",
            abroad.lines().zip(at_home.lines()).find(|(one, other)| one != other)
        );
    }
}

#[test]
fn another_users_perf_map_is_read_only_with_force() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("symbols/memfd_jit.c", "-w");
    sandbox.run(
        "dwell record -o perf.data -e cpu-clock:u ./memfd_jit >pid; chown 65534 /tmp/perf-$(cat pid).map",
    );
    let [wary, forced] = ["", "-f"].map(|flag| sandbox.run(&format!("dwell script {flag} -F ip,sym")));
    sandbox.run("rm /tmp/perf-$(cat pid).map");
    assert!(!wary.out.contains("jit_low") && wary.err.contains("belongs to another user"), "{}", wary.err);
    assert!(forced.out.contains("jit_low"));
}
