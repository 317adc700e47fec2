//! The time of day.

use dwell_format::features::ClockReference;
use dwell_format::{Header, Nanos};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Error;
use crate::plain::put;

/// Turns a recording's times into local dates.
pub(super) struct WallClock {
    reference: ClockReference,
    zone: TimeZone,
}

impl WallClock {
    /// The clock of a recording, which must have a reference time if the clock `is_shown`.
    pub fn new(header: &Header, is_shown: bool) -> Result<Self, Error> {
        if !is_shown {
            return Ok(Self { reference: ClockReference::default(), zone: TimeZone::UTC });
        }
        Ok(Self {
            reference: header.features.get()?.ok_or(Error::NoReferenceTime)?,
            zone: TimeZone::system(),
        })
    }

    pub fn write(&self, time: Nanos, nanoseconds: bool, out: &mut Vec<u8>) {
        let since_1970 =
            i128::from(self.reference.wall.0) + i128::from(time.0) - i128::from(self.reference.time.0);
        let date =
            Timestamp::from_nanosecond(since_1970).unwrap_or_default().to_zoned_datetime(self.zone.clone());
        put!(out, "{} ", date.strftime(if nanoseconds { "%F %T.%9f" } else { "%F %T.%6f" }));
    }
}
