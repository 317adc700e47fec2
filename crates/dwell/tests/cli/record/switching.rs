//! A recording in several files, and rings that are overwritten.

use rustix::process::Signal;

use super::*;

/// The files that have been switched from, oldest first.
fn files(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("ls | grep -E '^perf.data.[0-9]{16}$' || :").out.lines().map(String::from).collect()
}

fn switch(sandbox: &Sandbox, recorder: &Running) {
    let before = files(sandbox).pop();
    recorder.signal(Signal::USR2);
    eventually("the next file", || {
        (files(sandbox).pop() != before && sandbox.path("perf.data").exists()).then_some(())
    });
}

/// Runs three phases, with a switch after each of the first two.
fn in_three_files(sandbox: &Sandbox, record: &str, phases: [&str; 3]) -> (u32, Vec<String>) {
    sandbox.run("rm -f a b perf.data*");
    let [first, second, third] = phases;
    let recorder = start_recording(
        sandbox,
        &format!("{record} --switch-output ./steps {first} wait a {second} wait b {third}"),
    );
    let tid = waiting(&recorder, 1)[0];
    for (count, gate) in [(1, "a"), (2, "b")] {
        waiting(&recorder, count);
        switch(sandbox, &recorder);
        create(sandbox, gate);
    }
    recorder.wait().succeeded();
    assert!(!sandbox.path("perf.data").exists());
    (tid, files(sandbox))
}

#[test]
fn each_file_has_its_own_samples_and_names() {
    need!(reference_perf);
    let sandbox = with_steps();
    for (flags, pages) in [("", &[100, 200, 400][..]), ("-z --switch-max-files 2", &[200, 400])] {
        let (tid, files) =
            in_three_files(&sandbox, &format!("{FAULTS} {flags}"), ["touch 100", "touch 200", "touch 400"]);
        assert_eq!(files.len(), pages.len());
        for (file, &pages) in files.iter().zip(pages) {
            let samples = touches(&sandbox, "perf", &format!("-i {file}"));
            assert_touched(samples.len(), pages);
            assert_eq!(samples[0], ("steps".into(), tid));
        }
    }
}

#[test]
fn each_file_has_its_own_sums() {
    need!(root);
    let sandbox = with_steps();
    let began = std::time::Instant::now();
    let (tid, files) =
        in_three_files(&sandbox, "dwell record --off-cpu -e dummy", ["nap 50", "nap 150", "nap 100"]);
    let elapsed = began.elapsed().as_nanos() as u64;
    let waits: Vec<_> = files.iter().map(|file| waited(&sandbox, file, tid, "usleep")).collect();
    assert!(
        waits.iter().zip([50, 150, 100]).all(|((_, asleep), naps)| *asleep >= naps * 1_950_000),
        "{waits:?}"
    );
    assert!(waits.iter().map(|(all, _)| all).sum::<u64>() < elapsed, "{waits:?} {elapsed}");
}

#[test]
fn a_size_or_a_time_switches_too() {
    let sandbox = with_steps();
    for when in ["10K", "1s"] {
        sandbox.run("rm -f end perf.data*");
        let recorder =
            sandbox.start(&format!("{FAULTS} --switch-output={when} ./steps touch 1000 wait end touch 50"));
        waiting(&recorder, 1);
        eventually("a switch", || files(&sandbox).pop());
        create(&sandbox, "end");
        recorder.wait().succeeded();
        assert_touched(
            files(&sandbox).iter().map(|file| touches(&sandbox, "dwell", &format!("-i {file}")).len()).sum(),
            1050,
        );
    }
}

#[test]
fn an_overwritten_ring_gives_each_file_its_latest_samples_with_their_names() {
    need!(reference_perf);
    let sandbox = with_steps();
    // On one CPU, so that one ring takes all. It holds some hundreds.
    let cpu = "taskset -c $(python3 -c 'import os; print(min(os.sched_getaffinity(0)))')";
    for flags in ["-e page-faults:u -c 1 --overwrite", "-e page-faults/period=1,overwrite/u"] {
        let record = format!("exec {cpu} dwell record -m 4 {flags}");
        let (_, files) = in_three_files(&sandbox, &record, ["touch 5000", "touch 100", "touch 5000"]);
        for reader in ["perf", "dwell"] {
            let counts: Vec<_> =
                files.iter().map(|file| touches(&sandbox, reader, &format!("-i {file}")).len()).collect();
            assert!(
                [counts[0], counts[2]].iter().all(|count| (200..=512).contains(count)),
                "{flags}: {counts:?}"
            );
            assert_touched(counts[1], 100);
        }
    }
}
