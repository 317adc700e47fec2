//! `~/.perfconfig`.

use crate::support::Sandbox;

const RECORD: &str = "dwell record -e page-faults:u -c 1";

/// Writes the file, and returns the words that let a command read it.
fn configured(sandbox: &Sandbox, text: &str) -> &'static str {
    std::fs::write(sandbox.path(".perfconfig"), text).unwrap();
    "env -u PERF_CONFIG PERF_CONFIG_NOSYSTEM=1"
}

fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("record/steps.c", "-O0").run(&format!("{RECORD} -g ./steps touch 300"));
    sandbox
}

#[test]
fn a_key_does_what_its_flag_does_and_yields_to_the_command_line() {
    let sandbox = recorded();
    sandbox.run(&format!("{RECORD} -g ./steps touch 100"));
    let cases = [
        ("[report]\nchildren = false", "report", "--no-children", "--children"),
        ("[report]\nsort_order = sym,dso", "report", "-s sym,dso", "-s comm,dso,sym"),
        ("[report]\npercent-limit = 20", "report -g none", "--percent-limit 20", "--percent-limit 0"),
        (
            "[hist]\npercentage = relative",
            "report -S touch",
            "--percentage relative",
            "--percentage absolute",
        ),
        (
            "[call-graph]\nprint-type = fractal\norder = callee",
            "report",
            "-g fractal,callee",
            "-g graph,caller",
        ),
        ("[call-graph]\nthreshold = 30\nprint-limit = 1", "report", "-g 30,1", "-g 0.5,0"),
        ("[diff]\ncompute = ratio", "diff", "-c ratio", "-c delta-abs"),
        ("[annotate]\ndisassembler_style = intel", "annotate touch", "-M intel", "-M att"),
        (
            "[annotate]\nshow_nr_samples\nshow_total_period = no",
            "annotate touch",
            "-n",
            "--no-show-nr-samples",
        ),
    ];
    for (text, command, same, opposite) in cases {
        let with = configured(&sandbox, text);
        let out = |with: &str, flags: &str| sandbox.run(&format!("{with} dwell {command} {flags}")).out;
        assert_ne!(out(with, ""), out("", ""), "{text}");
        assert_eq!(out(with, ""), out("", same), "{text}");
        assert_eq!(out(with, opposite), out("", ""), "{text}");
    }
}

#[test]
fn a_report_is_what_perf_makes_of_the_same_file() {
    need!(reference_perf);
    let (sandbox, text) = (
        recorded(),
        "[report]\n\tchildren = off ; plain\n\tsort_order = \"dso\"\n[call-graph]\n\tprint-type = folded\n\tthreshold = 50\n",
    );
    let with = configured(&sandbox, text);
    let [theirs, ours] =
        ["perf", "dwell"].map(|tool| sandbox.run(&format!("{with} {tool} report --stdio -q")).out);
    assert!(theirs.contains("%  steps") && theirs.trim() == ours.trim(), "{theirs}\n{ours}");
}

#[test]
fn keys_for_graphs_and_code_ask_for_neither() {
    let sandbox = recorded();
    let with = configured(
        &sandbox,
        "[call-graph]\nrecord-mode = dwarf\ndump-size = 1024\norder = caller\n[annotate]\nhide_src_code",
    );
    let attr = |flags| {
        sandbox.run(&format!("{with} {RECORD} {flags} true && {with} dwell report && dwell evlist -v")).out
    };
    assert!(attr("-g").contains("sample_stack_user: 1024"));
    assert!(!attr("-g --call-graph fp").contains("STACK_USER") && !attr("").contains("CALLCHAIN"));
}

#[test]
fn the_cache_goes_where_the_file_says() {
    let sandbox = recorded();
    let with = configured(&sandbox, "[buildid]\ndir = ~/kept");
    sandbox.run(&format!(
        "{with} {RECORD} ./steps touch 1 && {with} dwell --buildid-dir other record -e faults:u -c 1 ./steps"
    ));
    sandbox.run("test -d kept/.build-id && test -d other/.build-id && rm -r .debug");
    for text in ["[buildid]\ndir = /dev/null", "[record]\nbuild-id = no-cache"] {
        let told = sandbox
            .run(&format!("{} {RECORD} ./steps touch 1 && test ! -e .debug", configured(&sandbox, text)))
            .err;
        assert!(!told.contains("Warning"), "{told}");
    }
}

#[test]
fn mistakes_and_keys_that_do_nothing_are_named() {
    let sandbox = recorded();
    let report = |text| sandbox.try_run(&format!("{} dwell report", configured(&sandbox, text)));
    report("[report]\nchildren = maybe")
        .assert_refused(".perfconfig:2: report.children 'maybe': expected true or false");
    report("\n\n[report").assert_refused(".perfconfig: line 3: a section's name needs its ]");
    sandbox.run("env -u PERF_CONFIG dwell report --help");
    sandbox.try_run("PERF_CONFIG=/dev/zero dwell report").assert_refused("larger than 1 MB");
    let told = report("[report]\nqueue-size = 1\n[kmem]\ndefault = slab").succeeded().err;
    assert!(
        told.contains("sets report.queue-size, which dwell does not have") && !told.contains("kmem"),
        "{told}"
    );
}

#[test]
fn another_users_file_is_not_obeyed() {
    need!(root);
    let sandbox = recorded();
    let with = configured(&sandbox, "[report]\nchildren = false");
    let run = sandbox.run(&format!("chown 65534 .perfconfig && {with} dwell report"));
    assert!(run.out.contains("Children") && run.err.contains("belongs to someone else"), "{run:?}");
}
