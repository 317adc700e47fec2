//! Changing a recording's header, and none of its records.

use dwell_format::{Features, Header, Record};

use crate::{Error, Stage};

/// A stage that adds these features, in place of any that the recording has.
pub struct Amend(pub Features);

impl Stage for Amend {
    fn begin(&mut self, header: &mut Header) -> Result<(), Error> {
        let features = std::mem::take(&mut self.0);
        features.iter().for_each(|(feature, bytes)| header.features.set_bytes(feature, bytes.to_vec()));
        Ok(())
    }

    fn take(&mut self, record: Record, out: &mut Vec<u8>) -> Result<(), Error> {
        out.extend_from_slice(record.bytes());
        Ok(())
    }
}
