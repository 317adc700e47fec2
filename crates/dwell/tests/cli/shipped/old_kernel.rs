//! Debian's Linux 6.1 under QEMU: the older capture path, on an older verifier.

use std::collections::BTreeMap;

use serde_json::Value;

use super::installed;
use crate::support::Sandbox;

/// What `sleeps` asks for, in nanoseconds.
const ASKED: u64 = 1_001_001_000;

/// What each job of `init.sh` printed.
fn boot() -> BTreeMap<String, String> {
    let (sandbox, kernel) = (Sandbox::alone(), std::env::var("DWELL_OLD_KERNEL").unwrap());
    sandbox.build("inject/sleeps.c", "-static").build("stat/burn.c", "-static");
    let (dwell, init) =
        (installed("tarball"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/workloads/shipped/init.sh"));
    sandbox.run(&format!(
        "mkdir -p root/{{bin,dev,etc,proc,sys}} && mkdir -m 777 root/tmp && install '{init}' root/init \
         && cp sleeps burn {dwell}/bin/dwell /bin/busybox root/bin && echo nobody:x:65534:65534::/tmp:/bin/sh >root/etc/passwd \
         && (cd root && find . | cpio --quiet -o -H newc) >initramfs"
    ));
    // Debian's own default forbids unprivileged users all events.
    let flags = "console=ttyS0 quiet panic=-1 schedstats=enable sysctl.kernel.perf_event_paranoid=2";
    let machine = sandbox.start(&format!(
        "exec qemu-system-x86_64 -accel tcg -smp 2 -m 1G -nodefaults -nic none -display none -no-reboot \
         -kernel {kernel} -initrd initramfs -append '{flags}' -serial file:/dev/stderr -serial file:/dev/stdout"
    ));
    let run = machine.wait_patiently(4).succeeded();
    let told = run.out.replace('\r', "");
    assert!(told.contains("=== end") && !told.contains("FAILED"), "{told}\n{}", run.err);
    told.split("=== ")
        .filter_map(|job| job.split_once('\n'))
        .map(|(name, text)| (name.into(), text.into()))
        .collect()
}

/// The line that is a bare number, as the workloads print.
#[track_caller]
fn measured(text: &str) -> u64 {
    text.lines().find_map(|line| line.parse().ok()).unwrap_or_else(|| panic!("no number in {text}"))
}

/// The periods of an event's samples whose stacks have a function.
fn periods(text: &str, event: &str, function: &str) -> Vec<u64> {
    let period = |sample: &str| {
        sample.lines().find(|line| line.contains(event))?.split_whitespace().next()?.parse().ok()
    };
    text.split("\n\n").filter(|sample| sample.contains(function)).filter_map(period).collect()
}

/// A wait begins a little after its timer does, which under emulation can be some milliseconds.
#[track_caller]
fn assert_has_the_sleeps(text: &str, event: &str, function: &str) {
    let total: u64 = periods(text, event, function).into_iter().sum();
    assert!((ASKED / 100 * 99..=measured(text)).contains(&total), "{total} ns in {text}");
}

#[track_caller]
fn assert_explained(text: &str, method: &str) {
    let answer: Value = serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap();
    assert!(answer["quality"]["method"] == method && answer["bottleneck"]["kind"] == "sleep", "{text}");
    assert!(answer["waits"][0]["stack"].as_array().unwrap().contains(&"main".into()), "{text}");
}

#[test]
#[ignore = "scripts/test-dist runs it"]
fn the_main_jobs_work_on_linux_6_1() {
    let jobs = boot();
    assert!(jobs["release"].starts_with("6.1."), "{jobs:?}");

    let off_cpu = &jobs["off-cpu"];
    assert!(!off_cpu.contains("Warning") && off_cpu.contains("hrtimer_nanosleep"), "{off_cpu}");
    assert_has_the_sleeps(off_cpu, "offcpu-time", " main\n");
    let waits = jobs["threshold"].lines().filter_map(|line| line.split_once(':'));
    let (summed, timed): (Vec<_>, Vec<_>) =
        waits.partition(|(time, _)| time.trim().parse::<f64>().unwrap() > 1e10);
    let lengths = Vec::from_iter(timed.iter().map(|(_, period)| period.trim().parse::<u64>().unwrap()));
    let are_long =
        lengths.iter().all(|&length| length >= 900_000) && lengths.iter().any(|&it| it > ASKED / 2);
    assert!(are_long, "{timed:?} are timed, and {summed:?} summed");
    assert_explained(&jobs["why"], "bpf");

    let stat = &jobs["stat"];
    let count = |event| -> u64 {
        stat.lines().find(|it| it.contains(event)).unwrap().split(',').next().unwrap().parse().unwrap()
    };
    let (used, counted) = (measured(stat), count("user_time") + count("system_time"));
    assert!(
        (used / 10 * 9..used / 10 * 12).contains(&counted) && 2 * count("duration_time") > used,
        "{stat}"
    );

    let is_row = |line: &str| line.split_whitespace().take(2).eq(["clock_nanosleep", "3"]);
    assert!(jobs["trace"].lines().any(is_row), "{}", jobs["trace"]);
    assert_has_the_sleeps(&jobs["syscalls"], "syscalls", "clock_nanosleep");
    let (sleeps, statistics) = (&jobs["sleeps"], &jobs["statistics"]);
    let lengths = periods(sleeps, "sched:sched_switch", "do_nanosleep");
    let are_the_kernels = lengths.iter().all(|length| statistics.contains(&format!(" delay={length} [ns]")));
    assert!(are_the_kernels && lengths.iter().sum::<u64>() >= ASKED / 100 * 99, "{sleeps}{statistics}");

    assert_explained(&jobs["unprivileged"], "proc");
    let no_btf = &jobs["no-btf"];
    let waited: u64 = no_btf.lines().flat_map(|line| periods(line, "offcpu-time:", "")).sum();
    assert!(no_btf.contains("BTF") && waited >= ASKED / 100 * 99, "{no_btf}");
    let traced = &jobs["no-btf-trace"];
    let has_calls = traced.lines().any(is_row) && traced.contains("openat(");
    assert!(has_calls && traced.contains("BTF") && !traced.contains("/etc/passwd"), "{traced}");
    assert!(jobs["inherited"].contains("add --no-inherit"), "{}", jobs["inherited"]);
}
