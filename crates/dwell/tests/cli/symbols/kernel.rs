//! Naming the kernel from a list or an image that is given.

use std::fs;

use dwell_symbols::{build_id_hex, running_kernel_build_id};

use super::Stacks;
use crate::support::Sandbox;

fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .run("dwell record -q -N -e cpu-clock:k -c 1000000 dd if=/dev/urandom of=/dev/null bs=1M count=40");
    sandbox
}

#[test]
fn a_given_list_names_the_kernel_wherever_it_was_loaded() {
    need!(root);
    let sandbox = recorded();
    let running = Stacks::read(&sandbox, "");
    // The same kernel in another boot, with a mark on each name but the one that anchors it.
    let moved = |line: &str| {
        let [address, kind, name] = Vec::from_iter(line.split(' '))[..] else { return None };
        let address = u64::from_str_radix(address, 16).ok()?.wrapping_sub(0x20_0000);
        let mark = if matches!(name, "_text" | "_stext") { "" } else { "_given" };
        (!name.contains('\t')).then(|| format!("{address:x} {kind} {name}{mark}\r\n"))
    };
    let list = String::from_iter(fs::read_to_string("/proc/kallsyms").unwrap().lines().filter_map(moved));
    fs::write(sandbox.path("list"), list).unwrap();
    let given = Stacks::read(&sandbox, "--kallsyms list");
    let pairs = running.samples.iter().zip(&given.samples);
    let same = pairs.filter(|(running, given)| given.strip_suffix("_given") == Some(running)).count();
    assert!(same * 2 > running.samples.len(), "{:?}\n{:?}", running.samples, given.samples);

    sandbox.try_run("dwell script --kallsyms absent").assert_refused("No such file");
    sandbox.try_run("echo hello > list; dwell script --kallsyms list").assert_refused("`address type name`");
}

#[test]
fn a_given_image_names_only_the_kernel_with_its_build_id() {
    need!(root);
    let sandbox = recorded();
    let source = ".globl _text, whole_kernel; _text: nop; whole_kernel: .skip 4096
                  .type whole_kernel, @function; .size whole_kernel, 0x8000000";
    fs::write(sandbox.path("image.s"), source).unwrap();
    let link = |id: &str| {
        let flags = format!("--build-id=0x{id} -Ttext=0xffffffff81000000 -e _text");
        sandbox.run(&format!("as image.s -o image.o && ld {flags} image.o -o vmlinux"));
    };
    link(&build_id_hex(&running_kernel_build_id().unwrap()));
    Stacks::read(&sandbox, "--vmlinux vmlinux").assert_mostly("whole_kernel");
    assert!(sandbox.run("dwell report --stdio -k vmlinux").out.contains("whole_kernel"));

    link(&"12".repeat(20));
    let stacks = Stacks::read(&sandbox, "--vmlinux vmlinux");
    stacks.assert_never("whole_kernel");
    stacks.assert_warned("its build id is 1212");
    sandbox.try_run("dwell script --vmlinux image.s").assert_refused("not an ELF file");
}
