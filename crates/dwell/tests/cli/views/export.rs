//! Each format, as its consumer reads it.

use std::path::Path;

use dwell_views::plain::Plain;
use proptest::collection::vec;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;

const EXPORT: &str = "dwell export --kallsyms kallsyms";

fn python(tools: &Path, script: &str) -> String {
    format!(
        "'{}/bin/python' -B '{}/tests/workloads/views/{script}'",
        tools.display(),
        env!("CARGO_MANIFEST_DIR")
    )
}

fn consume(sandbox: &Sandbox, tools: &Path, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.run(&format!("{} {arguments}", python(tools, "consume.py"))).out).unwrap()
}

/// On hostile names, on page faults whose periods differ, and on wall-clock time.
fn assert_agrees_with_report(file: &str, consumers: &[&str]) {
    need!(root);
    let (tools, sandbox) = (need!(consumers), with_phases());
    Sketch::hostile().save(&sandbox, "hostile");
    sandbox
        .run("dwell record -o live -g -e page-faults,cpu-clock -F 500 --off-cpu --off-cpu-thresh 5 ./phases");
    let cases = [
        ("-i hostile --kallsyms kallsyms", "page-faults", &["page-faults"][..]),
        ("-i live", "page-faults", &["page-faults"]),
        ("-i live", "wall", &["cpu-clock", "offcpu-time"]),
    ];
    for (input, choice, events) in cases {
        sandbox.run(&format!("dwell export {input} -e {choice} --no-inline -o {file}"));
        let (total, functions) = reported(&sandbox, input, events);
        for &consumer in consumers {
            let read = consume(&sandbox, &tools, &format!("{consumer} {file}"));
            let spelt =
                |name: &str| if consumer == "folded" { name.replace(';', ":") } else { name.to_owned() };
            assert_eq!(read["total"], total, "{consumer} {input} {choice}");
            for (name, &period) in &functions {
                // A picture leaves out what is too narrow to see.
                let slack = if consumer == "svg" { total / 200 } else { 0 };
                let found = read["functions"][spelt(name)].as_u64().unwrap_or(0);
                assert!(
                    found.abs_diff(period) <= slack,
                    "{consumer} {input} {choice}: {name} has {period}, not as in {read}"
                );
            }
            let thread = if input.contains("hostile") {
                spelt(&Plain(Sketch::THREAD).to_string())
            } else {
                "phases".into()
            };
            assert!(read["threads"].as_array().unwrap().contains(&json!(thread)), "{consumer}: {read}");
        }
    }
}

#[test]
fn folded_stacks_agree_with_report() {
    assert_agrees_with_report("out.folded", &["folded"]);
}

#[test]
fn the_picture_agrees_with_report() {
    assert_agrees_with_report("out.svg", &["svg"]);
}

#[test]
fn the_page_agrees_with_report() {
    assert_agrees_with_report("out.html", &["html"]);
}

#[test]
fn speedscope_agrees_with_report() {
    assert_agrees_with_report("out.speedscope.json", &["speedscope"]);
}

#[test]
fn the_firefox_profiler_agrees_with_report() {
    assert_agrees_with_report("out.json", &["firefox"]);
}

#[test]
fn pprof_agrees_with_report() {
    assert_agrees_with_report("out.pb.gz", &["pprof"]);
}

#[test]
fn a_perfetto_trace_agrees_with_report() {
    assert_agrees_with_report("out.pftrace", &["perfetto"]);
}

#[test]
fn json_lines_agree_with_report() {
    assert_agrees_with_report("out.jsonl", &["jsonl"]);
}

#[test]
fn duckdb_and_clickhouse_agree_with_report() {
    assert_agrees_with_report("out.parquet", &["duckdb", "clickhouse"]);
}

