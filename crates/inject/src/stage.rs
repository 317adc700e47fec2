//! One rewriting.

use dwell_format::{Feature, Header, Nanos, Record};
use dwell_tracepoint::TracingData;

use crate::Error;

/// Turns records into records. The methods are called in the order they are listed.
pub trait Stage {
    /// Learns from `header` what the records that it takes are like, and changes it to describe those
    /// that it gives.
    fn begin(&mut self, header: &mut Header) -> Result<(), Error>;

    /// Takes the next record, and appends any number. They come in the order of time, but for those
    /// that an earlier stage held back. Compression and round records never come, and of a stream's
    /// header only build ids do.
    fn take(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Error>;

    /// Whether it may give `BUILD_ID` records of its own, which a file keeps in its header.
    fn gives_build_ids(&self) -> bool {
        false
    }

    /// The earliest time of any record that it holds back.
    fn held_since(&self) -> Option<Nanos> {
        None
    }

    /// Appends what it still holds. Only a file gets the features that it adds to `header` now.
    fn finish(&mut self, _header: &mut Header, _out: &mut Vec<u8>) -> Result<(), Error> {
        Ok(())
    }

    /// What the user should be told, a line each.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The formats of a recording's tracepoints.
pub(crate) fn tracing_of(header: &Header) -> Result<Option<TracingData>, Error> {
    Ok(header.features.bytes(Feature::TRACING_DATA).map(TracingData::parse).transpose()?)
}
