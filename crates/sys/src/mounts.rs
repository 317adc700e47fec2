//! The mounted file systems.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// A line of /proc/self/mounts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// Where it is mounted.
    pub place: PathBuf,
    /// Such as `tracefs`.
    pub kind: String,
    /// Such as `rw`.
    pub options: Vec<String>,
}

/// Those that this process sees. None without /proc.
pub fn mounts() -> Vec<Mount> {
    let table = std::fs::read("/proc/self/mounts").unwrap_or_default();
    table.split(|&byte| byte == b'\n').filter_map(Mount::parse).collect()
}

impl Mount {
    /// Reads a line of the table.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let [_, place, kind, options, ..] = Vec::from_iter(line.split(|&byte| byte == b' '))[..] else {
            return None;
        };
        let options = String::from_utf8_lossy(options).split(',').map(String::from).collect();
        Some(Self { place: unescaped(place), kind: String::from_utf8_lossy(kind).into(), options })
    }
}

/// The kernel writes a blank, a tab, a newline and a backslash as three octal digits.
fn unescaped(mut text: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    while let Some(&byte) = text.split_off_first() {
        let digits = text.get(..3).filter(|_| byte == b'\\');
        let escaped = digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        text = &text[if escaped.is_some() { 3 } else { 0 }..];
        path.push(escaped.unwrap_or(byte));
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_has_its_own_bytes() {
        let mount = Mount::parse(br"none /my\040cg\134040\011 cgroup2 rw,nosuid 0 0").unwrap();
        assert_eq!(
            (mount.place, mount.options),
            ("/my cg\\040\t".into(), vec!["rw".into(), "nosuid".into()])
        );
    }
}
