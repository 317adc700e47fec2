//! Recorders that are killed or run out of disk, and files that are cut. Every whole sample must come back.

use std::time::Duration;

use rustix::process::Signal;

use super::*;

/// The same numbers below `limit` on every run.
fn seeded(seed: u64, limit: u64) -> impl Iterator<Item = u64> {
    let next = |state: &u64| {
        Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407))
    };
    std::iter::successors(Some(seed), next).skip(1).map(move |state| (state >> 33) % limit)
}

fn word(bytes: &[u8], at: usize) -> usize {
    u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize
}

/// How many whole samples an uncompressed file has, by its bytes alone.
fn whole_samples(bytes: &[u8]) -> usize {
    const SAMPLE: u8 = 9;
    let (mut at, size, mut count) = (word(bytes, 40), word(bytes, 48), 0);
    let end = if size == 0 { bytes.len() } else { bytes.len().min(at + size) };
    while let Some(next) = (at + 8 <= end).then(|| at + (word(bytes, at) >> 48)).filter(|&next| next <= end) {
        (count, at) = (count + usize::from(bytes[at] == SAMPLE), next);
    }
    count
}

/// Reads a file that is not whole, and returns its samples' lines. Once it is repaired, both tools must have the same.
#[track_caller]
fn recovered(sandbox: &Sandbox, file: &str) -> String {
    let show = "script -G -F comm,tid,event,ip,sym -i";
    let read = sandbox.try_run(&format!("dwell {show} {file}"));
    read.assert_refused("samples of");
    sandbox.try_run(&format!("dwell report --stdio -i {file}")).assert_refused("samples of");
    assert!(
        sandbox.run(&format!("dwell data repair -i {file} -o whole")).err.contains("Kept every whole record")
    );
    // A file of perf's has lost its tracepoints' names, which the repair brings back.
    let places =
        |shown: &str| Vec::from_iter(shown.lines().map(|line| line.rsplit(": ").next().unwrap().to_owned()));
    assert!(places(&sandbox.run(&format!("dwell {show} whole")).out) == places(&read.out));
    assert_eq!(sandbox.run(&format!("perf {show} whole")).out.lines().count(), read.out.lines().count());
    read.out
}

#[test]
fn a_recorder_that_is_killed_loses_nothing_that_reached_the_file() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    let work = format!("./steps touch 300 wait go {} wait never", "touch 500 nap 2 ".repeat(30));
    for (flags, delay) in ["", "-z", "-e syscalls:sys_enter_munmap", "--off-cpu"]
        .into_iter()
        .cycle()
        .zip(seeded(1, 150))
        .take(8)
    {
        sandbox.run("rm -f go");
        let recorder = start_recording(&sandbox, &format!("{FAULTS} {flags} -o perf.data {work}"));
        let in_touch = |shown: &str| {
            shown.lines().filter(|line| line.contains("page-faults:u:") && line.ends_with(" touch")).count()
        };
        let so_far = || sandbox.try_run("dwell script -G -F comm,tid,event,ip,sym").out;
        eventually("the first samples", || (in_touch(&so_far()) >= 300).then_some(()));
        create(&sandbox, "go");
        std::thread::sleep(Duration::from_millis(delay));
        recorder.signal(Signal::KILL);
        recorder.wait();

        let (shown, bytes) =
            (recovered(&sandbox, "perf.data"), std::fs::read(sandbox.path("perf.data")).unwrap());
        assert!(in_touch(&shown) >= 300, "{flags}");
        assert_eq!(shown.contains("syscalls:sys_enter_munmap:"), flags.contains("munmap"));
        if !matches!(flags, "-z" | "--off-cpu") {
            assert_eq!(shown.lines().count(), whole_samples(&bytes), "{flags}");
        }
    }
}

#[test]
fn summed_waits_survive_a_kill_and_are_folded_in_once_by_a_clean_finish() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    let line =
        "dwell record -o perf.data --off-cpu -e dummy sh -c './steps say early nap 100; ./steps wait end'";
    let has_checkpoint = |tid| waited(&sandbox, "perf.data", tid, "usleep").1 >= 200_000_000;
    let recorder = start_recording(&sandbox, line);
    waiting(&recorder, 1);
    let early = said(&recorder.out(), "early")[0] as u32;
    eventually("a checkpoint", || has_checkpoint(early).then_some(()));
    let before = waited(&sandbox, "perf.data", early, "usleep");
    // By the third checkpoint the thread that has ended is in the file alone.
    let size = || sandbox.path("perf.data.sums").metadata().unwrap().len();
    for _ in 0..3 {
        let last = size();
        eventually("the next checkpoint", || (size() != last).then_some(()));
    }
    sandbox.run("cp perf.data killed; cp perf.data.sums killed.sums");
    create(&sandbox, "end");
    recorder.wait().succeeded();
    assert!(!sandbox.path("perf.data.sums").exists());

    assert!(recovered(&sandbox, "killed").contains("offcpu-time"));
    let whole = waited(&sandbox, "perf.data", early, "usleep");
    assert!(whole.0 >= before.0 && whole.0 < before.0 * 3 / 2, "{before:?} {whole:?}");
    assert_eq!(
        [waited(&sandbox, "killed", early, "usleep"), waited(&sandbox, "whole", early, "usleep")],
        [whole; 2]
    );
    // Another recording's sums are not taken for a file's own.
    sandbox
        .run("dwell record -o other --off-cpu -e dummy true; head -c -1 other >cut; cp killed.sums cut.sums");
    assert_eq!(waited(&sandbox, "cut", early, "usleep"), (0, 0));
}

