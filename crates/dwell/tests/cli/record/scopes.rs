//! Control groups, users, and the layouts of rings.

use super::*;

/// A control group of our own, which is removed when this is dropped.
struct Group(std::path::PathBuf);

impl Group {
    fn new(sandbox: &Sandbox) -> Self {
        let mounts = "findmnt -no TARGET -t cgroup -O perf_event; findmnt -no TARGET -t cgroup2";
        let root = sandbox.try_run(mounts).out;
        let group =
            Self(format!("{}/dwell-record-{}", root.lines().next().unwrap(), std::process::id()).into());
        std::fs::create_dir_all(group.0.join("inner")).unwrap();
        group
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(self.0.join("inner")).and_then(|()| std::fs::remove_dir(&self.0));
    }
}

/// Runs `steps` twice under `record`, the first time after `enter`, and checks that only that run is recorded.
fn assert_only_first(sandbox: &Sandbox, flags: &str, enter: &str) {
    let work = format!(
        "sh -c '{enter} ./steps say inside nap 20 touch 300 nap 50'; ./steps say outside nap 20 touch 500"
    );
    let out = sandbox.run(&format!("{FAULTS} -o perf.data --off-cpu {flags} bash -c \"{work}\"")).out;
    let [inside, outside] = ["inside", "outside"].map(|word| said(&out, word)[0] as u32);
    let samples = touches(sandbox, "dwell", "");
    let of = |tid| samples.iter().filter(|sample| sample.1 == tid).count();
    assert_touched(of(inside), 300);
    assert!(waited(sandbox, "perf.data", inside, "usleep").1 >= 130_000_000);
    assert_eq!((of(outside), waited(sandbox, "perf.data", outside, "usleep")), (0, (0, 0)));
}

#[test]
fn a_cgroup_is_recorded_with_those_below_it_on_and_off_the_cpu() {
    need!(root);
    let sandbox = Sandbox::alone();
    build_steps(&sandbox, "");
    let group = Group::new(&sandbox);
    let enter = format!("echo 0 >{}/inner/cgroup.procs; exec", group.0.display());
    assert_only_first(&sandbox, &format!("-G {}", group.0.file_name().unwrap().display()), &enter);
}

#[test]
fn a_user_is_recorded_on_and_off_the_cpu() {
    need!(root);
    need!(usual_paranoia);
    let sandbox = Sandbox::alone();
    build_steps(&sandbox, "");
    let nobody = sandbox.as_nobody();
    assert_only_first(&sandbox, "-u nobody", &format!("exec {nobody}"));
    sandbox.run(&format!("{nobody} {FAULTS} -o own.data -u 65534 ./steps touch 100"));
    assert_touched(touches(&sandbox, "dwell", "-f -i own.data").len(), 100);
}

#[test]
fn a_process_is_a_users_from_the_moment_that_it_changes_to_them() {
    need!(root);
    let sandbox = Sandbox::alone();
    build_steps(&sandbox, "");
    sandbox.run(&format!("{FAULTS} -o perf.data -u 54321 ./steps touch 500 fork become 54321 touch 300"));
    assert_touched(touches(&sandbox, "dwell", "").len(), 600);
}

#[test]
fn every_layout_of_rings_has_every_sample() {
    need!(reference_perf);
    let sandbox = with_steps();
    for (flags, threads) in [
        ("--per-thread", 1),
        ("--threads", 2),
        ("--threads=package", 2),
        ("--threads=core", 2),
        ("--threads=0/0", 2),
    ] {
        sandbox.run(&format!("{FAULTS} -o perf.data {flags} ./steps thread touch 300"));
        assert_touched(touches(&sandbox, "perf", "").len(), 300 * threads);
    }
}

#[test]
fn synth_chooses_what_is_read_from_proc() {
    let sandbox = with_steps();
    let workload = sandbox.start("./steps wait never");
    waiting(&workload, 1);
    for (kinds, expected) in [("no", (false, false)), ("task", (true, false)), ("mmap", (true, true))] {
        sandbox.run(&format!("{FAULTS} -o perf.data --synth={kinds} -p {} true", workload.pid()));
        let shown = sandbox.run("dwell script --show-task-events --show-mmap-events").out;
        assert_eq!((shown.contains("COMM: steps"), shown.contains("/steps\n")), expected, "{kinds}");
    }
}
