//! Shares by instruction and by line.

use dwell_format::{Body, Misc, Mmap, Task};

use super::*;
use crate::support::MadeUp;

/// The figure, address and text of each instruction.
fn instructions(text: &str) -> Vec<(String, String, String)> {
    let parts = |line: &str| {
        let (figure, rest) = line.split_once(" : ").filter(|(figure, _)| !figure.trim().is_empty())?;
        let (address, text) = rest.split_once(':')?;
        Some((
            figure.trim().to_owned(),
            address.trim().to_owned(),
            Vec::from_iter(text.split_whitespace()).join(" "),
        ))
    };
    text.lines().filter_map(parts).collect()
}

#[test]
fn each_instruction_has_perfs_share_and_each_line_their_sum() {
    need!(reference_perf);
    let sandbox = with_phases();
    sandbox.run("dwell record -o perf.data -e cpu-clock:u ./phases");
    for flags in ["", "-n", "--show-total-period"] {
        let [theirs, ours, by_objdump] =
            ["perf annotate", "dwell annotate", "dwell annotate --objdump objdump"]
                .map(|command| instructions(&sandbox.run(&format!("{command} --stdio {flags} tuned")).out));
        assert!(theirs.len() > 5 && theirs == by_objdump, "{theirs:?}\n{by_objdump:?}");
        // The disassemblers differ in size suffixes, and in how they write padding.
        let brief = |all: &[(String, String, String)]| {
            Vec::from_iter(all.iter().map(|it| (it.0.clone(), it.1.clone(), it.2[..2].to_owned())))
        };
        assert_eq!(brief(&theirs), brief(&ours));
    }
    let periods = instructions(&sandbox.run("dwell annotate --show-total-period -s tuned").out);
    let sum: u64 = periods.iter().map(|it| it.0.parse::<u64>().unwrap()).sum();
    let (total, functions) = reported(&sandbox, "", &["cpu-clock"]);
    assert_eq!(sum, functions["tuned"]);
    let of_all = instructions(&sandbox.run("dwell annotate --percent-type global-period tuned").out);
    for (period, share) in periods.iter().zip(of_all) {
        assert_eq!(format!("{:.2}", 100.0 * period.0.parse::<f64>().unwrap() / total as f64), share.0);
    }

    let by_line = sandbox.run("dwell report -q -S tuned --percentage relative -s srcline").out;
    let (share, line) = by_line.lines().next().unwrap().split_once('%').unwrap();
    let (share, line, text) = (share.trim(), line.trim(), sandbox.run("dwell annotate -l tuned").out);
    assert!(
        text.contains(&format!(" {share} {line}\n")) && text.contains(&format!("  // {line}, {share}%\n")),
        "{by_line}{text}"
    );
    assert!(text.contains("sink = sink / (i | 1) + 7;") && text.contains("<sink>"), "{text}");
    let bare = sandbox.run("dwell annotate --no-source -M intel --asm-raw tuned").out;
    assert!(!bare.contains("(i | 1)") && bare.contains("qword ptr [rip+") && bare.contains(" c3 "), "{bare}");
    let limited = sandbox.run("dwell annotate --percent-limit 20 | grep '>:$'").out;
    assert!(limited.lines().all(|line| line.contains("<tuned>") || line.contains("<steady>")), "{limited}");
}

#[test]
fn arm64_is_disassembled_on_any_machine() {
    let sandbox = Sandbox::new();
    let source = format!("{}/tests/workloads/views/arm64.s", env!("CARGO_MANIFEST_DIR"));
    sandbox.run(&format!("llvm-mc -triple aarch64 -filetype obj '{source}' -o arm.o && ld.lld -Ttext 0x10000 -z max-page-size=4096 arm.o -o arm"));
    let offset =
        sandbox.run("llvm-readelf -SW arm | sed -n 's/.*PROGBITS *0*10000 0*\\([0-9a-f]*\\) .*/\\1/p'").out;
    let (task, path, mut recording) = (Task::new(1, 1), sandbox.path("arm"), MadeUp::new());
    let (file_offset, path) =
        (u64::from_str_radix(offset.trim(), 16).unwrap(), path.as_os_str().as_encoded_bytes());
    recording.record(
        task,
        Misc::USER,
        Body::Mmap(Mmap { task, start: 0x7000, length: 0x1000, file_offset, path, ..Mmap::default() }),
    );
    [0x7008, 0x7008, 0x7008, 0x7010].into_iter().for_each(|ip| _ = recording.sample(task, ip));
    recording.save(&sandbox.path("perf.data"));
    let shown = instructions(&sandbox.run("dwell annotate").out);
    let expected = [
        "0.00 10000 mov x1, #0x0",
        "0.00 10004 add x1, x1, x0",
        "75.00 10008 ldr x2, [x0, #0x8]",
        "0.00 1000c subs x0, x0, #0x1",
        "25.00 10010 b.ne 10004 <_start+0x4>",
        "0.00 10014 bl 1001c <helper>",
        "0.00 10018 ret",
    ];
    assert_eq!(
        Vec::from_iter(shown.iter().map(|(share, address, text)| format!("{share} {address} {text}"))),
        expected
    );
    let by_llvm = instructions(&sandbox.run("dwell annotate --objdump llvm-objdump").out);
    assert!(by_llvm.iter().map(|it| (&it.0, &it.1)).eq(shown.iter().map(|it| (&it.0, &it.1))), "{by_llvm:?}");
}

#[test]
fn names_stay_mangled_if_asked_and_what_cannot_be_shown_says_why() {
    let sandbox = Sketch::plain().saved();
    sandbox.try_run("dwell annotate --kallsyms kallsyms").assert_refused("--vmlinux");
    sandbox.run("echo 'namespace a { int b(int) { for (volatile int i = 0; i < 1 << 25; i++); return 0; } } int main() { return a::b(1); }' >a.cc");
    sandbox.run("g++ -g a.cc && dwell record -o perf.data -e cpu-clock:u ./a.out");
    assert!(sandbox.run("dwell annotate 'a::b(int)'").out.contains("<a::b(int)>:"));
    let marks =
        || sandbox.run("dwell annotate 'a::b(int)'").out.contains("the file is newer than the binary");
    assert!(!marks() && sandbox.run("touch -d '1 minute' a.cc").out.is_empty() && marks());
    let mangled = sandbox.run("dwell annotate --no-demangle _ZN1a1bEi").out;
    assert!(mangled.contains("<_ZN1a1bEi>:") && !mangled.contains("a::b(int)"), "{mangled}");
    for (flags, cause) in [
        ("nothing", "no samples in a function named 'nothing'"),
        ("--objdump ./missing", "./missing: No such file"),
        ("--objdump true", "printed no instructions"),
        ("-M pdp11", "expected att or intel"),
        ("--tui", "needs a terminal"),
    ] {
        sandbox.try_run(&format!("dwell annotate {flags}")).assert_refused(cause);
    }
}
