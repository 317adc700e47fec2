//! System call numbers.

use dwell_tracepoint::syscalls::{Abi, errno_name};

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
