//! Telling a program's own code from the C library's.

use dwell_replay::Dso;

/// How the files of the C library and its loader begin.
const FILES: [&str; 7] = ["libc.so", "libc-2.", "libpthread", "librt.", "ld-", "ld.so", "[vdso"];

pub fn holds(dso: &Dso) -> bool {
    let file = dso.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    FILES.iter().any(|start| file.starts_with(start.as_bytes()))
}
