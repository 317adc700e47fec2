//! Reading and writing little-endian fields.

use crate::{Malformed, Nanos, Task};

/// An array of 64-bit numbers, read in place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Words<'a>(pub &'a [[u8; 8]]);

impl<'a> Words<'a> {
    /// Storage that a `Words` can borrow.
    pub fn pack(values: impl IntoIterator<Item = u64>) -> Vec<[u8; 8]> {
        values.into_iter().map(u64::to_le_bytes).collect()
    }

    /// How many numbers there are.
    pub fn len(self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The number at `index`.
    pub fn get(self, index: usize) -> Option<u64> {
        self.0.get(index).copied().map(u64::from_le_bytes)
    }

    /// The numbers in order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + use<'a> {
        self.0.iter().copied().map(u64::from_le_bytes)
    }

    /// The bytes beneath.
    pub fn bytes(self) -> &'a [u8] {
        self.0.as_flattened()
    }
}

/// A checked reader. Each method takes the name of its field, for the error.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    end: usize,
}

#[allow(missing_docs)]
impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, end: bytes.len() }
    }

    /// A reader of `bytes`, which stand `offset` bytes into their record.
    #[inline]
    pub fn at(bytes: &'a [u8], offset: usize) -> Self {
        Self { rest: bytes, end: offset + bytes.len() }
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// A fault at the present position.
    #[cold]
    pub fn fault(&self, expected: &'static str) -> Malformed {
        Malformed { at: self.end - self.rest.len(), expected }
    }

    #[inline]
    pub fn bytes(&mut self, count: u64, what: &'static str) -> Result<&'a [u8], Malformed> {
        let count = usize::try_from(count).unwrap_or(usize::MAX);
        let (taken, rest) = self.rest.split_at_checked(count).ok_or_else(|| self.fault(what))?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self, what: &'static str) -> Result<[u8; N], Malformed> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(|| self.fault(what))?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u16(&mut self, what: &'static str) -> Result<u16, Malformed> {
        self.array(what).map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self, what: &'static str) -> Result<u32, Malformed> {
        self.array(what).map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self, what: &'static str) -> Result<u64, Malformed> {
        self.array(what).map(u64::from_le_bytes)
    }

    #[inline]
    pub fn time(&mut self) -> Result<Nanos, Malformed> {
        self.u64("a time").map(Nanos)
    }

    #[inline]
    pub fn task(&mut self) -> Result<Task, Malformed> {
        let both = self.u64("a pid and a tid")?;
        Ok(Task::new(both as i32, (both >> 32) as i32))
    }

    #[inline]
    pub fn words(&mut self, count: u64, what: &'static str) -> Result<Words<'a>, Malformed> {
        Ok(Words(self.bytes(count.saturating_mul(8), what)?.as_chunks().0))
    }

    /// The rest, up to its first NUL.
    pub fn name(&mut self) -> &'a [u8] {
        until_nul(std::mem::take(&mut self.rest))
    }

    /// A header string: its padded length, then its bytes.
    pub fn text(&mut self, what: &'static str) -> Result<&'a [u8], Malformed> {
        let length = self.u32(what)?;
        self.bytes(length.into(), what).map(until_nul)
    }

    /// A header string, with bytes that are not UTF-8 replaced.
    pub fn string(&mut self, what: &'static str) -> Result<String, Malformed> {
        self.text(what).map(|text| String::from_utf8_lossy(text).into_owned())
    }

    /// A 32-bit count, then that many items. Each item must take at least a byte.
    pub fn list<T>(
        &mut self,
        what: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        let count = self.u32(what)?;
        (0..count).map(|_| item(self)).collect()
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())]
}

/// The writing half of [`Cursor`].
#[allow(missing_docs)]
pub trait Put {
    fn put_u16(&mut self, value: u16);
    fn put_u32(&mut self, value: u32);
    fn put_u64(&mut self, value: u64);
    fn put_task(&mut self, task: Task);
    /// The name and at least one NUL, padded to a multiple of `alignment`.
    fn put_name(&mut self, name: &[u8], alignment: usize);
    /// A header string.
    fn put_text(&mut self, text: impl AsRef<[u8]>);
    /// A 32-bit count, then each item.
    fn put_list<T>(&mut self, items: &[T], put: impl FnMut(&mut Self, &T));
}

impl Put for Vec<u8> {
    #[inline]
    fn put_u16(&mut self, value: u16) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_u32(&mut self, value: u32) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_u64(&mut self, value: u64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_task(&mut self, task: Task) {
        self.put_u32(task.pid.0 as u32);
        self.put_u32(task.tid.0 as u32);
    }

    fn put_name(&mut self, name: &[u8], alignment: usize) {
        let end = self.len() + (name.len() + 1).next_multiple_of(alignment);
        self.extend_from_slice(name);
        self.resize(end, 0);
    }

    fn put_text(&mut self, text: impl AsRef<[u8]>) {
        const ALIGNMENT: usize = 64;
        self.put_u32((text.as_ref().len() + 1).next_multiple_of(ALIGNMENT) as u32);
        self.put_name(text.as_ref(), ALIGNMENT);
    }

    fn put_list<T>(&mut self, items: &[T], mut put: impl FnMut(&mut Self, &T)) {
        self.put_u32(items.len() as u32);
        items.iter().for_each(|item| put(self, item));
    }
}
