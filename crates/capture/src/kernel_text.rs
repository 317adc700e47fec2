//! Strings and the names of files, as BPF programs send them. `bpf/file_name.h` is the other half.

/// `enum form`.
const STRING: u32 = 0;
const PATH: u32 = 1;
const CUT_PATH: u32 = 2;

/// What a `struct text` says, with its NUL.
pub fn parse(bytes: &[u8]) -> Option<Vec<u8>> {
    let (inode, rest) = bytes.split_first_chunk()?;
    let (form, rest) = rest.split_first_chunk()?;
    let bytes = rest.get(size_of::<u32>()..)?;
    let names = || bytes.split(|&byte| byte == 0).rev().skip(1).collect::<Vec<_>>();
    Some(match u32::from_ne_bytes(*form) {
        STRING => bytes.to_vec(),
        PATH => [&b"/"[..], &names().join(&b'/'), b"\0"].concat(),
        CUT_PATH => [&b".../"[..], &names().join(&b'/'), b"\0"].concat(),
        _ => pathless(names().try_into().ok()?, u64::from_ne_bytes(*inode)),
    })
}

/// A file that is in no directory, named much as /proc names it.
fn pathless([system, name]: [&[u8]; 2], inode: u64) -> Vec<u8> {
    let numbered = |kind: &[u8]| [kind, format!(":[{inode}]\0").as_bytes()].concat();
    match (system, name) {
        (b"pipefs", _) => numbered(b"pipe"),
        (b"sockfs", _) => numbered(b"socket"),
        (b"anon_inodefs", _) => [b"anon_inode:", name, b"\0"].concat(),
        (_, b"" | b"/") => numbered(system),
        _ => [name, b"\0"].concat(),
    }
}
