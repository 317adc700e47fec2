//! A call's arguments and result.

use dwell_analysis::syscalls::Call;
use dwell_tracepoint::syscalls::{Argument, errno_description, errno_name};

use crate::plain::{Plain, put};

/// Appends the arguments. Those of an unknown call are its registers.
pub(super) fn write(call: &Call, out: &mut Vec<u8>) {
    let Some(registers) = call.start.map(|start| start.arguments) else { return };
    let Some(signature) = call.signature() else {
        return put!(out, "{}", registers.map(|register| format!("{register:#x}")).join(", "));
    };
    for (index, (name, argument)) in signature.arguments(registers).enumerate() {
        put!(out, "{}{name}: ", if index == 0 { "" } else { ", " });
        match argument {
            Argument::Signed(number) => put!(out, "{number}"),
            Argument::Unsigned(number) => put!(out, "{number}"),
            Argument::Bits(bits) => put!(out, "{bits:#x}"),
            Argument::Mode(mode) => put!(out, "0{mode:03o}"),
            Argument::Named(names) => put!(out, "{names}"),
            Argument::Descriptor(number) => match call.file_at(number) {
                Some(file) => put!(out, "{number}<{}>", Plain(file)),
                None => put!(out, "{number}"),
            },
            Argument::String(address) => match call.string_at(address) {
                Some(text) => put!(out, "\"{}\"", Plain(text)),
                None => put!(out, "{address:#x}"),
            },
        }
    }
}

/// Appends what a call returned.
pub(super) fn write_result(call: &Call, result: i64, out: &mut Vec<u8>) {
    let named = |errno: u16| errno_name(errno.into()).zip(errno_description(errno.into()));
    match call.errno().map(named) {
        Some(Some((name, description))) => put!(out, "-1 {name} ({description})"),
        None if call.signature().is_some_and(|it| it.returns_address()) => put!(out, "{result:#x}"),
        _ => put!(out, "{result}"),
    }
}