#[test]
fn the_manuals_queries_merge_hosts_in_both_engines_and_so_does_pprof() {
    let (tools, sandbox) = (need!(consumers), Sandbox::new());
    sandbox.run("mkdir fleet");
    for (host, repeats) in [("east", 1), ("west", 40_000)] {
        let mut sketch = Sketch::plain();
        // Enough for several row groups.
        (0..repeats).for_each(|_| _ = sketch.add("worker", &["main"; 30].join(" "), 1));
        sketch.set_host(host).save(&sandbox, "perf.data");
        sandbox.run(&format!("{EXPORT} -o fleet/{host}.parquet && {EXPORT} -o {host}.pb.gz"));
    }
    let manual = format!("{}/../../docs/export.md", env!("CARGO_MANIFEST_DIR"));
    let expected = json!([
        ["page-faults main 40201", "page-faults parse 1100", "page-faults copy 700"],
        ["east page-faults 700", "west page-faults 700"],
    ]);
    assert_eq!(
        consume(&sandbox, &tools, &format!("queries '{manual}'")),
        json!({ "DuckDB": expected, "ClickHouse": expected })
    );
    assert_eq!(
        consume(&sandbox, &tools, "pprof east.pb.gz west.pb.gz")["functions"],
        json!({ "main": 40201, "parse": 1100, "copy": 700 })
    );
}

#[test]
fn the_page_zooms_searches_inverts_and_filters_by_mouse_and_by_keys() {
    need!(root);
    let (tools, sandbox) = (need!(consumers), with_phases());
    Sketch::plain().save(&sandbox, "perf.data");
    let told = sandbox.run(&format!("{EXPORT} -o sketch.html; dwell why --html why.html ./phases")).out;
    let headline = told.lines().find(|line| line.contains(" wall.")).unwrap();
    sandbox.run(&format!("{} sketch.html why.html '{headline}'", python(&tools, "use_page.py")));
}

#[test]
fn a_trace_has_the_states_and_wakeups_that_why_finds() {
    need!(root);
    let (tools, sandbox) = (need!(consumers), with_phases());
    let answer: Value =
        serde_json::from_str(&sandbox.run("dwell why --json -o perf.data ./phases").out).unwrap();
    sandbox.run("dwell export -o out.pftrace");
    consume(&sandbox, &tools, "perfetto out.pftrace");
    let states: BTreeMap<String, u64> = serde_json::from_str(&sandbox.run("cat states.json").out).unwrap();
    for thread in answer["threads"].as_array().unwrap() {
        let own =
            |name: &String| name.starts_with(thread["comm"].as_str().unwrap()) && !name.contains("wakes");
        assert_eq!(
            thread["observed_ns"],
            states.iter().filter(|it| own(it.0)).map(|it| it.1).sum::<u64>(),
            "{states:?}"
        );
    }
    assert!(
        states["phases sleep"] >= 90_000_000
            && states["reader pipe"] > 0
            && states["phases wakes reader"] > 0,
        "{states:?}"
    );
}

#[test]
fn inlined_functions_are_frames_and_merged_calls_are_time() {
    need!(root);
    let sandbox = Sandbox::new();
    sandbox.build("views/phases.c", "-g -D'noipa=always_inline' -fno-omit-frame-pointer -w");
    let fold = |flags: &str| sandbox.run(&format!("dwell export --format folded {flags}")).out;
    sandbox.run("dwell record -o perf.data -e cpu-clock --call-graph unwind ./phases");
    assert!(fold("").contains(";main;steady ") && !fold("--no-inline").contains("steady"));
    sandbox.run("dwell trace record -o calls sleep 0.01; dwell inject -t -i calls -o perf.data");
    assert!(
        sandbox
            .run("dwell export --format jsonl | grep -c '\"unit\":\"nanoseconds\"'")
            .out
            .trim()
            .parse::<u32>()
            .unwrap()
            > 10
    );
}

#[test]
fn wall_clock_time_joins_split_clocks_and_summed_waits_have_their_place() {
    need!(root);
    let (tools, sandbox) = (need!(consumers), with_phases());
    sandbox.run("dwell record -o perf.data --off-cpu -e cpu-clock:u,cpu-clock:k ./phases");
    sandbox.run("dwell export -e wall -o out.folded");
    let (total, _) = reported(&sandbox, "", &["cpu-clock:u", "cpu-clock:k", "offcpu-time"]);
    assert_eq!(consume(&sandbox, &tools, "folded out.folded")["total"], total);
    sandbox.try_run("dwell export -e cpu-clock -o out.svg").assert_refused("any of cpu-clock:u, cpu-clock:k");
    let told = sandbox.run("dwell export -e wall --time 0%-100% -o out.svg").err;
    assert!(told.contains("--time leaves out the summed waits"), "{told}");

    sandbox.run("dwell record -o perf.data --off-cpu sleep 0.3 && dwell export -o out.html");
    let unpack = r"sed -n 's/.*id=.data.[^>]*>\([^<]*\)<.*/\1/p' out.html | base64 -d | gunzip | sed -n 1p";
    let data: Value = serde_json::from_str(&sandbox.run(unpack).out).unwrap();
    assert!(data["duration"].as_u64().unwrap() >= 290_000_000, "{}", data["duration"]);
}

