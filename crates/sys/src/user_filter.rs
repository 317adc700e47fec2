//! A BPF program that lets an event sample only one user's threads. It is too short to need a compiler.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

const PROG_LOAD: libc::c_int = 5;
const PROG_TYPE_PERF_EVENT: u32 = 7;
const GET_CURRENT_UID_GID: u32 = 15;

/// The start of `bpf_attr`, as loading a program reads it.
#[repr(C)]
struct Load {
    kind: u32,
    count: u32,
    instructions: u64,
    licence: u64,
}

/// The loaded program, for [`crate::Counter::set_program`].
#[derive(Debug)]
pub struct UserFilter(OwnedFd);

impl UserFilter {
    /// `user` is a real user id, as the initial user namespace has it.
    pub fn load(user: u32) -> io::Result<Self> {
        let instruction = |code: u8, offset: u16, value: u32| {
            u64::from(code) | u64::from(offset) << 16 | u64::from(value) << 32
        };
        let (call, exit, set_r0, skip_unless_w0_is) = (0x85, 0x95, 0xb7, 0x56);
        let program = [
            instruction(call, 0, GET_CURRENT_UID_GID),
            instruction(skip_unless_w0_is, 2, user),
            instruction(set_r0, 0, 1),
            instruction(exit, 0, 0),
            instruction(set_r0, 0, 0),
            instruction(exit, 0, 0),
        ];
        let (instructions, licence) = (program.as_ptr() as u64, c"Dual MIT/GPL".as_ptr() as u64);
        let load = Load { kind: PROG_TYPE_PERF_EVENT, count: program.len() as u32, instructions, licence };
        // SAFETY: The call only reads `load` and what that points to, which outlive it. Its result is a new
        // descriptor with no other owner.
        unsafe {
            match libc::syscall(libc::SYS_bpf, PROG_LOAD, &raw const load, size_of::<Load>()) {
                ..0 => Err(io::Error::last_os_error()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd as libc::c_int))),
            }
        }
    }
}

impl AsFd for UserFilter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
