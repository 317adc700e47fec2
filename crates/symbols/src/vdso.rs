//! The vDSOs that the running kernel gives to processes.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};

use crate::bytes::parse_hex;
use crate::elf::Elf;

pub(crate) fn own_vdso() -> Option<Elf> {
    vdso_of("self")
}

/// The vDSO of 32-bit x86 processes, all of whose system calls pass through it. The kernel shows it to no
/// other kind, so this starts one that does nothing but wait.
pub(crate) fn narrow_vdso() -> Option<Elf> {
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    let mut program = File::from(memfd_create("dwell-vdso32", MemfdFlags::CLOEXEC).ok()?);
    program.write_all(&waiting_program()).ok()?;
    let mut command = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
    let mut child = command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
    // `spawn` returns before the kernel has mapped anything.
    let is_running = child.stdout.take().is_some_and(|mut out| out.read_exact(&mut [0]).is_ok());
    let vdso = is_running.then(|| vdso_of(&child.id().to_string())).flatten();
    // This closes its input, which ends it.
    let _ = child.wait();
    vdso
}

/// An i386 executable that writes a byte, reads one and exits.
fn waiting_program() -> Vec<u8> {
    const BASE: u32 = 0x0804_8000;
    const FILE_HEADER: u32 = 52;
    const SEGMENT_HEADER: u32 = 32;
    // Each call has a descriptor or a status in %ebx, and one byte at the top of the stack as its buffer.
    let call = |number, first| [0x6a, number, 0x58, 0x6a, first, 0x5b, 0x89, 0xe1, 0x6a, 1, 0x5a, 0xcd, 0x80];
    let (write, read, exit) = (4, 3, 1);
    let code = [call(write, 1), call(read, 0), call(exit, 0)].concat();
    let (start, len) = (FILE_HEADER + SEGMENT_HEADER, FILE_HEADER + SEGMENT_HEADER + code.len() as u32);
    let pair = |low: u32, high: u32| low | high << 16;
    // An executable for i386, with one segment and no sections.
    let header = [pair(2, 3), 1, BASE + start, FILE_HEADER, 0, 0, pair(FILE_HEADER, SEGMENT_HEADER), 1, 0];
    // The whole file is loaded, to be read and run.
    let segment = [1, 0, BASE, BASE, len, len, 5, 4096];
    let words = header.into_iter().chain(segment).flat_map(u32::to_le_bytes);
    b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".iter().copied().chain(words).chain(code).collect()
}

fn vdso_of(process: &str) -> Option<Elf> {
    let maps = fs::read(format!("/proc/{process}/maps")).ok()?;
    let line = maps.split(|&byte| byte == b'\n').rfind(|line| line.ends_with(b" [vdso]"))?;
    let mut bounds = line.split(|&byte| byte == b'-' || byte == b' ').map(parse_hex);
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut image = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    File::open(format!("/proc/{process}/mem")).ok()?.read_exact_at(&mut image, start).ok()?;
    Elf::parse(image.into()).ok()
}
