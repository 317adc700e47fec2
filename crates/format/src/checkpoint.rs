//! The file beside a recording in which its summed samples wait for its end.
//!
//! Those samples have times after all others, so they can't stand in the middle of the recording.
//!
//! ```text
//! magic | recording's mark | where the sums begin in it, or 0 | frame...
//! frame: kind | size | records
//! ```
//!
//! A *settled* frame has sums that are final. A *snapshot* has all the others as they were, and replaces the
//! snapshot before it. Only frames up to the last whole snapshot count, so a kill at any moment leaves a
//! consistent file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Cursor, Feature, Header};

const MAGIC: &[u8; 8] = b"DWELLSUM";
const LIMIT_AT: u64 = 16;
const HEADER_SIZE: u64 = 24;
const FRAME_HEADER_SIZE: u64 = 16;
const SETTLED: u64 = 1;
const SNAPSHOT: u64 = 2;
/// Old snapshots are cleared out when they take more than this, and more than the settled sums do.
const TOLERATED_WASTE: u64 = 4 << 20;

/// The name of the file that belongs to a recording.
pub fn path_beside(recording: &Path) -> PathBuf {
    recording.with_added_extension("sums")
}

/// What tells a recording from an earlier one of its name: the wall clock's time at its start.
fn mark_of(header: &Header) -> u64 {
    let reference =
        header.features.bytes(Feature::CLOCK_DATA).and_then(|bytes| bytes.get(8..)?.first_chunk());
    reference.map_or(0, |&time| u64::from_le_bytes(time))
}

/// A file of sums being written.
#[derive(Debug)]
pub struct Checkpoints {
    file: File,
    /// Without one, the file only keeps the settled sums out of memory.
    path: Option<PathBuf>,
    mark: u64,
    size: u64,
    settled: Vec<Range<u64>>,
}

impl Checkpoints {
    /// Begins the file at `path` for the recording that has `header`, in place of any that is there.
    pub fn create(path: &Path, header: &Header) -> io::Result<Self> {
        Self::begin(create_afresh(path)?, Some(path.into()), mark_of(header))
    }

    /// Keeps settled sums in an empty file that nobody else will read.
    pub fn unnamed(file: File) -> io::Result<Self> {
        Self::begin(file, None, 0)
    }

    fn begin(mut file: File, path: Option<PathBuf>, mark: u64) -> io::Result<Self> {
        file.write_all(&[*MAGIC, mark.to_le_bytes(), [0; 8]].concat())?;
        Ok(Self { file, path, mark, size: HEADER_SIZE, settled: Vec::new() })
    }

    /// Adds the records of sums that have become final, and replaces those of all the others.
    pub fn add(&mut self, settled: &[u8], snapshot: &[u8]) -> io::Result<()> {
        let kept: u64 = self.settled.iter().map(|range| range.end - range.start).sum();
        let Some(path) = self.path.clone() else { return self.append(SETTLED, settled) };
        if self.size - kept <= TOLERATED_WASTE.max(kept) {
            self.append(SETTLED, settled)?;
            return self.append(SNAPSHOT, snapshot);
        }
        let next = path.with_added_extension("new");
        let mut fresh = Self::begin(create_afresh(&next)?, Some(path.clone()), self.mark)?;
        self.each_settled(|records| fresh.append(SETTLED, records))?;
        fresh.append(SETTLED, settled)?;
        fresh.append(SNAPSHOT, snapshot)?;
        fs::rename(next, path).map(|()| *self = fresh)
    }

    /// Gives the settled sums to `write`, which is to put them at byte `offset` of the recording. Until the file
    /// is [removed](Self::remove), readers take the sums from here and nothing from there on.
    pub fn fold(&self, offset: u64, write: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.file.write_all_at(&offset.to_le_bytes(), LIMIT_AT)?;
        self.each_settled(write)
    }

    /// For when the recording is whole.
    pub fn remove(self) -> io::Result<()> {
        self.path.map_or(Ok(()), fs::remove_file)
    }

    fn each_settled(&self, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut records = Vec::new();
        self.settled.iter().try_for_each(|range| {
            records.resize((range.end - range.start) as usize, 0);
            self.file.read_exact_at(&mut records, range.start).and_then(|()| visit(&records))
        })
    }

    fn append(&mut self, kind: u64, records: &[u8]) -> io::Result<()> {
        if kind == SETTLED && records.is_empty() {
            return Ok(());
        }
        let (start, size) = (self.size + FRAME_HEADER_SIZE, records.len() as u64);
        self.file.write_all([kind, size].map(u64::to_le_bytes).as_flattened())?;
        self.file.write_all(records)?;
        self.settled.extend((kind == SETTLED).then_some(start..start + size));
        self.size = start + size;
        Ok(())
    }
}

/// A link that someone has put at the name is removed, not followed.
fn create_afresh(path: &Path) -> io::Result<File> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => File::options().read(true).write(true).create_new(true).mode(0o600).open(path),
    }
}

/// What a file of sums holds.
pub(crate) struct Recovered {
    pub records: Vec<u8>,
    /// Where the recording's own copy of them begins, if it has one.
    pub limit: Option<u64>,
}

/// `None` unless `bytes` are of the recording that has `header`.
pub(crate) fn recover(bytes: &[u8], header: &Header) -> Option<Recovered> {
    const WHAT: &str = "a checkpoint";
    let mut cursor = Cursor::new(bytes.strip_prefix(MAGIC)?);
    cursor.u64(WHAT).ok().filter(|&mark| mark == mark_of(header))?;
    let limit = Some(cursor.u64(WHAT).ok()?).filter(|&limit| limit != 0);
    let mut frame =
        || Some((cursor.u64(WHAT).ok()?, cursor.u64(WHAT).and_then(|size| cursor.bytes(size, WHAT)).ok()?));
    let frames: Vec<_> = std::iter::from_fn(&mut frame).collect();
    let whole = frames.iter().rposition(|&(kind, _)| kind == SNAPSHOT).map_or(0, |last| last + 1);
    let counted = frames[..whole]
        .iter()
        .enumerate()
        .filter(|&(index, &(kind, _))| kind == SETTLED || index + 1 == whole);
    Some(Recovered { records: counted.flat_map(|(_, (_, records))| *records).copied().collect(), limit })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cut_anywhere_gives_one_whole_checkpoint_and_stays_small() {
        let directory = tempfile::tempdir().unwrap();
        let (path, header) = (directory.path().join("sums"), Header::default());
        let mut file = Checkpoints::create(&path, &header).unwrap();
        for (settled, snapshot) in [("a", "1"), ("", "22"), ("b", "3")] {
            file.add(settled.as_bytes(), snapshot.as_bytes()).unwrap();
        }
        let bytes = fs::read(&path).unwrap();
        let mut states: Vec<_> = (0..=bytes.len())
            .filter_map(|end| recover(&bytes[..end], &header))
            .map(|it| it.records)
            .collect();
        states.dedup();
        assert_eq!(states, ["", "a1", "a22", "ab3"].map(str::as_bytes));

        (0..20).for_each(|_| file.add(b"c", &[b'4'; 1 << 20]).unwrap());
        file.add(b"", b"5").unwrap();
        let bytes = fs::read(&path).unwrap();
        assert!(bytes.len() < 7 << 20);
        assert_eq!(recover(&bytes, &header).unwrap().records, [b"ab", &[b'c'; 20][..], b"5"].concat());
    }
}
