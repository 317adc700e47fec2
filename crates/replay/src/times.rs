//! The ranges of `--time`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use dwell_format::Nanos;
use dwell_format::features::SampleTimes;

/// Why ranges of time can't be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum TimeError {
    #[error("expected START,STOP in seconds, or percentages such as 10%/2 or 0%-10%")]
    Syntax,
    #[error("a range ends before it begins, or lies outside the recording")]
    Range,
    #[error("percentages need the times of the first and last sample, which this recording lacks")]
    NoSampleTimes,
}

/// Ranges of time, as they were asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum TimeRanges {
    /// `START,STOP` in seconds, with spaces between ranges. Either end may be left out.
    Absolute(Vec<RangeInclusive<Nanos>>),
    /// Fractions of the recording: `10%/2` for the second tenth, or `0%-10%`, with commas between.
    Shares(Vec<(f64, f64)>),
}

/// Ranges of a recording's time. With none, all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Windows(pub Vec<RangeInclusive<Nanos>>);

impl Windows {
    /// Whether `time` is in one of them. A sample that has no time always is.
    #[inline]
    pub fn contain(&self, time: Nanos) -> bool {
        self.0.is_empty() || time.0 == 0 || self.0.iter().any(|window| window.contains(&time))
    }
}

impl TimeRanges {
    /// Places the ranges in a recording.
    pub fn within(&self, times: Option<SampleTimes>) -> Result<Windows, TimeError> {
        let shares = match self {
            Self::Absolute(ranges) => return Ok(Windows(ranges.clone())),
            Self::Shares(shares) => shares,
        };
        let SampleTimes { first, last } =
            times.filter(|it| it.last.0 != 0).ok_or(TimeError::NoSampleTimes)?;
        let at = |share: f64| first.0.saturating_add((share * last.since(first).0 as f64).round() as u64);
        // Slices that meet share no moment.
        let end = |share: f64| if at(share) >= last.0 { last.0 } else { at(share).saturating_sub(1) };
        Ok(Windows(shares.iter().map(|&(from, to)| Nanos(at(from))..=Nanos(end(to))).collect()))
    }
}

impl FromStr for TimeRanges {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        if text.contains('%') {
            return text
                .split(',')
                .map(|part| shares(part.trim()))
                .collect::<Result<_, _>>()
                .map(Self::Shares);
        }
        let ranges: Vec<_> =
            split_ranges(text).iter().map(|it| seconds_range(it)).collect::<Result<_, _>>()?;
        if ranges.is_empty() { Err(TimeError::Syntax) } else { Ok(Self::Absolute(ranges)) }
    }
}

/// Spaces part ranges, but may also stand between a comma and the stop that follows it.
fn split_ranges(text: &str) -> Vec<String> {
    let mut ranges: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match ranges.last_mut() {
            Some(range) if range.ends_with(',') && !word.contains(',') => range.push_str(word),
            _ => ranges.push(word.into()),
        }
    }
    ranges
}

fn seconds_range(text: &str) -> Result<RangeInclusive<Nanos>, TimeError> {
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    let (start, stop) = (seconds(start)?, Some(seconds(stop)?).filter(|stop| stop.0 != 0));
    let stop = stop.unwrap_or(Nanos(u64::MAX));
    if start <= stop { Ok(start..=stop) } else { Err(TimeError::Range) }
}

fn seconds(text: &str) -> Result<Nanos, TimeError> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_decimal =
        fraction.len() <= 9 && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    // A time too late for 64 bits is after every moment of a recording. Summed waits, which have none, follow it.
    let nanos = format!("{whole}{fraction:0<9}").parse().unwrap_or(Nanos::SUMMED.0 - 1);
    if is_decimal { Ok(Nanos(nanos)) } else { Err(TimeError::Syntax) }
}

fn shares(text: &str) -> Result<(f64, f64), TimeError> {
    let share = |text: &str| {
        let percent = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
        percent.map(|percent| percent / 100.0).ok_or(TimeError::Syntax)
    };
    let (from, to) = match (text.split_once('/'), text.split_once('-')) {
        (Some((size, number)), _) => {
            let number = f64::from(number.parse::<u32>().map_err(|_| TimeError::Syntax)?);
            (share(size)? * (number - 1.0), share(size)? * number)
        }
        (None, Some((from, to))) => (share(from)?, share(to)?),
        (None, None) => (0.0, share(text)?),
    };
    if 0.0 <= from && from <= to && to <= 1.0 + f64::EPSILON { Ok((from, to)) } else { Err(TimeError::Range) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(text: &str) -> Result<Vec<(u64, u64)>, TimeError> {
        let windows = text
            .parse::<TimeRanges>()?
            .within(Some(SampleTimes { first: Nanos(1000), last: Nanos(2000) }))?;
        Ok(windows.0.iter().map(|window| (window.start().0, window.end().0)).collect())
    }

    #[test]
    fn ranges_are_seconds_or_shares() {
        assert_eq!(windows(",1.5 2,"), Ok(vec![(0, 1_500_000_000), (2_000_000_000, u64::MAX)]));
        assert_eq!(windows("10%/2,90%-100%"), Ok(vec![(1100, 1199), (1900, 2000)]));
        assert_eq!(windows("2,1"), Err(TimeError::Range));
        assert_eq!(windows("10%/11"), Err(TimeError::Range));
        assert_eq!(windows("1e3,"), Err(TimeError::Syntax));
    }

    #[test]
    fn a_space_may_follow_the_comma() {
        assert_eq!(windows("1, 2 3, 4"), windows("1,2 3,4"));
    }

    #[test]
    fn a_time_past_the_clock_parts_timed_waits_from_summed_ones() {
        let last = Nanos::SUMMED.0 - 1;
        assert_eq!(windows("0,99999999999"), Ok(vec![(0, last)]));
        assert_eq!(windows("99999999999,"), Ok(vec![(last, u64::MAX)]));
    }
}
