//! `buildid-list`, `buildid-cache` and `--buildid-dir`.

use super::same_as_perf;
use crate::support::Sandbox;

const FIRST: &str = "00112233445566778899aabbccddeeff00112233";
const SECOND: &str = "ffeeddccbbaa99887766554433221100";

fn build(sandbox: &Sandbox, id: &str) -> String {
    sandbox.build("record/steps.c", &format!("-Wl,--build-id=0x{id}"));
    format!("{id} {}\n", sandbox.path("steps").canonicalize().unwrap().display())
}

#[test]
fn ids_are_listed_as_by_perf() {
    let (_, _, sandbox) = (need!(root), need!(reference_perf), Sandbox::new());
    let line = build(&sandbox, FIRST);
    for flags in ["", "--no-buildid-mmap --buildid-all"] {
        sandbox
            .run(&format!("perf record -q -N --no-bpf-event -e page-faults:u -c 1 {flags} ./steps touch 50"));
        // Whether the vDSO is touched varies, and perf sorts it by the name of a temporary copy.
        for arguments in ["buildid-list", "buildid-list -H"] {
            assert!(same_as_perf(&sandbox, arguments, "/vdso/d").contains(&line));
        }
    }
    assert_eq!(same_as_perf(&sandbox, "buildid-list -i steps", ""), format!("{FIRST}\n"));
    let kernel = same_as_perf(&sandbox, "buildid-list -k", "");
    assert!(sandbox.run("dwell buildid-list -m").out.starts_with(&format!("{} ffff", kernel.trim())));
    sandbox
        .try_run("echo not a recording > text; dwell buildid-list -i text")
        .assert_refused("not a perf.data file");
}

#[test]
fn the_cache_keeps_each_build_until_it_is_removed() {
    let sandbox = Sandbox::new();
    let after =
        |flags: &str| sandbox.run(&format!("dwell buildid-cache {flags} && dwell buildid-cache -l")).out;
    let first = build(&sandbox, FIRST);
    assert_eq!(after("-a steps"), first);
    let second = build(&sandbox, SECOND);
    assert_eq!(after("-a steps"), first.clone() + &second);
    assert_eq!(after("-r steps"), first);
    sandbox.try_run("dwell buildid-cache -r steps").assert_refused("steps is not in the cache");

    // The same build again, with its symbols stripped, replaces the copy only when told to.
    let cached = format!("cmp steps .debug/.build-id/{}/{}/elf", &SECOND[..2], &SECOND[2..]);
    sandbox.run(&format!(
        "dwell buildid-cache -a steps && strip steps && dwell buildid-cache -a steps && ! {cached}"
    ));
    sandbox.run(&format!("dwell buildid-cache -u steps && {cached}"));
    assert_eq!(after("-p steps"), "");

    sandbox.try_run("dwell buildid-cache -a absent,steps").assert_refused("absent");
    assert_eq!((after("-l"), after("-P")), (second.repeat(2), String::new()));
    sandbox.try_run("dwell buildid-cache").assert_refused("needs one of");
}

#[test]
fn each_tool_uses_the_others_cache() {
    let (_, sandbox) = (need!(reference_perf), Sandbox::new());
    let line = build(&sandbox, FIRST);
    for (adder, remover) in [("perf", "dwell"), ("dwell", "perf")] {
        sandbox.run(&format!("{adder} buildid-cache -a steps"));
        assert_eq!(same_as_perf(&sandbox, "buildid-cache -l", ""), line);
        sandbox.run(&format!("{remover} buildid-cache -r steps"));
        assert_eq!(same_as_perf(&sandbox, "buildid-cache -l", ""), "");
    }
}

#[test]
fn a_recordings_missing_binaries_are_listed_and_added() {
    let (_, sandbox) = (need!(root), Sandbox::new());
    let line = build(&sandbox, FIRST);
    sandbox.run("dwell record -N -e page-faults:u -c 1 ./steps touch 50");
    assert!(sandbox.run("dwell buildid-cache -M perf.data").out.contains(&line));
    sandbox.run("dwell buildid-cache -a perf.data");
    assert_eq!(sandbox.run("dwell buildid-cache -M perf.data").out, "");
}

#[test]
fn the_directory_of_the_cache_reaches_record_report_and_script() {
    let (_, sandbox) = (need!(root), Sandbox::new());
    build(&sandbox, FIRST);
    sandbox.run("dwell --buildid-dir kept record -e page-faults:u -c 1 ./steps touch 50 && rm steps");
    assert!(!sandbox.path(".debug").exists());
    for command in ["report --stdio", "script"] {
        assert!(sandbox.run(&format!("dwell --buildid-dir=kept {command}")).out.contains(" touch"));
        assert!(!sandbox.run(&format!("dwell {command}")).out.contains(" touch"));
    }
}