#[test]
fn a_full_disk_keeps_what_was_written() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    for pages in seeded(2, 30).take(3) {
        let record = format!("{FAULTS} -o disk/out ./steps touch 20000 wait never");
        let script = format!("mount -t tmpfs -o size={}k none disk; {record}; cp disk/out .", 64 + 4 * pages);
        let finished = sandbox.run(&format!("mkdir -p disk; unshare -m sh -c '{script}'"));
        assert!(
            finished.err.contains("No space left") && finished.err.contains("is in 'disk/out'"),
            "{}",
            finished.err
        );
        let shown = recovered(&sandbox, "out");
        assert_eq!(shown.lines().count(), whole_samples(&std::fs::read(sandbox.path("out")).unwrap()));
        assert!(shown.matches(" touch\n").count() > 500, "{shown}");
    }
}

#[test]
fn a_file_cut_anywhere_gives_every_sample_before_the_cut() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_steps();
    for (seed, recorder) in [(3, "dwell"), (4, "perf")] {
        sandbox.run(&format!("{recorder} record -o perf.data -e page-faults:u,syscalls:sys_enter_lseek -c 1 ./steps touch 900 seek 900"));
        let bytes = std::fs::read(sandbox.path("perf.data")).unwrap();
        let (start, all) = (word(&bytes, 40), recovered_from(&sandbox, &bytes[..bytes.len() - 1]));
        assert!(all.lines().count() == whole_samples(&bytes) && all.matches(" touch\n").count() >= 900);
        for offset in seeded(seed, word(&bytes, 48) as u64).take(5) {
            let part = &bytes[..start + offset as usize];
            let shown = recovered_from(&sandbox, part);
            assert_eq!(shown.lines().count(), whole_samples(part), "{recorder} {offset}");
        }
    }
}

#[track_caller]
fn recovered_from(sandbox: &Sandbox, bytes: &[u8]) -> String {
    std::fs::write(sandbox.path("cut"), bytes).unwrap();
    recovered(sandbox, "cut")
}

#[test]
fn why_explains_what_a_killed_recording_has() {
    need!(root);
    let sandbox = with_steps();
    let recorder = start_recording(&sandbox, "dwell why -o perf.data ./steps nap 100 wait never");
    eventually("some waits", || {
        sandbox.try_run("dwell why -i perf.data").out.contains("sleep: clock_nanosleep").then_some(())
    });
    recorder.signal(Signal::KILL);
    recorder.wait();
    sandbox.try_run("dwell why -i perf.data").assert_refused("never finished");
}

#[test]
fn another_users_link_or_file_is_not_written_through() {
    need!(root);
    let sandbox = with_steps();
    sandbox.run(
        "echo precious >target; ln -s target link; : >theirs; chown -h 65534 link theirs; ln theirs kept",
    );
    sandbox.try_run(&format!("{FAULTS} -o link true")).assert_refused("belongs to another user");
    sandbox.run(&format!("{FAULTS} -o theirs true"));
    assert_eq!(sandbox.run("cat target kept; stat -c '%u %a' theirs").out, "precious\n0 600\n");
}

#[test]
fn nor_is_a_fifo_or_a_way_that_another_user_laid_in_a_shared_directory() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.run(
        "mkdir own; mkdir -m 1777 shared; cd shared; mkfifo fifo; ln -s ../own way; chown -h 65534 fifo way",
    );
    for path in ["shared/fifo", "shared/way/out"] {
        sandbox.try_run(&format!("{FAULTS} -o {path} true")).assert_refused("belongs to another user");
    }
}

#[test]
fn the_commands_descendants_end_with_it_even_if_nobody_reads_the_recording() {
    let sandbox = with_steps();
    sandbox.run("mkfifo stalled");
    let _reader = sandbox.start("exec sleep 600 <stalled");
    for output in ["perf.data", "stalled"] {
        let recorder =
            sandbox.start(&format!("{FAULTS} -o {output} sh -c './steps touch 9000 wait never; true'"));
        let grandchild = waiting(&recorder, 1)[0];
        // One may be taken just before the pipe fills, and then it takes another.
        eventually("the recorder to end", || {
            recorder.signal(Signal::TERM);
            std::thread::sleep(std::time::Duration::from_millis(300));
            (!is_running(recorder.pid())).then_some(())
        });
        assert_eq!(recorder.wait().err.contains("stopped reading"), output == "stalled");
        eventually("the grandchild to end", || (!is_running(grandchild)).then_some(()));
    }
}

fn is_running(pid: u32) -> bool {
    dwell_sys::procfs::Stat::of_process(pid).is_ok_and(|stat| !stat.has_exited())
}

#[test]
fn a_binary_that_is_deleted_during_the_recording_keeps_its_names_through_a_kill() {
    let sandbox = with_steps();
    let recorder = start_recording(&sandbox, &format!("{FAULTS} -o perf.data ./steps touch 200 wait never"));
    let samples = || sandbox.try_run("dwell script -F ip,sym").out.matches(" touch\n").count();
    eventually("the samples", || (samples() >= 200).then_some(()));
    sandbox.run("rm steps");
    eventually("it to be cached", || {
        sandbox.try_run("dwell buildid-cache -l").out.contains("/steps").then_some(())
    });
    recorder.signal(Signal::KILL);
    recorder.wait();
    assert_touched(samples(), 200);
}
