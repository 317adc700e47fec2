//! Shared views of file contents, and opening files named by a recording.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use dwell_sys::MappedFile;
use rustix::fs::OFlags;

use crate::Missing;

enum Store {
    Mapped(MappedFile),
    Owned(Vec<u8>),
}

/// Part of a mapped file or of a buffer, which it keeps alive.
#[derive(Clone)]
pub(crate) struct Bytes {
    store: Arc<Store>,
    range: Range<usize>,
}

impl Bytes {
    pub fn map(file: &File) -> Result<Self, Missing> {
        let mapped = MappedFile::new(file)?;
        Ok(Self { range: 0..mapped.len(), store: Arc::new(Store::Mapped(mapped)) })
    }

    /// The `len` bytes at `offset`, if they are all there.
    pub fn slice(&self, offset: u64, len: u64) -> Option<Self> {
        let start = self.range.start.checked_add(usize::try_from(offset).ok()?)?;
        let end = start.checked_add(usize::try_from(len).ok()?)?;
        (end <= self.range.end).then(|| Self { store: Arc::clone(&self.store), range: start..end })
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), store: Arc::new(Store::Owned(bytes)) }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.store {
            Store::Mapped(file) => &file[self.range.clone()],
            Store::Owned(bytes) => &bytes[self.range.clone()],
        }
    }
}

/// Opens `path` only if it is a regular file: opening a pipe blocks, and opening a device can act on it.
pub(crate) fn open_regular(path: &Path) -> Result<File, Missing> {
    open_regular_with(path, OFlags::empty())
}

pub(crate) fn open_regular_with(path: &Path, flags: OFlags) -> Result<File, Missing> {
    if !fs::metadata(path)?.is_file() {
        return Err(Missing::NotRegular);
    }
    // The path may have been replaced since that check.
    let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = File::options().read(true).custom_flags(flags.bits().cast_signed()).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(Missing::NotRegular) }
}

/// Reads a regular file whole. Unlike mapping, this works in /proc and survives truncation.
pub(crate) fn read_regular(path: &Path) -> Result<Vec<u8>, Missing> {
    let mut contents = Vec::new();
    open_regular(path)?.read_to_end(&mut contents)?;
    Ok(contents)
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The bytes before the first NUL, or all of them.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// The lines of `text`, whichever way they end, without the byte-order mark that an editor may have added.
/// The last is what follows the last line end.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    ends.map(move |end| std::mem::replace(&mut next, end + 1)..end)
}

/// Parses one to sixteen hexadecimal digits.
pub(crate) fn parse_hex(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() || digits.len() > 16 {
        return None;
    }
    digits.iter().try_fold(0, |value, &digit| Some(value << 4 | u64::from(char::from(digit).to_digit(16)?)))
}