#[test]
fn the_json_of_data_convert_is_perfs() {
    need!(root);
    need!(reference_perf);
    let sandbox = with_phases();
    for flags in ["-e page-faults:u -c 50 -g", "-e syscalls:sys_enter_clock_nanosleep --sample-cpu"] {
        sandbox.run(&format!("perf record -o perf.data {flags} ./phases 0"));
        sandbox
            .run("for tool in perf dwell; do $tool data convert --to-json $tool.json --force || exit; done");
        let [theirs, ours] = ["perf", "dwell"].map(|tool| {
            // perf tells the time of converting, and of the command line only its first word.
            sandbox.run(&format!("sed '/captured-on/d; /\"cmdline\"/,/]/d' {tool}.json")).out
        });
        assert_eq!(theirs.lines().zip(ours.lines()).find(|(theirs, ours)| theirs != ours), None);
        assert!(theirs.len() == ours.len() && ours.contains("\"symbol\""));
    }
    sandbox.try_run("dwell data convert --to-json dwell.json").assert_refused("--force");
}

#[test]
fn a_failed_export_leaves_the_earlier_file_and_nothing_else() {
    let sandbox = Sketch::hostile().saved();
    sandbox.run("mkdir out; for end in svg html parquet json; do echo earlier >out/a.$end; done");
    for end in ["svg", "html", "parquet", "json"] {
        sandbox.try_run(&format!("ulimit -f 1; {EXPORT} -o out/a.{end}")).assert_refused("File too large");
    }
    for (flags, cause) in [
        ("-o out/a.xyz", "give --format"),
        ("--format flame", "expected one of folded"),
        ("-o out/a.svg -e cycles", "no event 'cycles', only page-faults"),
        ("-o out/a.parquet -e cycles", "no event 'cycles'"),
        ("-o out/a.svg -e wall", "record with --off-cpu"),
        ("-o out/a.svg --tid 99", "no samples"),
        ("-o nowhere/a.svg", "No such file"),
        ("-o perf.data --format svg", "the input would be lost"),
        ("-i - -o perf.data --format svg <perf.data", "the input would be lost"),
        ("-o /dev/full --format folded", "No space left"),
    ] {
        sandbox.try_run(&format!("{EXPORT} {flags}")).assert_refused(cause);
    }
    assert_eq!(sandbox.run("ls -A out | wc -l; cat out/* | uniq").out, "4\nearlier\n");
    let cut = sandbox.try_run(&format!("head -c 1100 perf.data >cut; {EXPORT} -i cut --format folded"));
    cut.assert_refused("could be read");
    assert!(cut.out.contains("server;main;serve;parse;parse 300\n"), "{}", cut.out);
}

proptest::proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_stacks_fold_to_their_sums_and_no_period_is_too_large(
        samples in vec(("[ab]", "[f-h]( [f-h]){0,5}", proptest::prop_oneof![1..99_u64, 1..=u64::MAX]), 1..30),
    ) {
        let (mut sketch, mut sums) = (Sketch::empty(), BTreeMap::<String, u64>::new());
        for (thread, stack, period) in &samples {
            sketch.add(thread, stack, *period);
            let sum = sums.entry(format!("{thread};{}", stack.replace(' ', ";"))).or_default();
            *sum = sum.saturating_add(*period);
        }
        let sandbox = sketch.saved();
        let expected = String::from_iter(sums.iter().map(|(stack, sum)| format!("{stack} {sum}\n")));
        assert_eq!(sandbox.run(&format!("{EXPORT} --format folded")).out, expected);
        sandbox.run(&format!("for format in svg html speedscope firefox pprof perfetto jsonl parquet; do {EXPORT} --format $format -o out || exit; done"));
    }
}
