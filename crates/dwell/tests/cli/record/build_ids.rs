//! The list of build ids, and the cache that keeps names after a binary has changed.

use super::*;

fn id_of_steps(sandbox: &Sandbox) -> String {
    rows(sandbox, "readelf -n steps | grep 'Build ID'")[0][2].clone()
}

#[test]
fn sampled_binaries_are_listed_and_all_on_request() {
    need!(reference_perf);
    need!(old_perf);
    let sandbox = with_steps();
    let listed = format!("{} {}", id_of_steps(&sandbox), sandbox.path("steps").display());
    sandbox.run(&format!("{FAULTS} -N ./steps touch 10"));
    assert!(sandbox.run("old-perf buildid-list").out.contains(&listed));
    sandbox.run("dwell record -N -e dummy ./steps");
    assert!(!sandbox.run("perf report --header-only").out.contains(&listed));
    assert!(sandbox.run("perf report --header-only | grep 'missing features'").out.contains("BUILD_ID"));
    sandbox.run("dwell record -N -e dummy --buildid-all ./steps");
    for reader in ["perf", "old-perf"] {
        let out = sandbox.run(&format!("{reader} buildid-list")).out;
        assert!(out.contains(&listed) && out.contains("libc.so"), "{out}");
    }
}

#[test]
fn the_cache_keeps_the_names_of_a_binary_that_was_replaced() {
    need!(reference_perf);
    need!(old_perf);
    let sandbox = with_steps();
    sandbox.run(&format!("{FAULTS} ./steps touch 100 && rm steps && cp /bin/true steps"));
    for reader in ["perf", "old-perf"] {
        assert_touched(touches(&sandbox, reader, "").len(), 100);
    }
}

#[test]
fn the_cache_can_be_skipped_or_moved() {
    let sandbox = with_steps();
    sandbox.run(&format!("{FAULTS} -N ./steps touch 10; {FAULTS} -B ./steps touch 10"));
    sandbox.run(&format!("PERF_BUILDID_DIR=$PWD/elsewhere {FAULTS} ./steps touch 10"));
    assert!(!sandbox.path(".debug").exists());
    let id = id_of_steps(&sandbox);
    sandbox.run(&format!("cmp steps elsewhere/.build-id/{}/{}/elf", &id[..2], &id[2..]));
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_a_warning() {
    let sandbox = with_steps();
    let err = sandbox.run(&format!("touch .debug; {FAULTS} ./steps touch 10")).err;
    assert!(err.contains("were not cached") && err.contains("Captured and wrote"), "{err}");
}
