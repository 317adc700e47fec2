//! perf's own recordings of C, C++ and Rust programs, read by both.
//!
//! A clock's samples land anywhere, and now and then where perf goes wrong. So these programs are
//! sampled at their page faults, and read only between the times at which they take no unplanned ones.

use super::{assert_same_text, text_of};
use crate::support::Sandbox;

/// perf finds no source line for the first 64 KB of a position-independent program.
const C_FLAGS: &str = "-g -no-pie -fno-omit-frame-pointer";
/// perf can't unwind what lld has linked.
const RUST_FLAGS: &str = "-g -C force-frame-pointers -C relocation-model=static -C linker-features=-lld";
/// Rings with room for every stack copy, however late perf gets to them.
const FAULTS: &str = "-e page-faults:u -c 1 -m 8M";

fn recorded(source: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build(&format!("report/{source}"), if source.ends_with(".rs") { RUST_FLAGS } else { C_FLAGS });
    sandbox.run(&format!("perf record -q -k mono {flags} sh -c 'exec ./faults > times' > piped.data"));
    sandbox
}

#[track_caller]
fn assert_same(sandbox: &Sandbox, flag_sets: &[&str]) {
    for flags in flag_sets {
        let arguments = format!("--time $(cat times) {flags}");
        // perf reads memory that it never set for this mark.
        let theirs = text_of(sandbox, "perf", &arguments).replace("[...] (inlined)", "[...]");
        assert_same_text(&theirs, &text_of(sandbox, "dwell", &arguments), flags);
    }
}

/// With children totals for inlined functions, perf makes some rows twice and loses names from their
/// graphs when it merges them. So those are compared without graphs.
const USUAL: &[&str] =
    &["-g none", "--no-inline", "--no-children", "--no-inline -n -s sym", "-g folded,count --no-children"];

#[test]
fn c_with_frame_pointers() {
    need!(reference_perf);
    assert_same(&recorded("faults.c", &format!("{FAULTS} -g")), USUAL);
}

#[test]
fn c_with_stack_copies() {
    need!(reference_perf);
    let sandbox = recorded("faults.c", &format!("{FAULTS} --call-graph dwarf"));
    assert_same(&sandbox, USUAL);
    assert_same(&sandbox, &["--max-stack 1 --no-inline", "--max-stack 3 --no-children"]);
}

#[test]
fn an_inlined_function_has_a_row_and_a_graph() {
    let sandbox = Sandbox::new();
    sandbox.build("report/faults.c", "-g");
    sandbox.run(&format!("dwell record -q -k mono {FAULTS} --call-graph dwarf ./faults > times"));
    let text = text_of(&sandbox, "dwell", "-q --time $(cat times) -s sym -S stretch -g folded,count");
    assert!(text.contains("[.] stretch (inlined)\n75 stretch (inlined);touch;poke (inlined)\n"), "{text}");
}

#[test]
fn cpp_with_frame_pointers() {
    need!(reference_perf);
    assert_same(
        &recorded("faults.cc", &format!("{FAULTS} -g")),
        &[USUAL, &["--no-demangle --no-children"]].concat(),
    );
}

#[test]
fn cpp_with_stack_copies() {
    need!(reference_perf);
    assert_same(&recorded("faults.cc", &format!("{FAULTS} --call-graph dwarf")), USUAL);
}

#[test]
fn rust_with_frame_pointers() {
    need!(reference_perf);
    assert_same(&recorded("faults.rs", &format!("{FAULTS} -g")), USUAL);
}

#[test]
fn rust_with_stack_copies() {
    need!(reference_perf);
    assert_same(&recorded("faults.rs", &format!("{FAULTS} --call-graph dwarf")), USUAL);
}

#[test]
fn every_form_of_call_graph() {
    need!(reference_perf);
    let flag_sets = [
        "--no-inline -g flat",
        "--no-inline -g folded -t,",
        "--no-inline -g fractal",
        "--no-inline -g fractal,15,callee,count",
        "--no-inline -g graph,2,1,period",
        "--no-inline -g callee",
        "-G --no-children",
        "-g address --no-children",
        "-g srcline,caller --no-children -q",
        "--no-inline --max-stack 2",
        "--max-stack 2 --no-children",
        "--no-inline --percent-limit 20",
        "--ignore-callees descend --no-children --no-inline",
    ];
    assert_same(&recorded("faults.c", &format!("{FAULTS} -g")), &flag_sets);
}

