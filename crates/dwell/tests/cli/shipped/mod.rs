//! dwell as users install it. `scripts/test-dist` makes the copies, and runs these.

mod old_kernel;

use std::path::PathBuf;

use crate::support::Sandbox;

/// The static binary's prefixes, and then that of `cargo install`.
const PREFIXES: [&str; 3] = ["tarball", "deb/usr", "git"];

fn installed(prefix: &str) -> String {
    let all = std::env::var_os("DWELL_INSTALLED").expect("scripts/test-dist runs this test");
    PathBuf::from(all).join(prefix).display().to_string()
}

#[track_caller]
fn assert_blames_a_sleep(answer: &str) {
    let first = answer.lines().find(|line| line.contains(" wall. ")).unwrap_or_default();
    assert!(first.contains("Slowest link: sleeps") && first.contains("clock_nanosleep"), "{answer}");
}

#[test]
#[ignore = "scripts/test-dist runs it"]
fn each_copy_explains_a_command_with_no_other_program_at_hand() {
    let sandbox = Sandbox::alone();
    sandbox.build("inject/sleeps.c", "");
    for prefix in PREFIXES.map(installed) {
        let dwell = format!("PATH=/nowhere {prefix}/bin/dwell");
        assert_blames_a_sleep(&sandbox.run(&format!("{dwell} why -- ./sleeps")).out);
        let report = sandbox.run(&format!("{dwell} record --off-cpu -g -- ./sleeps && {dwell} report")).out;
        assert!(report.contains("offcpu-time") && report.contains("do_nanosleep"), "{report}");
    }
}

#[test]
#[ignore = "scripts/test-dist runs it"]
fn the_static_binary_alone_serves_a_user_without_privilege() {
    let sandbox = Sandbox::alone();
    sandbox.as_nobody();
    sandbox.build("inject/sleeps.c", "-static").build("record/steps.c", "-static");
    sandbox.run(&format!(
        "mkdir -m 777 root root/{{proc,tmp}} && cp sleeps steps {}/bin/dwell root",
        installed("tarball")
    ));
    let inside = |line: &str| {
        let enter = "mount -t proc proc root/proc && HOME=/ chroot --userspec=65534:65534 root";
        sandbox.run(&format!("unshare -m sh -c '{enter} /dwell {line}'")).out
    };
    assert_blames_a_sleep(&inside("why -- /sleeps"));
    inside("record -e page-faults -c 1 --call-graph dwarf -- /steps touch 200");
    let stacks = inside("export --format folded");
    assert!(stacks.lines().any(|line| line.ends_with("main;run;outer;touch 200")), "{stacks}");
}

#[test]
#[ignore = "scripts/test-dist runs it"]
fn the_packages_have_pages_completions_and_licences() {
    let sandbox = Sandbox::new();
    for (prefix, zsh) in PREFIXES.map(installed).into_iter().zip(["site-functions", "vendor-completions"]) {
        assert!(
            sandbox.run(&format!("man -M {prefix}/share/man dwell record")).out.contains("--off-cpu-thresh")
        );
        let completions = format!(
            "bash-completion/completions/dwell zsh/{zsh}/_dwell fish/vendor_completions.d/dwell.fish"
        );
        let found = sandbox.run(&format!("cd {prefix}/share && grep -l off-cpu-thresh {completions}")).out;
        assert_eq!(found.lines().count(), 3);
        sandbox.run(&format!(
            "cd {prefix}/share/doc/dwell && grep -q '^===== gimli' copyright && test -s docs/why.md"
        ));
    }
}
