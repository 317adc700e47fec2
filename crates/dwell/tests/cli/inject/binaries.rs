//! The rewritings that need a recording's binaries: build ids, generated code and call chains.

use crate::support::Sandbox;

/// A sandbox with a recording of page faults, which has no build ids.
fn recorded(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build("report/faults.c", "-g -Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567");
    sandbox.run(&format!(
        "perf record -q -B -N --no-buildid-mmap -e page-faults:u -c 1 {flags} -o perf.data ./faults"
    ));
    sandbox
}

#[test]
fn build_ids_reach_the_header_or_the_mappings_of_a_file_or_a_stream() {
    need!(reference_perf);
    let sandbox = recorded("");
    // perf looks for a vDSO that has a build id only in its cache, after its own `inject` too.
    let names = |tool, file| {
        sandbox.run(&format!("{tool} script -i {file} -F comm,time,ip,sym,dso | grep -v vdso")).out
    };
    for flag in ["-b", "--buildid-all", "-B", "--mmap2-buildid-all"] {
        for way in ["-o out", "| cat >out"] {
            sandbox.run(&format!("rm -f out; dwell inject {flag} -i perf.data {way}"));
            let in_mappings = flag.contains(['B', '2']);
            let ids = if in_mappings { "script --show-mmap-events" } else { "buildid-list" };
            let ids = sandbox.run(&format!("dwell {ids} -i out")).out;
            let is_ours = |line: &str| line.contains("0123456789abcdef") && line.ends_with("/faults");
            assert!(ids.lines().any(is_ours), "{flag} {way}: {ids}");
            for tool in ["dwell", "perf"] {
                assert_eq!(names(tool, "out"), names(tool, "perf.data"), "{tool} {flag} {way}");
            }
        }
    }
}

#[test]
fn only_the_all_flags_name_a_binary_without_samples() {
    need!(reference_perf);
    let sandbox = recorded("");
    let has_unused = |flag: &str, reader: &str| {
        let text =
            sandbox.run(&format!("dwell inject {flag} -i perf.data -o out && dwell {reader} -i out")).out;
        text.contains("libunused")
    };
    sandbox.run(
        "gcc -shared -nostdlib -Wl,--build-id -xc - -o libunused.so <<<'void unused(void) {}' && \
         perf record -q -B -N --no-buildid-mmap -e page-faults:u -c 1 env LD_PRELOAD=$PWD/libunused.so ./faults",
    );
    let mappings = "script --show-mmap-events";
    assert_eq!(
        [has_unused("-b", "buildid-list"), has_unused("--buildid-all", "buildid-list")],
        [false, true]
    );
    assert_eq!([has_unused("-B", mappings), has_unused("--mmap2-buildid-all", mappings)], [false, true]);
}

#[test]
fn a_binary_that_changed_since_gets_no_build_id() {
    need!(reference_perf);
    let sandbox = recorded("");
    sandbox.run("rm faults");
    sandbox.build("report/faults.c", "-O0 -Wl,--build-id").run("touch -d tomorrow faults");
    let run = sandbox.run("dwell inject -b -i perf.data -o out && dwell buildid-list -i out");
    assert!(run.err.contains("got no build id") && !run.out.contains("/faults"), "{run:?}");
}

#[test]
fn stack_copies_become_the_chains_that_they_unwind_to() {
    need!(reference_perf);
    let sandbox = recorded("--call-graph dwarf");
    sandbox.run("dwell inject --convert-callchain -i perf.data -o out");
    let stacks = |tool, file| sandbox.run(&format!("{tool} script -i {file} --no-inline -F time,ip,sym")).out;
    let names = |text: String| {
        let frames = text.lines().filter_map(|line| line.strip_prefix('\t')?.split_whitespace().nth(1));
        frames.filter(|name| !name.starts_with('[')).map(String::from).collect::<Vec<_>>()
    };
    let expected = names(stacks("dwell", "perf.data"));
    assert!(expected.iter().any(|name| name == "main"));
    assert_eq!(names(stacks("dwell", "out")), expected);
    let mains = |names: Vec<String>| names.iter().filter(|name| *name == "main").count();
    assert_eq!(mains(names(stacks("perf", "out"))), mains(expected));
    let size = |file| sandbox.path(file).metadata().unwrap().len();
    assert!(size("out") * 10 < size("perf.data"));
    sandbox.try_run("dwell inject --convert-callchain -i out -o again").assert_refused("no stack copies");
}

#[test]
fn generated_code_gets_files_that_perf_reads() {
    need!(root);
    need!(reference_perf);
    let sandbox = Sandbox::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/workloads/symbols/hot.js");
    let record = |clock: &str| {
        let node = format!("node --allow-natives-syntax --perf-prof '{source}'");
        sandbox.run(&format!("rm -f jit*; dwell record -q -e cpu-clock:u {clock} {node}"));
        sandbox.try_run("dwell inject -j -i perf.data -o out")
    };
    record("").assert_refused("record with -k monotonic");
    assert!(record("-k monotonic").succeeded().err.contains("functions of 1 jitdumps"));
    sandbox.run("rm jit-*.dump");
    for tool in ["dwell", "perf"] {
        let report = sandbox.run(&format!("{tool} report -i out --stdio -q -s sym,dso")).out;
        assert!(report.lines().any(|line| line.contains("hotLoop") && line.contains("jitted-")), "{report}");
    }
    sandbox.try_run("dwell inject -j -i perf.data -o again").assert_refused("its jitdump");
}
