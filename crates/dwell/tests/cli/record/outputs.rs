//! Files, pipes and compression, and the lines that close a recording.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn every_reader_finds_every_sample_in_every_form() {
    need!(reference_perf);
    need!(old_perf);
    let sandbox = with_steps();
    for form in ["", "-z", "-z19 --aio=4", "--aio", "-o - >out", "-z --aio -o - >out"] {
        let output = if form.contains("-o") { "" } else { "-o out" };
        sandbox.run(&format!("{FAULTS} -g {form} {output} ./steps thread touch 1000"));
        for reader in ["perf", "old-perf", "dwell"] {
            let input = if output.is_empty() { "-i - <out" } else { "-i out" };
            assert_touched(touches(&sandbox, reader, input).len(), 2000);
        }
    }
}

#[test]
fn the_closing_lines_have_perfs_form_and_true_numbers() {
    need!(reference_perf);
    let sandbox = with_steps();
    // perf gives the count of samples only when it has read them back.
    let shape = |err: &str| {
        let lines = String::from_iter(err.lines().filter(|line| line.starts_with("[ perf")));
        lines.replace(|c: char| c.is_ascii_digit(), "").replace(" ( samples)", "")
    };
    for flags in ["", "-z", "-o - >/dev/null"] {
        let line = format!("record -N --no-bpf-event -e page-faults:u -c 1 {flags} ./steps touch 5000");
        let theirs = sandbox.run(&format!("perf {line}")).err;
        let ours = sandbox.run(&format!("dwell {line}")).err;
        assert_eq!((shape(&ours), ours.lines().count()), (shape(&theirs), 2), "{ours}");
    }
    let err = sandbox.run(&format!("{FAULTS} ./steps touch 5000")).err;
    assert_eq!(number_before(&err, " samples)"), rows(&sandbox, "perf script -F tid").len() as f64);
    let size = &rows(&sandbox, "perf report --header-only | grep '^# data size'")[0][4];
    assert!(err.contains(&format!(" {:.3} MB ", size.parse::<f64>().unwrap() / 1048576.0)), "{size}: {err}");
    assert!(number_before(&err, " times to write") >= 1.0);
}

#[test]
fn compression_shrinks_the_file() {
    let sandbox = with_steps();
    let [plain, compressed] = ["-z0", "-z"].map(|flag| {
        sandbox.run(&format!("{FAULTS} -g {flag} ./steps touch 5000"));
        sandbox.path("perf.data").metadata().unwrap().len()
    });
    assert!(compressed * 3 < plain, "{compressed} and {plain} bytes");
}

#[test]
fn quiet_leaves_only_the_commands_output() {
    let finished = Sandbox::new().run("dwell record -q echo hello");
    assert_eq!((finished.out.as_str(), finished.err.as_str()), ("hello\n", ""));
}

#[test]
fn a_pipe_is_the_default_output_and_the_commands_output_stays_out_of_it() {
    need!(reference_perf);
    let sandbox = with_steps();
    for output in ["", "-o -", "-o /dev/stdout"] {
        let err = sandbox.run(&format!("{FAULTS} {output} ./steps say hello touch 100 | cat >out")).err;
        assert_eq!(said(&err, "hello").len(), 1, "{err}");
        assert_touched(touches(&sandbox, "perf", "-i - <out").len(), 100);
    }
    assert!(!sandbox.path("perf.data").exists());
}

#[test]
fn a_pipe_carries_samples_while_the_command_runs() {
    let sandbox = with_steps();
    // The command ends only once its reader has had that much.
    let reader = "{ head -c 100000; touch end; cat; } >/dev/null";
    sandbox.run(&format!("{FAULTS} -o - ./steps touch 8000 wait end | {reader}"));
}

#[test]
fn the_file_is_private_and_the_one_before_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.run("echo first >perf.data; dwell record true");
    assert_eq!(std::fs::read(sandbox.path("perf.data.old")).unwrap(), b"first\n");
    assert_eq!(sandbox.path("perf.data").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.run("echo second >real; ln -s real link; dwell record -o link true");
    assert_eq!(sandbox.run("readlink link; cat real.old; head -c 8 real").out, "real\nsecond\nPERFILE2");
    sandbox.run("dwell record -o /dev/null true && test -c /dev/null");
}

#[test]
fn the_header_of_perfs_directory_is_not_taken_for_an_empty_recording() {
    need!(reference_perf);
    let sandbox = with_steps();
    sandbox.run("perf record --threads -e page-faults:u -c 1 ./steps touch 10 && dwell report");
    sandbox.try_run("dwell report -i perf.data/data").assert_refused("name the directory that has them all");
}
