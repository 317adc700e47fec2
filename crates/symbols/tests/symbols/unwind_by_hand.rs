//! Unwinds stacks that are laid out by hand, for code that can't or mustn't be run.

use dwell_symbols::Binary;
use dwell_symbols::unwind::{Arch, Code, End, Located, Registers, Unwinder};

use crate::support::{Dir, have, shown};

const SP: u64 = 0x7000_0000;

/// One binary, mapped where it was linked.
struct Linked(Binary);

impl Code for Linked {
    fn locate(&self, ip: u64) -> Option<Located<'_>> {
        Some(Located { key: 0, binary: Some(&self.0), file_offset: self.0.file_offset_of(ip)? })
    }
}

impl Linked {
    fn at(&self, name: &str) -> u64 {
        self.0.address_of_name(name.as_bytes()).unwrap()
    }

    fn unwind(&self, registers: &Registers, stack: &[u64]) -> (Vec<u64>, End) {
        let (stack, mut out): (Vec<_>, _) =
            (stack.iter().flat_map(|word| word.to_le_bytes()).collect(), Vec::new());
        let end = Unwinder::default().unwind(registers, &stack, self, &[], usize::MAX, &mut out);
        (out, end)
    }
}

#[test]
fn arm64_unwinds_through_leaves_stubs_signed_addresses_and_signals() {
    if !have(&["llvm-mc", "ld.lld"]) {
        return;
    }
    let dir = Dir::new();
    dir.run(
        "llvm-mc -triple=aarch64 -filetype=obj arm64.s -o a.o; ld.lld -shared --eh-frame-hdr a.o -o a.so",
    );
    let code = Linked(dir.open("a.so"));
    let mask = 0b1111 << 29;
    assert_eq!(Arch::from_register_mask(mask, 2), Some(Arch::Arm64));
    let registers = |fp, link, pc| Registers::from_perf(Arch::Arm64, mask, [fp, link, SP, pc].into_iter());
    let callers = ["after_leaf", "after_undescribed", "after_signs"].map(|name| code.at(name));
    let frames = |sp: u64| [sp + 32, callers[1], 0, 0, 0, callers[2] | 0x3b << 48, 0, 0, 0, 0];

    let stub = code.0.symbols().find(|symbol| symbol.name == b"imported@plt").unwrap();
    assert_eq!(stub.size, 16);
    assert_eq!(
        shown(code.0.symbol_at(code.at("_start"))),
        "_start",
        "the `$x` at the same address is no name"
    );
    for pc in [code.at("in_leaf"), stub.start + 8] {
        let found = code.unwind(&registers(SP, callers[0], pc), &frames(SP));
        assert_eq!(found, ([&[pc], &callers[..]].concat(), End::Complete));
    }

    // A handler in `leaf` returns to the trampoline, above which the kernel saved x0 to x30, sp and pc.
    let interrupted_sp = SP + 100 * 8;
    let mut stack = vec![0; 100];
    stack[39 + 29..39 + 33].copy_from_slice(&[interrupted_sp, callers[0], interrupted_sp, code.at("leaf")]);
    stack.extend(frames(interrupted_sp));
    let inner = ["in_leaf", "signal_return", "leaf"].map(|name| code.at(name));
    assert_eq!(
        code.unwind(&registers(0, inner[1], inner[0]), &stack),
        ([inner, callers].concat(), End::Complete)
    );
}

#[test]
fn rules_that_loop_or_lead_nowhere_end_the_chain() {
    if !have(&["llvm-mc", "ld.lld"]) {
        return;
    }
    let dir = Dir::new();
    dir.run("llvm-mc -triple=x86_64 -filetype=obj bad_rules.s -o a.o; ld.lld -shared a.o -o a.so");
    let code = Linked(dir.open("a.so"));
    let from = |ip, stack: &[u64]| code.unwind(&Registers::new(Arch::X86_64, ip, SP, Some(SP)), stack);
    let (loops, still) = (code.at("loops"), code.at("stands_still") + 1);
    assert_eq!(from(loops, &[0; 4]), (vec![loops], End::BadRule));
    assert_eq!(from(still, &[still; 4]), (vec![still, still], End::BadRule));
    assert_eq!(from(still, &[u64::MAX; 4]), (vec![still], End::BadRule));
    // In unmapped code, a frame record that points to itself.
    assert_eq!(from(u64::MAX, &[SP, still]), (vec![u64::MAX], End::NoRules));
}
