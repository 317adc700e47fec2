//! Where and when a recording was made.

use dwell_format::features::{ClockReference, CommandLine};
use dwell_format::{Feature, Header, Nanos};

use crate::text::text;

/// What a header tells of its recording. A damaged part tells nothing.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The machine's name.
    pub host: Option<String>,
    /// The recorder's command line.
    pub command: Option<String>,
    clock: Option<ClockReference>,
}

impl Origin {
    /// Reads it.
    pub fn of(header: &Header) -> Self {
        let features = &header.features;
        let words = |CommandLine(mut words)| {
            // The recorder's directory is of no interest.
            words
                .iter_mut()
                .take(1)
                .for_each(|it| *it = it.rsplit(|&byte| byte == b'/').next().unwrap_or(it).to_vec());
            text(words.join(&b' '))
        };
        Self {
            host: features.text(Feature::HOSTNAME).ok().flatten().map(text),
            command: features.get().ok().flatten().map(words),
            clock: features.get().ok().flatten(),
        }
    }

    /// A time of the recording in nanoseconds since 1970, if its clock was tied to the calendar.
    pub fn since_1970(&self, time: Nanos) -> Option<i64> {
        let clock = self.clock?;
        (i128::from(clock.wall.0) + i128::from(time.0) - i128::from(clock.time.0)).try_into().ok()
    }
}
