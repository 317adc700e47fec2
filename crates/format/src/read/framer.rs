//! Finding where records end, and noting what they say about the recording.

use std::sync::Arc;

use super::State;
use super::chunk::{Chunk, Origin};
use crate::features::CpuCounts;
use crate::note::Note;
use crate::record::extent;
use crate::swap::{Swapper, turned_frame};
use crate::{ByteOrder, Error, Feature, Kind, Malformed, Record};

/// How large a chunk grows before it is handed on.
pub(super) const CHUNK_SIZE: usize = 1 << 20;
/// The most of one record, with what trails it, that is gathered from a stream.
const MAX_GATHERED: usize = 1 << 30;

impl State {
    /// How many bytes at the start of `bytes` make the next chunk, which ends after any compressed
    /// record. Damage is an error only when no whole record comes before it.
    pub(super) fn frame(&mut self, bytes: &[u8], origin: Origin) -> Result<Framed, Error> {
        self.frame_with(origin, |state, position| match Record::first(&bytes[position..])? {
            Some(record) if record.kind() == Kind::SAMPLE => {
                // Each record's place waits on the size of the last, so guess where later ones are.
                let size = record.size();
                dwell_sys::prefetch_bytes(bytes, position + (4 * size).max(2048), size.min(320));
                state.past_header = true;
                Ok(Some((Kind::SAMPLE, size)))
            }
            Some(record) => state.note(record, origin.offset_of(position)).map(Some),
            None => Ok(None),
        })
    }

    /// As [`Self::frame`], turning each big-endian record on the way.
    fn frame_and_turn(&mut self, bytes: &mut [u8], origin: Origin) -> Result<Framed, Error> {
        self.frame_with(origin, |state, position| {
            let rest = &mut bytes[position..];
            let whole = extent(&turned_frame(rest))?.and_then(|extent| rest.get_mut(..extent));
            let Some(original) = whole else { return Ok(None) };
            // A record that proves damaged stays as it was, to be met again by the next call.
            let mut turned = original.to_vec();
            let cpus = state.header.features.get::<CpuCounts>().ok().flatten().unwrap_or_default();
            Swapper::new(&mut turned, ByteOrder::Big).record(&state.header.events, cpus.available);
            let Some(record) = Record::first(&turned)? else { return Ok(None) };
            let noted = state.note(record, origin.offset_of(position))?;
            original.copy_from_slice(&turned);
            Ok(Some(noted))
        })
    }

    #[inline]
    fn frame_with(
        &mut self,
        origin: Origin,
        mut next: impl FnMut(&mut Self, usize) -> Result<Option<(Kind, usize)>, Malformed>,
    ) -> Result<Framed, Error> {
        let mut framed = Framed { size: 0, compressed: None };
        while framed.size < CHUNK_SIZE && framed.compressed.is_none() {
            match next(self, framed.size) {
                Ok(Some((kind, size))) => {
                    framed.compressed = kind.is_compressed().then_some(framed.size);
                    framed.size += size;
                }
                Err(fault) if framed.size == 0 => return Err(origin.locate(0, fault)),
                Ok(None) | Err(_) => break,
            }
        }
        Ok(framed)
    }

    #[inline]
    fn note(&mut self, record: Record, offset: u64) -> Result<(Kind, usize), Malformed> {
        let kind = record.kind();
        if kind != Kind::SAMPLE {
            if let Some(feature) = self.unturned_feature(record) {
                self.skipped.features.push(feature);
            } else if kind.is_header() || kind == Kind::EVENT_UPDATE {
                Arc::make_mut(&mut self.header).absorb(record, offset)?;
            } else if kind == Kind::AUXTRACE {
                self.skipped.trace_bytes += record.attachment().len() as u64;
            } else if kind.name().is_none() {
                *self.skipped.records.entry(kind).or_default() += 1;
            }
        }
        self.past_header |= kind.is_from_kernel() || kind.is_compressed() || kind == Kind::STAT_CONFIG;
        Ok((kind, record.bytes().len()))
    }

    /// The section in a big-endian pipe's record, if its layout isn't known.
    fn unturned_feature(&self, record: Record) -> Option<Feature> {
        let foreign = Some(record).filter(|it| self.order == ByteOrder::Big && it.kind() == Kind::FEATURE)?;
        let Note::Feature { feature, section } = Note::parse(foreign).ok()?? else { return None };
        (!section.is_empty() && !Swapper::new(&mut [], self.order).feature(feature, 0)).then_some(feature)
    }
}

/// The extent of a chunk.
pub(super) struct Framed {
    pub(super) size: usize,
    /// The position of the compressed record that it ends with.
    pub(super) compressed: Option<usize>,
}

/// Bytes that arrive in pieces which don't end where records do.
#[derive(Default)]
pub(super) struct Gathered {
    bytes: Vec<u8>,
    /// How many of them have been handed on.
    taken: usize,
}

impl Gathered {
    pub(super) fn is_empty(&self) -> bool {
        self.taken == self.bytes.len()
    }

    /// The bytes not yet handed on, to add more to.
    pub(super) fn room(&mut self, offset: u64) -> Result<&mut Vec<u8>, Error> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        if self.bytes.len() > MAX_GATHERED {
            return Err(Error::TooLarge { offset, what: "the record", limit: MAX_GATHERED });
        }
        Ok(&mut self.bytes)
    }

    /// The whole records gathered so far, with the position of a compressed one at their end.
    pub(super) fn take(
        &mut self,
        state: &mut State,
        origin: Origin,
    ) -> Result<Option<(Chunk, Option<usize>)>, Error> {
        let rest = &mut self.bytes[self.taken..];
        let framed = match state.order {
            ByteOrder::Little => state.frame(rest, origin)?,
            ByteOrder::Big => state.frame_and_turn(rest, origin)?,
        };
        self.taken += framed.size;
        Ok((framed.size > 0).then(|| (Chunk::owned(rest[..framed.size].to_vec(), origin), framed.compressed)))
    }
}
