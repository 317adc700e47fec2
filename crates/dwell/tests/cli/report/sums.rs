//! Reports whose right numbers are known, above all where perf's are not right.

use dwell_format::{Body, Misc};

use super::scene::{SERVER, Scene, WORKER};
use crate::support::Sandbox;

/// The lines of a report, with single blanks and without the letter before each symbol.
#[track_caller]
fn lines(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let text = sandbox.run(&format!("dwell report --stdio -q --kallsyms kallsyms {flags}")).out;
    let words = |line: &str| {
        Vec::from_iter(line.split_whitespace().filter(|it| !["[k]", "[.]"].contains(it))).join(" ")
    };
    text.lines().map(words).filter(|line| !line.is_empty()).collect()
}

#[test]
fn a_recursive_function_counts_a_sample_once_under_any_key() {
    let sandbox = Scene::new().saved();
    let rows = ["100.00% 10.00% main", "70.00% 40.00% parse", "70.00% 0.00% serve", "50.00% 50.00% copy"];
    assert_eq!(lines(&sandbox, "-g none -s sym"), rows);
    assert_eq!(lines(&sandbox, "-g none -s sym,time"), rows.map(|row| format!("{row} 0.000000")));
    assert_eq!(lines(&sandbox, "-g none -s srcline")[1], "70.00% 40.00% parse+8");
}

#[test]
fn a_thread_filter_holds_when_the_thread_is_not_a_key() {
    let sandbox = Scene::new().saved();
    for filter in ["-c worker", "--pid 20", "--tid 21"] {
        assert_eq!(
            lines(&sandbox, &format!("-g none -s sym {filter}")),
            ["30.00% 10.00% main", "20.00% 20.00% copy"]
        );
    }
    let whole = ["100.00% 33.33% main", "66.67% 66.67% copy"];
    assert_eq!(lines(&sandbox, "-g none -s sym -C 1"), whole);
    assert_eq!(lines(&sandbox, "-g none -s sym -c worker --percentage relative"), whole);
}

#[test]
fn a_symbol_filter_keeps_the_children_of_its_functions() {
    let sandbox = Scene::new().saved();
    assert_eq!(lines(&sandbox, "-g none -s sym -S serve"), ["70.00% 0.00% serve"]);
    assert_eq!(lines(&sandbox, "-g none -s sym ars"), ["70.00% 40.00% parse"]);
}

#[test]
fn each_level_of_a_hierarchy_has_its_own_children_total() {
    let rows = [
        "70.00% 70.00% server",
        "70.00% 40.00% parse",
        "70.00% 0.00% main",
        "70.00% 0.00% serve",
        "30.00% 30.00% copy",
        "30.00% 30.00% worker",
        "30.00% 10.00% main",
        "20.00% 20.00% copy",
    ];
    assert_eq!(lines(&Scene::new().saved(), "-g none -H -s comm,sym"), rows);
}

#[test]
fn graphs_in_a_hierarchy_have_names() {
    let rows = ["30.00% worker", "20.00% copy", "2 copy;main", "10.00% main", "1 main"];
    assert_eq!(lines(&Scene::new().saved(), "--no-children -g folded,count -H -s comm,sym -c worker"), rows);
}

#[test]
fn ignored_callees_are_charged_to_the_outermost_match() {
    let rows = ["70.00% parse", "7 main;serve;parse"];
    let flags = "--no-children -g folded,count,caller -s sym -c server --ignore-callees '^pa'";
    assert_eq!(lines(&Scene::new().saved(), flags), rows);
}

#[test]
fn a_tree_may_fork_at_every_one_of_hundreds_of_frames() {
    let mut scene = Scene::empty();
    for depth in 0..300 {
        scene.add(1, SERVER, &format!("main {}copy", "parse ".repeat(depth)));
    }
    let lines = lines(&scene.saved(), "--no-children -g graph,0,caller,count --max-stack 1000 -s comm");
    assert_eq!(lines.iter().filter(|line| line.ends_with("--1--copy")).count(), 299);
}

#[test]
fn a_name_stays_text_in_its_own_column() {
    let mut scene = Scene::empty();
    scene.0.record(WORKER, Misc::NONE, Body::Comm { task: WORKER, name: b"a,b\n\x1b[2J\xff" });
    assert_eq!(
        lines(&scene.add(1, WORKER, "main").saved(), "-g none -t, -F sample,comm"),
        [r"1 ,a.b\x0a\x1b[2J\xff"]
    );
}

#[test]
fn a_name_longer_than_any_column_is_cut() {
    let sandbox = Scene::new().saved();
    sandbox.run("sed -i \"s/copy/$(printf %070000d 0)/\" kallsyms");
    assert_eq!(lines(&sandbox, "--no-children -g none -s sym")[0], format!("50.00% {}", "0".repeat(65531)));
}

#[test]
fn an_empty_report_says_why() {
    assert!(Scene::empty().saved().run("dwell report").err.contains("perf.data has no samples."));
    assert!(Scene::new().saved().run("dwell report -c nobody").err.contains("that pass the filters"));
}

#[test]
fn a_pipe_has_children_totals_when_asked() {
    let sandbox = Sandbox::new();
    sandbox.run("dwell record -q -e page-faults:u -c 1 -g -o - true > perf.data");
    assert!(!sandbox.run("dwell report").out.contains("Children"));
    assert!(sandbox.run("dwell report --children").out.contains("# Children      Self"));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let finished = Scene::new().saved().run("dwell report --kallsyms kallsyms | true");
    assert_eq!(finished.err, "");
}
