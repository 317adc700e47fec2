//! perf's own recordings of C, C++ and Rust programs, read by both.

use super::RECORDS;
use crate::support::Sandbox;

/// perf finds no source line for the first 64 KB of a position-independent program.
const C_FLAGS: &str = "-g -no-pie -fno-omit-frame-pointer";
/// perf can't unwind what lld has linked.
const RUST_FLAGS: &str = "-g -C force-frame-pointers -C relocation-model=static -C linker-features=-lld";

fn recorded(source: &str, flags: &str) -> Sandbox {
    let (sandbox, (program, language)) = (Sandbox::new(), source.split_once('.').unwrap());
    sandbox.build(&format!("script/{source}"), if language == "rs" { RUST_FLAGS } else { C_FLAGS });
    sandbox.run(&format!("mv {program} program && perf record -q {flags} ./program > piped.data"));
    sandbox
}

/// The text of each sample or record: a line, and those that hang below it.
fn items(text: &str, has_source_lines: bool) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for line in text.split_inclusive('\n') {
        let is_source_line =
            has_source_lines && line.strip_prefix("  ").is_some_and(|rest| !rest.starts_with(' '));
        match items.last_mut() {
            Some(item) if line.starts_with(['\t', '\n', '|']) || is_source_line => item.push_str(line),
            _ => items.push(line.to_owned()),
        }
    }
    items
}

/// Asserts that both show the same items, nearly all with the same text. A rare sample is in a stub
/// that perf can't unwind, or in kernel code that is gone by the time the second of them looks.
#[track_caller]
fn assert_agree(sandbox: &Sandbox, arguments: &str) {
    let [theirs, ours] = ["perf", "dwell"].map(|tool| {
        items(&sandbox.run(&format!("{tool} script {arguments}")).out, arguments.contains("srcline"))
    });
    assert!(theirs.len() >= 20, "perf shows only {} items for {arguments}", theirs.len());
    assert_eq!(theirs.len(), ours.len(), "{arguments}");
    let different: Vec<_> = theirs.iter().zip(&ours).filter(|(theirs, ours)| theirs != ours).collect();
    if let Some((first, second)) = different.get(theirs.len() / 10) {
        panic!(
            "{} of {} differ for {arguments}. perf:\n{first}dwell:\n{second}",
            different.len(),
            theirs.len()
        );
    }
}

fn agree_on_program(source: &str, call_graph: &str, field_sets: &[&str]) {
    let sandbox = recorded(source, &format!("-e cpu-clock:u -c 250000 --call-graph {call_graph}"));
    for flags in ["", "--no-inline", "-F comm,pid,tid,ip,sym --max-stack 2", "-G -F +insn,+insnlen"]
        .iter()
        .chain(field_sets)
    {
        assert_agree(&sandbox, &format!("--dsos program {flags}"));
    }
}

const SOURCE_FIELDS: &[&str] = &["-F +srcline,+dsoff", "-G -F +srcline,+srccode --full-source-path"];

#[test]
fn c_with_frame_pointers() {
    need!(reference_perf);
    agree_on_program("nested.c", "fp", SOURCE_FIELDS);
}

#[test]
fn c_with_stack_copies() {
    need!(reference_perf);
    agree_on_program(
        "nested.c",
        "dwarf",
        &["-F +srcline", "--stop-bt shift", "-F +uregs --unwind-style libdw"],
    );
}

#[test]
fn cpp_with_frame_pointers() {
    need!(reference_perf);
    agree_on_program("shapes.cc", "fp", SOURCE_FIELDS);
}

#[test]
fn cpp_with_stack_copies() {
    need!(reference_perf);
    agree_on_program("shapes.cc", "dwarf", &["--no-demangle --no-inline"]);
}

#[test]
fn rust_with_frame_pointers() {
    need!(reference_perf);
    agree_on_program("tally.rs", "fp", &[]);
}

#[test]
fn rust_with_stack_copies() {
    need!(reference_perf);
    agree_on_program("tally.rs", "dwarf", &[]);
}

#[test]
fn tracepoints_beside_a_clock() {
    need!(reference_perf);
    need!(root);
    let sandbox =
        recorded("nested.c", "-g -e sched:sched_switch,syscalls:*nanosleep,timer:hrtimer_start,cpu-clock");
    let types = "-F trace:time,event,trace -F sw:comm,ip,sym -F hw:ip";
    let switches = "--switch-on syscalls:sys_exit_clock_nanosleep --switch-off sched:sched_switch";
    for flags in ["", "-G", "-L", "-F +pid,-cpu", "-F +flags", "-F sw:", types, switches] {
        assert_agree(&sandbox, &format!("--no-inline {flags}"));
    }
}

#[test]
fn a_group_that_its_leader_reads() {
    need!(reference_perf);
    let sandbox = recorded("nested.c", "-g -e '{cpu-clock,page-faults,task-clock}:uS'");
    for flags in ["--no-inline", "-F period,event,tid", "-G -S spin --time 10%-90%"] {
        assert_agree(&sandbox, flags);
    }
}

#[test]
fn a_compressed_file() {
    need!(reference_perf);
    let sandbox = recorded("nested.c", "-z -g -e cpu-clock:u --switch-events");
    for flags in ["", "--reltime --ns", "--deltatime", RECORDS] {
        assert_agree(&sandbox, &format!("--no-inline {flags}"));
    }
}

#[test]
fn a_pipe() {
    need!(reference_perf);
    need!(root);
    let sandbox = recorded("nested.c", "-o - -g -e sched:sched_switch,cpu-clock");
    for flags in ["", "-F comm,tid", "-G -F +pid", RECORDS] {
        assert_agree(&sandbox, &format!("--no-inline {flags} -i - < <(cat piped.data)"));
    }
}

#[test]
fn page_faults_with_every_field_of_an_access() {
    need!(reference_perf);
    need!(root);
    let sandbox = recorded(
        "shapes.cc",
        "-e page-faults -c 1 -d -W --phys-data --data-page-size --code-page-size --all-cgroups --namespaces \
         -k mono --sample-cpu --intr-regs --user-regs",
    );
    let access = "-F +addr,+data_src,+weight,+phys_addr,+data_page_size,+code_page_size";
    for flags in [access, "-F +cgroup,+tod,+misc", "-F +tod --ns", "-F iregs,uregs", "-F addr,dso", RECORDS] {
        assert_agree(&sandbox, flags);
    }
}

#[test]
fn deferred_user_frames() {
    need!(reference_perf);
    need!(root);
    let sandbox = recorded("nested.c", "-e cpu-clock --call-graph fp,defer");
    for flags in ["--no-inline", "--no-inline --no-merge-callchains"] {
        assert_agree(&sandbox, flags);
    }
}

#[test]
fn a_small_position_independent_program_has_its_inlined_frames() {
    let sandbox = Sandbox::new();
    sandbox.build("script/nested.c", "-g -fPIE -pie");
    sandbox.run("dwell record -q -e cpu-clock:u --call-graph dwarf ./nested");
    let text = sandbox.run("dwell script -S spin -F ip,sym | sed 's/^\\s*[0-9a-f]* //'").out;
    let whole = text.matches("count (inlined)\nspin\nshift (inlined)\nwork\n").count();
    assert!(whole >= 20 && whole * 2 > text.matches("\nspin\n").count(), "{text}");
}
