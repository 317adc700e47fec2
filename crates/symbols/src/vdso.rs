//! The vDSO that the running kernel gave this process.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::bytes::parse_hex;
use crate::elf::Elf;

/// The build id of the running kernel's vDSO, for processes of this one's word size.
pub fn vdso_build_id() -> Option<Vec<u8>> {
    own_vdso()?.build_id
}

pub(crate) fn own_vdso() -> Option<Elf> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let line = maps.split(|&byte| byte == b'\n').rfind(|line| line.ends_with(b" [vdso]"))?;
    let mut bounds = line.split(|&byte| byte == b'-' || byte == b' ').map(parse_hex);
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut image = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Elf::parse(image.into()).ok()
}