#[test]
fn every_key_and_field() {
    need!(reference_perf);
    let flag_sets = [
        "-s symbol,dso",
        "-s pid,tgid,comm",
        "--no-children -s cpu,time --time-quantum 10us --ns",
        "--no-children -s srcline,srcfile --full-source-path",
        "--no-children -p ^desc",
        "--no-children -p ^desc -x",
        "--no-children -s period,sym",
        "-n --show-total-period --show-cpu-utilization -s +pid",
        "-F sample,overhead_children,overhead,sym",
        "-F comm,period -s dso -t :",
        "-F +period -w 10,3,0,4,30,9",
    ];
    let flag_sets = flag_sets.map(|flags| format!("-g none --no-inline {flags}"));
    assert_same(
        &recorded("faults.c", &format!("{FAULTS} -g --sample-cpu")),
        &flag_sets.each_ref().map(String::as_str),
    );
}

#[test]
fn filters_and_hierarchies() {
    need!(reference_perf);
    let flag_sets = [
        "-c helper",
        "-d faults -S touch",
        "-c helper,nobody --percentage relative",
        "--symbol-filter ouc -U",
        "-H",
        "-H -n -s {comm,dso},sym --percent-limit 5",
        "-H -s pid,srcline,sym --percent-limit 75",
        "-H -t, -d faults",
    ];
    assert_same(&recorded("faults.c", FAULTS), &flag_sets);
}

#[test]
fn a_group() {
    need!(reference_perf);
    let sandbox = recorded("faults.c", "-g -e '{page-faults/period=1/,minor-faults/period=7/}:u'");
    let flag_sets =
        ["--no-inline", "-g none --no-group -s sym", "-g none --no-children -n --group-sort-idx 1"];
    assert_same(&sandbox, &flag_sets);
}

#[test]
fn tracepoints_and_their_fields() {
    need!(reference_perf);
    need!(root);
    let sandbox = recorded("faults.c", "-e syscalls:sys_enter_madvise,kmem:rss_stat");
    // perf leaves a field blank if the print format has no `=` after its name.
    let flag_sets =
        ["", "--raw-trace", "-s comm,member,len_in/raw -n", "-H -s comm,%1.len_in/raw", "-s rss.*"];
    assert_same(&sandbox, &flag_sets);
}

#[test]
fn a_compressed_file_with_context_switches() {
    need!(reference_perf);
    let sandbox = recorded("faults.c", &format!("{FAULTS} -z -g --switch-events"));
    assert_same(
        &sandbox,
        &["--no-children", "--latency -g none --no-inline", "--no-children -g none -s parallelism"],
    );
}

#[test]
fn latency_and_parallelism_of_our_own_recording() {
    need!(reference_perf);
    let sandbox = Sandbox::new();
    sandbox.build("record/steps.c", "");
    sandbox.run(
        "dwell record -o perf.data --latency -e page-faults:u -c 7 ./steps touch 3000 thread touch 30000",
    );
    for flags in
        ["--parallelism 1 -s comm,parallelism", "--parallelism 1-2 --symbol-filter tou --latency -s comm,sym"]
    {
        assert_same_text(&text_of(&sandbox, "perf", flags), &text_of(&sandbox, "dwell", flags), flags);
    }
    assert_eq!(sandbox.run("dwell report -q --parallelism 4000").out.trim(), "");
    sandbox.run("dwell record -o perf.data true");
    sandbox.try_run("dwell report --parallelism 1").assert_refused("--parallelism");
}

#[test]
fn a_pipe() {
    need!(reference_perf);
    assert_same(&recorded("faults.c", &format!("{FAULTS} -g -o -")), &["-i - < <(cat piped.data)"]);
}

#[test]
fn a_clock_by_thread_binary_and_time() {
    need!(reference_perf);
    let sandbox = Sandbox::new();
    sandbox.run("perf record -q -e cpu-clock:u -c 100000 --sample-cpu bash -c 'for ((i = 0; i < 50000; i++)); do :; done'");
    for flags in ["-n -s comm,dso", "-s cpu,time --time-quantum 10ms", "-s pid --time 10%-60%"] {
        assert_same_text(&text_of(&sandbox, "perf", flags), &text_of(&sandbox, "dwell", flags), flags);
    }
}

#[test]
fn large_percentages_are_colored() {
    need!(reference_perf);
    let flag_sets =
        ["--no-inline --stdio-color always", "--stdio-color -g none", "--stdio-color never -g none"];
    assert_same(&recorded("faults.c", &format!("{FAULTS} -g")), &flag_sets);
}

#[test]
fn each_thread_has_its_counts() {
    need!(reference_perf);
    let sandbox = Sandbox::new();
    sandbox.run("perf record -q -s -e page-faults:u,task-clock:u sh -c '/bin/true; /bin/true; :'");
    let [theirs, ours] = ["perf", "dwell"].map(|tool| {
        let text = text_of(&sandbox, tool, "-T");
        text[text.find(" PID ").expect("a table of threads")..].to_owned()
    });
    assert!(theirs.lines().count() >= 3, "{theirs}");
    assert_eq!(theirs, ours);
}
