//! The numbers, parameters and constants of system calls.

use std::process::Command;

use dwell_tracepoint::syscalls::constants::SETS;
use dwell_tracepoint::syscalls::{Abi, Signature, errno_name};

use crate::support::tracefs;

#[test]
fn each_abi_has_its_own_numbers() {
    let abis = [Abi::X86_64, Abi::I386, Abi::Arm, Abi::Arm64];
    assert_eq!(abis.map(|abi| abi.number("write")), [1, 4, 4, 64].map(Some));
    assert_eq!(abis.map(|abi| abi.number("newfstatat")), [Some(262), None, None, Some(79)]);
    assert_eq!(abis.map(|abi| abi.name(403).is_some()), [false, true, true, false]);
    assert_eq!(abis.map(|abi| abi.name(470)), [Some("listns"); 4]);
    assert_eq!(Abi::I386.name(17), Some("break"));
    assert_eq!(Abi::from_arch("armv7l").unwrap().number("set_tls"), Some(0xf0005));
    for abi in abis {
        assert_eq!(abi.name(u64::MAX), None);
        assert!(abi.all().all(|(number, name)| abi.name(number) == Some(name)));
    }
}

#[test]
fn errnos_include_the_kernels_own() {
    assert_eq!(
        [11, 512, 0, (1 << 32) + 2].map(errno_name),
        [Some("EAGAIN"), Some("ERESTARTSYS"), None, None]
    );
}

#[test]
fn signatures_have_no_parameter_that_the_kernel_lacks() {
    let Some(tracefs) = tracefs() else { return };
    let mut compared = 0;
    for (_, name) in Abi::X86_64.all() {
        let Some(signature) = Signature::of(Abi::X86_64, name) else { continue };
        let Ok(format) = tracefs.format("syscalls", &format!("sys_enter_{name}")) else { continue };
        let registers = format.fields.iter().skip_while(|field| field.name != "__syscall_nr").skip(1);
        let registers = registers.filter(|field| !field.name.starts_with("__")).count();
        // Calls gain parameters over the years.
        let known = signature.names().count();
        assert!(known == registers || ["bpf"].contains(&name), "{name} has {registers}, not {known}");
        compared += 1;
    }
    assert!(compared > 250, "{compared}");
}

#[test]
fn constants_have_the_values_that_c_gives_them() {
    let headers = "asm/prctl.h fcntl.h linux/falloc.h linux/futex.h netinet/tcp.h netinet/udp.h sched.h signal.h \
        stdio.h sys/epoll.h sys/eventfd.h sys/file.h sys/ioctl.h sys/mman.h sys/mount.h sys/prctl.h sys/random.h \
        sys/resource.h sys/socket.h sys/wait.h time.h unistd.h";
    let mut source = String::from("#define _GNU_SOURCE\n");
    source.extend(headers.split_whitespace().map(|header| format!("#include <{header}>\n")));
    // The first two hold a second flag in C, and libc makes the third zero on 64 bits.
    let differs = |name: &str| ["O_SYNC", "O_TMPFILE", "O_LARGEFILE"].contains(&name);
    for (_, set) in SETS {
        for (name, value) in set.all().map(|(name, value)| (format!("{}{name}", set.prefix), value)) {
            if !differs(&name) {
                source += &format!(
                    "#ifdef {name}\n_Static_assert((unsigned){name} == {value}, \"{name}\");\nint is_{name};\n#endif\n"
                );
            }
        }
    }
    let directory = tempfile::tempdir().unwrap();
    let all = source.matches("int is_").count();
    std::fs::write(directory.path().join("constants.c"), source).unwrap();
    let gcc =
        |flag| Command::new("gcc").args([flag, "constants.c"]).current_dir(&directory).output().unwrap();
    let checked = gcc("-fsyntax-only");
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
    let known = String::from_utf8_lossy(&gcc("-E").stdout).matches("int is_").count();
    assert!(known * 10 > all * 9, "the headers have only {known} of {all}");
}
